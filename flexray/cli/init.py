"""Write a commented case file: for an injection, an event of GWOSC's or Taiji, or from a bilby_pipe .ini."""

import argparse
import sys
from pathlib import Path

from flexray.cli.exit_status import ExitStatus
from flexray.errors import InputError

__all__ = ["add_arguments", "execute"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `flexray init` to `parser`."""
    parser.add_argument("case", type=Path, metavar="CASE.toml")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--event", metavar="NAME", help="such as GW150914; default: an injection")
    source.add_argument("--taiji", action="store_true", help="a massive binary in space")
    source.add_argument("--from-ini", type=Path, metavar="FILE", help="convert a bilby_pipe configuration")


def execute(arguments: argparse.Namespace) -> ExitStatus:
    """Write the case file that `arguments` select. An existing file is never replaced."""
    from flexray.config.templates import build_example_table, build_space_table, format_case
    from flexray.storage.files import write_atomic

    if arguments.case.exists():
        raise InputError(f"{arguments.case} exists already. Choose another name.")
    notes: list[str] = []
    if arguments.from_ini:
        from flexray.ground.bilby_pipe.conversion import convert_ini

        table, notes = convert_ini(arguments.from_ini)
    elif arguments.taiji:
        table = build_space_table()
    else:
        table = build_example_table(arguments.event)
    write_atomic(arguments.case, format_case(table, notes).encode())
    for note in notes:
        print(f"Differs from bilby_pipe: {note}", file=sys.stderr)
    print(f"Wrote {arguments.case}. Read its prior, then try it with `flexray check`.")
    return ExitStatus.SUCCESS
