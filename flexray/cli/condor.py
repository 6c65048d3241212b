"""Write an HTCondor submit file for one case, or a DAG for several. The jobs transfer their files, and checkpoint."""

import argparse
from pathlib import Path

from flexray.cli.arguments import add_sampling_arguments, format_options, get_overrides
from flexray.cli.exit_status import ExitStatus

__all__ = ["add_arguments", "execute"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", nargs="+", type=Path, metavar="CASE.toml")
    parser.add_argument("--outdir", type=Path, metavar="DIR", help="as for `flexray run`")
    parser.add_argument("--cpus", type=int, default=4, metavar="N", help="for each case (default: 4)")
    parser.add_argument("--memory", type=int, metavar="MB", help="for each case; default: enough for --cpus")
    parser.add_argument("--accounting-group", metavar="GROUP")
    parser.add_argument(
        "--checkpoint", type=int, default=3600, metavar="SECONDS", help="the time between checkpoints (default: 3600)"
    )
    parser.add_argument("--submit-line", action="append", default=[], metavar="LINE", help="to add to each submit file")
    add_sampling_arguments(parser)


def execute(arguments: argparse.Namespace) -> ExitStatus:
    from flexray.execution.condor import CondorRequest
    from flexray.workflows.condor import write_condor_jobs
    from flexray.workflows.tasks import plan_tasks

    request = CondorRequest(
        cpus=arguments.cpus,
        memory=arguments.memory,
        checkpoint_interval=arguments.checkpoint,
        accounting_group=arguments.accounting_group,
        submit_lines=arguments.submit_line,
    )
    overrides = get_overrides(arguments)
    tasks = plan_tasks(arguments.cases, arguments.outdir, overrides)
    print("Submit with:", *write_condor_jobs(tasks, request, format_options(overrides)))
    return ExitStatus.SUCCESS
