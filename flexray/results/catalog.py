"""The table of many runs in one directory: catalog.csv and catalog.html."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flexray.errors import InputError
from flexray.results.report import render_page
from flexray.results.run_directory import RunDirectory
from flexray.results.summary import Summary, read_summary
from flexray.results.summary_text import format_interval
from flexray.storage.output_files import validate_output_file, write_output_file

__all__ = ["CatalogEntry", "list_run_names", "validate_catalog_files", "write_catalog"]

_CSV_NAME = "catalog.csv"
_HTML_NAME = "catalog.html"
_SIGNATURES = {
    _CSV_NAME: rb"name,status,log_bayes_factor,",
    _HTML_NAME: rb'<!doctype html><html lang="en"><meta charset="utf-8">.*<h1>Catalog by flexray</h1>',
}
_SUMMARY_KEYS = (
    "log_bayes_factor",
    "log_evidence",
    "log_evidence_error",
    "effective_samples",
    "likelihood_calls",
    "cpu_seconds",
    "wall_seconds",
    "path",
)
_INTERVAL_KEYS = ("median", "lower", "upper")
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")  # with which a spreadsheet would evaluate a cell


@dataclass(frozen=True)
class CatalogEntry:
    """The run in the subdirectory `name`, with its `summary` if it has finished, or the `error` that ended it."""

    name: str
    summary: Summary | None = None
    error: str = ""
    has_report: bool = False

    @property
    def status(self) -> str:
        if self.summary is None:
            return "failed" if self.error else "unfinished"
        return "converged" if self.summary["converged"] else "not converged"

    @property
    def message(self) -> str:
        """The error, or else the failed checks and the notes."""
        return "; ".join(self.summary["doubts"] + self.summary["notes"]) if self.summary else self.error


def list_run_names(directory: Path) -> list[str]:
    """Return the subdirectories of `directory` in which a run has begun, or that are empty because it has not."""
    subdirectories = [path for path in directory.glob("*/") if not path.name.startswith(".")]
    return sorted(
        path.name for path in subdirectories if RunDirectory(path).manifest.exists() or not any(path.iterdir())
    )


def _read_entry(directory: Path, error: str) -> CatalogEntry:
    run_directory = RunDirectory(directory)
    if error or not run_directory.summary.exists():
        return CatalogEntry(directory.name, error=error)
    try:
        return CatalogEntry(
            directory.name, read_summary(run_directory.summary), has_report=run_directory.report.exists()
        )
    except InputError as read_error:
        return CatalogEntry(directory.name, error=str(read_error))


def _escape_formula(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES) else cell


def _render_csv(entries: Sequence[CatalogEntry], parameter_names: Sequence[str]) -> bytes:
    buffer = io.StringIO()
    interval_columns = [f"{name}_{key}" for name in parameter_names for key in _INTERVAL_KEYS]
    writer = csv.writer(buffer)
    writer.writerow(map(_escape_formula, ["name", "status", *_SUMMARY_KEYS, *interval_columns, "message"]))
    for entry in entries:
        summary: Mapping[str, Any] = entry.summary or {}
        medians = summary.get("medians", {})
        intervals = [medians.get(name, {}).get(key) for name in parameter_names for key in _INTERVAL_KEYS]
        cells = [entry.name, entry.status, *map(summary.get, _SUMMARY_KEYS), *intervals, entry.message]
        writer.writerow(map(_escape_formula, cells))
    return buffer.getvalue().encode(errors="replace")


def validate_catalog_files(directory: Path) -> None:
    """Raise an `InputError` if the table in `directory` would replace a file that flexray did not write."""
    for name, signature in _SIGNATURES.items():
        validate_output_file(directory / name, signature)


def write_catalog(directory: Path, errors: Mapping[str, str]) -> tuple[list[CatalogEntry], list[Path]]:
    """Write the table of the runs in `directory`, and return its entries and its files.

    Parameters
    ----------
    directory : Path
    errors : mapping
        For the name of a run, the message of its error, or "" if it has none. It is listed even if it has no directory.
    """
    entries = [
        _read_entry(directory / name, errors.get(name, "")) for name in sorted({*list_run_names(directory), *errors})
    ]
    parameter_names = list(
        dict.fromkeys(name for entry in entries if entry.summary for name in entry.summary["medians"])
    )
    contents = {
        _CSV_NAME: _render_csv(entries, parameter_names),
        _HTML_NAME: render_page(
            _HTML_NAME, entries=entries, parameter_names=parameter_names, format_interval=format_interval
        ),
    }
    for name, content in contents.items():
        write_output_file(directory / name, content, _SIGNATURES[name])
    return entries, [directory / name for name in contents]
