"""Analyze the source of the Taiji paper's Table 2 on one core, with flexray and with nautilus.

nautilus has an advantage: it samples one box around each sky mode, which holds a single phase image.
"""

import json
import logging
import os
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.harness.processes import SINGLE_THREAD_ENVIRONMENT, measure_driver

os.environ.update(SINGLE_THREAD_ENVIRONMENT)  # takes effect only before NumPy is imported

import numpy as np
import pandas as pd
from scipy.special import logsumexp

import flexray
from benchmarks.drivers.nautilus_taiji import get_arrival_delays
from benchmarks.harness.context import Context, build_parser, check_goal, create_context, get_exit_status
from benchmarks.harness.paths import TAIJI_TABLE_2
from flexray.execution.executor import Resources
from flexray.execution.logs import suppress_bilby_logs
from flexray.results.comparison import compute_jsd
from flexray.sampler.weights import resample
from flexray.space.inference.event import Event
from flexray.workflows.batch import run_batch
from flexray.workflows.cases import read_space_case
from flexray.workflows.tasks import plan_tasks

type Box = dict[str, list[float]]  # the lower and upper limit of each parameter

# flexray imports these late, and its time is measured after imports.
_PRELOADED_MODULES = ("flexray.sampler.surrogate", "flexray.space.model", "flexray.workflows.analysis")
_BOX_HALF_WIDTH = 6  # standard deviations
_NAUTILUS_EFFECTIVE_SAMPLES = {"true": 5000, "mirrored": 1000}
_NAUTILUS_SAMPLE_COUNT = 20_000
_CHECKED_SAMPLE_COUNT = 500

_MAX_SECONDS = 10
_MIN_SPEEDUP = 20
_MAX_JSD_MNAT = 2
_MAX_LOG_LIKELIHOOD_ERROR = 0.05


def run_flexray(run_directory: Path) -> tuple[flexray.Run, float]:
    """Run the case from scratch in `run_directory`, in this process, and return the run and its wall seconds."""
    shutil.rmtree(run_directory, ignore_errors=True)
    for name in _PRELOADED_MODULES:
        import_module(name)
    start_time = time.perf_counter()
    run_batch(plan_tasks([TAIJI_TABLE_2], run_directory, {"seed": 1}), Resources(workers=0))
    seconds = time.perf_counter() - start_time
    return flexray.load(run_directory), seconds


def _is_mirrored(samples: Any) -> np.ndarray:
    return samples["inclination"] > np.pi / 2


def _build_box(samples: pd.DataFrame) -> Box:
    center = samples.median()
    width = samples.std()
    # The four images lie pi/2 apart in both angles, so these are circular statistics of 4 times the angle.
    for name in ("coalescence_phase", "psi"):
        resultant = np.exp(4j * samples[name].to_numpy()).mean()
        center[name] = np.angle(resultant) / 4
        width[name] = np.sqrt(-2 * np.log(abs(resultant))) / 4
    # An image shifts both angles together, which keeps their sum modulo pi. The two centers must have that sum.
    sum_offsets = samples["coalescence_phase"] + samples["psi"] - center["coalescence_phase"] - center["psi"]
    if np.cos(2 * sum_offsets).mean() < 0:
        center["psi"] += np.pi / 2
    half_width = _BOX_HALF_WIDTH * width
    return {name: [center[name] - half_width[name], center[name] + half_width[name]] for name in samples}


def build_boxes(event: Event, posterior: pd.DataFrame) -> dict[str, Box]:
    """Return a box around each sky mode of the `posterior` of `event`.

    Its time is that of arrival at the detector. The shift has a unit Jacobian, so the evidence does not change.
    """
    samples = posterior[list(event.priors)].copy()
    samples["coalescence_time"] += get_arrival_delays(event, samples)
    is_mirrored = _is_mirrored(samples)
    return {"true": _build_box(samples[~is_mirrored]), "mirrored": _build_box(samples[is_mirrored])}


def run_nautilus(context: Context, mode_name: str, box: Box) -> dict[str, Any]:
    """Sample the `box` of the sky mode `mode_name` in `context`, and return the driver's arrays and `cpu_seconds`."""
    box_path = context.output_directory / f"{mode_name}-box.json"
    samples_path = context.output_directory / f"{mode_name}.npz"

    def compute() -> dict[str, float]:
        box_path.write_text(json.dumps(box))
        arguments = (TAIJI_TABLE_2, box_path, _NAUTILUS_EFFECTIVE_SAMPLES[mode_name], samples_path)
        return {"cpu_seconds": measure_driver("nautilus_taiji", *arguments, python=context.peers_python).cpu_seconds}

    costs = context.load_or_compute(mode_name, compute)
    return costs | dict(np.load(samples_path))


def merge_modes(modes: Sequence[Mapping[str, Any]], names: Sequence[str]) -> dict[str, np.ndarray]:
    """Return equal-weight samples of the parameters `names`, with each of nautilus's `modes` weighted by evidence."""
    log_weights = np.concatenate([mode["log_weight"] + mode["log_bayes_factor"] for mode in modes])
    indices = resample(log_weights, _NAUTILUS_SAMPLE_COUNT, np.random.default_rng(1))
    return {name: np.concatenate([mode[name] for mode in modes])[indices] for name in names}


def check_posterior(event: Event, posterior: pd.DataFrame) -> list[bool]:
    """Check the phase images and the heterodyned ln L in the `posterior` of `event`."""
    image_indices = (posterior["coalescence_phase"] // (np.pi / 2)).astype(int)
    image_fractions = np.bincount(image_indices, minlength=4) / len(posterior)
    min_fraction = float(image_fractions.min())
    samples = posterior[:_CHECKED_SAMPLE_COUNT]
    exact_log_likelihoods = event.data.compute_log_likelihood_at(
        {name: samples[name].to_numpy() for name in event.priors}
    )
    error = np.abs(exact_log_likelihoods - samples["log_likelihood"]).max()
    return [
        check_goal(f"each phase image holds over 20%: {image_fractions.round(2)}", min_fraction > 0.2),
        check_goal(
            f"the heterodyned ln L is within {_MAX_LOG_LIKELIHOOD_ERROR}: {error:.4f}",
            error <= _MAX_LOG_LIKELIHOOD_ERROR,
        ),
    ]


def main() -> int:
    context = create_context(build_parser(__doc__).parse_args(), needs_peers=True)
    suppress_bilby_logs(logging.ERROR)
    run, seconds = run_flexray(context.output_directory / "flexray")
    posterior = run.result.posterior
    event = Event.from_case(read_space_case(TAIJI_TABLE_2))
    modes = [run_nautilus(context, name, box) for name, box in build_boxes(event, posterior).items()]
    nautilus_samples = merge_modes(modes, list(event.priors))
    nautilus_seconds = sum(mode["cpu_seconds"] for mode in modes)

    max_jsd = max(compute_jsd(posterior[name], nautilus_samples[name]) for name in event.priors)
    difference = run.summary["log_bayes_factor"] - logsumexp([mode["log_bayes_factor"] for mode in modes])
    difference_error = np.hypot(run.summary["log_evidence_error"], _NAUTILUS_EFFECTIVE_SAMPLES["true"] ** -0.5)
    mirrored_fraction = _is_mirrored(posterior).mean()
    nautilus_mirrored_fraction = _is_mirrored(nautilus_samples).mean()
    rows = [
        {
            "label": "flexray, after imports, with its plots",
            "calls": run.summary["likelihood_calls"],
            "seconds": round(seconds, 1),
            "mirrored_percent": 100 * mirrored_fraction,
        },
        {
            "label": "nautilus, 600 live points",
            "calls": sum(mode["calls"] for mode in modes),
            "seconds": round(nautilus_seconds),
            "mirrored_percent": 100 * nautilus_mirrored_fraction,
        },
    ]
    overall = {"max_jsd_mnat": max_jsd, "log_evidence_difference": abs(difference)}
    context.record("taiji_comparison", rows, overall=overall, used_peers=True)
    goals_met = [
        check_goal(f"flexray converges within {_MAX_SECONDS} s", run.converged and seconds <= _MAX_SECONDS),
        check_goal(f"at least {_MIN_SPEEDUP} times as fast as nautilus", nautilus_seconds >= _MIN_SPEEDUP * seconds),
        check_goal(
            f"the posteriors agree to {_MAX_JSD_MNAT} mnat, and ln B to 0.05 plus 3 errors",
            max_jsd <= _MAX_JSD_MNAT and abs(difference) <= 0.05 + 3 * difference_error,
        ),
        check_goal(
            "the weights of the mirrored sky mode agree to a factor of 1.5",
            0.67 < mirrored_fraction / nautilus_mirrored_fraction < 1.5,
        ),
        *check_posterior(event, posterior),
    ]
    return get_exit_status(goals_met)


if __name__ == "__main__":
    sys.exit(main())
