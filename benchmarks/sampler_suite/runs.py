"""Run the sampler alone in this process, and many such runs in parallel."""

import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.drivers.families import build_problem
from benchmarks.harness.context import Context
from flexray.sampler.loop import run_sampler
from flexray.sampler.monitor import Monitor
from flexray.sampler.problem import Space, Values
from flexray.sampler.settings import Settings
from flexray.sampler.state import Outcome, build_initial_state
from flexray.sampler.strategies import build_strategy
from flexray.sampler.surrogate import Surrogate
from flexray.sampler.weights import normalize_log_weights

type Job = Callable[[], Mapping[str, Any]]

_MAX_MODE_WEIGHT_ERROR = 0.04


class _SerialEvaluator:
    def __init__(self, evaluate: Callable[[int, np.ndarray], np.ndarray]) -> None:
        self._evaluate = evaluate
        self._log_l = np.empty(0)

    def submit(self, first_index: int, points: np.ndarray) -> None:
        if len(points):
            self._log_l = np.append(self._log_l, self._evaluate(first_index, points))

    def collect(self, count: int) -> Values:
        return Values(self._log_l[:count], np.empty((count, 0)))


def sample_space(
    space: Space, evaluate: Callable[[int, np.ndarray], np.ndarray], seed: int, changes: Mapping[str, Any]
) -> tuple[Outcome, dict[str, Any]]:
    """Return the outcome of a run with default settings, and its figures.

    Parameters
    ----------
    space : Space
    evaluate : callable
        Returns ln L, given the index of the first of some points, and the points.
    seed : int
    changes : mapping
        Values of `Tuning` that replace the defaults.
    """
    settings = Settings()
    strategy = build_strategy(space, settings)
    start_time = time.process_time()
    outcome = run_sampler(
        space=space,
        settings=settings,
        strategy=replace(strategy, tuning=replace(strategy.tuning, **changes)),
        seed=seed,
        evaluator=_SerialEvaluator(evaluate),
        surrogate=Surrogate(),
        state=build_initial_state(space),
        monitor=Monitor(),
    )
    return outcome, {
        "dimensions": space.dimensions,
        "converged": outcome.converged,
        "failed_checks": outcome.failed_checks,
        "calls": outcome.calls,
        "cpu_seconds": time.process_time() - start_time,
        "log_evidence": outcome.estimate.log_z,
        "log_evidence_error": outcome.estimate.log_z_error,
    }


def run_member(family: str, seed: int, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the figures of the member of `family` for `seed`, with the `changes` of `sample_space`."""
    problem = build_problem(family, seed)
    space = Space(np.isin(np.arange(problem.dimensions), problem.periodic_axes))
    outcome, figures = sample_space(space, lambda _, points: problem.log_likelihood(points), seed, changes)
    mode_weights = normalize_log_weights(outcome.log_w) @ problem.compute_memberships(outcome.points)
    return figures | {
        "offset": outcome.estimate.log_z - problem.log_evidence,
        "mode_weight_error": float(np.abs(mode_weights - problem.mode_weights).max()),
    }


def is_wrong(run: Mapping[str, Any]) -> bool:
    """Return whether `run` reports convergence with a wrong evidence, or with a wrong weight for some mode."""
    has_wrong_evidence = abs(run["offset"]) > 0.05 + 4 * run["log_evidence_error"]
    return run["converged"] and (has_wrong_evidence or run.get("mode_weight_error", 0) > _MAX_MODE_WEIGHT_ERROR)


def _run_job(context: Context, name: str, job: Job) -> dict[str, Any]:
    for logger_name in "flexray", "bilby":
        logging.getLogger(logger_name).setLevel(logging.ERROR)
    with threadpool_limits(1):
        return context.load_or_compute(name, job)


def run_jobs(context: Context, jobs: Mapping[str, Job]) -> dict[str, dict[str, Any]]:
    """Return the result of each of `jobs` by name. They run on all cores, unless `context` has cached them."""
    with ProcessPoolExecutor() as pool:
        futures = {name: pool.submit(_run_job, context, name, job) for name, job in jobs.items()}
        return {name: future.result() for name, future in futures.items()}
