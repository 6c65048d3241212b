"""Read users' text files and tables of numbers."""

import re
from pathlib import Path

import numpy as np

from flexray.errors import InputError

__all__ = ["is_numeric_row", "read_numbers", "read_text", "replace_delimiters"]

_MAX_TEXT_SIZE = 2**29  # bytes; the file is read into memory
_NUMERIC_ROW = re.compile(r"\s*[-+.]?\d")
_DELIMITERS_TO_SPACES = str.maketrans(',;"', "   ")


def replace_delimiters(text: str) -> str:
    """Return `text` with spaces in place of the commas, semicolons and quotes that spreadsheets write."""
    return text.translate(_DELIMITERS_TO_SPACES)


def is_numeric_row(line: str) -> bool:
    """Return whether `line` starts with a number, and so is not a header or a comment."""
    return _NUMERIC_ROW.match(line) is not None


def read_text(path: Path, description: str) -> str:
    """Return the content of a UTF-8 file, or raise `InputError`.

    Parameters
    ----------
    path : Path
    description : str
        The kind of file, such as "prior file", for error messages.
    """
    try:
        if path.stat().st_size > _MAX_TEXT_SIZE:
            raise InputError(
                f"The {description} {path} is over the limit of {_MAX_TEXT_SIZE >> 20} MB. Check the path."
            )
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read the {description} {path}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise InputError(f"The {description} {path} is not UTF-8 text. Save it as UTF-8.") from error


def read_numbers(path: Path, description: str) -> tuple[str, np.ndarray]:
    """Read a table whose columns are separated by whitespace, commas or semicolons.

    Parameters
    ----------
    path : Path
    description : str
        The kind of file, such as "noise curve of H1", for error messages.

    Returns
    -------
    header : str
        The last line before the numbers, or "" if there is none.
    table : ndarray of shape (row_count, column_count)
    """
    lines = [line for line in replace_delimiters(read_text(path, description)).splitlines() if line.strip()]
    error_prefix = f"The {description}, {path}, is not a table of numbers"
    first_row_index = next((index for index, line in enumerate(lines) if is_numeric_row(line)), None)
    if first_row_index is None:
        raise InputError(f"{error_prefix}: no line starts with a number. Check the path.")
    header = lines[first_row_index - 1] if first_row_index else ""
    try:
        return header, np.loadtxt(lines[first_row_index:], comments=("#", "%"), ndmin=2)
    except ValueError as error:
        raise InputError(f"{error_prefix}: {str(error).rstrip('.')}. Correct that row.") from error
