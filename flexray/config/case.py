"""The parts that every case file has: a label, a prior, an optional injection, and the sampler's options."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from flexray.config.field_types import CasePath, Choice, Integer, Number
from flexray.config.options import Options
from flexray.config.table import Table

__all__ = ["BaseCase", "CaseFile", "Injection", "parse_base_fields"]


@dataclass(frozen=True, kw_only=True)
class CaseFile(Table):
    """The top level of a case file: its label, and its tables before their own validation."""

    key_description: ClassVar[str] = "a part of a case file"

    label: str | None = None
    data: dict[str, Any]
    prior: dict[str, Any] = field(default_factory=dict)
    injection: dict[str, Any] | None = None
    sampler: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Injection(Table):
    """The table [injection], which describes a simulated signal.

    Attributes
    ----------
    parameters : dict of str to float
        Every key of the table except `noise` and `seed`.
    noise : {"gaussian", "zero"}
        The noise of simulated data. It has no effect on data from files.
    seed : int
        The seed of the simulated noise.
    """

    parameters: dict[str, Annotated[float, Number()]]
    noise: Annotated[str, Choice(("gaussian", "zero"))] = "gaussian"
    seed: Annotated[int, Integer(ge=0)] = 0


@dataclass(frozen=True)
class _PriorTable(Table):
    """The table [prior]. `definitions` has every key except `file` and `cosmology`."""

    definitions: dict[str, Any]
    file: CasePath | None = None
    cosmology: str | None = None


@dataclass(frozen=True)
class BaseCase:
    """The fields of a case that do not depend on the kind of detector.

    Attributes
    ----------
    label : str
    prior_file : Path or None
    priors : dict of str to str
        The text of each prior in [prior]. These override the entries of `prior_file`.
    cosmology : str or None
        The name of the cosmology in [prior].
    injection : Injection or None
    options : Options
    table : dict
        The parsed TOML from which the case can be rebuilt.
    base_directory : Path
        The directory against which the relative paths in `table` are resolved.
    """

    label: str
    prior_file: Path | None
    priors: dict[str, str]
    cosmology: str | None
    injection: Injection | None
    options: Options
    table: dict[str, Any]
    base_directory: Path

    def with_injection(self, parameters: dict[str, float], seed: int) -> Self:
        """Return a copy that injects the signal `parameters`, and uses `seed` for Gaussian noise and the sampler."""
        return replace(
            self,
            injection=Injection(parameters, seed=seed),
            options=replace(self.options, seed=seed),
            table=self.table | {"injection": parameters | {"seed": seed}},
        )


def _group_free_keys(table: dict[str, Any], group_name: str, fixed_keys: tuple[str, ...]) -> dict[str, Any]:
    """Return `table` with every key that is not among `fixed_keys` moved to a nested table called `group_name`."""
    fixed = {key: value for key, value in table.items() if key in fixed_keys}
    free = {key: value for key, value in table.items() if key not in fixed_keys}
    return fixed | {group_name: free}


def parse_base_fields(case_file: CaseFile, base_directory: Path, default_label: str) -> dict[str, Any]:
    """Validate the tables [prior], [injection] and [sampler].

    Parameters
    ----------
    case_file : CaseFile
    base_directory : Path
        The directory against which relative paths are resolved.
    default_label : str
        The label of a case file that has none.

    Returns
    -------
    dict
        The fields of `BaseCase` by name, except `table`.
    """
    prior_values = _group_free_keys(case_file.prior, "definitions", ("file", "cosmology"))
    prior = _PriorTable.from_mapping(prior_values, "prior", base_directory)
    injection = None
    if case_file.injection is not None:
        injection_values = _group_free_keys(case_file.injection, "parameters", ("noise", "seed"))
        injection = Injection.from_mapping(injection_values, "injection")
    return {
        "label": default_label if case_file.label is None else case_file.label,
        "prior_file": prior.file,
        "priors": {name: str(definition) for name, definition in prior.definitions.items()},
        "cosmology": prior.cosmology,
        "injection": injection,
        "options": Options.from_mapping(case_file.sampler, "sampler"),
        "base_directory": base_directory,
    }
