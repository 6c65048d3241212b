"""A waveform study: one case with several approximants, each started from the one before, and their comparison."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from flexray.errors import InputError
from flexray.ground.waveforms.approximants import get_approximant
from flexray.results.comparison import format_comparison, format_markdown_table
from flexray.results.summary import Summary
from flexray.storage.output_files import validate_output_file, write_output_file
from flexray.workflows.cases import build_model, read_case
from flexray.workflows.compare import PLOT_SIGNATURE, compare_runs
from flexray.workflows.tasks import Task, TaskResult

__all__ = ["plan_study", "write_study"]

_TABLE_NAME = "comparison.md"
_PLOT_NAME = "comparison.png"
_TITLE = "# Waveform study by flexray"
_PLOT_PARAMETERS = ("mass_1_source", "mass_2_source", "chirp_mass_source", "chi_eff", "chi_p", "luminosity_distance")
_HEADER = ["Approximant", "Converged", "ln B", "Waveforms", "Cycles", "CPU s", "CPU s per cycle", "Utilization"]


def plan_study(
    case_path: Path,
    approximants: Sequence[str],
    output_directory: Path,
    overrides: Mapping[str, Any],
    start_from: Path | None,
) -> list[Task]:
    """Return a task for each approximant, cheapest first, once all of them have passed the input checks.

    Parameters
    ----------
    case_path : Path
    approximants : sequence of str
    output_directory : Path
        The parent of the runs' directories.
    overrides : mapping
        Options that replace those of the case's [sampler] table.
    start_from : Path or None
        The output directory of a run from which the first task starts.
    """
    if repeated := [name for name, count in Counter(map(str.lower, approximants)).items() if count > 1]:
        raise InputError(f"--approximants lists {repeated[0]} twice. Remove one.")
    validate_output_file(output_directory / _TABLE_NAME, _TITLE.encode())
    validate_output_file(output_directory / _PLOT_NAME, PLOT_SIGNATURE)
    tasks = []
    for name in sorted(approximants, key=lambda name: get_approximant(name).call_milliseconds):
        read_variant = partial(read_case, case_path, overrides, name)
        build_model(read_variant())
        tasks.append(Task(name, read_variant, output_directory / name, start_from))
    return tasks


def _format_row(name: str, summary: Summary) -> list[str]:
    cycle_count = len(summary["cycles"])
    log_bayes_factor = summary["log_bayes_factor"]
    return [
        name,
        "yes" if summary["converged"] else "NO",
        "none" if log_bayes_factor is None else f"{log_bayes_factor:.3f} ± {summary['log_evidence_error']:.3f}",
        f"{summary['likelihood_calls']:,}",
        str(cycle_count),
        f"{summary['cpu_seconds']:,.0f}",
        f"{summary['cpu_seconds'] / max(cycle_count, 1):,.0f}",
        f"{summary['utilisation'].get('all', 0):.0%}",
    ]


def write_study(results: Sequence[TaskResult], output_directory: Path) -> str:
    """Write the tables and the corner plot of the finished `results` to `output_directory`, and return the tables."""
    finished = {
        result.task.name: (result.task.output_directory, result.summary) for result in results if result.summary
    }
    sections = [_TITLE, format_markdown_table(_HEADER, [_format_row(name, row[1]) for name, row in finished.items()])]
    if len(finished) > 1:
        directories = [directory for directory, _ in finished.values()]
        comparison = compare_runs(directories, output_directory / _PLOT_NAME, list(finished), _PLOT_PARAMETERS)
        sections += [format_comparison(comparison.results), f"![Posteriors]({_PLOT_NAME})"]
    text = "\n\n".join(sections) + "\n"
    write_output_file(output_directory / _TABLE_NAME, text.encode(), _TITLE.encode())
    return text
