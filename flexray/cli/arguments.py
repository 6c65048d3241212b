"""The options that several subcommands share."""

import argparse
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flexray.execution.executor import Resources

__all__ = [
    "add_cluster_arguments",
    "add_resource_arguments",
    "add_sampling_arguments",
    "format_options",
    "get_overrides",
    "get_resources",
]


def add_resource_arguments(parser: argparse.ArgumentParser, workers: int | None = None) -> None:
    """Add to `parser` the options that `get_resources` reads. `workers` is the default of --workers."""
    group = parser.add_argument_group("where to run")
    default_text = "one for each physical core" if workers is None else workers
    group.add_argument("--workers", type=int, default=workers, metavar="N", help=f"0: no Ray; default: {default_text}")
    add_cluster_arguments(group)


def add_cluster_arguments(group: argparse.ArgumentParser | argparse._ArgumentGroup) -> None:
    """Add to `group` the options that select a cluster."""
    group.add_argument("--address", metavar="HOST:PORT", help="join this Ray cluster; default: start one on loopback")
    group.add_argument("--nodes", type=int, default=1, metavar="N", help="wait for this many of its nodes")
    group.add_argument("--wait", type=float, default=300, metavar="SECONDS", help="how long to wait (default: 300)")


def get_resources(arguments: argparse.Namespace) -> Resources:
    """Return the validated workers and cluster that `arguments` request."""
    from flexray.execution.executor import Resources
    from flexray.sampler.settings import validate_seconds

    validate_seconds("--wait", arguments.wait, allow_zero=True)
    return Resources(workers=arguments.workers, address=arguments.address, nodes=arguments.nodes, wait=arguments.wait)


def add_sampling_arguments(parser: argparse.ArgumentParser) -> None:
    """Add to `parser` the options that `get_overrides` reads."""
    group = parser.add_argument_group("overrides of the case's [sampler] options")
    group.add_argument("--seed", type=int, metavar="S")
    group.add_argument("--effective-samples", type=int, metavar="N")
    group.add_argument("--max-calls", type=int, metavar="N")


def get_overrides(arguments: argparse.Namespace) -> dict[str, int]:
    """Return the [sampler] options that `arguments` set."""
    given = {name: getattr(arguments, name) for name in ("seed", "effective_samples", "max_calls")}
    return {name: value for name, value in given.items() if value is not None}


def format_options(values: Mapping[str, object]) -> list[str]:
    """Return the command-line options that set `values`, which are keyed by attribute name."""
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]
