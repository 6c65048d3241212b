"""Run many cases as one batch, and keep their table up to date."""

import threading
import time
from collections.abc import Sequence
from pathlib import Path

from flexray.execution.executor import Resources
from flexray.results.catalog import validate_catalog_files, write_catalog
from flexray.workflows.batch import FinishedCallback, run_batch
from flexray.workflows.tasks import Task, TaskResult

__all__ = ["run_catalog"]

_MAX_WRITING_FRACTION = 0.01  # of the wall time; the table of a large catalog is therefore not written after every run


class _CatalogWriter:
    def __init__(self, tasks: Sequence[Task]) -> None:
        self._directory = tasks[0].output_directory.parent
        self._errors = {task.name: "" for task in tasks}
        self._lock = threading.RLock()
        self._next_write_time = 0.0

    def write(self) -> list[Path]:
        with self._lock:
            start_time = time.thread_time()
            _, paths = write_catalog(self._directory, self._errors)
            self._next_write_time = time.monotonic() + (time.thread_time() - start_time) / _MAX_WRITING_FRACTION
        return paths

    def record_result(self, result: TaskResult) -> None:
        with self._lock:
            if result.error:
                self._errors[result.task.name] = str(result.error) or type(result.error).__name__
            if time.monotonic() > self._next_write_time:
                self.write()


def run_catalog(
    tasks: Sequence[Task], resources: Resources, on_finished: FinishedCallback
) -> tuple[list[TaskResult], list[Path]]:
    """Return the results of `run_batch`, with its parameters, and the files of their table.

    The output directories of `tasks` must be named after them, and have one parent, which receives the table.
    """
    validate_catalog_files(tasks[0].output_directory.parent)
    writer = _CatalogWriter(tasks)
    try:
        results = run_batch(tasks, resources, on_finished, writer.record_result)
    finally:
        paths = writer.write()
    return results, paths
