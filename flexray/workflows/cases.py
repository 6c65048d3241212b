"""Case files of both kinds: for detectors on the ground, and for one in space. Reading one does not import bilby."""

import json
import sys
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flexray.config.events import apply_event, read_events
from flexray.config.field_types import CasePath
from flexray.config.table import Table
from flexray.config.validation import validate_toml_limits
from flexray.errors import InputError
from flexray.ground.config import GroundCase, parse_ground_case
from flexray.space.config import SpaceCase, parse_space_case
from flexray.storage.text_files import read_text

if TYPE_CHECKING:
    from flexray.models.model import Model

__all__ = [
    "AnyCase",
    "build_model",
    "generate_injection_cases",
    "get_case_metadata",
    "parse_case",
    "read_case",
    "read_space_case",
    "read_template",
]

type AnyCase = GroundCase | SpaceCase

_MAX_REJECTED_DRAWS = 100_000  # in a row; an SNR range that is rarer than this would take hours to fill


@dataclass(frozen=True)
class _TemplateKeys(Table):
    events: CasePath


def parse_case(table: dict[str, Any], directory: Path, default_label: str) -> AnyCase:
    """Validate the parsed TOML `table` of a case. Relative paths in it are resolved against `directory`.

    Parameters
    ----------
    table : dict
    directory : Path
    default_label : str
        Used if the table has no label.
    """
    validate_toml_limits(table)
    if "events" in table:
        raise InputError("It is a template, but this command takes one case. Remove events, and give one event's keys.")
    is_space_case = isinstance(table.get("data"), dict) and "detector" in table["data"]
    parse = parse_space_case if is_space_case else parse_ground_case
    return parse(table, directory, default_label)


def _parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{error}. Correct the TOML there; text needs quotes.") from error
    except RecursionError as error:
        raise InputError("Its lists or tables are nested too deeply to parse. Remove the extra levels.") from error
    except ValueError as error:
        limit = sys.get_int_max_str_digits()
        raise InputError(f"It holds an integer of over {limit:,} digits. Correct that value.") from error


def _replace_approximant(table: dict[str, Any], approximant: str | None) -> dict[str, Any]:
    if approximant is None:
        return table
    if not isinstance(table.get("waveform"), dict):
        raise InputError("It has no table [waveform], so its approximant cannot be replaced. Leave out --approximants.")
    return table | {"waveform": table["waveform"] | {"approximant": approximant}}


def _parse_file_case(
    path: Path, build_table: Callable[[], dict[str, Any]], overrides: Mapping[str, Any] | None
) -> AnyCase:
    """Return the case in the result of `build_table`, with the file `path` named in any error."""
    try:
        case = parse_case(build_table(), path.resolve().parent, path.stem)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return replace(case, options=replace(case.options, **overrides)) if overrides else case


def read_case(path: Path, overrides: Mapping[str, Any] | None = None, approximant: str | None = None) -> AnyCase:
    """Read the case file at `path`. `overrides` replace options of its [sampler] table, and `approximant` its own."""
    text = read_text(path, "case file")
    return _parse_file_case(path, lambda: _replace_approximant(_parse_toml(text), approximant), overrides)


def read_template(path: Path, overrides: Mapping[str, Any] | None = None) -> dict[str, Callable[[], AnyCase]]:
    """Return a function that reads each event's case, with `overrides`, or nothing if `path` is not a template."""
    try:
        template = _parse_toml(read_text(path, "case file"))
    except InputError:
        return {}  # `read_case` reports it
    if "events" not in template:
        return {}
    try:
        validate_toml_limits(template)
        events_path = _TemplateKeys.from_mapping({"events": template["events"]}, None, path.resolve().parent).events
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return {
        name: partial(_parse_file_case, path, partial(apply_event, template, name, cells), overrides)
        for name, cells in read_events(events_path).items()
    }


def read_space_case(path: Path, overrides: Mapping[str, Any] | None = None) -> SpaceCase:
    """Like `read_case`, but raise an `InputError` for a ground-based case.

    Parameters
    ----------
    path : Path
        The case file.
    overrides : mapping, optional
        Options that replace those of its [sampler] table.
    """
    case = read_case(path, overrides)
    if not isinstance(case, SpaceCase):
        raise InputError(f"{path} is for detectors on the ground. Use `flexray run`, or `flexray init --taiji`.")
    return case


def build_model(case: AnyCase) -> Model:
    """Load the data of `case`, run every input check, and return its model."""
    if isinstance(case, SpaceCase):
        from flexray.space.model import build_space_model

        return build_space_model(case)
    from flexray.ground.case_model import build_case_model

    return build_case_model(case)


def get_case_metadata(case: AnyCase) -> dict[str, Any]:
    """Return the entries of the manifest from which `case` can be rebuilt."""
    metadata = {"case": json.loads(json.dumps(case.table, default=str)), "case_folder": str(case.base_directory)}
    if isinstance(case, GroundCase) and case.data.event:
        metadata["event"] = case.data.event
    return metadata


def generate_injection_cases(case: AnyCase, snr_range: tuple[float, float]) -> Iterator[AnyCase]:
    """Yield, without end, `case` with a signal from its own prior in new noise.

    Only signals whose optimal network SNR lies within `snr_range` are kept.
    """
    draws: Iterator[tuple[AnyCase, float]]
    if isinstance(case, SpaceCase):
        from flexray.space.data import simulation

        draws = simulation.draw_injection_cases(case)
    else:
        from flexray.ground import injections

        draws = injections.draw_injection_cases(case)
    min_snr, max_snr = snr_range
    rejected_count = 0
    for injection_case, snr in draws:
        if min_snr <= snr <= max_snr:
            rejected_count = 0
            yield injection_case
            continue
        rejected_count += 1
        if rejected_count == _MAX_REJECTED_DRAWS:
            raise InputError(
                f"No draw of {rejected_count:,} has an SNR from {min_snr:g} to {max_snr:g}. "
                "Change --snr, or the prior on distance."
            )
