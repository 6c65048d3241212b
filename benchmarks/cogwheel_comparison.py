"""Time flexray and a tuned cogwheel as whole commands, one after the other.

The part `aligned` uses IMRPhenomD on GW150914. The parts `gw150914` and `injection` use IMRPhenomXPHM.
"""

import logging
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import flexray
from benchmarks.harness.cases import run_case
from benchmarks.harness.cogwheel_io import read_precessing_samples, write_event
from benchmarks.harness.context import Context, check_goal, run_parts
from benchmarks.harness.paths import EXAMPLES, GW150914_ALIGNED, GW150914_PRECESSING
from benchmarks.harness.processes import measure_driver, parse_sampler_output
from benchmarks.harness.release import measure_release
from flexray.execution.logs import suppress_bilby_logs
from flexray.results.comparison import compute_jsd

type Costs = dict[str, float]

_MIN_ALIGNED_CPU_SPEEDUP = 4
_MIN_PRECESSING_CPU_SPEEDUP = 8
_MIN_RELEASE_CPU_SPEEDUP = 3
_MIN_WALL_SPEEDUP = 6
_MAX_MEMORY_GB = 2
_MAX_JSD_MNAT = 2


def _run_flexray(context: Context, name: str, case_path: Path, options: Sequence[str]) -> Costs:
    summary, process = run_case(case_path, context.output_directory / name, *options)
    return {"calls": summary["likelihood_calls"], **process.get_costs()}


def _run_cogwheel(context: Context, name: str, case_path: Path, discard_exploration: bool) -> Costs:
    event_path = context.output_directory / f"{name}-event.npz"
    write_event(event_path, case_path)
    options = ["--discard-exploration"] if discard_exploration else []
    process = measure_driver(
        "cogwheel_analysis",
        event_path,
        f"{name}.npz",
        *options,
        python=context.peers_python,
        working_directory=context.output_directory,
    )
    return {"calls": parse_sampler_output(process)["calls"], **process.get_costs()}


def run_both_samplers(
    context: Context, name: str, case_path: Path, flexray_options: Sequence[str], *, discard_exploration: bool = False
) -> tuple[Costs, Costs]:
    """Run flexray and then cogwheel, and return the calls, times and memory of each.

    Parameters
    ----------
    context : Context
    name : str
        flexray writes to the subdirectory NAME, and cogwheel to NAME.npz.
    case_path : Path
    flexray_options : sequence of str
        For the command line.
    discard_exploration : bool, optional
        Whether cogwheel continues with new draws. That improves its posterior, and adds to its time.
    """
    run_flexray = partial(_run_flexray, context, name, case_path, flexray_options)
    run_cogwheel = partial(_run_cogwheel, context, name, case_path, discard_exploration)
    flexray_costs = context.load_or_compute(f"flexray-{name}", run_flexray)
    cogwheel_costs = context.load_or_compute(f"cogwheel-{name}", run_cogwheel)
    return flexray_costs, cogwheel_costs


def _compute_medians(runs: Sequence[Costs]) -> Costs:
    return {key: float(np.median([run[key] for run in runs])) for key in runs[0]}


def _check_cpu_speedup(flexray_costs: Costs, other_costs: Costs, min_speedup: float) -> bool:
    speedup = other_costs["cpu_seconds"] / flexray_costs["cpu_seconds"]
    return check_goal(f"at least {min_speedup} times less CPU time: {speedup:.2f}", speedup >= min_speedup)


def _run_release(context: Context, case_path: Path) -> Costs:
    """Return the cost of release 0.1.0 in one process, after a short run that fills its compilation cache."""
    run = partial(measure_release, context.output_directory, "run", case_path, "--workers=0", "--seed=1")
    run("--outdir", context.output_directory / "release-warm-up", "--effective-samples=100", "--max-calls=4000")
    run_directory = context.output_directory / "release-run"
    process = run("--outdir", run_directory)
    return {"calls": flexray.load(run_directory).summary["likelihood_calls"], "cpu_seconds": process.cpu_seconds}


def compare_aligned(context: Context) -> list[bool]:
    """Compare the medians of three runs in `context`, and return whether each goal is met."""
    pairs = [run_both_samplers(context, f"aligned-{seed}", GW150914_ALIGNED, [f"--seed={seed}"]) for seed in range(4)]
    flexray_runs, cogwheel_runs = zip(*pairs[1:], strict=True)  # the first pair warms the caches
    flexray_costs = _compute_medians(flexray_runs)
    cogwheel_costs = _compute_medians(cogwheel_runs)
    rows = [{"label": "flexray", **flexray_costs}, {"label": "cogwheel", **cogwheel_costs}]
    context.record("cogwheel", rows, used_peers=True)
    speedup = cogwheel_costs["wall_seconds"] / flexray_costs["wall_seconds"]
    return [
        _check_cpu_speedup(flexray_costs, cogwheel_costs, _MIN_ALIGNED_CPU_SPEEDUP),
        check_goal(f"at least {_MIN_WALL_SPEEDUP} times less wall time: {speedup:.2f}", speedup >= _MIN_WALL_SPEEDUP),
        check_goal(f"under {_MAX_MEMORY_GB} GB", flexray_costs["memory_gb"] < _MAX_MEMORY_GB),
    ]


def compare_precessing(
    context: Context, *, name: str, label: str, case_path: Path, discard_exploration: bool = False
) -> list[bool]:
    """Compare one run of each sampler, and return whether each goal is met.

    cogwheel's evidence has its own normalization, so only the posteriors are compared.

    Parameters
    ----------
    context, name, case_path, discard_exploration
        See `run_both_samplers`.
    label : str
        The name of the case in the table.
    """
    flexray_costs, cogwheel_costs = run_both_samplers(
        context, name, case_path, ["--seed=1", "--workers=0"], discard_exploration=discard_exploration
    )
    cogwheel_samples, effective_samples = read_precessing_samples(context.output_directory / f"{name}.npz")
    posterior = flexray.load(context.output_directory / name).result.posterior
    divergences = {key: round(compute_jsd(column, posterior[key]), 2) for key, column in cogwheel_samples.items()}
    worst_parameter, second_parameter, *_ = sorted(divergences, key=divergences.__getitem__, reverse=True)
    flexray_row = {
        "label": f"{label}: flexray, just before cogwheel",
        "calls": flexray_costs["calls"],
        "cpu_seconds": flexray_costs["cpu_seconds"],
    }
    cogwheel_row = {
        "label": f"{label}: cogwheel, with new draws" if discard_exploration else f"{label}: cogwheel",
        "calls": cogwheel_costs["calls"],
        "cpu_seconds": cogwheel_costs["cpu_seconds"],
        "reference": "flexray",
        "max_jsd_mnat": divergences[worst_parameter],
        "max_jsd_parameter": worst_parameter,
        "second_jsd_mnat": divergences[second_parameter],
    }
    context.record("precession", [flexray_row, cogwheel_row], part=f"{name}_cogwheel", used_peers=True)
    return [
        _check_cpu_speedup(flexray_costs, cogwheel_costs, _MIN_PRECESSING_CPU_SPEEDUP),
        check_goal(
            f"within {_MAX_JSD_MNAT} mnat of cogwheel's {effective_samples:,.0f} effective samples: {divergences}",
            divergences[worst_parameter] <= _MAX_JSD_MNAT,
        ),
    ]


def compare_precessing_gw150914(context: Context) -> list[bool]:
    """Compare with cogwheel and with release 0.1.0 in `context`, and return whether each goal is met."""
    goals_met = compare_precessing(context, name="gw150914", label="GW150914", case_path=GW150914_PRECESSING)
    flexray_costs, _ = run_both_samplers(context, "gw150914", GW150914_PRECESSING, [])  # from the cache
    release_costs = context.load_or_compute("release-gw150914", partial(_run_release, context, GW150914_PRECESSING))
    context.record("precession", [{"label": "GW150914: release 0.1.0", **release_costs}], part="gw150914_release")
    return [*goals_met, _check_cpu_speedup(flexray_costs, release_costs, _MIN_RELEASE_CPU_SPEEDUP)]


PARTS: dict[str, Callable[[Context], list[bool]]] = {
    "aligned": compare_aligned,
    "gw150914": compare_precessing_gw150914,
    "injection": partial(
        compare_precessing,
        name="injection",
        label="Injection",
        case_path=EXAMPLES / "precessing.toml",
        discard_exploration=True,
    ),
}

if __name__ == "__main__":
    suppress_bilby_logs(logging.ERROR)
    sys.exit(run_parts(__doc__, PARTS, needs_peers=True))
