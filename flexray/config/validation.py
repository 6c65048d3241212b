"""Limits on parsed TOML, which apply before any table is validated."""

import sys
from typing import Any

from flexray.errors import InputError

__all__ = ["validate_toml_limits"]

_MAX_DEPTH = 16  # a valid case has 4 levels at most


def validate_toml_limits(value: Any, keys: tuple[str, ...] = (), depth: int = 0) -> None:
    """Raise `InputError` if parsed TOML is nested too deeply, or holds an integer beyond the range of a float.

    The limits also cover the free-form tables [prior] and [waveform.arguments], which have no schema.

    Parameters
    ----------
    value : object
        A document, or a value in it.
    keys : tuple of str, optional
        The keys that lead from the document to `value`.
    depth : int, optional
        The number of lists and tables that enclose `value`.
    """
    name = ".".join(keys)
    if depth > _MAX_DEPTH:
        raise InputError(f"{name} has over {_MAX_DEPTH} levels of nested lists or tables. Remove the extra levels.")
    if isinstance(value, dict):
        for key, item in value.items():
            validate_toml_limits(item, (*keys, key), depth + 1)
    elif isinstance(value, list):
        for item in value:
            validate_toml_limits(item, keys, depth + 1)
    elif isinstance(value, int) and abs(value) > sys.float_info.max:
        raise InputError(f"{name} is an integer beyond the limit of {sys.float_info.max:.1e}. Correct the value.")
