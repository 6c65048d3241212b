"""Sample a finished run's network, with no true calls; or repeat the run under another prior.

With --prior, the network is trained further where the new prior needs it, and the true likelihood gives the weights.
"""

import argparse
import math
from pathlib import Path

from flexray.cli.arguments import add_resource_arguments, add_sampling_arguments, get_overrides, get_resources
from flexray.cli.exit_status import ExitStatus

__all__ = ["add_arguments", "execute"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="DIR")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--sampler", choices=["pocomc", "eryn"], default="pocomc")
    how.add_argument("--prior", type=Path, metavar="NEW.prior")
    parser.add_argument("--outdir", type=Path, metavar="DIR", help="default: a directory inside the run's")
    add_sampling_arguments(parser)
    add_resource_arguments(parser)


def execute(arguments: argparse.Namespace) -> ExitStatus:
    name = arguments.prior.stem if arguments.prior else arguments.sampler
    output_directory = arguments.outdir or arguments.run / f"resample-{name}"
    action = _repeat_under_prior if arguments.prior else _sample_network
    return action(arguments, output_directory)


def _repeat_under_prior(arguments: argparse.Namespace, output_directory: Path) -> ExitStatus:
    from flexray.cli.printing import print_batch_outcome, print_summary
    from flexray.workflows.batch import run_batch
    from flexray.workflows.resample import plan_new_prior_task

    task = plan_new_prior_task(arguments.run, arguments.prior, output_directory, get_overrides(arguments))
    return print_batch_outcome(run_batch([task], get_resources(arguments), print_summary))


def _sample_network(arguments: argparse.Namespace, output_directory: Path) -> ExitStatus:
    from flexray.cli.printing import print_intervals
    from flexray.workflows.resample import resample_network

    result = resample_network(
        arguments.run,
        output_directory,
        sampler=arguments.sampler,
        overrides=get_overrides(arguments),
        resources=get_resources(arguments),
    )
    source = result.source_summary
    print(
        f"{result.sample_count:,} samples from the network alone. "
        f"It was {source['efficiency']:.0%} efficient in its run"
    )
    if math.isfinite(result.log_bayes_factor):
        print(f"  Its ln B is {result.log_bayes_factor:.3f}; the true likelihood gave {source['log_bayes_factor']:.3f}")
    elif math.isfinite(result.log_evidence):
        print(f"  Its ln Z is {result.log_evidence:.3f}; the true likelihood gave {source['log_evidence']:.3f}")
    print_intervals(result.intervals, output_directory)
    if not source["converged"]:
        print("  That run did NOT CONVERGE, so do not use these samples")
    return ExitStatus.from_convergence(source["converged"])
