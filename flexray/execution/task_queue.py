"""The points of one analysis: which are queued, which have values, and how long their calls took."""

import math
import threading
import time
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flexray.errors import RunError
from flexray.execution.journal import Journal
from flexray.sampler.problem import Likelihood, Values

__all__ = ["WORKER_LOSS_PREFIX", "Chunk", "ChunkResult", "TaskQueue", "evaluate_timed", "get_point_seeds"]

# Begins the failure text of a point that crashed or hung its worker. It is part of the journal's format.
WORKER_LOSS_PREFIX = "the call "

MAX_FAILURE_COUNT = 3  # the failure count at which a single point is recorded as failed
MAX_INITIAL_FAILURES = 8  # the run ends if this many points are recorded as failed before any call returns
_RETRY_SPLIT_COUNT = 16  # a chunk whose worker was lost is retried in this many parts, to isolate the point

_TARGET_CHUNK_SECONDS = 0.1  # long compared with a round trip to a worker, and short compared with a sampler step
_DISPATCH_INTERVAL_SECONDS = 2e-3  # with many workers, chunks grow so that the driver sends at most one in this time
_MESSAGE_SECONDS = 5e-4  # the driver's time for one chunk and its reply
_MIN_CHUNK_SECONDS = 0.004
_MAX_CHUNK_SIZE = 20_000


def get_point_seeds(run_seed: int, indices: np.ndarray) -> np.ndarray:
    """Return the uint32 seeds of the points with these `indices`, in the run with the seed `run_seed`."""
    return (indices + int(np.random.SeedSequence(run_seed).generate_state(1)[0])).astype(np.uint32)


@dataclass(frozen=True)
class Chunk:
    """Consecutive points that one worker evaluates in one call.

    Attributes
    ----------
    first_index, size : int
    is_retry : bool
        Whether the points were in a chunk whose worker was lost. The queue does not resize such a chunk.
    failure_count : int
        For a chunk of one point, the failures attributed to that point.
    """

    first_index: int
    size: int
    is_retry: bool = False
    failure_count: int = 0

    @property
    def indices(self) -> np.ndarray:
        """The indices of the points, of shape (size,)."""
        return np.arange(self.first_index, self.first_index + self.size)


class ChunkResult(NamedTuple):
    """The `values` of a chunk, and the `wall_seconds` and `cpu_seconds` that its evaluation took."""

    values: Values
    wall_seconds: float
    cpu_seconds: float


def evaluate_timed(likelihood: Likelihood, points: np.ndarray, seeds: np.ndarray) -> ChunkResult:
    """Evaluate `likelihood` at `points` of shape (n, dimensions) with `seeds` of shape (n,), and time the call."""
    wall_start = time.perf_counter()
    cpu_start = time.process_time()
    values = likelihood(points, seeds)
    return ChunkResult(values, time.perf_counter() - wall_start, time.process_time() - cpu_start)


class TaskQueue:
    """A thread-safe queue of points, and a store of their values.

    The sampler's thread adds points and reads values. The executor's thread takes chunks and records their results.
    A point's seed depends only on the run's seed and the point's index, so its value does not depend on scheduling.

    Parameters
    ----------
    payload_size : int
        The number of values that the likelihood returns for each point, besides ln L.
    seed : int
        The seed of the run.
    journal : Journal, optional
        Supplies the values from earlier starts of the run, and stores the new ones.

    Attributes
    ----------
    completed_count : int
        The number of points with a value, including those from the journal.
    seconds_per_call : float or None
        A moving average of the wall time of one call. It is None until a call has returned.
    cpu_seconds : float
        The total CPU time of the calls.
    busy_intervals : list of (start, end)
        When each chunk was evaluated, in seconds of the monotonic clock.
    error : BaseException or None
        The error that aborted the queue.
    """

    def __init__(self, payload_size: int, seed: int, journal: Journal | None = None) -> None:
        self.completed_count = 0
        self.seconds_per_call: float | None = None
        self.cpu_seconds = 0.0
        self.busy_intervals: list[tuple[float, float]] = []
        self.error: BaseException | None = None
        self._condition = threading.Condition()
        self._payload_size = payload_size
        self._seed = seed
        self._journal = journal
        self._chunks: deque[Chunk] = deque()
        self._queued_count = 0
        self._points = np.empty((0, 0))
        self._rows = np.empty((0, 1 + payload_size))  # ln L, then the payload
        self._has_value = np.empty(0, bool)
        self._complete_prefix_length = 0
        self._abandoned_count = 0
        self._first_failure = (np.inf, "")  # the lowest index of a chunk with a failure, and its text

    def add_points(self, first_index: int, points: np.ndarray) -> None:
        """Queue those of `points` that have no value in the journal.

        Parameters
        ----------
        first_index : int
            The index of the first point, which is the number of points added so far.
        points : ndarray, shape (n, dimensions)
            On the first call, these must include every point that has a value in the journal.
        """
        with self._condition:
            self._points = np.concatenate([self._points[:first_index], points]) if first_index else points
            self._rows = np.concatenate([self._rows, np.empty((len(points), 1 + self._payload_size))])
            self._has_value = np.append(self._has_value, np.zeros(len(points), bool))
            if self._journal:
                for start, values in self._journal.recovered:
                    self._store_values(start, values)
                self._journal.recovered = []
            # The mask changes at the start and at the end of each range of points without values.
            mask_changes = np.diff(self._has_value[first_index:], prepend=True, append=True)
            missing_ranges = first_index + np.flatnonzero(mask_changes).reshape(-1, 2)
            for start, stop in missing_ranges.tolist():
                self._chunks.append(Chunk(start, stop - start))
                self._queued_count += stop - start

    def take_chunk(self, worker_count: int) -> Chunk | None:
        """Remove and return a chunk sized for `worker_count` workers, or None if the queue is empty or aborted."""
        with self._condition:
            if not self._chunks or self.error:
                return None
            chunk = self._chunks.popleft()
            size = self._choose_chunk_size(worker_count)
            if size < chunk.size and not chunk.is_retry:
                self._chunks.appendleft(Chunk(chunk.first_index + size, chunk.size - size))
                chunk = Chunk(chunk.first_index, size)
            self._queued_count -= chunk.size
            return chunk

    def get_points_and_seeds(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        """Return the points of `chunk`, of shape (size, dimensions), and their seeds, of shape (size,)."""
        indices = chunk.indices
        return self._points[indices], get_point_seeds(self._seed, indices)

    def record_result(self, chunk: Chunk, result: ChunkResult) -> None:
        """Journal and store the `result` of `chunk`, and wake the threads that wait for values."""
        with self._condition:
            if self._journal:
                self._journal.append(chunk.first_index, result.values)
            self._store_values(chunk.first_index, result.values)
            now = time.monotonic()
            self.busy_intervals.append((now - result.wall_seconds, now))
            self.cpu_seconds += result.cpu_seconds
            if result.wall_seconds:
                self._update_seconds_per_call(result.wall_seconds / chunk.size)
            self._condition.notify_all()

    def requeue(self, *chunks: Chunk) -> None:
        """Put `chunks` back at the front of the queue, in order."""
        with self._condition:
            self._chunks.extendleft(reversed(chunks))
            self._queued_count += sum(chunk.size for chunk in chunks)

    def retry_or_fail(self, chunk: Chunk, cause: str, added_failures: int) -> bool:
        """Requeue a chunk whose worker was lost, or record its only point as failed.

        Parameters
        ----------
        chunk : Chunk
            One of several points is retried in parts. A single point is retried until `MAX_FAILURE_COUNT`.
        cause : str
            Completes the sentence "the call ...", as in "hung".
        added_failures : int
            What this loss adds to the failure count of a single point.

        Returns
        -------
        bool
            Whether the point was recorded as failed.

        Raises
        ------
        RunError
            If `MAX_INITIAL_FAILURES` points have failed in this way, and no call has returned.
        """
        if chunk.size > 1:
            parts = np.array_split(chunk.indices, min(_RETRY_SPLIT_COUNT, chunk.size))
            self.requeue(*(Chunk(int(part[0]), len(part), is_retry=True) for part in parts))
            return False
        failure_count = chunk.failure_count + added_failures
        if failure_count < MAX_FAILURE_COUNT:
            self.requeue(Chunk(chunk.first_index, 1, is_retry=True, failure_count=failure_count))
            return False
        self._abandoned_count += 1
        if self._abandoned_count >= MAX_INITIAL_FAILURES and self.seconds_per_call is None:
            raise RunError(
                f"Every call of the likelihood {cause}, at {self._abandoned_count} points. "
                "Run with workers = 0 to see the cause."
            )
        values = Values(np.full(1, np.nan), np.full((1, self._payload_size), np.nan), WORKER_LOSS_PREFIX + cause)
        self.record_result(chunk, ChunkResult(values, wall_seconds=0.0, cpu_seconds=0.0))
        return True

    def abort(self, error: BaseException) -> None:
        """Stop providing chunks, and make the threads that wait for values raise `error`, or an earlier error."""
        with self._condition:
            self.error = self.error or error
            self._condition.notify_all()

    def has_values(self, count: int) -> bool:
        """Return whether the first `count` points all have values. If the queue was aborted, raise its error."""
        with self._condition:
            if self.error:
                raise self.error
            remainder = self._has_value[self._complete_prefix_length :]
            if len(remainder):
                first_missing = int(remainder.argmin())  # also 0 if no value is missing
                self._complete_prefix_length += len(remainder) if remainder[first_missing] else first_missing
            return self._complete_prefix_length >= count

    def wait_for_values(self, count: int, timeout: float) -> bool:
        """Wait up to `timeout` seconds until the first `count` points have values, and return whether they do."""
        with self._condition:
            return self._condition.wait_for(lambda: self.has_values(count), timeout)

    def get_values(self, count: int) -> Values:
        """Return the values of the first `count` points, which must all have been recorded."""
        with self._condition:
            _, failure = self._first_failure
            return Values(self._rows[:count, 0].copy(), self._rows[:count, 1:], failure)

    def _choose_chunk_size(self, worker_count: int) -> int:
        if not self.seconds_per_call:
            return 1
        target_size = max(_TARGET_CHUNK_SECONDS, _DISPATCH_INTERVAL_SECONDS * worker_count) / self.seconds_per_call
        # Chunks shrink as the queue empties, so that the workers finish together.
        balanced_size = max(self._queued_count / (2 * worker_count), _MIN_CHUNK_SECONDS / self.seconds_per_call)
        # With many workers, sending smaller chunks than these would take longer than evaluating one.
        balanced_size = max(balanced_size, math.sqrt(self._queued_count * _MESSAGE_SECONDS / self.seconds_per_call))
        # Chunks grow gradually at first, while `seconds_per_call` is based on few calls.
        warm_up_size = 2 * self.completed_count
        return max(1, int(min(target_size, balanced_size, warm_up_size, _MAX_CHUNK_SIZE)))

    def _update_seconds_per_call(self, measured_seconds: float) -> None:
        average = self.seconds_per_call
        if average is None or measured_seconds < average / 10:
            # The first calls include loading and compilation, so a much shorter time restarts the average.
            self.seconds_per_call = 2 * measured_seconds
        else:
            self.seconds_per_call = 0.9 * average + 0.1 * measured_seconds

    def _store_values(self, first_index: int, values: Values) -> None:
        indices = slice(first_index, first_index + len(values.log_l))
        self._rows[indices, 0] = values.log_l
        self._rows[indices, 1:] = values.payload
        self._has_value[indices] = True
        self.completed_count += len(values.log_l)
        if values.failure:
            self._first_failure = min(self._first_failure, (first_index, values.failure))
