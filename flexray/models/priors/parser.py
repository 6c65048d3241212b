"""Read priors from text without running it. bilby passes its prior files and stored priors to the interpreter."""

import logging
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from bilby.core.prior import BaseJointPriorDist, Constraint, Prior

from flexray.config.case import BaseCase
from flexray.errors import InputError
from flexray.models.cosmology import DEFAULT_COSMOLOGY
from flexray.models.priors.classes import share_joint_distributions
from flexray.models.priors.expressions import SKIPPED_PATTERN, STRING_PATTERN, ExpressionEvaluator
from flexray.models.priors.serialization import priors_from_json
from flexray.storage.text_files import read_text

__all__ = ["read_case_priors"]

# Enough for a table of 100,000 points. Python's parser needs several hundred bytes of memory per character.
_MAX_TEXT_LENGTH = 2**22
_STATEMENT_TOKEN = re.compile(rf"{STRING_PATTERN}|{SKIPPED_PATTERN}|\\\n|[()\[\]{{}};\n]")
_ASSIGNMENT = re.compile(r"([\w.-]+)\s*=(.*)", re.DOTALL)

_logger = logging.getLogger("flexray")


@dataclass(frozen=True)
class _Definition:
    """The expression of one entry, the start of its error messages, and the base of its relative paths."""

    text: str
    error_prefix: str
    directory: Path


def _validate_length(text: str, origin: str) -> None:
    if len(text) > _MAX_TEXT_LENGTH:
        raise InputError(f"{origin} has {len(text):,} characters, over the limit of {_MAX_TEXT_LENGTH:,}. Shorten it.")


def _split_statements(text: str) -> Iterator[tuple[int, str]]:
    """Yield the first line number and the text of each statement. A statement continues while a bracket is open."""
    text = "\n".join(line.strip() for line in text.splitlines()) + "\n"
    line_number = 1
    start = 0
    depth = 0
    for token in _STATEMENT_TOKEN.finditer(text):
        if token[0] in ("(", "[", "{"):
            depth += 1
        elif token[0] in (")", "]", "}"):
            depth -= 1
        elif token[0] in ("\n", ";") and depth <= 0:
            yield line_number, text[start : token.start()].strip()
            line_number += text.count("\n", start, token.end())
            start = token.end()
            depth = 0
    yield line_number, text[start:].strip()


def _normalize_name(name: str) -> str:
    """Replace hyphens, which bilby_pipe writes in the names of a prior-dict, with underscores."""
    return name.replace("-", "_")


def _get_file_definitions(text: str, origin: str, directory: Path) -> dict[str, _Definition]:
    _validate_length(text, origin)
    definitions = {}
    for line_number, statement in _split_statements(text):
        if not statement or statement.startswith("#"):
            continue
        location = f"{origin}, line {line_number}"
        if not (assignment := _ASSIGNMENT.fullmatch(statement)):
            raise InputError(f"{location}: expected `name = prior`, not {statement[:80]!r}.")
        name = _normalize_name(assignment[1])
        if name in definitions:
            _logger.warning(f"{location}: {name} is given twice. As in bilby, the last one is used.")
        definitions[name] = _Definition(assignment[2], f"{location}: the prior on {name} cannot be read", directory)
    return definitions


def _get_table_definitions(entries: Mapping[str, str], directory: Path) -> dict[str, _Definition]:
    for name, text in entries.items():
        _validate_length(text, f"The prior on {name}")
    return {
        _normalize_name(name): _Definition(text, f"The prior on {name} cannot be read", directory)
        for name, text in entries.items()
    }


def _validate_value(value: Any) -> Any:
    if isinstance(value, Constraint) and not value.minimum < value.maximum:
        raise ValueError("the minimum must be below the maximum.")
    if isinstance(value, Prior | BaseJointPriorDist):
        return value
    if isinstance(value, bool | str | list | dict | None) or np.ndim(value):
        raise ValueError(f"{value!r:.80} is neither a prior nor a number.")
    return float(value)


def _build_priors(
    definitions: Mapping[str, _Definition], cosmology: str, names: Collection[str] | None = None
) -> dict[str, Prior | float]:
    """Evaluate the entries `names`, by default all. Entries that define a joint distribution are not returned."""
    values: dict[str, Any] = {}

    def evaluate_entry(name: str) -> Any:
        if name not in values:
            definition = definitions[name]
            values[name] = None  # Ends the recursion of an entry that refers to itself.
            evaluator = ExpressionEvaluator(definition.directory, cosmology, get_distribution)
            try:
                values[name] = _validate_value(evaluator.evaluate_text(definition.text))
            except Exception as error:  # bilby's constructors raise many types for invalid arguments.
                raise InputError(f"{definition.error_prefix}: {error}") from error
        return values[name]

    def get_distribution(name: str) -> BaseJointPriorDist:
        if name not in definitions or not isinstance(evaluate_entry(name), BaseJointPriorDist):
            raise ValueError(f"{name} is not a joint distribution. Add `{name} = MultivariateGaussianDist(...)`.")
        return values[name]

    entries = {name: evaluate_entry(name) for name in definitions if names is None or name in names}
    share_joint_distributions(entries)
    return {name: value for name, value in entries.items() if not isinstance(value, BaseJointPriorDist)}


def _read_json_file(path: Path) -> dict[str, Prior]:
    text = read_text(path, "prior file")
    try:
        priors = priors_from_json(text, path.parent)
    except Exception as error:  # bilby's constructors raise many types for invalid arguments.
        raise InputError(f"The prior file {path} cannot be read: {error}") from error
    if not isinstance(priors, dict) or not all(isinstance(prior, Prior) for prior in priors.values()):
        raise InputError(f"{path} does not hold bilby's priors. Write it with PriorDict.to_json.")
    return dict(priors)


def read_case_priors(case: BaseCase, names: Collection[str] | None = None) -> dict[str, Prior | float]:
    """Read the priors that a case specifies. Entries of its [prior] table override those of its prior file.

    Parameters
    ----------
    case : BaseCase
    names : collection of str, optional
        The parameters to read. The default is all of them.

    Returns
    -------
    dict
        The prior or fixed value of each parameter.

    Raises
    ------
    InputError
        If the prior file is unreadable, or an entry is invalid.
    """
    path = case.prior_file
    json_priors: dict[str, Prior] = {}
    definitions = {}
    if path and path.suffix == ".json":
        json_priors = {name: prior for name, prior in _read_json_file(path).items() if names is None or name in names}
    elif path:
        definitions = _get_file_definitions(read_text(path, "prior file"), str(path), path.parent)
    definitions |= _get_table_definitions(case.priors, case.base_directory)
    return json_priors | _build_priors(definitions, case.cosmology or DEFAULT_COSMOLOGY, names)
