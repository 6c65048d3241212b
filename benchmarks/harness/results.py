"""The result files: one JSON file for each table, which maps the name of each part to its `Measurement`.

A figure is a number, a boolean or text; a list of figures, as for several seeds; a range, {"min": ..., "max": ...};
or a lower bound, {"above": ...}. A figure that was not measured is left out.
"""

import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypedDict

from benchmarks.harness.tables import TABLES

type Figures = Mapping[str, Any]

_SIGNIFICANT_DIGITS = 7  # ln B needs 6 for the precision of its tables


class Environment(TypedDict):
    """The `source` of some figures, and the `hardware` and package `versions` that produced them."""

    source: str
    hardware: str
    versions: dict[str, str]


class Measurement(TypedDict):
    """The `rows` of one part of a table, and the `overall` figures that belong to no single row."""

    environment: Environment
    peer_versions: dict[str, str]
    rows: list[Figures]
    overall: Figures


def to_range(values: Iterable[float]) -> dict[str, float]:
    """Return the figure for the range of `values`."""
    ordered = sorted(values)
    return {"min": ordered[0], "max": ordered[-1]}


def to_lower_bound(value: float) -> dict[str, float]:
    """Return the figure for a cost that exceeds `value`, because the run was stopped there."""
    return {"above": value}


def _is_measured(value: Any) -> bool:
    return value is not None and not (isinstance(value, float) and not math.isfinite(value))


def _to_json_value(value: Any) -> Any:
    """Convert NumPy's types, round floats, and drop the entries that have no finite value."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _to_json_value(item) for key, item in value.items() if _is_measured(item)}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.{_SIGNIFICANT_DIGITS}g}")
    return value


def _validate_fields(table_name: str, measurement: Measurement) -> None:
    """A misspelled field would otherwise vanish from the page without an error."""
    known_fields = TABLES[table_name].get_field_names()
    for figures in (*measurement["rows"], measurement["overall"]):
        if unknown_fields := sorted(figures.keys() - known_fields):
            raise ValueError(
                f"The table {table_name!r} has no field {unknown_fields[0]!r}. "
                "Correct the name, or add a column in benchmarks/harness/tables.py."
            )


def read_measurements(results_directory: Path, table_name: str) -> dict[str, Measurement]:
    """Return the parts of the table `table_name` that are stored in `results_directory`, by name."""
    measurements = json.loads((results_directory / f"{table_name}.json").read_text())
    for measurement in measurements.values():
        _validate_fields(table_name, measurement)
    return measurements


def write_measurement(results_directory: Path, table_name: str, part: str, measurement: Measurement) -> Measurement:
    """Store `measurement` in `results_directory` as one `part` of the table `table_name`, and return it as stored.

    The other parts, and the order of all parts, are kept.
    """
    _validate_fields(table_name, measurement)
    path = results_directory / f"{table_name}.json"
    measurements = json.loads(path.read_text()) if path.exists() else {}
    measurements[part] = _to_json_value(measurement)
    results_directory.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(measurements, indent=1) + "\n")
    return measurements[part]
