"""The proposal for sky position and time: which detectors triangulate the source, and the mixture weights."""

from typing import NamedTuple

import numpy as np

from flexray.compilation import compiled, inlined
from flexray.ground.likelihood.extrinsic.arrivals import (
    ArrivalProposals,
    build_arrival_proposals,
    reweight_by_coincidence,
)
from flexray.ground.likelihood.extrinsic.geometry import Geometry, Vector, dot_row, get_vector
from flexray.ground.likelihood.extrinsic.overlap_series import OverlapSeries
from flexray.ground.likelihood.extrinsic.prior_table import RA, SIN_DEC, TIME, is_fixed, is_uniform

__all__ = ["NO_DETECTOR", "SkyProposal", "build_sky_proposal", "is_isotropic"]

NO_DETECTOR = -1

_MIN_BASELINE = 5e-4  # light seconds; detectors at one site cannot triangulate

# Mixture weights, in the order of `SkyProposal.fractions`.
_PRIOR_ONLY = (0.0, 0.0, 1.0)
_WITHOUT_TRIANGULATION = (0.0, 0.97, 0.03)
_ISOTROPIC_SKY = (0.97, 0.0, 0.03)
_RESTRICTED_SKY = (0.5, 0.47, 0.03)  # triangulated positions may all lie outside the prior


class SkyProposal(NamedTuple):
    """A three-component mixture over sky position and time.

    Attributes
    ----------
    arrivals : ArrivalProposals
    fractions : tuple of 3 floats
        The weights of the components: sky position and time both triangulated from arrival times; sky position from
        the prior and time from the first detector's arrival time; both from the prior.
    detectors : tuple of 3 ints
        The detectors that triangulate, by decreasing SNR. Missing ones are `NO_DETECTOR`.
    axes : ndarray, shape (3, 3)
        Rows are the x, y and z axes of the triangulation frame. The first detector is at its origin, the second on its
        z axis, and the third in its x-z plane.
    baseline : float
        The z coordinate of the second detector, in light seconds.
    third_z, third_x : float
        The coordinates of the third detector, in light seconds.
    """

    arrivals: ArrivalProposals
    fractions: tuple[float, float, float]
    detectors: tuple[int, int, int]
    axes: np.ndarray
    baseline: float
    third_z: float
    third_x: float


@inlined
def is_isotropic(prior_table: np.ndarray) -> bool:
    """Return whether the prior in `prior_table` is uniform over the whole sky."""
    return is_uniform(prior_table, RA, 2 * np.pi) and is_uniform(prior_table, SIN_DEC, 2.0)


@inlined
def _add_multiple(vector: Vector, factor: float, other: Vector) -> Vector:
    return vector[0] + factor * other[0], vector[1] + factor * other[1], vector[2] + factor * other[2]


@inlined
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def _normalize(vector: Vector) -> tuple[Vector, float]:
    """Return the direction and the length of `vector`."""
    length = np.sqrt(vector[0] ** 2 + vector[1] ** 2 + vector[2] ** 2)
    return (vector[0] / length, vector[1] / length, vector[2] / length), length


@compiled
def build_sky_proposal(series: OverlapSeries, geometry: Geometry, prior_table: np.ndarray) -> SkyProposal:
    """Choose the detectors of highest SNR that are not collinear, and build their triangulation frame.

    Parameters
    ----------
    series : OverlapSeries
    geometry : Geometry
    prior_table : ndarray

    Returns
    -------
    SkyProposal
    """
    arrivals = build_arrival_proposals(series)
    remaining = arrivals.max_log_likelihoods.copy()
    first = int(remaining.argmax())
    remaining[first] = -1
    second = NO_DETECTOR
    third = NO_DETECTOR
    x_axis = (1.0, 0.0, 0.0)
    z_axis = (0.0, 0.0, 1.0)
    baseline = 0.0
    third_z = 0.0
    third_x = 0.0
    for _ in range(len(remaining) - 1):  # Gram-Schmidt on the offsets from the first detector, by decreasing SNR
        detector = int(remaining.argmax())
        remaining[detector] = -1
        offset = _add_multiple(get_vector(geometry.positions, detector), -1.0, get_vector(geometry.positions, first))
        z = dot_row(geometry.positions, detector, z_axis) - dot_row(geometry.positions, first, z_axis)
        direction, length = _normalize(offset if second == NO_DETECTOR else _add_multiple(offset, -z, z_axis))
        if length > _MIN_BASELINE and second == NO_DETECTOR:
            second = detector
            baseline = length
            z_axis = direction
            # Any perpendicular is a valid x axis if there is no third detector.
            x_axis = _normalize(_cross(z_axis, (1.0, 0.0, 0.0) if abs(z_axis[0]) < 0.5 else (0.0, 1.0, 0.0)))[0]
        elif length > _MIN_BASELINE and third == NO_DETECTOR:
            third = detector
            third_z = z
            third_x = length
            x_axis = direction
    axes = np.array((x_axis, _cross(z_axis, x_axis), z_axis))
    if second != NO_DETECTOR:
        reweight_by_coincidence(arrivals, first, second, baseline)
    if third != NO_DETECTOR:
        reweight_by_coincidence(arrivals, first, third, np.hypot(third_z, third_x))

    if is_fixed(prior_table, TIME):
        fractions = _PRIOR_ONLY
    elif second == NO_DETECTOR or is_fixed(prior_table, RA) or is_fixed(prior_table, SIN_DEC):
        fractions = _WITHOUT_TRIANGULATION
    elif is_isotropic(prior_table):
        fractions = _ISOTROPIC_SKY
    else:
        fractions = _RESTRICTED_SKY
    return SkyProposal(arrivals, fractions, (first, second, third), axes, baseline, third_z, third_x)
