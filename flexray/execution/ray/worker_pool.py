"""Dispatch chunks to the likelihood workers, and replace the workers that crash or hang."""

import logging
import math
import queue
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

import ray

from flexray.errors import InputError, RunError
from flexray.execution.ray.actors import ActorSetup, LikelihoodWorker, get_placement_options
from flexray.execution.ray.jobs import Job, PendingChunk, WorkerSlot
from flexray.execution.task_queue import Chunk

__all__ = ["WorkerPool"]

logger = logging.getLogger("flexray")

_START_TIMEOUT_SECONDS = 900.0  # imports from a busy shared file system are slow
_MAX_FAILED_STARTS = 4
_MAX_PIPELINED_CALL_SECONDS = 0.02  # for faster calls, a worker gets a second chunk to hide the round trip
_FAILURES_PER_TIMEOUT = 2  # a hang costs an entire timeout, so it is retried less often than a crash


class WorkerPool:
    """An event loop that keeps the likelihood workers busy.

    One thread calls `process_events` and the methods that change the slots. Other threads call `post_event`.

    Parameters
    ----------
    actor_class : optional
        Stands in for the Ray class of `LikelihoodWorker`, as in a simulation of many workers.

    Attributes
    ----------
    slots : list of WorkerSlot
    jobs : list of Job
        The analyses in progress, oldest first. Other threads change it through `post_event`.
    stopped_cpu_seconds : float
        The CPU time of the actors that have been stopped or lost.
    is_draining : bool
        If it is set, no more chunks are dispatched and no worker is replaced.
    """

    def __init__(self, actor_class: Any = None) -> None:
        self.slots: list[WorkerSlot] = []
        self.jobs: list[Job] = []
        self.stopped_cpu_seconds = 0.0
        self.is_draining = False
        self._events: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        # These dictionaries are ordered sets of the ready slots with no pending chunk, and with exactly one.
        self._idle_slots: dict[WorkerSlot, None] = {}
        self._single_chunk_slots: dict[WorkerSlot, None] = {}
        self._calls: deque[tuple[bytes, Future]] = deque()
        self._ready_times: dict[WorkerSlot, float] = {}
        self._removal_times: dict[WorkerSlot, float] = {}
        self._actor_class = actor_class or ray.remote(LikelihoodWorker)

    def post_event(self, callback: Callable[[], object]) -> None:
        """Schedule `callback` in the pool's thread."""
        self._events.put(callback)

    def request_dispatch(self) -> None:
        """Wake the pool's thread, so that it dispatches newly queued points."""
        self.post_event(lambda: None)

    def call_function(self, pickled_function: bytes) -> Future:
        """Have the next idle worker call `pickled_function`. If that worker is lost, the future is canceled."""
        future: Future = Future()
        self.post_event(partial(self._calls.append, (pickled_function, future)))
        return future

    def process_events(self, duration: float) -> None:
        """Run the posted events for `duration` seconds, dispatching after each. Then replace the hung workers."""
        end_time = time.monotonic() + duration
        while (remaining_seconds := end_time - time.monotonic()) > 0:
            try:
                callback = self._events.get(timeout=remaining_seconds)
            except queue.Empty:
                break
            callback()
            self._dispatch_chunks()
        for slot in list(self.slots):
            is_reply_due = slot.pending_chunks or not slot.is_ready
            if is_reply_due and time.monotonic() > slot.deadline:
                self._replace_worker(slot, "hung", added_failures=_FAILURES_PER_TIMEOUT)
        self._dispatch_chunks()

    def add_slot(self, node_id: str, setup: ActorSetup) -> None:
        """Add a slot on the node `node_id`, and start its worker with `setup`."""
        slot = WorkerSlot(node_id, setup)
        self.slots.append(slot)
        self._start_worker(slot)

    def remove_slot(self, slot: WorkerSlot) -> None:
        """Stop the worker of `slot` without replacing it, and requeue its pending chunks."""
        self._stop_worker(slot)
        self.slots.remove(slot)
        self._removal_times[slot] = time.monotonic()

    def get_slots_on_node(self, node_id: str) -> list[WorkerSlot]:
        """Return the slots on the node `node_id`. Any thread may call this."""
        return [slot for slot in self.slots.copy() if slot.node_id == node_id]

    def get_slot_intervals(self) -> list[tuple[float, float]]:
        """Return the monotonic times at which each slot was first ready and was removed. Any thread may call this."""
        return [(start, self._removal_times.get(slot, math.inf)) for slot, start in self._ready_times.copy().items()]

    def _add_reply_handler(self, slot: WorkerSlot, reference: ray.ObjectRef, handler: Callable[[Future], None]) -> None:
        """Call `handler` in the pool's thread when `reference` resolves, unless the slot's actor has been replaced."""
        actor = slot.actor

        def handle_if_current(reply: Future) -> None:
            if slot.actor is actor:
                handler(reply)

        reference.future().add_done_callback(lambda reply: self.post_event(partial(handle_if_current, reply)))

    def _start_worker(self, slot: WorkerSlot) -> None:
        slot.actor = self._actor_class.options(**get_placement_options(slot.node_id)).remote(slot.setup)
        slot.deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        self._add_reply_handler(slot, slot.actor.confirm_ready.remote(), partial(self._handle_start_reply, slot))

    def _handle_start_reply(self, slot: WorkerSlot, reply: Future) -> None:
        if error := reply.exception():
            self._replace_worker(slot, f"failed ({error})")
            return
        slot.is_ready = True
        slot.failed_start_count = 0
        self._ready_times.setdefault(slot, time.monotonic())
        self._update_availability(slot)

    def _update_availability(self, slot: WorkerSlot) -> None:
        for pending_count, slots in ((0, self._idle_slots), (1, self._single_chunk_slots)):
            if slot.is_ready and not slot.pending_call and len(slot.pending_chunks) == pending_count:
                slots[slot] = None
            else:
                slots.pop(slot, None)

    def _dispatch_chunks(self) -> None:
        """Older jobs have priority. Newer ones use the workers that are idle while those train their networks."""
        if self.is_draining:
            return
        while self._calls and (slots := self._idle_slots or self._single_chunk_slots):
            self._send_call(next(iter(slots)), *self._calls.popleft())
        for job in self.jobs:
            self._dispatch_job(job, self._idle_slots)
        for job in self.jobs:
            seconds_per_call = job.task_queue.seconds_per_call
            if seconds_per_call and seconds_per_call <= _MAX_PIPELINED_CALL_SECONDS:
                self._dispatch_job(job, self._single_chunk_slots)

    def _send_call(self, slot: WorkerSlot, pickled_function: bytes, future: Future) -> None:
        slot.pending_call = future
        reference = slot.actor.call_function.remote(pickled_function)
        self._add_reply_handler(slot, reference, partial(self._handle_call_reply, slot, future))
        self._update_availability(slot)

    def _handle_call_reply(self, slot: WorkerSlot, future: Future, reply: Future) -> None:
        """After an error, the caller repeats the call itself. If the worker has died, its next chunk shows that."""
        slot.pending_call = None
        self._update_availability(slot)
        if reply.exception():
            future.cancel()
        else:
            future.set_result(reply.result())

    def _dispatch_job(self, job: Job, available_slots: dict[WorkerSlot, None]) -> None:
        while available_slots:  # sending a chunk removes its slot from this set
            chunk = job.task_queue.take_chunk(worker_count=len(self.slots))
            if chunk is None:
                return
            self._send_chunk(next(iter(available_slots)), job, chunk)

    def _send_chunk(self, slot: WorkerSlot, job: Job, chunk: Chunk) -> None:
        timeout = job.compute_timeout(chunk)
        active_workloads = None
        if job.job_id not in slot.loaded_job_ids:
            active_workloads = {active_job.job_id: active_job.workload_reference for active_job in self.jobs}
            timeout += slot.compute_load_timeout(job)
            slot.loaded_job_ids.add(job.job_id)
        pending = PendingChunk(job=job, chunk=chunk, timeout=timeout, send_time=time.monotonic())
        if not slot.pending_chunks:
            slot.deadline = pending.send_time + timeout
        slot.pending_chunks.append(pending)
        points, seeds = job.task_queue.get_points_and_seeds(chunk)
        reference = slot.actor.evaluate.remote(job.job_id, active_workloads, points, seeds)
        self._add_reply_handler(slot, reference, partial(self._handle_chunk_reply, slot, pending))
        self._update_availability(slot)

    def _handle_chunk_reply(self, slot: WorkerSlot, pending: PendingChunk, reply: Future) -> None:
        error = reply.exception()
        if error and not isinstance(error, ray.exceptions.RayTaskError):
            self._replace_worker(slot, "crashed its worker")
            return
        job = pending.job
        slot.pending_chunks.remove(pending)
        slot.load_seconds.setdefault(job.job_id, time.monotonic() - pending.send_time)
        if slot.pending_chunks:
            slot.deadline = time.monotonic() + slot.pending_chunks[0].timeout
        self._update_availability(slot)
        if isinstance(error, ray.exceptions.RayTaskError):  # the worker raised a Python exception
            job.task_queue.abort(error.cause if isinstance(error.cause, InputError) else error)
            return
        result, slot.cpu_seconds, slot.memory_bytes = reply.result()
        self._call_for_job(job, partial(job.task_queue.record_result, pending.chunk, result))

    def _call_for_job[Result](self, job: Job, function: Callable[[], Result]) -> Result | None:
        """Call `function` if `job` is still active. A `RunError`, such as a full disk, aborts only that job."""
        if job not in self.jobs or job.task_queue.error:
            return None
        try:
            return function()
        except RunError as error:
            job.task_queue.abort(error)
            return None

    def _stop_worker(self, slot: WorkerSlot) -> None:
        ray.kill(slot.actor)
        for pending in reversed(slot.pending_chunks):
            pending.job.task_queue.requeue(pending.chunk)
        self.stopped_cpu_seconds += slot.cpu_seconds
        slot.clear_actor()
        self._update_availability(slot)

    def _replace_worker(self, slot: WorkerSlot, cause: str, added_failures: int = 1) -> None:
        """Restart a lost worker, and attribute the loss to its oldest pending chunk unless its node was lost too."""
        if self.is_draining or not _is_node_alive(slot.node_id):
            self.remove_slot(slot)
            return
        if slot.pending_chunks:
            self._retry_chunk(slot.pending_chunks.popleft(), cause, added_failures)
        elif not slot.is_ready:
            slot.failed_start_count += 1
            if slot.failed_start_count == _MAX_FAILED_STARTS:
                raise RunError(
                    f"A worker could not start in {_MAX_FAILED_STARTS} attempts, of which the last {cause}. "
                    "Install the same version of flexray on every node."
                )
        self._stop_worker(slot)
        self._start_worker(slot)

    def _retry_chunk(self, pending: PendingChunk, cause: str, added_failures: int) -> None:
        chunk = pending.chunk
        retry_or_fail = partial(pending.job.task_queue.retry_or_fail, chunk, cause, added_failures)
        if self._call_for_job(pending.job, retry_or_fail):
            logger.warning(f"The call at point {chunk.first_index} {cause} on every attempt, and counts as failed")
        else:
            logger.warning(f"A call {cause}. The worker is replaced, and its {chunk.size} points are retried")


def _is_node_alive(node_id: str) -> bool:
    return any(node["NodeID"] == node_id and node["Alive"] for node in ray.nodes())
