"""Positions on the analytic orbit, in light seconds along the ecliptic axes. docs/taiji.md has the equations.

At time t from the mission's start, the center is at ecliptic longitude alpha = 2 pi t / year + initial_longitude.
Spacecraft i has the phase beta = 2 pi (i - 1) / 3 + initial_rotation in the triangle.
"""

import numpy as np

from flexray.compilation import compiled, inlined
from flexray.space.detector.constants import SPEED_OF_LIGHT, YEAR
from flexray.space.detector.orbit import AnalyticOrbit

__all__ = [
    "ORBIT_RADIUS",
    "Phasors",
    "Vector",
    "compute_center_positions",
    "compute_spacecraft_offsets",
    "compute_spacecraft_phasors",
    "compute_triangle",
]

type Vector = tuple[float, float, float]
type Phasors = tuple[complex, complex, complex]

ORBIT_RADIUS = 149_597_870_700 / SPEED_OF_LIGHT  # 1 AU
_SQRT_3 = np.sqrt(3.0)


@inlined
def compute_spacecraft_phasors(orbit: AnalyticOrbit) -> Phasors:
    """Return exp(i beta) for each spacecraft of `orbit`."""
    first = complex(np.cos(orbit.initial_rotation), np.sin(orbit.initial_rotation))
    return first, first * complex(-0.5, _SQRT_3 / 2), first * complex(-0.5, -_SQRT_3 / 2)


@inlined
def _compute_offset(arm_length: float, phasor: complex, cos_alpha: float, sin_alpha: float) -> Vector:
    """Return one spacecraft's offset. Equation 3 of Du et al. (2024) misprints sin(2 alpha) as sin(alpha) in y."""
    scale = arm_length / (2 * _SQRT_3)
    cos_beta = phasor.real
    sin_beta = phasor.imag
    return (
        scale * (sin_alpha * cos_alpha * sin_beta - (1 + sin_alpha**2) * cos_beta),
        scale * (sin_alpha * cos_alpha * cos_beta - (1 + cos_alpha**2) * sin_beta),
        -arm_length / 2 * (cos_alpha * cos_beta + sin_alpha * sin_beta),
    )


@inlined
def compute_triangle(
    arm_length: float, phasors: Phasors, cos_alpha: float, sin_alpha: float
) -> tuple[Vector, Vector, Vector]:
    """Return the offsets of the three spacecraft from the center, at one time.

    Parameters
    ----------
    arm_length : float
        In light seconds, as are the offsets.
    phasors : tuple of complex
        From `compute_spacecraft_phasors`.
    cos_alpha, sin_alpha : float
        The cosine and sine of the center's longitude.
    """
    return (
        _compute_offset(arm_length, phasors[0], cos_alpha, sin_alpha),
        _compute_offset(arm_length, phasors[1], cos_alpha, sin_alpha),
        _compute_offset(arm_length, phasors[2], cos_alpha, sin_alpha),
    )


def compute_center_positions(orbit: AnalyticOrbit, times: np.ndarray | float) -> np.ndarray:
    """Return the barycentric positions of the center on `orbit`, shape (..., 3), at mission `times` in s."""
    alpha = 2 * np.pi / YEAR * np.asarray(times) + orbit.initial_longitude
    return ORBIT_RADIUS * np.stack([np.cos(alpha), np.sin(alpha), np.zeros_like(alpha)], axis=-1)


@compiled
def compute_spacecraft_offsets(arm_length: float, orbit: AnalyticOrbit, times: np.ndarray) -> np.ndarray:
    """Return the positions of the spacecraft relative to the center.

    Parameters
    ----------
    arm_length : float
        In light seconds.
    orbit : AnalyticOrbit
    times : ndarray, shape (n,)
        In s from the mission's start.

    Returns
    -------
    ndarray, shape (n, 3, 3)
        In light seconds, by time, spacecraft and axis.
    """
    offsets = np.empty((len(times), 3, 3))
    phasors = compute_spacecraft_phasors(orbit)
    for index, time in enumerate(times):
        alpha = 2 * np.pi / YEAR * time + orbit.initial_longitude
        triangle = compute_triangle(arm_length, phasors, np.cos(alpha), np.sin(alpha))
        for spacecraft in range(3):
            for axis in range(3):
                offsets[index, spacecraft, axis] = triangle[spacecraft][axis]
    return offsets
