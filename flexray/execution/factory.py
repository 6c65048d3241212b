"""Open the executor for the requested resources."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from flexray.execution.executor import Executor, Resources
from flexray.execution.local import LocalExecutor
from flexray.execution.signals import interrupt_on_signal

__all__ = ["open_executor"]


@contextmanager
def open_executor(resources: Resources, worker_modules: tuple[str, ...] = ()) -> Iterator[Executor]:
    """Yield an executor, and close it afterwards. Within the block, a signal raises `Interrupted`.

    Parameters
    ----------
    resources : Resources
        With `workers = 0` the executor is local, and otherwise it uses Ray.
    worker_modules : tuple of str
        Modules that the workers import while they wait for the likelihood.
    """
    with interrupt_on_signal() as signal_handler:
        executor: Executor
        if resources.workers == 0:
            executor = LocalExecutor(signal_handler)
        else:
            from flexray.execution.ray.executor import RayExecutor

            executor = RayExecutor(resources, worker_modules, signal_handler)
        with closing(executor):
            yield executor
