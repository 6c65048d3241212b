"""Measure one run on 64 workers, and the dispatcher on 2,048 simulated workers. Every call sleeps 30 ms on average.

The part `run` needs the directory of NRSur7dq2.h5 in LAL_DATA_PATH, for the run on which its stand-in is trained.
"""

import asyncio
import logging
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import ray

import flexray
from benchmarks.drivers.stand_in import MEAN_DELAY, StandInLikelihood, get_delays
from benchmarks.harness.cases import run_case
from benchmarks.harness.context import Context, check_goal, run_parts
from benchmarks.harness.paths import GW200129_NRSUR
from benchmarks.harness.processes import open_two_node_cluster
from flexray.config.options import Options
from flexray.execution.cpu_time import CpuTimeTracker
from flexray.execution.executor import Resources
from flexray.execution.factory import open_executor
from flexray.execution.hardware import discover_hardware
from flexray.execution.journal import Journal, read_journal
from flexray.execution.logs import suppress_bilby_logs
from flexray.execution.ray.cluster import set_ray_environment, start_private_cluster
from flexray.execution.ray.jobs import Job
from flexray.execution.ray.worker_pool import WorkerPool
from flexray.execution.task_queue import ChunkResult, TaskQueue, get_point_seeds
from flexray.models.generic import GenericModel
from flexray.models.model import Target
from flexray.sampler.problem import Space, Values
from flexray.sampler.settings import Settings
from flexray.sampler.strategies import build_strategy
from flexray.sampler.surrogate import Surrogate
from flexray.workflows.analysis import AnalysisRequest, run_analysis
from flexray.workflows.cases import build_model, read_case

_WORKER_COUNT = 64
_SEEDS = (1, 2, 3)
_MIN_SPEEDUP = 20
_MAX_CALL_RATIO = 1.5

_SIMULATED_WORKER_COUNT = 2048
_QUEUED_POINT_COUNT = 2_500_000  # keeps the queue long throughout the measurement
_PAYLOAD_SIZE = 16  # that of three detectors
_WARM_UP_SECONDS = 8
_MEASURED_SECONDS = 16
_MIN_DISPATCH_RATE = 50_000  # calls per second


@dataclass(frozen=True)
class _StandInModel(GenericModel):
    space: Space

    def build_space(self) -> Space:
        return self.space


def _build_stand_in(context: Context) -> _StandInModel:
    """Return the NRSur case, with a network that is trained on one of its runs in place of its likelihood."""
    run_directory = context.output_directory / "nrsur-1"
    run_case(GW200129_NRSUR, run_directory, "--seed=1")
    model = build_model(read_case(GW200129_NRSUR))
    space = model.build_space()
    prior_transform = model.target.likelihood.prior_transform
    training_set = flexray.load(run_directory).stored_network.get_training_set(prior_transform)
    tuning = build_strategy(space, Settings()).tuning
    plain_space = replace(space, feature_map=None)
    weights = Surrogate().train(training_set, plain_space, None, None, [], tuning, np.random.default_rng(1))
    likelihood = StandInLikelihood(weights, prior_transform, has_delay=True)
    target = Target(
        likelihood=likelihood, priors=prior_transform.get_priors(), path="stand-in", reason="", setup_call_count=0
    )
    return _StandInModel(target, space)


def _run_stand_in(model: _StandInModel, seed: int, tracker: CpuTimeTracker) -> dict[str, Any]:
    """Return the calls of a run, their total delay, and its times from the first call to the last."""
    with tempfile.TemporaryDirectory() as directory:
        request = AnalysisRequest(
            label="stand-in",
            log_name="",
            options=Options(seed=seed),
            output_directory=Path(directory),
            write_plots=False,
        )
        summary = run_analysis(model, request, tracker)
        intervals = np.array([values.payload[0] for _, values in read_journal(Path(directory) / "journal.bin")])
    starts, ends = intervals[intervals[:, 0].argsort()].T
    return {
        "converged": summary["converged"],
        "calls": summary["likelihood_calls"],
        "one_worker_seconds": get_delays(get_point_seeds(seed, np.arange(summary["likelihood_calls"]))).sum(),
        "wall_seconds": ends.max() - starts[0],
        "serial_seconds": (starts[1:] - np.maximum.accumulate(ends)[:-1]).clip(min=0).sum(),
    }


def measure_runs(context: Context) -> list[bool]:
    """Run three seeds on two Ray nodes in `context`, and return whether each goal is met."""
    model = _build_stand_in(context)
    likelihood = replace(model.target.likelihood, has_delay=False)
    undelayed_model = replace(model, target=replace(model.target, likelihood=likelihood))
    with open_executor(Resources(workers=2)) as executor:
        baselines = [_run_stand_in(undelayed_model, seed, CpuTimeTracker(executor)) for seed in _SEEDS]
    with (
        open_two_node_cluster() as (address, _),
        open_executor(Resources(_WORKER_COUNT, address, nodes=2), ("benchmarks.drivers.stand_in",)) as executor,
    ):
        tracker = CpuTimeTracker(executor)
        runs = [_run_stand_in(model, seed, tracker) for seed in _SEEDS]
    rows = [
        {
            "label": str(seed),
            **run,
            "baseline_calls": baseline["calls"],
            "speedup": run["one_worker_seconds"] / run["wall_seconds"],
        }
        for seed, run, baseline in zip(_SEEDS, runs, baselines, strict=True)
    ]
    context.record("many_workers", rows)
    return [
        check_goal("every run converges", all(row["converged"] for row in rows)),
        check_goal(f"at least {_MIN_SPEEDUP} times as fast", all(row["speedup"] >= _MIN_SPEEDUP for row in rows)),
        check_goal(
            f"at most {_MAX_CALL_RATIO} times the calls on 2 workers",
            all(row["calls"] <= _MAX_CALL_RATIO * row["baseline_calls"] for row in rows),
        ),
    ]


@ray.remote(num_cpus=0, max_concurrency=2 * _SIMULATED_WORKER_COUNT)
class _SimulatedWorkers:
    """Answers for any number of workers, so that the driver pays Ray's real cost for each message."""

    async def confirm_ready(self) -> None:
        pass

    async def evaluate(self, _job_id: int, _workloads: Any, points: np.ndarray, seeds: np.ndarray) -> tuple:
        seconds = float(get_delays(seeds).sum())
        await asyncio.sleep(seconds)
        values = Values(points[:, 0], np.zeros((len(points), _PAYLOAD_SIZE)))
        return ChunkResult(values, seconds, 0.0), 0.0, 0


def measure_dispatcher(context: Context) -> list[bool]:
    """Measure the calls per second that one driver dispatches and journals in `context`, and return its goal."""
    with (
        tempfile.TemporaryDirectory() as directory,
        closing(Journal(Path(directory) / "journal.bin", _PAYLOAD_SIZE)) as journal,
        set_ray_environment(is_private=True),
        start_private_cluster(discover_hardware(), cpu_count=1),
    ):
        actor = _SimulatedWorkers.remote()
        pool = WorkerPool(SimpleNamespace(options=lambda **_: SimpleNamespace(remote=lambda _setup: actor)))
        for _ in range(_SIMULATED_WORKER_COUNT):
            pool.add_slot(ray.get_runtime_context().get_node_id(), None)
        while not all(slot.is_ready for slot in pool.slots):
            pool.process_events(0.1)
        queue = TaskQueue(_PAYLOAD_SIZE, seed=1, journal=journal)
        queue.add_points(0, np.random.default_rng(1).random((_QUEUED_POINT_COUNT, 8)))
        pool.jobs.append(Job(job_id=0, task_queue=queue, workload_reference=ray.put(b""), call_timeout=None))
        pool.request_dispatch()
        pool.process_events(_WARM_UP_SECONDS)
        initial_count = queue.completed_count
        initial_cpu_seconds = time.process_time()
        pool.process_events(_MEASURED_SECONDS)
        row = {
            "worker_count": _SIMULATED_WORKER_COUNT,
            "calls_per_second": (queue.completed_count - initial_count) / _MEASURED_SECONDS,
            "max_calls_per_second": _SIMULATED_WORKER_COUNT / MEAN_DELAY,
            "driver_percent": 100 * (time.process_time() - initial_cpu_seconds) / _MEASURED_SECONDS,
        }
    context.record("dispatcher", [row])
    return [check_goal(f"at least {_MIN_DISPATCH_RATE:,} calls/s", row["calls_per_second"] >= _MIN_DISPATCH_RATE)]


if __name__ == "__main__":
    suppress_bilby_logs(logging.ERROR)
    sys.exit(run_parts(__doc__, {"run": measure_runs, "dispatcher": measure_dispatcher}))
