"""Start child processes, and measure their time and memory.

This module does not import NumPy, so that a benchmark can limit its threads before NumPy loads.
"""

import math
import os
import resource
import secrets
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

import psutil

from benchmarks.harness.paths import ROOT

FLEXRAY = (sys.executable, "-m", "flexray")
SINGLE_THREAD_ENVIRONMENT = MappingProxyType(
    {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
)

_POLL_INTERVAL = 0.2  # seconds
_RESAMPLING_GROWTH = 1.03  # the proportional memory is slow to read, so it is read only after this much growth
_WORKER_NAME = "ray::Likelihood"
_FINISHED_STATUSES = (0, 3)  # flexray exits with 3 if it wrote a result that did not converge


@dataclass(frozen=True)
class ProcessResult:
    """The outcome and cost of a command.

    Attributes
    ----------
    exit_status : int
    wall_seconds, cpu_seconds : float
        The CPU time includes all descendant processes.
    memory_gb : float
        The peak of the summed resident memory, in 1e9 bytes. A shared page counts once for each process.
    proportional_memory_gb : float
        The same, with each shared page divided among its processes.
    worker_memory_gb : float
        The peak resident memory of one likelihood worker, or 0 if there was none.
    output : str
        Standard output and standard error.
    """

    exit_status: int
    wall_seconds: float
    cpu_seconds: float
    memory_gb: float
    proportional_memory_gb: float
    worker_memory_gb: float
    output: str

    def get_costs(self) -> dict[str, float]:
        """Return the times and the memory, under the field names of the tables."""
        return {
            "wall_seconds": self.wall_seconds,
            "cpu_seconds": self.cpu_seconds,
            "memory_gb": self.memory_gb,
            "proportional_memory_gb": self.proportional_memory_gb,
        }


class _UsageMonitor:
    """Samples a process tree. Ray does not wait for its workers, so the kernel's total for children omits them."""

    def __init__(self, root: psutil.Process) -> None:
        self._root = root
        self.cpu_seconds_by_pid: dict[int, float] = {}
        self.peak_bytes = 0
        self.peak_proportional_bytes = 0
        self.peak_worker_bytes = 0
        self._sampled_bytes = 0

    @property
    def cpu_seconds(self) -> float:
        return sum(self.cpu_seconds_by_pid.values())

    def sample(self) -> None:
        resident_bytes = 0
        processes = []
        with suppress(psutil.Error):  # any process can exit at any time
            processes = [self._root, *self._root.children(recursive=True)]
        for process in processes:
            with suppress(psutil.Error):
                cpu_times = process.cpu_times()
                self.cpu_seconds_by_pid[process.pid] = cpu_times.user + cpu_times.system
                process_bytes = process.memory_info().rss
                resident_bytes += process_bytes
                if process.name().startswith(_WORKER_NAME):
                    self.peak_worker_bytes = max(self.peak_worker_bytes, process_bytes)
        self.peak_bytes = max(self.peak_bytes, resident_bytes)
        if resident_bytes > _RESAMPLING_GROWTH * self._sampled_bytes:
            self._sampled_bytes = resident_bytes
            with suppress(psutil.Error):
                proportional_bytes = sum(process.memory_full_info().pss for process in processes)
                self.peak_proportional_bytes = max(self.peak_proportional_bytes, proportional_bytes)


def _get_children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_command(
    command: Sequence[object],
    *,
    environment: Mapping[str, str] | None = None,
    working_directory: Path | None = None,
    max_cpu_seconds: float = math.inf,
    expected_statuses: Sequence[int] = _FINISHED_STATUSES,
) -> ProcessResult:
    """Run a command to its end, and return its cost.

    Parameters
    ----------
    command : sequence
        The program and its arguments, each of which is converted with `str`.
    environment : mapping, optional
        Variables to add to those of this process.
    working_directory : Path, optional
    max_cpu_seconds : float, optional
        The command is killed when its processes have used this much CPU time.
    expected_statuses : sequence of int, optional
        The exit statuses that are no failure.

    Raises
    ------
    RuntimeError
        If the command fails, other than by reaching `max_cpu_seconds`.
    """
    arguments = [str(argument) for argument in command]
    initial_cpu_seconds = _get_children_cpu_seconds()
    start_time = time.perf_counter()
    process = psutil.Popen(
        arguments,
        env={**os.environ, **(environment or {})},
        cwd=working_directory,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    monitor = _UsageMonitor(process)
    while True:
        try:
            output, _ = process.communicate(timeout=_POLL_INTERVAL)
            break
        except subprocess.TimeoutExpired:
            monitor.sample()
            if monitor.cpu_seconds > max_cpu_seconds:
                process.kill()
    wall_seconds = time.perf_counter() - start_time
    if process.returncode not in expected_statuses and monitor.cpu_seconds <= max_cpu_seconds:
        raise RuntimeError(f"`{shlex.join(arguments)}` exited with status {process.returncode}:\n{output}")
    # The kernel's total is exact for the root process, but counts a few helper processes a second time.
    monitor.cpu_seconds_by_pid[process.pid] = _get_children_cpu_seconds() - initial_cpu_seconds
    return ProcessResult(
        exit_status=process.returncode,
        wall_seconds=wall_seconds,
        cpu_seconds=monitor.cpu_seconds,
        memory_gb=monitor.peak_bytes / 1e9,
        proportional_memory_gb=monitor.peak_proportional_bytes / 1e9,
        worker_memory_gb=monitor.peak_worker_bytes / 1e9,
        output=output,
    )


def measure_driver(
    name: str,
    *arguments: object,
    python: str | Path = sys.executable,
    single_thread: bool = True,
    working_directory: Path | None = None,
    max_cpu_seconds: float = math.inf,
) -> ProcessResult:
    """Run a program of `benchmarks.drivers`, and return its cost.

    Parameters
    ----------
    name : str
        The module's name.
    *arguments
        Its command-line arguments.
    python : str or Path, optional
        The interpreter, by default that of this process.
    single_thread : bool, optional
        Whether to limit the numerical libraries to one thread.
    working_directory, max_cpu_seconds : optional
        See `measure_command`.
    """
    environment = {"PYTHONPATH": str(ROOT)}
    if single_thread:
        environment |= SINGLE_THREAD_ENVIRONMENT
    return measure_command(
        [python, "-m", f"benchmarks.drivers.{name}", *arguments],
        environment=environment,
        working_directory=working_directory,
        max_cpu_seconds=max_cpu_seconds,
    )


def parse_sampler_output(process: ProcessResult) -> dict[str, float]:
    """Return `calls`, `log_evidence` and `cpu_seconds` of a driver `process` that prints the first two at its end.

    Those two are NaN if the driver was killed.
    """
    calls, log_evidence = process.output.split()[-2:] if process.exit_status == 0 else ("nan", "nan")
    return {"calls": float(calls), "log_evidence": float(log_evidence), "cpu_seconds": process.cpu_seconds}


def _stop_node(node: psutil.Popen) -> None:
    if node.poll() is None:
        node.terminate()
    node.wait()


@contextmanager
def open_two_node_cluster() -> Iterator[tuple[str, psutil.Popen]]:
    """Start a Ray cluster on the loopback interface, and yield its address and the process of its second node.

    The cluster's token is stored in this process's environment, from which child processes inherit it.
    """
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:

        def start_node(*options: str) -> psutil.Popen:
            node = psutil.Popen([*FLEXRAY, "node", *options], stdout=subprocess.PIPE)
            stack.callback(_stop_node, node)
            node.stdout.readline()  # a node prints one line when it is ready
            return node

        address_path = Path(directory) / "address"
        start_node("--address-file", str(address_path))
        while not address_path.exists():
            time.sleep(0.05)
        address = address_path.read_text()
        yield address, start_node("--address", address)
