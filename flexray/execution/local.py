"""Run an analysis in this process, without Ray."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from flexray.execution.executor import ProgressCallback, Workload
from flexray.execution.signals import SignalHandler
from flexray.execution.task_queue import TaskQueue, evaluate_timed
from flexray.sampler.problem import Evaluator, Likelihood, Values

if TYPE_CHECKING:
    from flexray.sampler.surrogate import Surrogate

__all__ = ["LocalExecutor"]


@dataclass
class _LocalEvaluator:
    """An `Evaluator` that calls the likelihood when the values are collected."""

    likelihood: Likelihood
    task_queue: TaskQueue
    on_progress: ProgressCallback
    signal_handler: SignalHandler

    def submit(self, first_index: int, points: np.ndarray) -> None:
        self.task_queue.add_points(first_index, points)

    def collect(self, count: int) -> Values:
        task_queue = self.task_queue
        self.on_progress(task_queue.completed_count, count)
        while not task_queue.has_values(count):
            chunk = task_queue.take_chunk(worker_count=1)
            if chunk is None:
                break
            self.signal_handler.raise_if_signaled()
            points, seeds = task_queue.get_points_and_seeds(chunk)
            task_queue.record_result(chunk, evaluate_timed(self.likelihood, points, seeds))
            self.on_progress(task_queue.completed_count, count)
        return task_queue.get_values(count)


class LocalExecutor:
    """An `Executor` that does all the work in this process.

    Nothing is pickled, so any likelihood works. However, a call that crashes or hangs also stops the run.

    Parameters
    ----------
    signal_handler : SignalHandler
        Checked before each chunk of calls.
    """

    def __init__(self, signal_handler: SignalHandler) -> None:
        self.signal_handler = signal_handler

    def start(self) -> None:
        """Do nothing, since there are no workers to start."""

    def wait_until_ready(self) -> tuple[int, int]:
        """Return the number of workers, 0, and the number of nodes, 1."""
        return 0, 1

    @contextmanager
    def open_evaluator(
        self, workload: Workload, task_queue: TaskQueue, on_progress: ProgressCallback
    ) -> Iterator[Evaluator]:
        """Yield an evaluator of `workload` that fills `task_queue`, and calls `on_progress` after each chunk."""
        yield _LocalEvaluator(workload.likelihood, task_queue, on_progress, self.signal_handler)

    @contextmanager
    def open_surrogate(self) -> Iterator[Surrogate]:
        """Yield a surrogate in this process."""
        from flexray.sampler.surrogate import Surrogate

        yield Surrogate()

    def call_on_workers(self, *functions: Callable[[], Any]) -> list[Any]:
        """Return the results of `functions`, called in this process."""
        return [function() for function in functions]

    def get_worker_intervals(self) -> list[tuple[float, float]]:
        """Return one unbounded interval, since this process is always available."""
        return [(0.0, np.inf)]

    def get_cpu_seconds(self) -> float:
        """Return the CPU time of this process."""
        return time.process_time()

    def close(self) -> None:
        """Do nothing, since there are no workers to stop."""
