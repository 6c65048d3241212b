"""Time delays and antenna patterns. A direction is a unit vector toward the source, in the Earth-fixed frame."""

from typing import NamedTuple

import numpy as np

from flexray.compilation import inlined
from flexray.ground.likelihood.extrinsic.prior_table import MINIMUM, RA, is_fixed

__all__ = [
    "Geometry",
    "Vector",
    "compute_antenna_pattern",
    "compute_delay",
    "compute_direction",
    "compute_right_ascension",
    "dot_row",
    "get_vector",
]

type Vector = tuple[float, float, float]  # a tuple, because inlined functions cannot allocate arrays

_EARTH_ROTATION_RATE = 7.292115855e-5  # radians per second


class Geometry(NamedTuple):
    """The detector network in the Earth-fixed frame.

    Attributes
    ----------
    positions : ndarray, shape (detectors, 3)
        In light seconds from the point at which the time parameter is defined.
    tensors : ndarray, shape (detectors, 3, 3)
        The detectors' response tensors.
    sidereal_time : float
        Greenwich mean sidereal time at the reference time, in radians.
    """

    positions: np.ndarray
    tensors: np.ndarray
    sidereal_time: float


@inlined
def get_vector(matrix: np.ndarray, row: int) -> Vector:
    """Return `row` of a three-column `matrix`."""
    return matrix[row, 0], matrix[row, 1], matrix[row, 2]


@inlined
def dot_row(matrix: np.ndarray, row: int, vector: Vector) -> float:
    """Return the dot product of `vector` with `row` of a three-column `matrix`."""
    return matrix[row, 0] * vector[0] + matrix[row, 1] * vector[1] + matrix[row, 2] * vector[2]


@inlined
def compute_delay(geometry: Geometry, detector: int, direction: Vector) -> float:
    """Return the seconds that a wave from `direction` takes from the origin of `geometry` to `detector`."""
    return -dot_row(geometry.positions, detector, direction)


@inlined
def _compute_sidereal_time(geometry: Geometry, time: float) -> float:
    return geometry.sidereal_time + _EARTH_ROTATION_RATE * time


@inlined
def compute_direction(geometry: Geometry, ra: float, sin_dec: float, time: float) -> Vector:
    """Return the direction of `ra` (radians) and `sin_dec`, `time` seconds after the reference time of `geometry`."""
    longitude = ra - _compute_sidereal_time(geometry, time)
    cos_dec = np.sqrt(max(1 - sin_dec**2, 0.0))
    return cos_dec * np.cos(longitude), cos_dec * np.sin(longitude), sin_dec


@inlined
def compute_right_ascension(geometry: Geometry, prior_table: np.ndarray, direction: Vector, time: float) -> float:
    """Invert `compute_direction` for `geometry`, `direction` and `time`, wrapping to the range in `prior_table`."""
    min_ra = prior_table[RA, MINIMUM]
    if is_fixed(prior_table, RA):
        return min_ra
    ra = np.arctan2(direction[1], direction[0]) + _compute_sidereal_time(geometry, time)
    return min_ra + (ra - min_ra) % (2 * np.pi)


@inlined
def compute_antenna_pattern(geometry: Geometry, detector: int, direction: Vector) -> complex:
    """Compute m^T D m, where D is the response tensor and m = east + i south is a null vector on the sky.

    Parameters
    ----------
    geometry : Geometry
    detector : int
    direction : tuple of 3 floats

    Returns
    -------
    complex
        F+ + i F× at zero polarization angle. A polarization angle psi multiplies it by exp(-2i psi).
    """
    x, y, sin_dec = direction
    cos_dec = np.sqrt(x * x + y * y)
    cos_longitude = x / cos_dec if cos_dec > 0 else 1.0
    sin_longitude = y / cos_dec if cos_dec > 0 else 0.0
    null_vector = (
        complex(-sin_longitude, cos_longitude * sin_dec),
        complex(cos_longitude, sin_longitude * sin_dec),
        complex(0, -cos_dec),
    )
    pattern = 0j
    for row in range(3):
        pattern += null_vector[row] * (
            geometry.tensors[detector, row, 0] * null_vector[0]
            + geometry.tensors[detector, row, 1] * null_vector[1]
            + geometry.tensors[detector, row, 2] * null_vector[2]
        )
    return pattern
