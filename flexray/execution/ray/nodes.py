"""Track the nodes that join and leave the cluster, and start workers on them."""

import logging
import sys
import threading
import time
from collections import Counter
from dataclasses import replace

import ray

from flexray.errors import RunError
from flexray.execution.executor import Resources
from flexray.execution.hardware import MIN_WORKER_BYTES, CpuSet, Hardware, discover_hardware, distribute_workers
from flexray.execution.ray.actors import ActorSetup, get_placement_options
from flexray.execution.ray.worker_pool import WorkerPool

__all__ = ["NodeManager"]

logger = logging.getLogger("flexray")

_STARTUP_POLL_SECONDS = 0.1
_UPDATE_INTERVAL_SECONDS = 2.0


class NodeManager:
    """Keeps the slots of a worker pool consistent with the cluster's live nodes. It runs in the pool's thread.

    Parameters
    ----------
    pool : WorkerPool
    resources : Resources
    worker_modules : tuple of str
        Modules that each worker imports when it starts.
    owns_cluster : bool
        Whether this process started the cluster, whose only node is then this machine.
    """

    def __init__(
        self, pool: WorkerPool, resources: Resources, *, worker_modules: tuple[str, ...], owns_cluster: bool
    ) -> None:
        self._pool = pool
        self._resources = resources
        self._worker_modules = worker_modules
        self._owns_cluster = owns_cluster
        self._hardware_by_node: dict[str, Hardware] = {}
        self._pending_queries: dict[str, ray.ObjectRef] = {}
        self._last_update_time = time.monotonic()
        self._last_time_with_workers = time.monotonic()

    def start_initial_workers(self, closing: threading.Event) -> None:
        """Wait for the requested nodes, or until the event `closing` is set, and start the nodes' workers."""
        if self._owns_cluster:
            self._hardware_by_node[ray.get_runtime_context().get_node_id()] = discover_hardware()
        else:
            self._wait_for_nodes(closing)
        self._start_workers(list(self._hardware_by_node))

    def update_workers(self) -> None:
        """Remove the workers of lost nodes, and start workers on new ones. Frequent calls return immediately."""
        now = time.monotonic()
        if now - self._last_update_time < _UPDATE_INTERVAL_SECONDS:
            return
        self._last_update_time = now
        previous_nodes = set(self._hardware_by_node)
        self._poll_nodes()
        for node_id in previous_nodes - self._hardware_by_node.keys():
            logger.warning("A node was lost. Its pending calls are retried on the other nodes")
            for slot in self._pool.get_slots_on_node(node_id):
                self._pool.remove_slot(slot)
        if new_nodes := [node_id for node_id in self._hardware_by_node if node_id not in previous_nodes]:
            self._start_workers(new_nodes)
            logger.info(f"A node joined. There are now {len(self._pool.slots)} workers")
        self.limit_workers()
        if self._pool.slots:
            self._last_time_with_workers = now
        elif self._owns_cluster or now - self._last_time_with_workers > self._resources.wait:
            raise RunError("Every node that had workers was lost. Run again to resume.")

    def limit_workers(self, added_bytes: int = 0) -> None:
        """Stop the workers that would not fit in their node's memory if each grew by `added_bytes` from the largest.

        A number of workers that the user has given is kept.
        """
        if self._resources.workers:
            return
        worker_bytes = added_bytes + max(
            (slot.memory_bytes or MIN_WORKER_BYTES for slot in self._pool.slots), default=0
        )
        for node_id, slot_count in Counter(slot.node_id for slot in self._pool.slots).items():
            capacity = self._hardware_by_node[node_id].count_workers_in_memory(worker_bytes)
            if slot_count > capacity:
                logger.warning(
                    f"A worker needs {worker_bytes / 1e6:,.0f} MB for this likelihood, so a node runs {capacity} "
                    f"instead of {slot_count}. Request more memory to use all its cores"
                )
                for slot in self._pool.get_slots_on_node(node_id)[capacity:]:
                    self._pool.remove_slot(slot)

    def assign_surrogate_cpus(self, node_id: str, surrogate_index: int) -> tuple[CpuSet, int]:
        """Return the CPU affinity and the thread count of the surrogate `surrogate_index`, on the node `node_id`."""
        hardware = self._hardware_by_node.get(node_id)
        if hardware is None:
            return (), 1
        worker_count = len(self._pool.get_slots_on_node(node_id))
        cpus = hardware.assign_surrogate_cpus(worker_count, surrogate_index)
        return cpus, hardware.count_surrogate_threads(worker_count)

    def _wait_for_nodes(self, closing: threading.Event) -> None:
        deadline = time.monotonic() + self._resources.wait
        while not closing.is_set():
            self._poll_nodes()
            node_count = len(self._hardware_by_node)
            if node_count >= self._resources.nodes and not self._pending_queries:
                return
            if time.monotonic() > deadline:
                raise RunError(
                    f"Only {node_count} of {self._resources.nodes} nodes joined within wait = "
                    f"{self._resources.wait:g} s. Check the log of `flexray node` on the others, "
                    "and that they can reach the head."
                )
            time.sleep(_STARTUP_POLL_SECONDS)

    def _poll_nodes(self) -> None:
        """Forget dead nodes, query the hardware of new ones, and store the replies that have arrived."""
        cpu_counts = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]}
        for node_id in self._hardware_by_node.keys() - cpu_counts.keys():
            del self._hardware_by_node[node_id]
        for node_id in self._pending_queries.keys() - cpu_counts.keys():
            del self._pending_queries[node_id]
        for node_id in cpu_counts.keys() - self._hardware_by_node.keys() - self._pending_queries.keys():
            if cpu_counts[node_id]:
                task = ray.remote(discover_hardware).options(**get_placement_options(node_id))
                self._pending_queries[node_id] = task.remote()
        for node_id, query in list(self._pending_queries.items()):
            finished, _ = ray.wait([query], timeout=0)
            if finished:
                self._store_hardware(node_id, cpu_counts[node_id])

    def _store_hardware(self, node_id: str, cpu_count: int) -> None:
        """Store the reply to a finished query, limited to the `cpu_count` that the node declares to Ray."""
        try:
            hardware = ray.get(self._pending_queries.pop(node_id))
        except ray.exceptions.RayTaskError as error:
            raise RunError(f"A node cannot run flexray ({error.cause}). Install it on every node.") from error
        except ray.exceptions.RayError:
            return  # the node is shutting down
        self._hardware_by_node[node_id] = replace(hardware, cpu_quota=min(hardware.worker_capacity, cpu_count))

    def _start_workers(self, node_ids: list[str]) -> None:
        """Fill these nodes to capacity, or divide among them the requested workers that are still missing."""
        worker_counts = [self._hardware_by_node[node_id].worker_capacity for node_id in node_ids]
        if self._resources.workers and node_ids:
            worker_counts = distribute_workers(self._resources.workers - len(self._pool.slots), worker_counts)
        for node_id, worker_count in zip(node_ids, worker_counts, strict=True):
            for cpus in self._hardware_by_node[node_id].assign_worker_cpus(worker_count):
                setup = ActorSetup(cpus=cpus, modules=self._worker_modules, import_path=tuple(sys.path))
                self._pool.add_slot(node_id, setup)
