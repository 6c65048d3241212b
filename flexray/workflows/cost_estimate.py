"""Check a case, and estimate its cost from a few timed calls."""

import time
from dataclasses import dataclass

import numpy as np

from flexray.models.model import CubeLikelihood
from flexray.sampler.tuning import Tuning
from flexray.space.config import SpaceCase
from flexray.workflows.cases import AnyCase, build_model

__all__ = ["CheckResult", "CostEstimate", "check_case"]

_TIME_LIMIT = 1.0  # seconds
_MAX_TIMED_CALLS = 50
# The runs of docs/benchmarks.md take this many calls before their last draws, and up to _CALL_RANGE times as many.
_CALLS_PER_SQUARED_DIMENSION = 70
_CALL_RANGE = 3


@dataclass(frozen=True)
class CostEstimate:
    """The wall time of one likelihood call in seconds, and the expected range of the number of calls."""

    call_seconds: float
    min_call_count: int
    max_call_count: int


@dataclass(frozen=True)
class CheckResult:
    """The `path` that a case takes and the `reason`. `cost` is None in space, where a run takes only seconds."""

    path: str
    reason: str
    cost: CostEstimate | None


def _measure_call_seconds(likelihood: CubeLikelihood) -> float:
    durations: list[float] = []
    for point in likelihood.prior_transform.get_test_points(_MAX_TIMED_CALLS):
        start = time.perf_counter()
        likelihood(point[None], np.zeros(1, np.uint32))
        durations.append(time.perf_counter() - start)
        if sum(durations[1:]) > _TIME_LIMIT:
            break
    return float(np.median(durations[1:]))  # the first call may compile


def check_case(case: AnyCase) -> CheckResult:
    """Run every input check on `case`, and estimate its cost. A failed check raises `InputError`."""
    model = build_model(case)
    target = model.target
    if isinstance(case, SpaceCase):
        return CheckResult(target.path, target.reason, cost=None)
    space = model.build_space()
    min_call_count = _CALLS_PER_SQUARED_DIMENSION * space.dimensions**2 + case.options.effective_samples
    if space.survey_size is None:
        min_call_count += Tuning().get_search_survey_size(space.dimensions)
    cost = CostEstimate(
        call_seconds=_measure_call_seconds(target.likelihood),
        min_call_count=min_call_count,
        max_call_count=_CALL_RANGE * min_call_count + (space.survey_size or 0),
    )
    return CheckResult(target.path, target.reason, cost)
