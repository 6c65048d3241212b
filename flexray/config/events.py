"""The table of events that turns a case file into a template: one row for each event, one column for each key."""

import csv
import io
import re
import tomllib
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from flexray.errors import InputError
from flexray.storage.text_files import read_text

__all__ = ["NAME_PATTERN", "apply_event", "read_events"]

NAME_PATTERN = re.compile(r"\w[\w.+-]{0,99}", re.ASCII)  # of an event, which names its output directory

_MAX_EVENT_COUNT = 100_000
_KEY_PATTERN = re.compile(r"[\w-]+(\.[\w-]+){1,2}")


def _read_rows(path: Path) -> list[list[str]]:
    try:
        reader = csv.reader(io.StringIO(read_text(path, "table of events")), skipinitialspace=True, strict=True)
        rows = [[cell.strip() for cell in row] for row in reader]
    except csv.Error as error:
        raise InputError(f"The table of events {path} is not valid CSV ({error}). Correct its quotes.") from error
    return [row for row in rows if any(row)]


def _validate_header(header: list[str], path: Path) -> None:
    if "name" not in header:
        raise InputError(
            f"The first row of {path} has no column called name, but {', '.join(map(repr, header))}. "
            "Add that column, and separate the columns with commas."
        )
    for key in header:
        if key != "name" and not _KEY_PATTERN.fullmatch(key):
            raise InputError(
                f"The column {key!r} of {path} is not a key of a case. Give its table too, as in data.trigger_time."
            )
        if header.count(key) > 1:
            raise InputError(f"{path} has the column {key} twice. Remove one.")


def read_events(path: Path) -> dict[str, dict[str, str]]:
    """Return the cells of the CSV file `path` that are not empty, by the event's name and then by their dotted key."""
    rows = _read_rows(path)
    if not 0 < len(rows) - 1 <= _MAX_EVENT_COUNT:
        raise InputError(f"{path} must have a header, and from 1 to {_MAX_EVENT_COUNT:,} events. Correct the table.")
    header, *rows = rows
    _validate_header(header, path)
    events = {}
    for row in rows:
        if len(row) != len(header):
            raise InputError(
                f"The row {row[0]!r} of {path} has {len(row)} cells, but the header has {len(header)}. "
                "Put double quotes around a cell that contains a comma."
            )
        cells = dict(zip(header, row, strict=True))
        name = cells.pop("name")
        if not NAME_PATTERN.fullmatch(name):
            raise InputError(f"The name {name!r} in {path} cannot name a directory. Use letters, digits and _.+- only.")
        if name in events:
            raise InputError(f"{path} lists {name} twice. Rename or remove one.")
        events[name] = {key: cell for key, cell in cells.items() if cell}
    return events


def _parse_cell(cell: str) -> Any:
    """Return the TOML value in `cell`, such as a number or a list. Anything else is text."""
    try:
        return tomllib.loads(f"value = {cell}")["value"]
    except ValueError, RecursionError:
        return cell


def apply_event(template: Mapping[str, Any], name: str, cells: Mapping[str, str]) -> dict[str, Any]:
    """Return the parsed TOML `template` without its key `events`, with the label `name` and the values of `cells`."""
    table: dict[str, Any] = deepcopy({key: value for key, value in template.items() if key != "events"}) | {
        "label": name
    }
    for dotted_key, cell in cells.items():
        *table_names, key = dotted_key.split(".")
        parent = table
        for table_name in table_names:
            parent = parent.setdefault(table_name, {})
            if not isinstance(parent, dict):
                raise InputError(f"The column {dotted_key} needs {table_name} to be a table. Correct its header.")
        parent[key] = _parse_cell(cell)
    return table
