"""Discover the cores and memory that this job may use, and assign CPUs to its actors."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

__all__ = [
    "MIN_WORKER_BYTES",
    "Core",
    "CpuSet",
    "Hardware",
    "discover_hardware",
    "distribute_workers",
    "estimate_job_megabytes",
]

type CpuSet = tuple[int, ...]  # indices of logical CPUs; as an affinity, an empty set means no pinning

_MEBIBYTE = 2**20
_GIBIBYTE = 2**30
MIN_WORKER_BYTES = 300 * _MEBIBYTE  # assumed until a worker has loaded the likelihood
_DRIVER_BYTES = 1200 * _MEBIBYTE  # reserved for the driver, Ray's services and the surrogate
_JOB_BASE_MEGABYTES = 3000
_JOB_MEGABYTES_PER_CPU = 500
_MAX_SURROGATE_THREADS = 8  # they share one interpreter lock


@dataclass(frozen=True)
class Core:
    """A physical core.

    Attributes
    ----------
    cpus : tuple of int
        Its hardware threads (SMT siblings) that the job may use.
    socket, numa_node : int
    l3_group : int
        The lowest index among the CPUs that share its L3 cache.
    """

    cpus: CpuSet
    socket: int
    numa_node: int
    l3_group: int


@dataclass(frozen=True)
class Hardware:
    """The part of one machine that a job may use.

    Attributes
    ----------
    cores : tuple of Core
        The cores in the job's affinity mask.
    cpu_quota : int or None
        A limit on the CPU count that the mask does not show, from a container, an HTCondor slot or a SLURM job.
    memory_bytes : int
    """

    cores: tuple[Core, ...]
    cpu_quota: int | None
    memory_bytes: int

    @property
    def worker_capacity(self) -> int:
        """The default number of workers: one for each physical core, within the CPU quota and the memory."""
        core_count = len(self.cores)
        return min(core_count, self.cpu_quota or core_count, self.count_workers_in_memory(MIN_WORKER_BYTES))

    def count_workers_in_memory(self, worker_bytes: int) -> int:
        """Return how many workers of `worker_bytes` each fit beside the other processes. It is at least 1."""
        return max(1, (self.memory_bytes - _DRIVER_BYTES) // max(worker_bytes, 1))

    def count_surrogate_threads(self, worker_count: int) -> int:
        """Return the threads of a surrogate actor: the cores of one L3 group, but no more than `worker_count`."""
        group_size = max(Counter((core.numa_node, core.l3_group) for core in self.cores).values())
        return max(1, min(group_size, self.worker_capacity, worker_count, _MAX_SURROGATE_THREADS))

    def assign_worker_cpus(self, worker_count: int) -> list[CpuSet]:
        """Return the CPU affinity of each of `worker_count` workers.

        Workers are pinned only if they occupy all cores. Otherwise two runs on one machine would choose the same cores.
        """
        if worker_count != len(self.cores):
            return [()] * worker_count
        return [core.cpus for core in self.cores]

    def assign_surrogate_cpus(self, worker_count: int, surrogate_index: int = 0) -> CpuSet:
        """Return the CPU affinity of a surrogate actor: one L3 group within one NUMA node.

        Parameters
        ----------
        worker_count : int
            The number of workers on this machine. The surrogate is pinned only if they are.
        surrogate_index : int
            Successive surrogates take successive groups, starting from the largest.
        """
        if worker_count != len(self.cores):
            return ()
        groups = Counter((core.numa_node, core.l3_group) for core in self.cores).most_common()
        group, _ = groups[surrogate_index % len(groups)]
        cores = [core for core in self.cores if (core.numa_node, core.l3_group) == group]
        return tuple(sorted(cpu for core in cores for cpu in core.cpus))

    def format_table(self, worker_count: int) -> str:
        """Return a text table of the hardware, and of the CPUs that `worker_count` workers would use."""
        worker_cpus = " ".join(_format_cpus(cpus) for cpus in self.assign_worker_cpus(worker_count) if cpus)
        surrogate_cpus = _format_cpus(self.assign_surrogate_cpus(worker_count))
        unpinned = "any of the job's"
        rows = {
            "Physical cores": len(self.cores),
            "Hardware threads": sum(len(core.cpus) for core in self.cores),
            "Sockets": len({core.socket for core in self.cores}),
            "NUMA nodes": len({core.numa_node for core in self.cores}),
            "L3 groups": len({core.l3_group for core in self.cores}),
            "CPU quota": self.cpu_quota or "none",
            "Memory": f"{self.memory_bytes / _GIBIBYTE:.1f} GiB",
            "Likelihood workers": f"{worker_count}, single-threaded",
            "  on CPUs": worker_cpus or unpinned,
            "Surrogate threads": self.count_surrogate_threads(worker_count),
            "Surrogate on CPUs": surrogate_cpus or unpinned,
        }
        return "\n".join(f"{name:20}{value}" for name, value in rows.items())


def estimate_job_megabytes(cpu_count: int) -> int:
    """Return the memory to request from a batch system for `cpu_count` cores of one node, with a margin."""
    return _JOB_BASE_MEGABYTES + _JOB_MEGABYTES_PER_CPU * cpu_count


def distribute_workers(worker_count: int, capacities: Sequence[int]) -> list[int]:
    """Divide `worker_count` workers among nodes in proportion to their `capacities`, and return each node's count."""
    counts = [0] * len(capacities)
    for _ in range(worker_count):
        # Adding half a worker makes the counts round to the nearest integer, without favoring large or small nodes.
        loads = [(count + 0.5) / capacity for count, capacity in zip(counts, capacities, strict=True)]
        counts[loads.index(min(loads))] += 1
    return counts


def _format_cpus(cpus: CpuSet) -> str:
    return "+".join(map(str, cpus))


def _read_optional_file(path: Path) -> str:
    """Return the stripped text, or "" if it is unreadable. Virtual machines and containers omit some system files."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _read_cpu_list(path: Path) -> set[int]:
    """Parse a file in the kernel's list format, such as "0-3,64-67"."""
    cpus: set[int] = set()
    for cpu_range in filter(None, _read_optional_file(path).split(",")):
        first, _, last = cpu_range.partition("-")
        cpus.update(range(int(first), int(last or first) + 1))
    return cpus


def _read_l3_group(cpu_directory: Path) -> int:
    caches = [cache for cache in cpu_directory.glob("cache/index*") if _read_optional_file(cache / "level") == "3"]
    return min((cpu for cache in caches for cpu in _read_cpu_list(cache / "shared_cpu_list")), default=0)


def _read_cores(system_directory: Path, allowed_cpus: set[int]) -> tuple[Core, ...]:
    numa_node_by_cpu = {
        cpu: int(node_directory.name.removeprefix("node"))
        for node_directory in system_directory.glob("node/node[0-9]*")
        for cpu in _read_cpu_list(node_directory / "cpulist")
    }
    cores: dict[CpuSet, Core] = {}
    for cpu in sorted(allowed_cpus):
        cpu_directory = system_directory / "cpu" / f"cpu{cpu}"
        siblings = _read_cpu_list(cpu_directory / "topology/thread_siblings_list") | {cpu}
        cpus = tuple(sorted(siblings & allowed_cpus))
        if cpus not in cores:
            cores[cpus] = Core(
                cpus=cpus,
                socket=int(_read_optional_file(cpu_directory / "topology/physical_package_id") or 0),
                numa_node=numa_node_by_cpu.get(cpu, 0),
                l3_group=_read_l3_group(cpu_directory),
            )
    return tuple(cores.values())


def _find_cgroup_directories(root: Path) -> Iterator[Path]:
    """Yield this process's cgroups and their ancestors, since any of them can set a limit."""
    for line in _read_optional_file(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        cgroup = Path(name.lstrip("/"))
        for relative_path in (cgroup, *cgroup.parents):
            yield root / "sys/fs/cgroup" / controllers / relative_path


def _read_cgroup_cpu_quota(directory: Path) -> int:
    """Return the CPU count that a cgroup of version 2 or 1 allows, or 0 if it sets no limit."""
    if version_2_fields := _read_optional_file(directory / "cpu.max").split():
        quota, period = version_2_fields
    else:
        quota = _read_optional_file(directory / "cpu.cfs_quota_us")
        period = _read_optional_file(directory / "cpu.cfs_period_us")
    return max(1, int(quota) // int(period)) if quota.isdigit() else 0


def _read_cgroup_memory_limits(directory: Path) -> list[int]:
    """Return the limits in bytes that a cgroup of version 2 or 1 sets."""
    limits = (_read_optional_file(directory / name) for name in ("memory.max", "memory.limit_in_bytes"))
    return [int(limit) for limit in limits if limit.isdigit()]


def _get_integer(entries: Mapping[str, str], name: str) -> int:
    """Return the entry `name`, or 0 (no limit) if it is absent or is not a number, such as "default"."""
    value = entries.get(name, "")
    return int(value) if re.fullmatch("[0-9]{1,18}", value) else 0


def _read_machine_ad(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the attributes of this job's HTCondor slot, by lowercase name. Outside HTCondor there are none."""
    text = _read_optional_file(Path(environment.get("_CONDOR_MACHINE_AD", os.devnull)))
    return dict(re.findall(r"^(\w+) *= *(\S+)", text.lower(), re.MULTILINE))


def discover_hardware(
    root: Path = Path("/"), allowed_cpus: set[int] | None = None, environment: Mapping[str, str] = os.environ
) -> Hardware:
    """Read the CPU topology, and the limits that cgroups, SLURM and HTCondor set.

    Parameters
    ----------
    root : Path
        The directory that contains proc/ and sys/.
    allowed_cpus : set of int, optional
        The logical CPUs that the job may use. The default is this process's affinity mask.
    environment : mapping of str to str
        The job's environment variables.

    Returns
    -------
    Hardware
    """
    allowed_cpus = allowed_cpus or os.sched_getaffinity(0)
    # An HTCondor slot has no cpu.max. It also sets OMP_NUM_THREADS, but users and flexray set that to 1 on any machine.
    machine_ad = _read_machine_ad(environment)
    cpu_quotas = [
        _get_integer(environment, "SLURM_CPUS_ON_NODE"),
        _get_integer(environment, "PYTHON_CPU_COUNT"),
        _get_integer(machine_ad, "cpus"),
    ]
    memory_limits = [
        psutil.virtual_memory().total,
        _get_integer(environment, "SLURM_MEM_PER_NODE") * _MEBIBYTE,
        _get_integer(machine_ad, "memory") * _MEBIBYTE,
    ]
    for directory in _find_cgroup_directories(root):
        cpu_quotas.append(_read_cgroup_cpu_quota(directory))
        memory_limits += _read_cgroup_memory_limits(directory)
    return Hardware(
        cores=_read_cores(root / "sys/devices/system", allowed_cpus),
        cpu_quota=min((quota for quota in cpu_quotas if 0 < quota < len(allowed_cpus)), default=None),
        memory_bytes=min(limit for limit in memory_limits if limit > 0),
    )
