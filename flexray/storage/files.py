"""Atomic writes, and the translation of I/O errors into messages for users."""

import errno
import os
import secrets
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from flexray.errors import InputError, RunError

__all__ = ["open_atomic", "translate_read_errors", "translate_write_errors", "write_atomic"]

_DAMAGED_FILE_ERRORS = (
    AttributeError,
    EOFError,
    IndexError,
    OSError,
    OverflowError,
    RecursionError,
    TypeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)


# Errors that the choice of path causes, with their remedies. Any other error is a failure of the file system.
_PATH_REMEDIES = {
    errno.ENOENT: "Its directory does not exist: create it, or choose another path.",
    errno.ENOTDIR: "A parent of that path is a file: choose another path.",
    errno.EISDIR: "Give the path of a file.",
    errno.ENAMETOOLONG: "Choose a shorter name.",
    errno.EACCES: "Choose a directory in which you have write permission.",
    errno.EROFS: "Choose a directory on a writable file system.",
}


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` to an `InputError` if `path` is at fault, and otherwise to a `RunError`."""
    try:
        yield
    except OSError as error:
        cause = f"Cannot write {path}: {error.strerror or error}."
        if error.errno in _PATH_REMEDIES:
            raise InputError(f"{cause} {_PATH_REMEDIES[error.errno]}") from error
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space or quota there" if is_full else "Check the file system"
        raise RunError(f"{cause} {remedy}, then run again to resume.") from error


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary binary file that replaces `path` if the block succeeds, and is removed otherwise.

    Each writer has its own temporary file, so concurrent writers leave one complete version. Exceptions from the block
    pass through unchanged: use `translate_write_errors` around the calls that write.
    """
    temporary_path = path.parent / f".flexray-{secrets.token_hex(8)}.part"
    with translate_write_errors(path):
        file = temporary_path.open("xb")
    try:
        yield file
        with translate_write_errors(path):
            file.flush()
            os.fsync(file.fileno())
            temporary_path.replace(path)
            _sync_directory(path.parent)  # the journal must not survive a power failure that undoes this rename
    finally:
        temporary_path.unlink(missing_ok=True)
        with suppress(OSError):  # a failed flush has been reported, and would fail again here
            file.close()


def _sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_atomic(path: Path, content: bytes | memoryview) -> None:
    """Replace the file at `path` with `content`, or leave it unchanged if the write fails."""
    with open_atomic(path) as file, translate_write_errors(path):
        file.write(content)


@contextmanager
def translate_read_errors(path: Path, remedy: str = "Restore it, or use a new output directory.") -> Iterator[None]:
    """Convert the errors of reading or decoding a file to an `InputError`.

    Parameters
    ----------
    path : Path
        The file that the block reads.
    remedy : str
        The sentence that ends the message.
    """
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{path} is damaged (it has no entry {error}). {remedy}") from error
    except _DAMAGED_FILE_ERRORS as error:
        raise InputError(f"{path} is missing or damaged ({error}). {remedy}") from error
