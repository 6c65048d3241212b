"""Run analyses on Ray. A background thread holds the connection, monitors the nodes and runs the worker pool."""

import itertools
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import psutil
import ray
from ray import cloudpickle

from flexray.errors import InputError, RunError
from flexray.execution.executor import ProgressCallback, Resources, Workload
from flexray.execution.hardware import discover_hardware
from flexray.execution.ray.actors import ActorSetup, SurrogateServer, get_placement_options
from flexray.execution.ray.cluster import join_cluster, set_ray_environment, start_private_cluster
from flexray.execution.ray.jobs import Job, WorkerSlot
from flexray.execution.ray.nodes import NodeManager
from flexray.execution.ray.processes import measure_cpu_seconds
from flexray.execution.ray.proxies import POLL_SECONDS, PoolEvaluator, SurrogateProxy, wait_for_future
from flexray.execution.ray.worker_pool import WorkerPool
from flexray.execution.signals import SignalHandler
from flexray.execution.task_queue import TaskQueue
from flexray.sampler.problem import Evaluator

if TYPE_CHECKING:
    from flexray.sampler.surrogate import Surrogate

__all__ = ["RayExecutor"]

_EVENT_LOOP_SECONDS = 0.05  # between checks for hung workers and for closing
_DRAIN_TIMEOUT_SECONDS = 3.0  # how long an interrupted run waits for its pending calls
_DRAIN_POLL_SECONDS = 0.02
_BYTES_PER_PICKLED_BYTE = 2  # while it loads a likelihood, a worker holds the pickle too


class RayExecutor:
    """An `Executor` whose workers and surrogates are Ray actors.

    If the user has already initialized Ray in this process, the executor uses that cluster and leaves it running.
    Otherwise it joins the cluster at `resources.address`, or starts a private one on loopback.

    Parameters
    ----------
    resources : Resources
    worker_modules : tuple of str
        Modules that each worker imports when it starts.
    signal_handler : SignalHandler
        Checked by every thread that waits for an actor.
    """

    def __init__(self, resources: Resources, worker_modules: tuple[str, ...], signal_handler: SignalHandler) -> None:
        self.signal_handler = signal_handler
        self._resources = resources
        self._was_ray_initialized = ray.is_initialized()
        self._owns_cluster = not (resources.address or self._was_ray_initialized)
        if self._owns_cluster and resources.nodes > 1:
            raise InputError(
                f"nodes = {resources.nodes} needs the address of a cluster. "
                "`flexray slurm` writes a script that starts one."
            )
        self._preexisting_children = set(psutil.Process().children())
        self._pool = WorkerPool()
        self._node_manager = NodeManager(
            self._pool, resources, worker_modules=worker_modules, owns_cluster=self._owns_cluster
        )
        self._thread = threading.Thread(target=self._run_thread, name="flexray-worker-pool", daemon=True)
        self._thread_error: BaseException | None = None
        self._ready = threading.Event()
        self._closing = threading.Event()
        self._lock = threading.Lock()
        self._exit_stack = ExitStack()
        self._job_ids = itertools.count()
        self._surrogates: list[SurrogateProxy] = []
        self._idle_surrogates: list[SurrogateProxy] = []

    def start(self) -> None:
        """Start Ray and the workers in the background. Further calls have no effect."""
        with self._lock:
            if self._thread.ident is not None:
                return
            if not self._was_ray_initialized:
                self._exit_stack.enter_context(set_ray_environment(is_private=self._owns_cluster))
            self._thread.start()

    def wait_until_ready(self) -> tuple[int, int]:
        """Start the workers if necessary, wait for them, and return the number of workers and the number of nodes."""
        self.start()
        while not self._ready.wait(POLL_SECONDS):
            self._raise_if_stopped()
        slots = list(self._pool.slots)
        return len(slots), len({slot.node_id for slot in slots})

    @contextmanager
    def open_evaluator(
        self, workload: Workload, task_queue: TaskQueue, on_progress: ProgressCallback
    ) -> Iterator[Evaluator]:
        """Yield an evaluator of `workload` that fills `task_queue`, and calls `on_progress` while it waits.

        Raises
        ------
        InputError
            If the likelihood cannot be pickled.
        """
        try:
            pickled_workload = cloudpickle.dumps(workload)
        except Exception as error:
            raise InputError(
                f"The likelihood cannot be sent to the workers ({error}). Create such objects inside its calls, "
                "or run in one process, with workers=0 or npool=1."
            ) from error
        self.wait_until_ready()
        pool = self._pool
        job = Job(
            job_id=next(self._job_ids),
            task_queue=task_queue,
            workload_reference=ray.put(pickled_workload),
            call_timeout=workload.call_timeout,
        )
        pool.post_event(partial(self._node_manager.limit_workers, _BYTES_PER_PICKLED_BYTE * len(pickled_workload)))
        pool.post_event(partial(pool.jobs.append, job))
        try:
            yield PoolEvaluator(
                pool=pool, task_queue=task_queue, on_progress=on_progress, raise_if_stopped=self._raise_if_stopped
            )
        except KeyboardInterrupt:
            self._drain_pool()
            raise
        finally:
            task_queue.abort(RunError("The analysis has ended."))
            pool.post_event(partial(pool.jobs.remove, job))

    @contextmanager
    def open_surrogate(self) -> Iterator[Surrogate]:
        """Yield a proxy of a surrogate actor. Concurrent analyses have one actor each."""
        self.wait_until_ready()
        with self._lock:
            surrogate = self._idle_surrogates.pop() if self._idle_surrogates else self._start_surrogate()
        try:
            yield cast("Surrogate", surrogate)
        finally:
            self._idle_surrogates.append(surrogate)

    def call_on_workers(self, *functions: Callable[[], Any]) -> list[Any]:
        """Return the results of `functions`. One that fails on its worker is called again in this process."""
        futures = [self._pool.call_function(cloudpickle.dumps(function)) for function in functions]
        for future in futures:
            wait_for_future(future, self._raise_if_stopped)
        pairs = zip(functions, futures, strict=True)
        return [function() if future.cancelled() else future.result() for function, future in pairs]

    def get_worker_intervals(self) -> list[tuple[float, float]]:
        """Return when each worker became available and when it stopped, in seconds of the monotonic clock."""
        return self._pool.get_slot_intervals()

    def get_cpu_seconds(self) -> float:
        """Return the CPU time of this process and its actors. For a private cluster it includes Ray's services."""
        if self._owns_cluster:
            running_seconds = measure_cpu_seconds(set(psutil.Process().children()) - self._preexisting_children)
        else:
            running_seconds = sum(owner.cpu_seconds for owner in self._get_actor_owners())
        return time.process_time() + running_seconds + self._pool.stopped_cpu_seconds

    def close(self) -> None:
        """Stop the actors, and the cluster if it is private. Restore the environment variables."""
        self._closing.set()
        if self._thread.ident is not None:
            self._thread.join()
        self._exit_stack.close()

    def _connect(self) -> AbstractContextManager[None]:
        if self._was_ray_initialized:
            return nullcontext()
        if self._resources.address:
            return join_cluster(self._resources.address)
        hardware = discover_hardware()
        worker_count = min(self._resources.workers or hardware.worker_capacity, hardware.worker_capacity)
        return start_private_cluster(hardware, cpu_count=worker_count + 1)  # one more for the surrogate

    def _run_thread(self) -> None:
        try:
            with self._connect():
                try:
                    self._node_manager.start_initial_workers(self._closing)
                    self._idle_surrogates.append(self._start_surrogate())
                    self._run_event_loop()
                finally:
                    if not self._owns_cluster:  # a private cluster's actors stop with it
                        for owner in self._get_actor_owners():
                            ray.kill(owner.actor)
        except BaseException as error:
            self._thread_error = error  # `_raise_if_stopped` raises it in the analyses' threads

    def _run_event_loop(self) -> None:
        while not self._closing.is_set():
            self._pool.process_events(_EVENT_LOOP_SECONDS)
            self._node_manager.update_workers()
            slots = self._pool.slots
            if not self._ready.is_set() and slots and all(slot.is_ready for slot in slots):
                self._ready.set()

    def _drain_pool(self) -> None:
        """Stop dispatching, and wait briefly for the pending calls so that their values reach the journal."""
        self._pool.is_draining = True
        deadline = time.monotonic() + _DRAIN_TIMEOUT_SECONDS
        while time.monotonic() < deadline and not self._thread_error:
            if not any(slot.pending_chunks for slot in self._pool.slots):
                return
            time.sleep(_DRAIN_POLL_SECONDS)

    def _get_actor_owners(self) -> list[WorkerSlot | SurrogateProxy]:
        return [*self._pool.slots, *self._surrogates]

    def _start_surrogate(self) -> SurrogateProxy:
        """Start a surrogate actor on the driver's node."""
        node_id = ray.get_runtime_context().get_node_id()
        cpus, thread_count = self._node_manager.assign_surrogate_cpus(node_id, surrogate_index=len(self._surrogates))
        setup = ActorSetup(cpus=cpus, modules=("flexray.sampler.surrogate",), import_path=tuple(sys.path))
        actor_class = ray.remote(SurrogateServer).options(**get_placement_options(node_id))
        surrogate = SurrogateProxy(partial(actor_class.remote, setup, thread_count), self._raise_if_stopped)
        self._surrogates.append(surrogate)
        return surrogate

    def _raise_if_stopped(self) -> None:
        self.signal_handler.raise_if_signaled()
        error = self._thread_error
        if isinstance(error, InputError | RunError):
            raise error
        if error or self._closing.is_set():
            raise RunError(f"Ray has stopped ({error or 'closed'}). Run again to resume.") from error
