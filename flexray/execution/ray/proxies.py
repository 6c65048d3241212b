"""The evaluator and the surrogate that an analysis uses on Ray. Both forward their work to actors."""

import logging
import pickle
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import ray
from ray import cloudpickle

from flexray.errors import RunError
from flexray.execution.executor import ProgressCallback
from flexray.execution.ray.worker_pool import WorkerPool
from flexray.execution.task_queue import TaskQueue
from flexray.sampler.problem import Values

__all__ = ["POLL_SECONDS", "PoolEvaluator", "SurrogateProxy", "wait_for_future"]

logger = logging.getLogger("flexray")

POLL_SECONDS = 0.2  # how often a waiting thread checks for a signal or a failure of Ray
_MAX_SURROGATE_ATTEMPTS = 4


def wait_for_future(future: Future, raise_if_stopped: Callable[[], None]) -> None:
    """Wait until `future` is done or canceled, and call `raise_if_stopped` at intervals."""
    while not future.done():
        with suppress(TimeoutError, CancelledError):
            future.exception(timeout=POLL_SECONDS)
        raise_if_stopped()


@dataclass(kw_only=True)
class PoolEvaluator:
    """An `Evaluator` whose points a worker pool evaluates in the background.

    Attributes
    ----------
    pool : WorkerPool
    task_queue : TaskQueue
        The queue of one of the pool's jobs.
    on_progress : callable
        Called with the completed and the required number of calls.
    raise_if_stopped : callable
        Called while waiting. It raises if the run was interrupted or Ray has stopped.
    """

    pool: WorkerPool
    task_queue: TaskQueue
    on_progress: ProgressCallback
    raise_if_stopped: Callable[[], None]

    def submit(self, first_index: int, points: np.ndarray) -> None:
        """Queue `points` of shape (n, dimensions), of which the first has the index `first_index`."""
        self.task_queue.add_points(first_index, points)
        self.pool.request_dispatch()

    def collect(self, count: int) -> Values:
        """Wait for the first `count` points, and return their values."""
        self.on_progress(self.task_queue.completed_count, count)
        while not self.task_queue.wait_for_values(count, timeout=POLL_SECONDS):
            self.raise_if_stopped()
            self.on_progress(self.task_queue.completed_count, count)
        self.on_progress(self.task_queue.completed_count, count)
        return self.task_queue.get_values(count)


class SurrogateProxy:
    """Forwards the methods of `Surrogate`, with positional arguments, to a `SurrogateServer` actor.

    Each call includes the network's weights, so a lost actor is replaced and the call is repeated.

    Parameters
    ----------
    start_actor : callable
        Starts an actor and returns its handle.
    raise_if_stopped : callable
        Called while waiting. It raises if the run was interrupted or Ray has stopped.

    Attributes
    ----------
    actor : ActorHandle
    cpu_seconds : float
        The CPU time of the actor's process, as of its last reply.
    """

    def __init__(self, start_actor: Callable[[], Any], raise_if_stopped: Callable[[], None]) -> None:
        self._start_actor = start_actor
        self._raise_if_stopped = raise_if_stopped
        self.actor = start_actor()
        self.cpu_seconds = 0.0

    def __getattr__(self, method_name: str) -> Callable[..., Any]:
        return partial(self._call_method, method_name)

    def _call_method(self, method_name: str, *arguments: object) -> Any:
        pickled_arguments = cloudpickle.dumps(arguments)
        for _ in range(_MAX_SURROGATE_ATTEMPTS):
            reply = self.actor.call_method.remote(method_name, pickled_arguments).future()
            wait_for_future(reply, self._raise_if_stopped)
            error = reply.exception()
            if not isinstance(error, ray.exceptions.RayActorError):
                pickled_result, self.cpu_seconds = reply.result()
                return pickle.loads(pickled_result)
            logger.warning("The surrogate actor was lost, and is restarted")
            self.actor = self._start_actor()
        raise RunError(
            f"The surrogate actor was lost {_MAX_SURROGATE_ATTEMPTS} times in one call ({error}). "
            "Give the job more memory, and run again to resume."
        )
