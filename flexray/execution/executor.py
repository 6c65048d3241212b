"""The interface between an analysis and the processes that evaluate its likelihood."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from flexray.errors import InputError
from flexray.execution.signals import SignalHandler
from flexray.execution.task_queue import TaskQueue
from flexray.sampler.problem import Evaluator, Likelihood
from flexray.sampler.settings import validate_integer

if TYPE_CHECKING:  # only the process that holds the network imports torch
    from flexray.sampler.surrogate import Surrogate

__all__ = ["MAX_WORKERS", "Executor", "ProgressCallback", "Resources", "Workload"]

# Receives the number of completed calls, and the number that the sampler's next step requires.
type ProgressCallback = Callable[[int, int], None]

MAX_WORKERS = 16_384


@dataclass(frozen=True)
class Resources:
    """Where to evaluate the likelihood.

    Attributes
    ----------
    workers : int or None
        The number of worker processes. None means one for each physical core, and 0 means this process, without Ray.
    address : str or None
        HOST:PORT of a cluster to join. By default, a private cluster starts on loopback.
    nodes : int
        The number of the cluster's nodes to wait for.
    wait : float
        The timeout for those nodes to join, in seconds.
    """

    workers: int | None = None
    address: str | None = None
    nodes: int = 1
    wait: float = 300.0

    def __post_init__(self) -> None:
        if self.workers is not None:
            object.__setattr__(self, "workers", validate_integer("workers", self.workers, 0, MAX_WORKERS))
        object.__setattr__(self, "nodes", validate_integer("nodes", self.nodes, 1, MAX_WORKERS))
        if self.address and self.workers == 0:
            raise InputError(
                f"workers = 0 runs without Ray, so it cannot use address = {self.address!r}. Remove one of the two."
            )


@dataclass(frozen=True)
class Workload:
    """What an analysis sends to each worker.

    Attributes
    ----------
    likelihood : Likelihood
    node_check : callable or None
        Called on each worker. It raises an `InputError` if the node lacks something that the likelihood needs.
    call_timeout : float or None
        The seconds after which a call counts as hung. By default it follows from the measured time of a call.
    """

    likelihood: Likelihood
    node_check: Callable[[], None] | None = None
    call_timeout: float | None = None


class Executor(Protocol):
    """Provides likelihood evaluators and surrogates to one or more analyses.

    Attributes
    ----------
    signal_handler : SignalHandler
        Lets any thread check whether a signal has interrupted the run.
    """

    signal_handler: SignalHandler

    def start(self) -> None:
        """Start the workers in the background. Further calls have no effect."""

    def wait_until_ready(self) -> tuple[int, int]:
        """Start the workers if necessary, wait for them, and return the number of workers and the number of nodes."""

    def open_evaluator(
        self, workload: Workload, task_queue: TaskQueue, on_progress: ProgressCallback
    ) -> AbstractContextManager[Evaluator]:
        """Return a context manager that provides the evaluator of one analysis.

        Parameters
        ----------
        workload : Workload
        task_queue : TaskQueue
            Receives the submitted points and their values.
        on_progress : callable
            Called with the completed and the required number of calls, while the evaluator collects values.
        """

    def open_surrogate(self) -> AbstractContextManager[Surrogate]:
        """Return a context manager that provides a surrogate for the exclusive use of one analysis."""

    def call_on_workers(self, *functions: Callable[[], Any]) -> list[Any]:
        """Return the results of the picklable `functions`, which are called in parallel and must have no effects."""

    def get_worker_intervals(self) -> list[tuple[float, float]]:
        """Return when each worker became available and when it stopped, in seconds of the monotonic clock.

        The end is infinite for a worker that is still running.
        """

    def get_cpu_seconds(self) -> float:
        """Return the total CPU time of this process and of the executor's other processes."""

    def close(self) -> None:
        """Stop every process that the executor started."""
