"""Parse the command line, run one subcommand, and turn errors into a message and an exit status."""

import argparse
import gc
import io
import os
import signal
import sys
from typing import NoReturn

import flexray
from flexray.cli import (
    benchmark,
    check,
    compare,
    condor,
    export,
    hardware,
    init,
    node,
    pp,
    report,
    resample,
    run,
    slurm,
    taiji,
)
from flexray.cli.exit_status import SIGNAL_OFFSET, ExitStatus
from flexray.errors import InputError, Interrupted, RunError

__all__ = ["build_parser", "main"]

_COMMANDS = (init, check, run, report, resample, export, compare, pp, taiji, hardware, benchmark, slurm, condor, node)
_ENVIRONMENT = {"LAL_DEBUG_LEVEL": "0", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of all subcommands. The parsed arguments hold the chosen one's `execute`."""
    parser = argparse.ArgumentParser(
        prog="flexray",
        description=flexray.__doc__,
        epilog="Exit status: 0 converged, 1 the file system or cluster failed, 2 bad input, 3 not converged, "
        "128 + N ended by signal N.",
    )
    parser.add_argument("--version", action="version", version=f"flexray {flexray.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in _COMMANDS:
        name = command.__name__.rpartition(".")[2]
        summary = (command.__doc__ or "").partition("\n")[0]
        subparser = commands.add_parser(name, help=summary, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.set_defaults(execute=command.execute)
    return parser


def _execute(arguments: argparse.Namespace) -> int:
    try:
        return arguments.execute(arguments)
    except (InputError, RunError) as error:
        print(f"flexray: {error}", file=sys.stderr)
        return ExitStatus.from_error(error)
    except KeyboardInterrupt as interrupt:
        number = interrupt.signal_number if isinstance(interrupt, Interrupted) else signal.SIGINT
        print(f"flexray: ended by {signal.Signals(number).name}. The same command resumes.", file=sys.stderr)
        return SIGNAL_OFFSET + number


def _configure_output() -> None:
    import logging

    from flexray.execution.logs import configure_logging, suppress_bilby_logs

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a batch job's locale may lack characters such as ±
    configure_logging()
    suppress_bilby_logs(logging.WARNING)


def main() -> NoReturn:
    """Run the command that `sys.argv` gives, and exit with its status."""
    arguments = build_parser().parse_args()
    sys.argv[1:] = []  # bilby parses them too, when it is imported
    os.environ.update(_ENVIRONMENT | os.environ)
    _configure_output()
    # The libraries make millions of objects that live to the end. Collecting them, then and at exit, takes a second.
    gc.set_threshold(200_000, 20, 20)
    status = _execute(arguments)
    gc.freeze()
    sys.exit(status)
