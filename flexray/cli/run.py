"""Analyze one case, or a catalog: several cases, or the events of a template.

The same command resumes an interrupted run, and adds to a finished one if more samples are asked for.
"""

import argparse
from pathlib import Path

from flexray.cli.arguments import add_resource_arguments, add_sampling_arguments, get_overrides, get_resources
from flexray.cli.exit_status import ExitStatus
from flexray.errors import InputError

__all__ = ["add_arguments", "execute"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", nargs="+", type=Path, metavar="CASE.toml")
    parser.add_argument(
        "--outdir", type=Path, metavar="DIR", help="default: outdir/CASE; several cases each get DIR/CASE"
    )
    parser.add_argument("--start-from", type=Path, metavar="DIR", help="save calls with this run's network and points")
    parser.add_argument(
        "--approximants",
        nargs="+",
        metavar="NAME",
        help="run one case with each waveform model, from cheap to expensive, into DIR/NAME, and compare them",
    )
    parser.add_argument(
        "--time-limit", type=int, metavar="SECONDS", help="then save and exit with status 142, as on SIGALRM"
    )
    add_sampling_arguments(parser)
    add_resource_arguments(parser)


def _execute_study(arguments: argparse.Namespace) -> ExitStatus:
    from flexray.cli.printing import print_batch_outcome, print_summary
    from flexray.workflows.batch import run_chain
    from flexray.workflows.study import plan_study, write_study
    from flexray.workflows.tasks import DEFAULT_OUTPUT_DIRECTORY

    if len(arguments.cases) > 1:
        raise InputError(f"--approximants takes one case, but {len(arguments.cases)} are given. Run each by itself.")
    (case_path,) = arguments.cases
    directory = arguments.outdir or DEFAULT_OUTPUT_DIRECTORY / case_path.stem
    tasks = plan_study(case_path, arguments.approximants, directory, get_overrides(arguments), arguments.start_from)
    results = run_chain(tasks, get_resources(arguments), print_summary)
    print(write_study(results, directory))
    return print_batch_outcome(results)


def _execute_cases(arguments: argparse.Namespace) -> ExitStatus:
    from flexray.cli.printing import print_batch_outcome, print_summary
    from flexray.workflows.batch import run_batch
    from flexray.workflows.tasks import plan_tasks

    tasks = plan_tasks(arguments.cases, arguments.outdir, get_overrides(arguments), arguments.start_from)
    if len(tasks) == 1:
        return print_batch_outcome(run_batch(tasks, get_resources(arguments), print_summary))
    from flexray.workflows.catalog import run_catalog

    results, paths = run_catalog(tasks, get_resources(arguments), print_summary)
    print(f"The table is in {' and '.join(map(str, paths))}")
    return print_batch_outcome(results)


def execute(arguments: argparse.Namespace) -> ExitStatus:
    from flexray.execution.signals import interrupt_after

    with interrupt_after(arguments.time_limit):
        return _execute_study(arguments) if arguments.approximants else _execute_cases(arguments)
