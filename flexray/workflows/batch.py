"""Run cases on one cluster, a few at a time, so that one's training overlaps another's likelihood calls."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

from flexray.errors import InputError, RunError
from flexray.execution.cpu_time import CpuTimeTracker
from flexray.execution.executor import Resources
from flexray.execution.factory import open_executor
from flexray.results.run_directory import RunDirectory
from flexray.results.summary import Summary
from flexray.space.config import SpaceCase
from flexray.workflows.cases import build_model, get_case_metadata
from flexray.workflows.precompilation import Precompiler
from flexray.workflows.tasks import Task, TaskResult

__all__ = ["GROUND_WORKER_MODULES", "FinishedCallback", "run_batch", "run_chain"]

logger = logging.getLogger("flexray")

GROUND_WORKER_MODULES = ("flexray.ground.likelihood.selection", "lalsimulation")

# An analysis of a fast waveform spends half its time outside the workers. Each costs a surrogate actor, and the driver,
# which builds every model, cannot serve more than the maximum.
_MIN_CONCURRENCY = 2
_MAX_CONCURRENCY = 24
_WORKERS_PER_EXTRA_ANALYSIS = 4


type FinishedCallback = Callable[[Task, Summary], None]


class _BatchRunner:
    def __init__(self, tracker: CpuTimeTracker, precompiler: Precompiler, on_finished: FinishedCallback) -> None:
        self.executor = tracker.executor
        self._tracker = tracker
        self._precompiler = precompiler
        self._on_finished = on_finished
        self._setup_lock = threading.Lock()  # LAL's error output and bilby's caches are not thread-safe

    def run_task(self, task: Task, log_name: str | None = None) -> TaskResult:
        self.executor.signal_handler.raise_if_signaled()
        case = task.read_case()
        if task.start_from and isinstance(case, SpaceCase):
            raise InputError("A run in space starts from its flow, and needs no other run. Leave out --start-from.")
        if not RunDirectory(task.output_directory).summary.exists():
            self._precompiler.start(has_ground_model=not isinstance(case, SpaceCase))
            self.executor.start()  # Ray starts while this process imports bilby and reads the data
        with self._setup_lock:
            from flexray.workflows.analysis import AnalysisRequest, run_analysis
            from flexray.workflows.resume import adopt_stored_method

            options = adopt_stored_method(case.options, RunDirectory(task.output_directory))
            model = build_model(replace(case, options=options))
        request = AnalysisRequest(
            label=case.label,
            log_name=log_name or case.label,
            options=case.options,
            output_directory=task.output_directory,
            start_from=task.start_from,
            write_plots=task.write_plots,
            metadata=get_case_metadata(case),
        )
        summary = run_analysis(model, request, self._tracker)
        self._on_finished(task, summary)
        return TaskResult(task, summary=summary)

    def try_task(self, task: Task) -> TaskResult:
        """Run `task`, and return its error instead of raising it, so that the other tasks continue."""
        try:
            return self.run_task(task, log_name=task.name)
        except (InputError, RunError) as error:
            self.executor.signal_handler.raise_if_signaled()
            logger.error(f"{task.name} failed: {error}")
            return TaskResult(task, error=error)
        except Exception as error:
            logger.exception(f"{task.name} failed")
            return TaskResult(task, error=error)


@contextmanager
def _open_runner(resources: Resources, on_finished: FinishedCallback) -> Iterator[_BatchRunner]:
    with Precompiler(resources) as precompiler, open_executor(resources, GROUND_WORKER_MODULES) as executor:
        yield _BatchRunner(CpuTimeTracker(executor), precompiler, on_finished)


def run_batch(
    tasks: Sequence[Task],
    resources: Resources,
    on_finished: FinishedCallback = lambda *_: None,
    on_result: Callable[[TaskResult], None] = lambda _: None,
) -> list[TaskResult]:
    """Run `tasks` on one executor, and return their results in order.

    The error of a single task is raised. With several tasks, each error is logged and returned.

    Parameters
    ----------
    tasks : sequence of Task
    resources : Resources
    on_finished : callable, optional
        Called with each task and its summary as soon as it finishes, possibly from another thread.
    on_result : callable, optional
        Likewise with the result of each of several tasks, also if it has failed.
    """
    with ThreadPoolExecutor(_MAX_CONCURRENCY) as pool, _open_runner(resources, on_finished) as runner:
        if len(tasks) == 1:
            return [runner.run_task(tasks[0])]
        worker_count, _ = runner.executor.wait_until_ready()
        concurrency_limit = threading.Semaphore(_MIN_CONCURRENCY + worker_count // _WORKERS_PER_EXTRA_ANALYSIS)

        def run_task(task: Task) -> TaskResult:
            with concurrency_limit:
                result = runner.try_task(task)
            on_result(result)
            return result

        return list(pool.map(run_task, tasks) if worker_count else map(run_task, tasks))


def run_chain(tasks: Sequence[Task], resources: Resources, on_finished: FinishedCallback) -> list[TaskResult]:
    """Like `run_batch`, with its parameters, but run one task at a time, each from the last that converged."""
    results: list[TaskResult] = []
    with _open_runner(resources, on_finished) as runner:
        for task in tasks:
            earlier = [result.task.output_directory for result in results if result.converged]
            results.append(runner.try_task(replace(task, start_from=earlier[-1]) if earlier else task))
    return results
