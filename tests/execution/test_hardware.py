"""CPU assignment, on synthetic sysfs trees of a node with two 64-core AMD Rome processors."""

import pytest

from flexray.execution.hardware import discover_hardware, distribute_workers
from tests.helpers import run_command


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")


@pytest.fixture
def rome_root(tmp_path, monkeypatch):
    """Four cores to an L3 group, 16 to a NUMA node. CPU n + 128 is the sibling of n."""
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"total": 2**38}))
    system = tmp_path / "sys/devices/system"
    for cpu in range(256):
        core = cpu % 128
        cpu_directory = system / f"cpu/cpu{cpu}"
        first = core // 4 * 4
        write_file(cpu_directory / "topology/thread_siblings_list", f"{core},{core + 128}")
        write_file(cpu_directory / "topology/physical_package_id", core // 64)
        for index, level, shared in (
            (2, 2, f"{core},{core + 128}"),
            (3, 3, f"{first}-{first + 3},{first + 128}-{first + 131}"),
        ):
            write_file(cpu_directory / f"cache/index{index}/level", level)
            write_file(cpu_directory / f"cache/index{index}/shared_cpu_list", shared)
    for node in range(8):
        write_file(
            system / f"node/node{node}/cpulist", f"{16 * node}-{16 * node + 15},{16 * node + 128}-{16 * node + 143}"
        )
    return tmp_path


@pytest.mark.fast
def test_exclusive_node(rome_root):
    hardware = discover_hardware(rome_root, set(range(256)), {})
    assert hardware.worker_capacity == 128
    assert hardware.assign_worker_cpus(128) == [(core, core + 128) for core in range(128)]
    assert len({core.socket for core in hardware.cores}) == 2
    assert len({core.numa_node for core in hardware.cores}) == 8
    assert len({core.l3_group for core in hardware.cores}) == 32
    assert hardware.assign_surrogate_cpus(128) == (0, 1, 2, 3, 128, 129, 130, 131)
    assert [hardware.count_surrogate_threads(count) for count in (1, 2, 128)] == [1, 2, 4]


@pytest.mark.fast
def test_allocation_of_16_cores_across_sockets(rome_root):
    cores = range(58, 74)
    hardware = discover_hardware(rome_root, {*cores, *(core + 128 for core in cores)}, {"SLURM_CPUS_ON_NODE": "32"})
    assert hardware.assign_worker_cpus(hardware.worker_capacity) == [(core, core + 128) for core in cores]
    assert hardware.assign_surrogate_cpus(16) == (60, 61, 62, 63, 188, 189, 190, 191)


@pytest.mark.fast
def test_job_without_affinity_mask_obeys_its_quota_and_is_not_pinned(rome_root):
    hardware = discover_hardware(rome_root, set(range(256)), {"SLURM_CPUS_ON_NODE": "16"})
    assert hardware.assign_worker_cpus(hardware.worker_capacity) == [()] * 16


@pytest.mark.fast
def test_limits_of_a_nested_cgroup(rome_root):
    write_file(rome_root / "proc/self/cgroup", "0::/slurm/job_7/step_0")
    write_file(rome_root / "sys/fs/cgroup/slurm/job_7/step_0/cpu.max", "max 100000")
    write_file(rome_root / "sys/fs/cgroup/slurm/job_7/cpu.max", "2400000 100000")
    assert discover_hardware(rome_root, set(range(256)), {}).worker_capacity == 24
    write_file(rome_root / "sys/fs/cgroup/slurm/job_7/memory.max", 4 * 2**30)
    assert discover_hardware(rome_root, set(range(256)), {}).worker_capacity == 9


@pytest.mark.fast
def test_htcondor_slot_limits_the_workers(rome_root):
    cpus = set(range(256))
    write_file(rome_root / "proc/self/cgroup", "0::/htcondor/slot1_1")
    write_file(rome_root / "sys/fs/cgroup/htcondor/slot1_1/memory.max", 8 * 2**30)
    write_file(
        rome_root / ".machine.ad",
        "TotalCpus = 256.0\nCpus = 4\nDetectedCpus = 256\nMemory = 4096\nTotalMemory = 262144",
    )
    slot = discover_hardware(
        rome_root, cpus, {"_CONDOR_MACHINE_AD": str(rome_root / ".machine.ad"), "OMP_NUM_THREADS": "1"}
    )
    assert (slot.worker_capacity, slot.memory_bytes) == (4, 4 * 2**30)
    assert (
        discover_hardware(
            rome_root, cpus, {"_CONDOR_MACHINE_AD": str(rome_root / "absent"), "PYTHON_CPU_COUNT": "4"}
        ).worker_capacity
        == 4
    )
    assert (
        discover_hardware(rome_root, cpus, {"PYTHON_CPU_COUNT": "default", "OMP_NUM_THREADS": "1"}).worker_capacity
        == 23
    )


@pytest.mark.fast
def test_workers_are_distributed_by_capacity():
    assert distribute_workers(12, [16, 8]) == [8, 4]


def test_command_prints_the_worker_count():
    assert "Likelihood workers  3," in run_command("hardware", "--workers", 3).stdout
