"""An exclusive lock on an output directory."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flexray.errors import InputError

__all__ = ["lock_directory"]


@contextmanager
def lock_directory(path: Path) -> Iterator[None]:
    """Create the directory `path` if needed, and hold its lock within the block.

    The operating system releases the lock when its holder dies, so a lock is never stale.

    Raises
    ------
    InputError
        If the directory is not writable, is locked already, or does not support `flock`.
    """
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock_file = (path / ".lock").open("a")
    except OSError as error:
        raise InputError(f"Cannot write to the directory {path} ({error.strerror}). Choose another.") from error
    with lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(f"Another run is using {path}. Wait for it, or choose another directory.") from error
        except OSError as error:
            raise InputError(
                f"{path} is on a file system without flock ({error.strerror}). Choose another directory."
            ) from error
        yield
