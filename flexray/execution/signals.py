"""End a run on a signal. Values are journaled as they arrive and writes are atomic, so it can stop at any time."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from flexray.errors import Interrupted
from flexray.sampler.settings import validate_integer

__all__ = ["MAX_TIME_LIMIT_SECONDS", "SignalHandler", "interrupt_after", "interrupt_on_signal"]

# HTCondor and bilby_pipe end a job with SIGALRM.
_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGALRM)
MAX_TIME_LIMIT_SECONDS = 10**8


class SignalHandler:
    """Raises `Interrupted` on the first signal, and ignores later ones so that the cleanup can finish."""

    def __init__(self) -> None:
        self._signal_number: int | None = None

    def __call__(self, signal_number: int, frame: object) -> None:
        if self._signal_number is None:
            self._signal_number = signal_number
            self.raise_if_signaled()

    def raise_if_signaled(self) -> None:
        """Raise `Interrupted` if a signal has arrived: in other threads, or after a library has caught the first."""
        if self._signal_number is not None:
            raise Interrupted(self._signal_number)


@contextmanager
def interrupt_on_signal() -> Iterator[SignalHandler]:
    """Install a `SignalHandler` within the block. Outside the main thread, it is not installed and never raises."""
    handler = SignalHandler()
    if threading.current_thread() is not threading.main_thread():
        yield handler
        return
    previous_handlers = {number: signal.signal(number, handler) for number in _SIGNALS}
    try:
        yield handler
    except Exception:
        handler.raise_if_signaled()  # the signal may have reached the workers too, and is then the real cause
        raise
    finally:
        for number, previous_handler in previous_handlers.items():
            signal.signal(number, previous_handler or signal.SIG_DFL)


@contextmanager
def interrupt_after(seconds: int | None) -> Iterator[None]:
    """Raise `Interrupted` for SIGALRM if the block lasts `seconds`. None sets no limit."""
    if seconds is None:
        yield
        return
    with interrupt_on_signal():
        signal.alarm(validate_integer("--time-limit", seconds, 1, MAX_TIME_LIMIT_SECONDS))
        try:
            yield
        finally:
            signal.alarm(0)
