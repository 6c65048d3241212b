"""Write a finished run's network as a torch.export program, which torch loads without flexray."""

import argparse
import atexit
import gc
from pathlib import Path

from flexray.cli.exit_status import ExitStatus

__all__ = ["add_arguments", "execute"]

_DEFAULT_NAME = "network.pt2"
_ARCHIVE_SIGNATURE = rb"PK\x03\x04"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="DIR")
    parser.add_argument("--output", type=Path, metavar="FILE.pt2", help=f"a new file; default: DIR/{_DEFAULT_NAME}")


def execute(arguments: argparse.Namespace) -> ExitStatus:
    from flexray.results.run import Run
    from flexray.storage.output_files import validate_output_file, write_output_file

    atexit.register(gc.unfreeze)  # torch.export imports triton, which reports frozen objects as leaks
    run = Run(arguments.run)
    path = arguments.output or arguments.run / _DEFAULT_NAME
    signature = None if arguments.output else _ARCHIVE_SIGNATURE
    validate_output_file(path, signature)
    prior_transform = run.prior_transform
    from flexray.results.export import export_network  # imports torch

    write_output_file(path, export_network(run.stored_network.weights, prior_transform), signature)
    print(f"Wrote {path}. Its input has the columns {', '.join(prior_transform.names)}")
    if not run.converged:
        print("That run did NOT CONVERGE, so do not use this network")
    return ExitStatus.from_convergence(run.converged)
