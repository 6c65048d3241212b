"""The options of a run, which are the same in a case file's [sampler] table, in Python and in bilby."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from flexray.config.field_types import Choice, Integer, Number
from flexray.config.table import Table
from flexray.errors import InputError
from flexray.sampler.settings import MAX_SEED, Settings

__all__ = ["Options"]

_MIN_CALL_COUNT = 100


@dataclass(frozen=True)
class Options(Settings, Table):
    """The sampler's `Settings` with their valid ranges, and the options that only the workflows read.

    Attributes
    ----------
    effective_samples, max_calls, preset, first_set, ess_gate
        See `Settings`.
    seed : int or None
        If None, a seed is drawn and recorded.
    path : {"auto", "polarisations", "black-box"}
        "black-box" disables the marginalized likelihood, and calls the user's likelihood unchanged. "polarisations"
        samples the inclination and the phase, where they could be integrated.
    interpolation : {"auto", "none"}
        "none" keeps a marginalized path from interpolating the waveform in frequency.
    call_timeout : float or None
        The seconds after which a likelihood call counts as hung. If None, it follows from the measured call time.
    """

    key_description: ClassVar[str] = "an option of flexray"

    effective_samples: Annotated[int, Integer(ge=100, le=1_000_000, allow_float=True)] = Settings.effective_samples
    max_calls: Annotated[int, Integer(ge=0, le=100_000_000, allow_float=True)] = Settings.max_calls
    preset: Annotated[str, Choice(("default", "paper"))] = Settings.preset
    first_set: Annotated[str, Choice(("annealing", "evolution"))] = Settings.first_set
    ess_gate: Annotated[float, Number(gt=0, lt=1)] | None = Settings.ess_gate
    seed: Annotated[int, Integer(ge=0, le=MAX_SEED, allow_float=True)] | None = None
    path: Annotated[str, Choice(("auto", "polarisations", "black-box"))] = "auto"
    interpolation: Annotated[str, Choice(("auto", "none"))] = "auto"
    call_timeout: Annotated[float, Number(gt=0, unit="s", allow_infinity=True)] | None = None

    def validate_combination(self) -> None:
        """Reject a call budget that is too small, and `ess_gate` without the preset that uses it."""
        if 0 < self.max_calls < _MIN_CALL_COUNT:
            raise InputError(
                f"max_calls = {self.max_calls} is too small. Allow at least {_MIN_CALL_COUNT} likelihood calls, or "
                "set it to 0 for the default."
            )
        if self.ess_gate is not None and self.preset != "paper":
            raise InputError(
                f'ess_gate = {self.ess_gate:g} applies only to preset = "paper". Remove it, or select that preset.'
            )

    @property
    def is_black_box(self) -> bool:
        """Whether the likelihood must be called unchanged, with no marginalization."""
        return self.path == "black-box" or self.preset == "paper"
