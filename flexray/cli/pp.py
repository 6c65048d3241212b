"""Test a case's prior and waveform on injections drawn from that prior: a P-P test.

The same command resumes, and with more injections only adds.
"""

import argparse
from pathlib import Path

from flexray.cli.arguments import add_resource_arguments, add_sampling_arguments, get_overrides, get_resources
from flexray.cli.exit_status import ExitStatus

__all__ = ["add_arguments", "execute"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("case", type=Path, metavar="CASE.toml")
    parser.add_argument("--injections", type=int, required=True, metavar="N")
    parser.add_argument(
        "--snr", type=float, nargs=2, default=(0, float("inf")), metavar=("LOW", "HIGH"), help="optimal network SNR"
    )
    parser.add_argument("--outdir", type=Path, metavar="DIR", help="default: outdir/CASE-pp")
    add_sampling_arguments(parser)
    add_resource_arguments(parser)


def execute(arguments: argparse.Namespace) -> ExitStatus:
    from flexray.cli.printing import print_summary
    from flexray.workflows.cases import read_case

    case = read_case(arguments.case, get_overrides(arguments))
    from flexray.workflows.pp_test import passes_pp_test, run_pp_test  # imports bilby

    output_directory = arguments.outdir or Path("outdir") / f"{arguments.case.stem}-pp"
    report = run_pp_test(
        case,
        output_directory,
        injection_count=arguments.injections,
        snr_range=tuple(arguments.snr),
        resources=get_resources(arguments),
        on_finished=print_summary,
    )
    for name, value in report.items():
        if not name.endswith("quantiles"):
            print(f"{name}: {value}")
    print(f"The plot is in {output_directory / 'pp.png'}")
    return ExitStatus.from_convergence(passes_pp_test(report))
