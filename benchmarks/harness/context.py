"""The arguments, cached steps, goals and recorded results that all benchmarks have in common."""

import argparse
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.harness.environment import describe_environment, get_peer_versions
from benchmarks.harness.paths import RESULTS_DIRECTORY
from benchmarks.harness.rendering import render_table
from benchmarks.harness.results import Figures, Measurement, write_measurement
from benchmarks.harness.tables import TABLES

GOAL_MISSED_STATUS = 3  # differs from the status of an exception (1) and of a usage error (2)


@dataclass(frozen=True)
class Context:
    """Where a benchmark reads and writes.

    Attributes
    ----------
    output_directory : Path
        Holds the runs and the cached steps.
    results_directory : Path
        Holds one JSON file for each table.
    peers_python : Path
        The interpreter of the environment in which cogwheel, nautilus and nessai are installed.
    """

    output_directory: Path
    results_directory: Path
    peers_python: Path

    def load_or_compute(self, name: str, compute: Callable[[], Mapping[str, Any]]) -> dict[str, Any]:
        """Return the cached result of the step `name`, after calling `compute` if there is none."""
        path = self.output_directory / f"{name}.json"
        if not path.exists():
            path.write_text(json.dumps(compute()))
        return json.loads(path.read_text())

    def record(
        self,
        table_name: str,
        rows: Sequence[Figures],
        *,
        part: str = "all",
        overall: Figures | None = None,
        used_peers: bool = False,
    ) -> None:
        """Store figures with this machine's hardware and versions, and print them.

        Parameters
        ----------
        table_name : str
            A key of `TABLES`.
        rows : sequence of mapping
            The figures of each row, by field name.
        part : str, optional
            The part of the table to replace. Its other parts are kept.
        overall : mapping, optional
            The figures of the sentences below the table.
        used_peers : bool, optional
            Whether to store the versions of the peers too.
        """
        measurement = Measurement(
            environment=describe_environment(),
            peer_versions=get_peer_versions(self.peers_python) if used_peers else {},
            rows=list(rows),
            overall=overall or {},
        )
        stored = write_measurement(self.results_directory, table_name, part, measurement)
        print(render_table(TABLES[table_name], [stored]), flush=True)


def build_parser(description: str | None, parts: Iterable[str] = ()) -> argparse.ArgumentParser:
    """Return a parser of the common arguments, with a `description` and the names of any separate `parts`."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output_directory", type=Path, help="for the runs; the same command resumes from it")
    if part_names := list(parts):
        parser.add_argument("parts", nargs="*", choices=part_names, default=part_names, help="default: all")
    parser.add_argument(
        "--results",
        type=Path,
        default=RESULTS_DIRECTORY,
        metavar="DIRECTORY",
        help="where to store the figures; default: benchmarks/results",
    )
    parser.add_argument(
        "--peers",
        type=Path,
        default=Path("peers/bin/python"),
        metavar="PYTHON",
        help="the interpreter that has cogwheel, nautilus and nessai, if they are used; default: %(default)s",
    )
    return parser


def create_context(arguments: argparse.Namespace, *, needs_peers: bool = False) -> Context:
    """Create the output directory of the parsed `arguments`. If `needs_peers`, exit unless they are installed."""
    peers_python = arguments.peers.absolute()  # resolving the symbolic link would leave the virtual environment
    if needs_peers and not peers_python.exists():
        raise SystemExit(f"--peers {peers_python} does not exist. docs/benchmarks.md says how to install the peers.")
    output_directory = arguments.output_directory.resolve()
    output_directory.mkdir(parents=True, exist_ok=True)
    return Context(output_directory, arguments.results.resolve(), peers_python)


def check_goal(description: str, is_met: bool) -> bool:
    """Print the `description` of a goal and whether it `is_met`, and return the latter."""
    print(f"{'met' if is_met else 'MISSED':7}{description}", flush=True)
    return bool(is_met)


def get_exit_status(goals_met: Iterable[bool]) -> int:
    """Return 0 if all of `goals_met` are true, and otherwise `GOAL_MISSED_STATUS`."""
    return 0 if all(goals_met) else GOAL_MISSED_STATUS


def run_parts(
    description: str | None, parts: Mapping[str, Callable[[Context], list[bool]]], *, needs_peers: bool = False
) -> int:
    """Run the parts of a benchmark that the command line selects, and return the exit status.

    Parameters
    ----------
    description : str
        The text of --help.
    parts : mapping
        For the name of each part, a function that runs it and returns whether each of its goals is met.
    needs_peers : bool, optional
        See `create_context`.
    """
    arguments = build_parser(description, parts).parse_args()
    context = create_context(arguments, needs_peers=needs_peers)
    goals_met = []
    for name in arguments.parts:
        goals_met += parts[name](context)
    return get_exit_status(goals_met)
