"""Check a case's files, prior and waveform as a run would, and estimate its cost."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from flexray.cli.exit_status import ExitStatus
from flexray.errors import InputError

if TYPE_CHECKING:
    from flexray.workflows.cases import AnyCase

__all__ = ["add_arguments", "execute"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("case", type=Path, metavar="CASE.toml")


def _check_case(case: AnyCase) -> None:
    from flexray.workflows.cost_estimate import check_case  # imports bilby, which an invalid case need not wait for

    result = check_case(case)
    print(f"{case.label} passes every check. It takes the {result.path} path: {result.reason}.")
    if cost := result.cost:
        min_minutes = cost.min_call_count * cost.call_seconds / 60
        max_minutes = cost.max_call_count * cost.call_seconds / 60
        print(
            f"A call takes {1000 * cost.call_seconds:,.1f} ms here. "
            f"Expect roughly {round(cost.min_call_count, -3):,} to {round(cost.max_call_count, -3):,} calls, "
            f"or {min_minutes:,.1f} to {max_minutes:,.1f} CPU minutes, besides the training."
        )
    else:
        print("Expect some seconds on one core.")


def execute(arguments: argparse.Namespace) -> ExitStatus:
    from flexray.workflows.tasks import plan_tasks

    tasks = plan_tasks([arguments.case])
    for task in tasks:
        try:
            _check_case(task.read_case())
        except InputError as error:
            raise InputError(f"{task.name}: {error}") if len(tasks) > 1 else error from None
    return ExitStatus.SUCCESS
