"""On GW150914, time the bilby plug-in against the command, and warm-start IMRPhenomXAS from IMRPhenomD."""

import sys
from functools import partial
from pathlib import Path

import bilby
import numpy as np

import flexray
from benchmarks.harness.cases import ReferenceComparison, compare_with_reference, run_case, write_case_variant
from benchmarks.harness.context import build_parser, check_goal, create_context, get_exit_status
from benchmarks.harness.paths import GW150914_ALIGNED
from benchmarks.harness.processes import measure_driver
from flexray.results.comparison import compare_results

_SEEDS = (1, 2, 3)
_MAX_PLUGIN_TIME_RATIO = 1.2
_MAX_CALLS_PER_EFFECTIVE_SAMPLE = 1.2


def time_interfaces(directory: Path, seed: int) -> dict[str, float]:
    """Return the wall seconds of the command and of the plug-in, for one `seed` in `directory`."""
    _, command = run_case(GW150914_ALIGNED, directory / f"command-{seed}", f"--seed={seed}")
    plugin = measure_driver(
        "python_interface",
        "plugin",
        GW150914_ALIGNED,
        directory / f"plugin-{seed}",
        f"--seed={seed}",
        "--plain-bilby",
        single_thread=False,
    )
    return {"command": command.wall_seconds, "plugin": plugin.wall_seconds}


def compare_plugin_result(directory: Path) -> ReferenceComparison:
    """Compare the plug-in's first result in `directory` with the reference posterior."""
    result = bilby.read_in_result(directory / "plugin-1/label_result.hdf5")
    samples = result.posterior
    # As with any of bilby's samplers, the result has no derived parameters without a conversion function.
    samples["chi_eff"] = (samples["chi_1"] + samples["mass_ratio"] * samples["chi_2"]) / (1 + samples["mass_ratio"])
    result_path = directory / "plugin_with_chi_eff.hdf5"
    result.save_to_file(str(result_path), overwrite=True, extension="hdf5", outdir=str(directory))
    return compare_with_reference(result_path, GW150914_ALIGNED)


def main() -> int:
    context = create_context(build_parser(__doc__).parse_args())
    directory = context.output_directory
    timings = [context.load_or_compute(f"times-{seed}", partial(time_interfaces, directory, seed)) for seed in _SEEDS]
    command_seconds = float(np.median([timing["command"] for timing in timings]))
    plugin_seconds = float(np.median([timing["plugin"] for timing in timings]))
    plugin_comparison = compare_plugin_result(directory)

    case_path = write_case_variant(
        GW150914_ALIGNED, directory / "xas.toml", replacements={"IMRPhenomD": "IMRPhenomXAS"}
    )
    run_case(case_path, directory / "cold", "--seed=1")
    warm_summary, _ = run_case(case_path, directory / "warm", "--seed=1", "--start-from", directory / "command-1")
    calls_per_effective_sample = warm_summary["likelihood_calls"] / warm_summary["effective_samples"]
    agreement = compare_results(flexray.load(directory / "cold").result, flexray.load(directory / "warm").result)

    row = {
        "label": "GW150914",
        "plugin_wall_seconds": plugin_seconds,
        "command_wall_seconds": command_seconds,
        "calls_per_effective_sample": calls_per_effective_sample,
        "max_jsd_mnat": max(agreement.divergences.values()),
        "log_evidence_difference": agreement.log_evidence_difference,
        "log_evidence_difference_error": agreement.log_evidence_error,
    }
    context.record("plugin_and_warm_start", [row])
    goals_met = [
        check_goal(
            f"the plug-in takes at most {_MAX_PLUGIN_TIME_RATIO} times as long as the command",
            plugin_seconds <= _MAX_PLUGIN_TIME_RATIO * command_seconds,
        ),
        check_goal(f"the plug-in matches the reference: {plugin_comparison.description}", plugin_comparison.passed),
        check_goal(
            f"a warm start takes at most {_MAX_CALLS_PER_EFFECTIVE_SAMPLE} waveforms per effective sample",
            calls_per_effective_sample <= _MAX_CALLS_PER_EFFECTIVE_SAMPLE,
        ),
        check_goal(f"warm and cold starts agree: {agreement}", agreement.is_within_tolerance),
    ]
    return get_exit_status(goals_met)


if __name__ == "__main__":
    sys.exit(main())
