"""Randomly shifted Sobol points, generated in compiled code."""

from functools import cache

import numpy as np
from scipy.stats import qmc

from flexray.compilation import compiled

__all__ = ["draw_sobol_points", "get_direction_numbers"]

_DIMENSIONS = 9  # sky position and time (3), orientation (3), phase (2) and distance (1)
_BIT_COUNT = 16  # each block of 2^16 points gets its own random shift
_INTEGER_RANGE = 2**32


@cache
def get_direction_numbers() -> np.ndarray:
    """Return the integers, of shape (bits, dimensions), by which successive Sobol points differ under XOR."""
    points = (qmc.Sobol(_DIMENSIONS, seed=0).random_base2(_BIT_COUNT) * _INTEGER_RANGE).astype(np.int64)
    powers = 2 ** np.arange(_BIT_COUNT)
    return points[powers] ^ points[powers - 1]


@compiled
def draw_sobol_points(direction_numbers: np.ndarray, count: int) -> np.ndarray:
    """Generate Sobol points in Gray-code order, with a digital shift from numba's random generator.

    Parameters
    ----------
    direction_numbers : ndarray, shape (bits, dimensions)
        From `get_direction_numbers`.
    count : int

    Returns
    -------
    ndarray, shape (dimensions, count)
        Each point is uniform in the open unit cube.
    """
    uniforms = np.empty((_DIMENSIONS, count))
    point = np.empty(_DIMENSIONS, np.int64)
    for index in range(count):
        lowest_set_bit = 0
        while lowest_set_bit < _BIT_COUNT and not (index >> lowest_set_bit) & 1:
            lowest_set_bit += 1
        for axis in range(_DIMENSIONS):
            if lowest_set_bit < _BIT_COUNT:
                point[axis] ^= direction_numbers[lowest_set_bit, axis]
            else:  # the first point of a block is its shift
                point[axis] = int(np.random.random() * _INTEGER_RANGE)
            uniforms[axis, index] = (point[axis] + 0.5) / _INTEGER_RANGE
    return uniforms
