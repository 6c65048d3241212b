"""Render the result files as Markdown tables, in the marked blocks of a page."""

import re
import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.harness.results import Environment, Figures, Measurement, read_measurements
from benchmarks.harness.tables import TABLES, Table, get_template_fields

_BLOCK_PATTERN = re.compile(r"<!-- table: (\w+) -->\n.*?<!-- end table -->", re.DOTALL)
_CAPTION_PACKAGES = ("flexray", "Python", "torch")  # the result files hold the other versions


def _escape_text(text: str) -> str:
    """Keep text, such as the name of a user's case, from ending a cell or starting a link or an HTML tag."""
    return re.sub(r"[\\|<\[]", r"\\\g<0>", " ".join(text.split()))


class _FigureFormatter(string.Formatter):
    """Applies a field's format to each number in a figure."""

    def format_field(self, value: Any, format_spec: str) -> str:
        match value:
            case bool():
                return "yes" if value else "no"
            case str():
                return _escape_text(value)
            case list():
                return "; ".join(self.format_field(item, format_spec) for item in value)
            case {"min": minimum, "max": maximum}:
                return f"{self.format_field(minimum, format_spec)} to {self.format_field(maximum, format_spec)}"
            case {"above": lower_bound}:
                return f"over {self.format_field(lower_bound, format_spec)}"
            case _:
                return format(value, format_spec).replace("-", "\N{MINUS SIGN}")


def _fill_template(template: str, figures: Figures) -> str:
    """Return the empty string if `figures` lacks a field of `template`."""
    if not get_template_fields(template) <= figures.keys():
        return ""
    return _FigureFormatter().vformat(template, (), figures)


def _render_caption(environment: Environment, mark: str) -> str:
    versions = ", ".join(f"{name} {environment['versions'][name]}" for name in _CAPTION_PACKAGES)
    caption = _escape_text(f"{mark} {versions}, on {environment['hardware']}; {environment['source']}.")
    return f"<sub>{caption}</sub>"


def _render_grid(grid: Sequence[Sequence[str]]) -> str:
    header, *rows = (f"| {' | '.join(cells)} |" for cells in grid)
    separator = "|---" * len(grid[0]) + "|"
    return "\n".join([header, separator, *rows])


def render_table(table: Table, measurements: Sequence[Measurement]) -> str:
    """Return the Markdown of a table, of its overall figures, and of a caption for each environment.

    Rows from the second environment are marked with one dagger, those from the third with two, and so on. A column
    without any figure is left out.

    Parameters
    ----------
    table : Table
    measurements : sequence of Measurement
        The parts of the table, in order.
    """
    if not measurements:
        return "This has not been measured."
    environments: list[Environment] = []
    rows = []
    sentences = []
    for measurement in measurements:
        if measurement["environment"] not in environments:
            environments.append(measurement["environment"])
        mark = "†" * environments.index(measurement["environment"])
        for figures in measurement["rows"]:
            label, *cells = (_fill_template(template, figures) for template in table.columns.values())
            rows.append([f"{label} {mark}".strip(), *cells])
        sentences += [_fill_template(template, measurement["overall"]) for template in table.sentences]

    columns = [column for column in zip(table.columns, *rows, strict=True) if any(column[1:])]
    grid = columns if table.transpose else list(zip(*columns, strict=True))
    captions = [_render_caption(environment, "†" * index) for index, environment in enumerate(environments)]
    paragraphs = [_render_grid(grid), " ".join(filter(None, sentences)), "<br>\n".join(captions)]
    return "\n\n".join(filter(None, paragraphs))


def find_table_names(page: str) -> list[str]:
    """Return the name of each marked block in the text `page`, in order."""
    return _BLOCK_PATTERN.findall(page)


def render_page(page: str, results_directory: Path) -> str:
    """Return the text `page`, with each marked block rendered from its file in `results_directory`."""

    def render_block(match: re.Match[str]) -> str:
        name = match[1]
        measurements = read_measurements(results_directory, name)
        table = render_table(TABLES[name], list(measurements.values()))
        return f"<!-- table: {name} -->\n\n{table}\n\n<!-- end table -->"

    return _BLOCK_PATTERN.sub(render_block, page)
