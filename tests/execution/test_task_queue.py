"""Chunking, retries and recovery from the journal."""

from contextlib import closing

import numpy as np
import pytest

from flexray.errors import RunError
from flexray.execution.journal import Journal
from flexray.execution.task_queue import MAX_FAILURE_COUNT, MAX_INITIAL_FAILURES, Chunk, ChunkResult, TaskQueue
from flexray.sampler.problem import Values

pytestmark = pytest.mark.fast


def build_queue(point_count, journal=None):
    task_queue = TaskQueue(payload_size=0, seed=1, journal=journal)
    task_queue.add_points(0, np.zeros((point_count, 2)))
    return task_queue


def record_indices_as_values(task_queue, chunk):
    values = Values(chunk.indices.astype(float), np.empty((chunk.size, 0)))
    task_queue.record_result(chunk, ChunkResult(values, wall_seconds=1e-6, cpu_seconds=1e-6))


def test_only_points_without_a_complete_journal_record_are_queued(tmp_path):
    path = tmp_path / "journal.bin"
    with closing(Journal(path, payload_size=0)) as journal:
        task_queue = build_queue(6, journal)
        record_indices_as_values(task_queue, Chunk(2, 2))
        record_indices_as_values(task_queue, Chunk(5, 1))
    path.write_bytes(path.read_bytes()[:-1])

    with closing(Journal(path, payload_size=0)) as journal:
        task_queue = build_queue(6, journal)
        assert task_queue.completed_count == 2
        evaluated_indices = []
        while not task_queue.has_values(6):
            chunk = task_queue.take_chunk(worker_count=1)
            evaluated_indices += chunk.indices.tolist()
            record_indices_as_values(task_queue, chunk)
    assert evaluated_indices == [0, 1, 4, 5]
    assert task_queue.get_values(6).log_l.tolist() == list(range(6))


def test_point_fails_after_repeated_worker_losses():
    task_queue = build_queue(1)
    outcomes = [task_queue.retry_or_fail(task_queue.take_chunk(1), "hung", 1) for _ in range(MAX_FAILURE_COUNT)]
    assert outcomes == [False, False, True]
    values = task_queue.get_values(1)
    assert np.isnan(values.log_l).all()
    assert values.failure == "the call hung"  # stored in journals


def test_run_ends_if_no_call_returns():
    task_queue = build_queue(100)
    for _ in range(MAX_INITIAL_FAILURES - 1):
        task_queue.retry_or_fail(task_queue.take_chunk(1), "hung", MAX_FAILURE_COUNT)
    with pytest.raises(RunError, match="Every call of the likelihood hung"):
        task_queue.retry_or_fail(task_queue.take_chunk(1), "hung", MAX_FAILURE_COUNT)


def test_many_workers_do_not_get_single_points():
    task_queue = build_queue(6000)
    values = Values(np.zeros(100), np.empty((100, 0)))
    task_queue.record_result(Chunk(5900, 100), ChunkResult(values, wall_seconds=1.5, cpu_seconds=1.5))
    sizes = [chunk.size for chunk in iter(lambda: task_queue.take_chunk(worker_count=2048), None)]
    assert sum(sizes) == 6000
    assert len(sizes) < 2048
    assert max(sizes) < 20
