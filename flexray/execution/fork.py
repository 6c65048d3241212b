"""Call a function whose own process pools must fork.

By default, each process of a pool imports the user's script again, and few bilby scripts have a main guard. A forked
child process makes "fork" its own default start method, so the setting of the user's process is not changed.
"""

import multiprocessing
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection

from flexray.errors import RunError

__all__ = ["call_in_forked_process"]


def _send_result(function: Callable[[], object], connection: Connection) -> None:
    """Send the pair (return value, exception), of which at most one is not None."""
    try:
        connection.send((function(), None))
    except Exception as error:
        error.add_note(traceback.format_exc())
        connection.send((None, error))


def call_in_forked_process[Value](function: Callable[[], Value]) -> Value:
    """Call `function` in a forked child process, and return its value or raise its exception.

    Parameters
    ----------
    function : callable
        Takes no arguments. Its return value must be picklable, but the function itself need not be.

    Raises
    ------
    RunError
        If the child process exits without a result.
    """
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_send_result, args=(function, sender))
    process.start()
    sender.close()
    try:
        value, error = receiver.recv()
    except EOFError:
        process.join()
        raise RunError(f"A child process ended with exit code {process.exitcode}. Run again to resume.") from None
    except BaseException:
        process.terminate()
        raise
    finally:
        receiver.close()
        process.join()
    if error:
        raise error
    return value
