"""Output that several subcommands share."""

from collections.abc import Sequence
from pathlib import Path

from flexray.cli.exit_status import ExitStatus
from flexray.results.summary import Interval, Summary
from flexray.results.summary_text import format_medians, format_summary
from flexray.workflows.tasks import Task, TaskResult

__all__ = ["print_batch_outcome", "print_intervals", "print_summary"]


def print_summary(task: Task, summary: Summary) -> None:
    """Print the summary of a finished task at once, since others may still run."""
    print(format_summary(summary, task.output_directory), flush=True)


def print_intervals(intervals: dict[str, Interval], output_directory: Path) -> None:
    """Print a table of `intervals`, and the `output_directory` that holds the results."""
    print(*format_medians(intervals), f"  The results are in {output_directory}", sep="\n")


def _get_status(result: TaskResult) -> ExitStatus:
    return ExitStatus.from_error(result.error) if result.error else ExitStatus.from_convergence(result.converged)


def print_batch_outcome(results: Sequence[TaskResult]) -> ExitStatus:
    """Print how many of several `results` converged, and return the exit status of the batch."""
    failed = [result for result in results if not result.converged]
    if len(results) > 1:
        names = ", ".join(f"{result.task.name} (status {_get_status(result):d})" for result in failed)
        print(f"{len(results) - len(failed)} of {len(results)} converged" + (f". Not: {names}" if failed else ""))
    return min(map(_get_status, failed), default=ExitStatus.SUCCESS)
