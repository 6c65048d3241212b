"""Measure the throughput of two workers against a plain loop, of the dispatcher, and of the surrogate actor.

Each figure is the median of five repeats, after one to warm up. A run of GW150914 supplies the points and the network.
"""

import logging
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

import flexray
from benchmarks.harness.cases import run_case
from benchmarks.harness.context import build_parser, check_goal, create_context, get_exit_status
from benchmarks.harness.paths import GW150914_ALIGNED
from flexray.execution.executor import Executor, Resources, Workload
from flexray.execution.factory import open_executor
from flexray.execution.journal import Journal
from flexray.execution.logs import suppress_bilby_logs
from flexray.execution.task_queue import TaskQueue
from flexray.sampler.problem import Likelihood, Values
from flexray.workflows.cases import build_model, read_case

_REPEAT_COUNT = 6  # including the warm-up
_POSTERIOR_POINT_COUNT = 3000
_UNIFORM_POINT_COUNT = 10**6

_MIN_SPEEDUP = 1.8
_MIN_DISPATCHER_RATE = 200_000  # calls per second
_MIN_NETWORK_RATE = 1_000_000  # points per second


class TrivialLikelihood:
    """Costs almost nothing, so that the dispatcher limits its rate."""

    payload_size = 0

    def __call__(self, points: np.ndarray, seeds: np.ndarray) -> Values:
        return Values(np.array([-(point[0] ** 2) for point in points.tolist()]), np.empty((len(points), 0)))


def _time_call(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def _compute_rate(point_count: int, durations: Sequence[float]) -> float:
    """The first of `durations` is the warm-up."""
    return point_count / float(np.median(durations[1:]))


def measure_call_rates(executor: Executor, likelihood: Likelihood, points: np.ndarray) -> tuple[float, float]:
    """Evaluate `likelihood` at `points` alternately in this process, and on the workers of `executor` with a journal.

    Returns
    -------
    loop_rate, worker_rate : float
        Calls per second.
    """
    loop_durations = []
    worker_durations = []
    with (
        tempfile.TemporaryDirectory() as directory,
        closing(Journal(Path(directory) / "journal.bin", likelihood.payload_size)) as journal,
    ):
        queue = TaskQueue(likelihood.payload_size, seed=1, journal=journal)
        with executor.open_evaluator(Workload(likelihood), queue, lambda *_: None) as evaluator:
            for first_index in range(0, _REPEAT_COUNT * len(points), len(points)):
                loop_durations.append(_time_call(lambda: likelihood(points, np.arange(len(points)))))
                start_time = time.perf_counter()
                evaluator.submit(first_index, points)
                evaluator.collect(first_index + len(points))
                worker_durations.append(time.perf_counter() - start_time)
    return _compute_rate(len(points), loop_durations), _compute_rate(len(points), worker_durations)


def measure_network_rate(executor: Executor, run: flexray.Run, points: np.ndarray) -> float:
    """Return the `points` per second at which the surrogate actor of `executor` evaluates the network of `run`."""
    weights = run.stored_network.weights
    with executor.open_surrogate() as surrogate:
        durations = [_time_call(lambda: surrogate.predict(weights, points)) for _ in range(_REPEAT_COUNT)]
    return _compute_rate(len(points), durations)


def main() -> int:
    context = create_context(build_parser(__doc__).parse_args())
    suppress_bilby_logs(logging.ERROR)
    run_directory = context.output_directory / "GW150914"
    run_case(GW150914_ALIGNED, run_directory, "--seed=1")
    run = flexray.load(run_directory)
    likelihood = build_model(read_case(GW150914_ALIGNED)).target.likelihood
    posterior_points = likelihood.prior_transform.to_unit_cube(run.result.posterior[:_POSTERIOR_POINT_COUNT])
    uniform_points = np.random.default_rng(1).random((_UNIFORM_POINT_COUNT, posterior_points.shape[1]))
    with open_executor(Resources(workers=2)) as executor:
        loop_rate, worker_rate = measure_call_rates(executor, likelihood, posterior_points)
        _, dispatcher_rate = measure_call_rates(executor, TrivialLikelihood(), uniform_points)
        network_rate = measure_network_rate(executor, run, uniform_points)

    speedup = worker_rate / loop_rate
    row = {
        "label": "One run",
        "worker_calls_per_second": worker_rate,
        "speedup": speedup,
        "dispatcher_millions_per_second": dispatcher_rate / 1e6,
        "network_millions_per_second": network_rate / 1e6,
    }
    context.record("throughput", [row])
    goals_met = [
        check_goal(f"2 workers are at least {_MIN_SPEEDUP} times as fast as a plain loop", speedup >= _MIN_SPEEDUP),
        check_goal(f"the dispatcher reaches {_MIN_DISPATCHER_RATE:,} calls/s", dispatcher_rate >= _MIN_DISPATCHER_RATE),
        check_goal(f"the surrogate actor reaches {_MIN_NETWORK_RATE:,} points/s", network_rate >= _MIN_NETWORK_RATE),
    ]
    return get_exit_status(goals_met)


if __name__ == "__main__":
    sys.exit(main())
