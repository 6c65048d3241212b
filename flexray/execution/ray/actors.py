"""The classes that Ray runs as actors.

Ray delivers arrays as read-only, so the likelihood and the surrogate's arguments are sent as pickles.
"""

import gc
import importlib
import logging
import os
import pickle
import sys
import time
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace
from typing import Any, cast

import numpy as np
import psutil
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from threadpoolctl import threadpool_limits

from flexray.errors import InputError
from flexray.execution.hardware import CpuSet
from flexray.execution.logs import suppress_bilby_logs
from flexray.execution.task_queue import ChunkResult, evaluate_timed
from flexray.sampler.problem import Likelihood

__all__ = ["THREAD_VARIABLES", "ActorSetup", "LikelihoodWorker", "SurrogateServer", "get_placement_options"]

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def get_placement_options(node_id: str) -> dict[str, Any]:
    """Return the Ray options that run an actor or a task on the node `node_id`.

    flexray assigns the cores itself, so the options request none of Ray's CPU resources.
    """
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=False)}


@dataclass(frozen=True, kw_only=True)
class ActorSetup:
    """How an actor prepares its process.

    Attributes
    ----------
    cpus : tuple of int
        The CPU affinity. If it is empty, the process is not pinned.
    modules : tuple of str
        Modules to import in advance, while the driver is still reading its input.
    import_path : tuple of str
        The driver's `sys.path`, so that the actor can import the user's modules.
    """

    cpus: CpuSet
    modules: tuple[str, ...]
    import_path: tuple[str, ...]

    def apply(self) -> None:
        """Limit the calling process to one thread, import the modules, and set its affinity."""
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
        sys.path += [directory for directory in self.import_path if directory not in sys.path]
        sys.argv[1:] = []  # bilby would parse Ray's options as its own
        suppress_bilby_logs(logging.ERROR)
        # The objects that imports create are permanent, so the garbage collector need not scan them.
        gc.disable()
        for module in self.modules:
            importlib.import_module(module)
        gc.freeze()
        gc.enable()
        if self.cpus:
            os.sched_setaffinity(0, self.cpus)


def _load_likelihood(workload_reference: ray.ObjectRef) -> Likelihood:
    try:
        workload = pickle.loads(ray.get(workload_reference))
    except Exception as error:
        raise InputError(
            f"A worker on {os.uname().nodename} cannot load the likelihood ({type(error).__name__}: {error}). "
            "Install the same packages on every node, or run with workers = 0."
        ) from error
    threadpool_limits(1)  # unpickling may have loaded further numerical libraries
    if workload.node_check:
        workload.node_check()
    return workload.likelihood


class LikelihoodWorker:
    """Evaluates the likelihoods of the analyses in progress, in a process that `setup` prepares."""

    def __init__(self, setup: ActorSetup) -> None:
        setup.apply()
        self._likelihoods: dict[int, Likelihood] = {}
        self._process = psutil.Process()

    def confirm_ready(self) -> None:
        """Do nothing. Ray completes this call only after the constructor has finished."""

    def evaluate(
        self, job_id: int, active_workloads: dict[int, ray.ObjectRef] | None, points: np.ndarray, seeds: np.ndarray
    ) -> tuple[ChunkResult, float, int]:
        """Evaluate one chunk.

        Parameters
        ----------
        job_id : int
            Identifies the likelihood.
        active_workloads : dict of int to ObjectRef, or None
            The pickled workloads of all active jobs, sent only with a job's first chunk. The worker then loads this
            job's likelihood, and releases those of finished jobs.
        points : ndarray, shape (n, dimensions)
        seeds : ndarray, shape (n,)

        Returns
        -------
        result : ChunkResult
        process_cpu_seconds : float
            The total CPU time of this process.
        private_bytes : int
            Its resident memory, without the libraries that it shares with other processes.
        """
        if active_workloads is not None:
            for finished_id in self._likelihoods.keys() - active_workloads.keys():
                del self._likelihoods[finished_id]
            self._likelihoods[job_id] = _load_likelihood(active_workloads[job_id])
        result = evaluate_timed(self._likelihoods[job_id], points.copy(), seeds)
        memory = self._process.memory_info()
        return result, time.process_time(), memory.rss - memory.shared

    def call_function(self, pickled_function: bytes) -> Any:
        """Return the result of `pickled_function`, which takes no arguments."""
        return pickle.loads(pickled_function)()


class SurrogateServer:
    """Runs the methods of a `Surrogate` with `thread_count` threads, in a process that `setup` prepares."""

    def __init__(self, setup: ActorSetup, thread_count: int) -> None:
        # eryn's plots are never used, and importing them takes as long as importing torch.
        sys.modules["eryn.utils.plot"] = cast(ModuleType, SimpleNamespace(PlotContainer=None))
        setup.apply()
        from flexray.sampler.surrogate import Surrogate  # torch must load after the thread limits are set

        self._surrogate = Surrogate(thread_count)

    def call_method(self, method_name: str, pickled_arguments: bytes) -> tuple[bytes, float]:
        """Call the surrogate's method `method_name` with the tuple in `pickled_arguments`.

        Returns
        -------
        pickled_result : bytes
        process_cpu_seconds : float
            The total CPU time of this process.
        """
        method = getattr(self._surrogate, method_name)
        result = method(*pickle.loads(pickled_arguments))
        return pickle.dumps(result, protocol=5), time.process_time()
