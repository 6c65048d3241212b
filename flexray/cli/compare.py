"""Overlay posteriors, and tabulate their divergences, evidences, calls and times.

Each RESULT is a run's output directory, or an HDF5 or JSON result of any of bilby's samplers.
"""

import argparse
from pathlib import Path

from flexray.cli.exit_status import ExitStatus

__all__ = ["add_arguments", "execute"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", type=Path, metavar="RESULT")
    parser.add_argument("others", nargs="+", type=Path, metavar="RESULT")
    parser.add_argument("--plot", type=Path, default=Path("comparison.png"), help="default: comparison.png")


def execute(arguments: argparse.Namespace) -> ExitStatus:
    from flexray.results.comparison import format_comparison
    from flexray.workflows.compare import compare_runs

    comparison = compare_runs([arguments.first, *arguments.others], arguments.plot)
    print(format_comparison(comparison.results))
    print(f"\nThe plot is in {arguments.plot}")
    for path in comparison.unconverged_paths:
        print(f"{path} did NOT CONVERGE")
    return ExitStatus.from_convergence(not comparison.unconverged_paths)
