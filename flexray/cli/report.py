"""Write a finished run's report.html again, and with --sky-map its skymap.fits.

For a directory of runs, write their table.
"""

import argparse
from pathlib import Path

from flexray.cli.exit_status import ExitStatus

__all__ = ["add_arguments", "execute"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="DIR")
    parser.add_argument("--sky-map", action="store_true", help="as HEALPix FITS; needs healpy")


def execute(arguments: argparse.Namespace) -> ExitStatus:
    from flexray.workflows.report import regenerate_report

    result = regenerate_report(arguments.run, sky_map=arguments.sky_map)
    for path in result.paths:
        print(f"Wrote {path}")
    return ExitStatus.from_convergence(result.converged)
