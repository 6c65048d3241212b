"""Measure strong scaling on this allocation, and write a table and a plot. It needs no data."""

import argparse
from pathlib import Path

from flexray.cli.arguments import (
    add_cluster_arguments,
    add_sampling_arguments,
    format_options,
    get_overrides,
    get_resources,
)
from flexray.cli.exit_status import ExitStatus

__all__ = ["add_arguments", "execute"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--case", type=Path, metavar="CASE.toml", help="default: a precessing injection")
    parser.add_argument("--outdir", type=Path, default=Path("benchmark"), metavar="DIR", help="default: benchmark")
    parser.add_argument(
        "--workers",
        dest="worker_counts",
        type=int,
        nargs="+",
        default=[],
        metavar="N",
        help="default: all, and the powers of two below that",
    )
    add_cluster_arguments(parser)
    add_sampling_arguments(parser)
    parser.set_defaults(workers=None)


def execute(arguments: argparse.Namespace) -> ExitStatus:
    from flexray.workflows.scaling import measure_scaling

    options = format_options(get_overrides(arguments))
    resources = get_resources(arguments)
    runs, table = measure_scaling(arguments.case, arguments.outdir, arguments.worker_counts, resources, options)
    print(table, f"The table and its plot are in {arguments.outdir}", sep="\n\n")
    return ExitStatus.from_convergence(all(run.summary["converged"] for run in runs))
