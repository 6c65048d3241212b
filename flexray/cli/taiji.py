"""Massive black-hole binaries in Taiji or LISA: simulate a day of data, infer from one, or train the flow."""

import argparse
from dataclasses import replace
from pathlib import Path

from flexray.cli.arguments import add_resource_arguments, add_sampling_arguments, get_overrides, get_resources
from flexray.cli.exit_status import ExitStatus
from flexray.sampler.settings import MAX_SEED, validate_integer
from flexray.space.flow.presets import PRESETS

__all__ = ["add_arguments", "execute"]

_MIN_EXAMPLE_COUNT = 64  # half of them are then held out for validation
_MAX_COUNT = 10**8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the actions of `flexray taiji`, and their arguments, to `parser`."""
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    simulate = actions.add_parser("simulate", help="write a case's day of data, with its true parameters, to HDF5")
    simulate.add_argument("case", type=Path, metavar="CASE.toml")
    simulate.add_argument("--output", type=Path, metavar="FILE", help="default: CASE.hdf5")
    simulate.add_argument(
        "--time-series", action="store_true", help="write a time series instead of a frequency series"
    )
    simulate.set_defaults(action=_simulate)

    galaxy = actions.add_parser("galaxy", help="write a synthetic catalog, laid out as the LISA Data Challenge's")
    galaxy.add_argument("output", type=Path, metavar="FILE")
    galaxy.add_argument("--seed", type=int, default=0)
    galaxy.set_defaults(action=_write_galaxy)

    infer = actions.add_parser("infer", help="sample all 11 parameters, with ln B and convergence checks")
    infer.add_argument("case", type=Path, metavar="CASE.toml")
    infer.add_argument("--outdir", type=Path, metavar="DIR", help="default: outdir/CASE")
    infer.add_argument("--flow-only", action="store_true", help="10,000 unweighted draws of the flow, for an alert")
    add_sampling_arguments(infer)
    add_resource_arguments(infer, workers=0)
    infer.set_defaults(action=_infer)

    train = actions.add_parser("train", help="simulate examples and train a flow; the same command resumes")
    train.add_argument("--preset", choices=PRESETS, default="default")
    train.add_argument("--outdir", type=Path, metavar="DIR", help="default: outdir/flow-PRESET")
    train.add_argument("--examples", type=int, metavar="N", help="number of examples; default: the preset's")
    train.add_argument("--steps", type=int, metavar="N", help="number of optimizer steps; default: the preset's")
    train.add_argument("--seed", type=int, default=0)
    add_resource_arguments(train)
    train.set_defaults(action=_train)


def execute(arguments: argparse.Namespace) -> ExitStatus:
    """Run the action that `arguments` selects, and return its exit status."""
    return arguments.action(arguments)


def _simulate(arguments: argparse.Namespace) -> ExitStatus:
    from flexray.storage.output_files import HDF5_SIGNATURE, validate_output_file
    from flexray.workflows.cases import read_space_case

    case = read_space_case(arguments.case)
    output_path = arguments.output or Path(f"{arguments.case.stem}.hdf5")
    validate_output_file(output_path, HDF5_SIGNATURE)
    from flexray.space.data.io import write_observation
    from flexray.space.data.simulation import simulate_observation

    write_observation(output_path, simulate_observation(case), as_time_series=arguments.time_series)
    print(f"Wrote {output_path}")
    return ExitStatus.SUCCESS


def _write_galaxy(arguments: argparse.Namespace) -> ExitStatus:
    from flexray.space.data.catalog import generate_synthetic_galaxy, write_catalog

    seed = validate_integer("--seed", arguments.seed, 0, MAX_SEED)
    write_catalog(arguments.output, generate_synthetic_galaxy(seed))
    print(f"Wrote {arguments.output}")
    return ExitStatus.SUCCESS


def _infer(arguments: argparse.Namespace) -> ExitStatus:
    from flexray.cli.printing import print_batch_outcome, print_intervals, print_summary
    from flexray.workflows.batch import run_batch
    from flexray.workflows.cases import read_space_case
    from flexray.workflows.tasks import plan_tasks

    overrides = get_overrides(arguments)
    case = read_space_case(arguments.case, overrides)
    (task,) = plan_tasks([arguments.case], arguments.outdir, overrides)
    if not arguments.flow_only:
        return print_batch_outcome(run_batch([task], get_resources(arguments), print_summary))
    from flexray.workflows.alert import write_alert

    alert = write_alert(case, task.output_directory)
    print(
        f"{case.label}: {alert.sample_count:,} draws of the flow, NOT WEIGHTED by the likelihood, "
        f"for {alert.description}"
    )
    print_intervals(alert.intervals, alert.output_directory)
    return ExitStatus.SUCCESS


def _train(arguments: argparse.Namespace) -> ExitStatus:
    preset = PRESETS[arguments.preset]
    if arguments.examples is not None:
        example_count = validate_integer("--examples", arguments.examples, _MIN_EXAMPLE_COUNT, _MAX_COUNT)
        preset = replace(preset, example_count=example_count)
    if arguments.steps is not None:
        preset = replace(preset, step_count=validate_integer("--steps", arguments.steps, 1, _MAX_COUNT))
    seed = validate_integer("--seed", arguments.seed, 0, MAX_SEED)
    output_directory = arguments.outdir or Path(f"outdir/flow-{arguments.preset}")
    from flexray.space.flow.training import FLOW_FILENAME, train_flow

    gain = train_flow(preset, seed=seed, output_directory=output_directory, resources=get_resources(arguments))
    print(
        f"Wrote {output_directory / FLOW_FILENAME}. Its information gain on the validation examples is {gain:.2f} nats"
    )
    return ExitStatus.SUCCESS
