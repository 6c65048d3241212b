"""Measure the costs of a run: its CPU time, and the workers' utilization in each stage."""

import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from flexray.execution.executor import Executor
from flexray.execution.task_queue import TaskQueue

__all__ = ["Costs", "CpuTimeTracker", "add_stages", "tabulate_stages"]

type Intervals = list[tuple[float, float]]

_OVERALL_STAGE = "all"  # from the first likelihood call to the last


@dataclass
class Costs:
    """The costs of a run, summed over all its starts.

    Attributes
    ----------
    cpu_seconds, wall_seconds : float
    extra_calls : int
        Likelihood calls outside the sampler, for setup and validation.
    stage_names : list of str
    stage_seconds : list of ndarray, shape (3,)
        For each stage, the wall time, the workers' busy time and the workers' available time.
    """

    cpu_seconds: float = 0.0
    wall_seconds: float = 0.0
    extra_calls: int = 0
    stage_names: list[str] = field(default_factory=list)
    stage_seconds: list[np.ndarray] = field(default_factory=list)


class CpuTimeTracker:
    """Divides the CPU time of `executor` among the analyses that share it.

    Each analysis is assigned the time of its own likelihood calls. All other time goes to the next analysis that calls
    `record_usage`. The time that this process used before the tracker was created is not counted.
    """

    def __init__(self, executor: Executor) -> None:
        self.executor = executor
        self._assigned_seconds = time.process_time()
        self._creation_time: float | None = time.time()
        self._recorded_call_seconds: dict[TaskQueue, float] = {}
        self._lock = threading.Lock()

    def take_start_time(self) -> float:
        """Return the Unix time at which the calling analysis started.

        The first analysis gets the tracker's creation time, so that it includes the start-up. Later ones get the
        current time.
        """
        with self._lock:
            creation_time = self._creation_time
            self._creation_time = None
        return creation_time or time.time()

    def record_usage(self, task_queue: TaskQueue) -> float:
        """Return the CPU seconds of the analysis that owns `task_queue`, since it last called this method."""
        with self._lock:
            self._recorded_call_seconds[task_queue] = task_queue.cpu_seconds
            reserved_for_others = sum(
                other.cpu_seconds - recorded for other, recorded in self._recorded_call_seconds.items()
            )
            new_seconds = max(self.executor.get_cpu_seconds() - self._assigned_seconds - reserved_for_others, 0.0)
            self._assigned_seconds += new_seconds
        return new_seconds

    def unregister(self, task_queue: TaskQueue) -> None:
        """Stop reserving CPU time for the finished analysis that owns `task_queue`."""
        with self._lock:
            self._recorded_call_seconds.pop(task_queue, None)


def _compute_overlap(intervals: Intervals, windows: Intervals) -> float:
    """Return the total length of the parts of `intervals` that lie within `windows`."""
    starts, ends = np.reshape(intervals, (-1, 2)).T
    overlap = 0.0
    for window_start, window_end in windows:
        lengths = np.minimum(ends, window_end) - np.maximum(starts, window_start)
        overlap += float(lengths.clip(min=0).sum())
    return overlap


def add_stages(
    costs: Costs, stage_intervals: Mapping[str, Intervals], busy_intervals: Intervals, worker_intervals: Intervals
) -> None:
    """Add the stage times of one start of a run to `costs`, in place.

    Parameters
    ----------
    costs : Costs
    stage_intervals : mapping of str to list of (start, end)
        When each stage ran. All times are in seconds of the monotonic clock.
    busy_intervals : list of (start, end)
        When each chunk of points was evaluated.
    worker_intervals : list of (start, end)
        When each worker was available.
    """
    windows_by_stage = dict(stage_intervals)
    if busy_intervals:
        starts, ends = zip(*busy_intervals, strict=True)
        windows_by_stage[_OVERALL_STAGE] = [(min(starts), max(ends))]
    for name, windows in windows_by_stage.items():
        if name not in costs.stage_names:
            costs.stage_names.append(name)
            costs.stage_seconds.append(np.zeros(3))
        wall_seconds = sum(end - start for start, end in windows)
        busy_seconds = _compute_overlap(busy_intervals, windows)
        available_seconds = _compute_overlap(worker_intervals, windows)
        costs.stage_seconds[costs.stage_names.index(name)] += (wall_seconds, busy_seconds, available_seconds)


def tabulate_stages(costs: Costs) -> tuple[dict[str, float], dict[str, float]]:
    """Summarize the stages of `costs`.

    Returns
    -------
    wall_seconds : dict of str to float
        The wall time of each stage.
    utilization : dict of str to float
        The fraction of their available time in which the workers were busy, in each stage and in "all".
    """
    wall_seconds = {}
    utilization = {}
    for name, (wall, busy, available) in zip(costs.stage_names, costs.stage_seconds, strict=True):
        if name != _OVERALL_STAGE:
            wall_seconds[name] = round(wall, 3)
        if available:
            utilization[name] = round(busy / available, 3)
    return wall_seconds, utilization
