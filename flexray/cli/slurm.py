"""Write a SLURM batch script that runs the cases, and requeues itself at the time limit."""

import argparse
from pathlib import Path

from flexray.cli.arguments import add_sampling_arguments, format_options, get_overrides
from flexray.cli.exit_status import ExitStatus

__all__ = ["add_arguments", "execute"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", nargs="+", type=Path, metavar="CASE.toml")
    parser.add_argument("--nodes", type=int, default=1, metavar="N")
    parser.add_argument("--cpus", type=int, metavar="N", help="on each node; default: whole nodes")
    parser.add_argument("--account")
    parser.add_argument("--partition")
    parser.add_argument("--time", default="01:00:00", help="for each try, in SLURM's form (default: 01:00:00)")
    parser.add_argument(
        "--memory", help="on each node, such as 32G; default: all of a whole node, or enough for --cpus"
    )
    parser.add_argument("--setup", action="append", default=[], metavar="COMMAND", help="a shell line to run first")
    parser.add_argument("--outdir", type=Path, metavar="DIR")
    parser.add_argument("--start-from", type=Path, metavar="DIR")
    parser.add_argument("--output", type=Path, metavar="FILE", help="default: standard output")
    add_sampling_arguments(parser)


def execute(arguments: argparse.Namespace) -> ExitStatus:
    from flexray.execution.slurm import SCRIPT_SIGNATURE, JobRequest, render_batch_script
    from flexray.storage.output_files import write_output_file
    from flexray.workflows.tasks import plan_tasks

    overrides = get_overrides(arguments)
    # Reading every case reports an invalid one now, and not after the job has queued.
    cases = [task.read_case() for task in plan_tasks(arguments.cases, arguments.outdir, overrides)]
    directories = {name: path.resolve() for name in ("outdir", "start_from") if (path := getattr(arguments, name))}
    run_arguments = [str(path.resolve()) for path in arguments.cases]
    run_arguments += format_options(directories | overrides)
    request = JobRequest(
        label=cases[0].label,
        nodes=arguments.nodes,
        time=arguments.time,
        cpus=arguments.cpus,
        account=arguments.account,
        partition=arguments.partition,
        memory=arguments.memory,
    )
    script = render_batch_script(request, arguments.setup, run_arguments)
    if arguments.output:
        write_output_file(arguments.output, script.encode(), SCRIPT_SIGNATURE)
    else:
        print(script, end="")
    return ExitStatus.SUCCESS
