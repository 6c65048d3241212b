"""Run one node of a cluster until a signal ends it.

Every node, and the run, needs the same secret token in RAY_AUTH_TOKEN. Without --address, this node is the head,
and prints the address that the others join.
"""

import argparse
import logging
import os
from pathlib import Path

from flexray.cli.exit_status import ExitStatus

__all__ = ["add_arguments", "execute"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `flexray node` to `parser`."""
    role = parser.add_mutually_exclusive_group()
    role.add_argument("--address", metavar="HOST:PORT", help="join this head")
    role.add_argument(
        "--reachable-from",
        default="localhost",
        metavar="HOST",
        help="start a head on the network that reaches HOST (default: loopback)",
    )
    parser.add_argument(
        "--address-file", type=Path, metavar="FILE", help="write the head's address here once the node is running"
    )


def _print_node_status(head_address: str, core_count: int) -> None:
    print(f"{os.uname().nodename} has {core_count} cores in the cluster at {head_address}", flush=True)


def execute(arguments: argparse.Namespace) -> ExitStatus:
    """Run the node that `arguments` describe, until a signal arrives."""
    from flexray.execution.ray.cluster import serve_node

    logging.getLogger("ray").setLevel(logging.ERROR)  # after the import, which resets the level
    serve_node(
        head_address=arguments.address,
        reachable_from=arguments.reachable_from,
        address_file=arguments.address_file,
        on_started=_print_node_status,
    )
    return ExitStatus.SUCCESS
