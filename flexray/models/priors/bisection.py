"""Vectorized inversion of cumulative distribution functions."""

from collections.abc import Callable

import numpy as np

__all__ = ["invert_cdf"]

# Each step halves the interval, so this many reach the resolution of a double.
_BISECTION_STEPS = 56


def invert_cdf(
    cdf: Callable[[np.ndarray], np.ndarray], probabilities: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Solve cdf(x) = probabilities by bisection.

    Parameters
    ----------
    cdf : callable
        Maps an array of shape (n,) to probabilities, and is nondecreasing in each element.
    probabilities : ndarray, shape (n,)
    low, high : ndarray, shape (n,)
        Limits that bracket each solution.

    Returns
    -------
    ndarray, shape (n,)
        The quantiles x.
    """
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        is_below = cdf(middle) < probabilities
        low = np.where(is_below, middle, low)
        high = np.where(is_below, high, middle)
    return (low + high) / 2
