"""Scalar helpers that several compiled stages use."""

import numpy as np

from flexray.compilation import inlined

__all__ = ["TINY", "abs_squared", "clip", "find_cell"]

TINY = 1e-300  # added to a denominator, or to the argument of a logarithm, that can be zero


@inlined
def abs_squared(value: complex) -> float:
    """Return the squared modulus of `value`."""
    return value.real**2 + value.imag**2


@inlined
def clip(value: float, minimum: float, maximum: float) -> float:
    """Return `value` limited to the range from `minimum` to `maximum`."""
    return min(max(value, minimum), maximum)


@inlined
def find_cell(table: np.ndarray, row: int, start: int, count: int, value: float) -> int:
    """Find by bisection the last of some increasing entries that is at most `value`.

    Parameters
    ----------
    table : ndarray, shape (rows, columns)
    row, start, count : int
        The entries searched are ``table[row, start : start + count]``.
    value : float

    Returns
    -------
    int
        The entry's column, or `start` if every entry is above `value`.
    """
    while count > 1:
        half = count >> 1
        start += half * (table[row, start + half] <= value)  # a product, because a branch here is unpredictable
        count -= half
    return start
