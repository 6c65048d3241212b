"""Remove each mechanism of the sampler in turn, on problems of the kind that it serves."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness.cases import write_case_variant
from benchmarks.harness.context import Context
from benchmarks.harness.paths import CATALOG, GW150914_ALIGNED
from benchmarks.sampler_suite.runs import Job, run_jobs, run_member, sample_space
from flexray.execution.task_queue import get_point_seeds
from flexray.workflows.cases import build_model, read_case

_SEED = 1
_BLACK_BOX = "black-box"
_EVENTS = ("GW190814", "GW190917_114630")
_RIDGE_EVENT = "GW190728_064510"  # 1% of its posterior lies far along the ridge in mass ratio and spin


@dataclass(frozen=True)
class Ablation:
    """A `label`, the `problems` to run, and the `changes` to `Tuning` or the removal of the model's coordinates.

    A problem is an event, the black box of GW150914, or a family followed by a hyphen and a seed.
    """

    label: str
    problems: tuple[str, ...]
    changes: Mapping[str, Any] = field(default_factory=dict)
    uses_coordinate_map: bool = True


ABLATIONS = {
    "pooling": Ablation("Pooling", (_EVENTS[0], "shells-6", "funnel-6"), {"pools_rounds": False}),
    "coordinates": Ablation("Phase coordinates", _EVENTS, uses_coordinate_map=False),
    "search": Ablation("Mode search", ("mixture-6", "periodic-mixture-6", "label-switching-4"), {"min_start_count": 0}),
    "residuals": Ablation("Starts at residuals", ("noisy-4", "noisy-6", "noisy-8"), {"uses_residual_starts": False}),
    "initial-starts": Ablation("Starts before annealing", ("mixture-8", "rosenbrock-6"), {"initial_start_count": 0}),
    "corrections": Ablation("Added components", (_EVENTS[1], "shells-6", "funnel-6"), {"correction_weight": 0}),
    "cap": Ablation("Cap on the network", ("rosenbrock-8", "shells-9", "funnel-9"), {"max_excess_nats": np.inf}),
    "loss": Ablation(
        "Asymmetric loss and weight decay",
        (_EVENTS[1], "funnel-6", "shells-6"),
        {"underestimate_penalty": 0, "weight_decay": 0},
    ),
    "jumps": Ablation("Mode jumps", (_BLACK_BOX,), {"mode_jump_weight": 0, "mode_jump_fraction": 0}),
    "tails": Ablation("Draws in the tails", (_RIDGE_EVENT, "rosenbrock-8", "funnel-9"), {"tail_size": 0}),
    "extrapolation": Ablation("Extrapolation check", ("rosenbrock-8", "funnel-9"), {"max_extrapolated_mass": 1}),
}
_BASELINE = Ablation("", ())


def _run_case(case_path: Path, ablation: Ablation) -> dict[str, Any]:
    model = build_model(read_case(case_path))
    space = model.build_space()
    if not ablation.uses_coordinate_map:
        space = replace(space, coordinate_map=None)

    def evaluate(first_index: int, points: np.ndarray) -> np.ndarray:
        return model.target.likelihood(points, get_point_seeds(_SEED, first_index + np.arange(len(points)))).log_l

    _, figures = sample_space(space, evaluate, _SEED, ablation.changes)
    return figures


def _build_job(context: Context, problem: str, ablation: Ablation) -> Job:
    if problem == _BLACK_BOX:
        case_path = context.output_directory / "black-box.toml"
        write_case_variant(GW150914_ALIGNED, case_path, sampler_options='path = "black-box"')
        return partial(_run_case, case_path, ablation)
    if problem in (*_EVENTS, _RIDGE_EVENT):
        return partial(_run_case, CATALOG / problem / "aligned.toml", ablation)
    family, _, seed = problem.rpartition("-")
    return partial(run_member, family, int(seed), ablation.changes)


def run_ablations(context: Context) -> list[bool]:
    """Run and record each ablation in `context`. They have no goals."""
    jobs = {}
    for name, ablation in ABLATIONS.items():
        for problem in ablation.problems:
            jobs[problem] = _build_job(context, problem, _BASELINE)
            jobs[f"{problem}-without-{name}"] = _build_job(context, problem, ablation)
    runs = run_jobs(context, jobs)
    rows = []
    for name, ablation in ABLATIONS.items():
        pairs = [(runs[problem], runs[f"{problem}-without-{name}"]) for problem in ablation.problems]
        rows.append(
            {
                "label": ablation.label,
                "problems": list(ablation.problems),
                "calls": [baseline["calls"] for baseline, _ in pairs],
                "ablated_calls": [ablated["calls"] for _, ablated in pairs],
                "differences": [ablated["log_evidence"] - baseline["log_evidence"] for baseline, ablated in pairs],
                "unconverged_count": sum(not ablated["converged"] for _, ablated in pairs),
            }
        )
    context.record("ablations", rows)
    return []
