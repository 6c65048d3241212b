"""The records that the worker pool keeps: jobs, worker slots and pending chunks, with their timeouts."""

from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import ray

from flexray.execution.ray.actors import ActorSetup
from flexray.execution.task_queue import Chunk, TaskQueue

__all__ = ["Job", "PendingChunk", "WorkerSlot"]

_UNMEASURED_CALL_TIMEOUT_SECONDS = 3600.0  # applies until a call has returned
_MIN_CALL_TIMEOUT_SECONDS = 60.0
_CALL_TIMEOUT_FACTOR = 100.0  # the default timeout of one call, in units of the mean time of a call
_FURTHER_CALL_FACTOR = 10.0  # what each further point of a chunk adds to the timeout, in the same units
_MAX_LOAD_SECONDS = 300.0  # for a job's first chunk on a worker, which may compile code and read data files


@dataclass(eq=False, kw_only=True)
class Job:
    """The likelihood calls of one analysis.

    Attributes
    ----------
    job_id : int
    task_queue : TaskQueue
    workload_reference : ObjectRef
        The pickled `Workload` in Ray's object store.
    call_timeout : float or None
        The user's timeout for one call, in seconds.
    """

    job_id: int
    task_queue: TaskQueue
    workload_reference: ray.ObjectRef
    call_timeout: float | None

    def compute_timeout(self, chunk: Chunk) -> float:
        """Return the seconds after which the worker that evaluates `chunk` counts as hung."""
        seconds_per_call = self.task_queue.seconds_per_call
        if seconds_per_call is None:
            return self.call_timeout or _UNMEASURED_CALL_TIMEOUT_SECONDS
        call_timeout = self.call_timeout or max(_MIN_CALL_TIMEOUT_SECONDS, _CALL_TIMEOUT_FACTOR * seconds_per_call)
        return call_timeout + _FURTHER_CALL_FACTOR * seconds_per_call * (chunk.size - 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class PendingChunk:
    """A `chunk` of a `job` that was sent at the monotonic time `send_time`, and may run for `timeout` seconds."""

    job: Job
    chunk: Chunk
    timeout: float
    send_time: float


@dataclass(eq=False)
class WorkerSlot:
    """A position for one worker on a node. It persists when its actor is replaced.

    Attributes
    ----------
    node_id : str
    setup : ActorSetup
    actor : ActorHandle or None
        The current `LikelihoodWorker`.
    is_ready : bool
        Whether the actor has finished starting.
    failed_start_count : int
        The consecutive actors that failed to start.
    deadline : float
        The monotonic time by which the actor must have started, or have finished its oldest pending chunk.
    cpu_seconds : float
        The CPU time of the actor's process, as of its last result.
    memory_bytes : int
        Its private memory at that time.
    pending_call : Future or None
        Receives the result of a function that the actor is calling, in place of chunks.
    loaded_job_ids : set of int
        The jobs whose likelihoods have been sent to the actor.
    load_seconds : dict of int to float
        For each job ID, the time that its first chunk took in this slot.
    pending_chunks : deque of PendingChunk
        The chunks that have been sent to the actor, oldest first.
    """

    node_id: str
    setup: ActorSetup
    actor: Any = None
    is_ready: bool = False
    failed_start_count: int = 0
    deadline: float = 0.0
    cpu_seconds: float = 0.0
    memory_bytes: int = 0
    pending_call: Future | None = None
    loaded_job_ids: set[int] = field(default_factory=set)
    load_seconds: dict[int, float] = field(default_factory=dict)
    pending_chunks: deque[PendingChunk] = field(default_factory=deque)

    def compute_load_timeout(self, job: Job) -> float:
        """Return the extra seconds that a new actor gets to load the likelihood of `job`.

        A replacement actor gets 1 s plus 3 x the measured load time. Its first chunk is the one that hung its
        predecessor, so a second hang is then detected promptly.
        """
        measured_seconds = self.load_seconds.get(job.job_id, _MAX_LOAD_SECONDS)
        return min(1 + 3 * measured_seconds, _MAX_LOAD_SECONDS)

    def clear_actor(self) -> None:
        """Forget the current actor and its pending chunks."""
        self.actor = None
        self.is_ready = False
        self.cpu_seconds = 0.0
        self.memory_bytes = 0
        if self.pending_call:
            self.pending_call.cancel()
        self.pending_call = None
        self.loaded_job_ids.clear()
        self.pending_chunks.clear()
