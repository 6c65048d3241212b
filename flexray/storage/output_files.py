"""Write to paths that the user gives, without destroying a file that the command did not write.

A signature is a regular expression that matches the start of a command's output and of no other file.
"""

import re
from pathlib import Path

from flexray.errors import InputError
from flexray.storage.files import translate_write_errors, write_atomic

__all__ = ["HDF5_SIGNATURE", "validate_output_file", "write_output_file"]

HDF5_SIGNATURE = rb"\x89HDF.*flexray_format_version"

_HEADER_BYTES = 2**20  # every signature lies within this many bytes, so a large file is never read in full


def validate_output_file(path: Path, signature: bytes | None = None) -> None:
    """Raise an `InputError` unless `path` is absent, an empty file, or a file that matches `signature`.

    Call this before expensive work.

    Parameters
    ----------
    path : Path
        The file that is about to be written.
    signature : bytes, optional
        Matches the start of the command's own output. By default any content is refused.
    """
    with translate_write_errors(path):
        try:
            size = path.stat().st_size
        except FileNotFoundError:
            return
        if not path.is_file():
            raise InputError(f"{path} exists and is not a regular file. Choose another output path.")
        with path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
    if size > 0 and not (signature and re.match(signature, header, re.DOTALL)):
        raise InputError(
            f"{path} exists already, and is not an output that this command may replace. Nothing was overwritten. "
            "Move or delete the file, or choose another output path."
        )


def write_output_file(path: Path, content: bytes | memoryview, signature: bytes | None = None) -> None:
    """Write `content` atomically, unless `path` has other content that does not match `signature`.

    A symbolic link is kept, and its target is written.
    """
    with translate_write_errors(path):
        if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
            return
    validate_output_file(path, signature)
    write_atomic(path.resolve() if path.is_symlink() else path, content)
