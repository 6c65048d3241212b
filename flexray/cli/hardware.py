"""Show the cores and memory that this job may use, and the CPUs of its workers."""

import argparse

from flexray.cli.exit_status import ExitStatus

__all__ = ["add_arguments", "execute"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `flexray hardware` to `parser`."""
    parser.add_argument("--workers", type=int, metavar="N", help="default: one for each physical core")


def execute(arguments: argparse.Namespace) -> ExitStatus:
    """Print the hardware table for the worker count in `arguments`."""
    from flexray.execution.executor import Resources
    from flexray.execution.hardware import discover_hardware

    hardware = discover_hardware()
    resources = Resources(workers=arguments.workers)
    print(hardware.format_table(resources.workers or hardware.worker_capacity))
    return ExitStatus.SUCCESS
