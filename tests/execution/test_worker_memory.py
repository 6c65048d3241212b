"""The workers of a node are limited by the measured size of the likelihood."""

from unittest.mock import MagicMock

import pytest

from flexray.execution.executor import Resources
from flexray.execution.hardware import Core, Hardware
from flexray.execution.ray import nodes, worker_pool

pytestmark = pytest.mark.fast

GIBIBYTE = 2**30


@pytest.fixture
def start_workers(monkeypatch):
    hardware = Hardware(tuple(Core((index,), 0, 0, 0) for index in range(8)), None, 10 * GIBIBYTE)
    monkeypatch.setattr(nodes, "discover_hardware", lambda: hardware)
    monkeypatch.setattr(worker_pool, "get_placement_options", lambda _: {})
    for module in nodes, worker_pool:
        monkeypatch.setattr(module, "ray", MagicMock())

    def start(resources):
        pool = worker_pool.WorkerPool()
        manager = nodes.NodeManager(pool, resources, worker_modules=(), owns_cluster=True)
        manager.start_initial_workers(closing=None)
        return pool, manager

    return start


def test_workers_that_do_not_fit_are_stopped(start_workers):
    pool, manager = start_workers(Resources())
    pool.slots[0].memory_bytes = GIBIBYTE // 2
    manager.limit_workers()
    assert len(pool.slots) == 8
    manager.limit_workers(added_bytes=GIBIBYTE)
    assert len(pool.slots) == 5
    pool.slots[0].memory_bytes = 4 * GIBIBYTE
    manager.limit_workers()
    assert len(pool.slots) == 2


def test_requested_workers_are_kept(start_workers):
    pool, manager = start_workers(Resources(workers=8))
    manager.limit_workers(added_bytes=4 * GIBIBYTE)
    assert len(pool.slots) == 8
