"""Draw sky position and time by triangulation.

In the triangulation frame of a `SkyProposal`, a source at polar angle theta and azimuth phi has the arrival times

    t2 = t1 - baseline cos(theta)
    t3 = t1 - third_z cos(theta) - third_x sin(theta) cos(phi)

so t1 and t2 fix a ring on the sky, and t3 fixes two mirror-image points on that ring.
"""

import numpy as np

from flexray.compilation import compiled, inlined
from flexray.ground.likelihood.extrinsic.arrivals import (
    ArrivalProposals,
    get_arrival_cdf,
    get_arrival_density,
    get_arrival_quantile,
)
from flexray.ground.likelihood.extrinsic.geometry import (
    Geometry,
    Vector,
    compute_delay,
    compute_direction,
    compute_right_ascension,
    dot_row,
)
from flexray.ground.likelihood.extrinsic.numerics import TINY, clip
from flexray.ground.likelihood.extrinsic.prior_table import RA, SIN_DEC, TIME, get_density, get_quantile
from flexray.ground.likelihood.extrinsic.sky_proposal import NO_DETECTOR, SkyProposal, is_isotropic

__all__ = ["draw_sky"]

_UNIFORM_AZIMUTH_FRACTION = 0.25  # near the detectors' plane, t3 hardly constrains the azimuth
_MIN_SQUARED_SINE = 1e-30  # keeps the azimuth defined at the poles


@inlined
def _draw_cosine(arrivals: ArrivalProposals, detector: int, center: float, max_delay: float, uniform: float) -> float:
    """Draw an arrival time ``center - max_delay * cosine`` at `detector`, and return the cosine."""
    min_cdf = get_arrival_cdf(arrivals, detector, center - max_delay)
    max_cdf = get_arrival_cdf(arrivals, detector, center + max_delay)
    time = get_arrival_quantile(arrivals, detector, min_cdf + uniform * (max_cdf - min_cdf))
    return clip((center - time) / (max_delay + TINY), -1.0, 1.0)


@inlined
def _get_cosine_density(
    arrivals: ArrivalProposals, detector: int, center: float, max_delay: float, cosine: float
) -> float:
    """Return the normalized density of `_draw_cosine` at `cosine`."""
    max_cdf = get_arrival_cdf(arrivals, detector, center + max_delay)
    min_cdf = get_arrival_cdf(arrivals, detector, center - max_delay)
    density = get_arrival_density(arrivals, detector, center - max_delay * cosine)
    return density * max_delay / (max_cdf - min_cdf + TINY)


@inlined
def _draw_direction(proposal: SkyProposal, arrival_time: float, polar_uniform: float, azimuth_uniform: float) -> Vector:
    """Triangulate a direction, given the `arrival_time` at the first detector."""
    arrivals = proposal.arrivals
    _, second, third = proposal.detectors
    cos_polar = _draw_cosine(arrivals, second, arrival_time, proposal.baseline, polar_uniform)
    sin_polar = np.sqrt(1 - cos_polar**2)
    uniform_fraction = 1.0 if third == NO_DETECTOR else _UNIFORM_AZIMUTH_FRACTION
    if azimuth_uniform < uniform_fraction:
        azimuth = 2 * np.pi * azimuth_uniform / uniform_fraction
        cos_azimuth = np.cos(azimuth)
        sin_azimuth = np.sin(azimuth)
    else:
        # The sign of this variate selects the mirror image, and its magnitude selects t3.
        signed_uniform = 2 * (azimuth_uniform - uniform_fraction) / (1 - uniform_fraction) - 1
        center = arrival_time - proposal.third_z * cos_polar
        cos_azimuth = _draw_cosine(arrivals, third, center, proposal.third_x * sin_polar, abs(signed_uniform))
        sin_azimuth = np.copysign(np.sqrt(1 - cos_azimuth**2), signed_uniform)
    x = sin_polar * cos_azimuth
    y = sin_polar * sin_azimuth
    axes = proposal.axes
    return (
        x * axes[0, 0] + y * axes[1, 0] + cos_polar * axes[2, 0],
        x * axes[0, 1] + y * axes[1, 1] + cos_polar * axes[2, 1],
        x * axes[0, 2] + y * axes[1, 2] + cos_polar * axes[2, 2],
    )


@inlined
def _get_direction_density(proposal: SkyProposal, arrival_time: float, direction: Vector) -> float:
    """Return the density of `_draw_direction` at `direction`, per steradian."""
    arrivals = proposal.arrivals
    _, second, third = proposal.detectors
    cos_polar = dot_row(proposal.axes, 2, direction)
    azimuth_density = 1 / (2 * np.pi)
    if third != NO_DETECTOR:
        sin_polar = np.sqrt(max(1 - cos_polar**2, _MIN_SQUARED_SINE))
        cos_azimuth = dot_row(proposal.axes, 0, direction) / sin_polar
        sin_azimuth = dot_row(proposal.axes, 1, direction) / sin_polar
        center = arrival_time - proposal.third_z * cos_polar
        cosine_density = _get_cosine_density(arrivals, third, center, proposal.third_x * sin_polar, cos_azimuth)
        # |sin| is the Jacobian from cosine to azimuth, and each mirror image has probability 1/2.
        triangulated_term = (1 - _UNIFORM_AZIMUTH_FRACTION) * cosine_density * abs(sin_azimuth) / 2
        azimuth_density = _UNIFORM_AZIMUTH_FRACTION * azimuth_density + triangulated_term
    return _get_cosine_density(arrivals, second, arrival_time, proposal.baseline, cos_polar) * azimuth_density


@compiled
def draw_sky(
    proposal: SkyProposal, geometry: Geometry, prior_table: np.ndarray, uniforms: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw sky positions and times from the mixture `proposal`.

    Parameters
    ----------
    proposal : SkyProposal
    geometry : Geometry
    prior_table : ndarray
    uniforms : ndarray, shape (3, n)
        The variates for the mixture component and time, for the polar angle, and for the azimuth.

    Returns
    -------
    directions : ndarray, shape (n, 3)
        Unit vectors in the Earth-fixed frame.
    times : ndarray, shape (n,)
        Arrival times at the origin of `geometry`, in seconds from the reference time.
    weights : ndarray, shape (n,)
        Prior over proposal.
    """
    count = uniforms.shape[1]
    directions = np.empty((count, 3))
    times = np.empty(count)
    weights = np.ones(count)
    arrivals = proposal.arrivals
    first = proposal.detectors[0]
    triangulated_fraction, time_only_fraction, prior_fraction = proposal.fractions
    total_mass = arrivals.cdf[first, arrivals.cell_counts[first]]
    has_isotropic_prior = is_isotropic(prior_table)
    for index in range(count):
        uniform = uniforms[0, index]
        polar_uniform = uniforms[1, index]
        azimuth_uniform = uniforms[2, index]
        if uniform < triangulated_fraction:
            arrival_time = get_arrival_quantile(arrivals, first, total_mass * uniform / triangulated_fraction)
            direction = _draw_direction(proposal, arrival_time, polar_uniform, azimuth_uniform)
            time = arrival_time - compute_delay(geometry, first, direction)
        else:
            ra = get_quantile(prior_table, RA, azimuth_uniform)
            sin_dec = get_quantile(prior_table, SIN_DEC, polar_uniform)
            if uniform < triangulated_fraction + time_only_fraction:
                mass = total_mass * (uniform - triangulated_fraction) / time_only_fraction
                arrival_time = get_arrival_quantile(arrivals, first, mass)
                direction_at_arrival = compute_direction(geometry, ra, sin_dec, arrival_time)
                time = arrival_time - compute_delay(geometry, first, direction_at_arrival)
            else:
                probability = (uniform - triangulated_fraction - time_only_fraction) / prior_fraction
                time = get_quantile(prior_table, TIME, probability)
            direction = compute_direction(geometry, ra, sin_dec, time)
            arrival_time = time + compute_delay(geometry, first, direction)
        directions[index, 0], directions[index, 1], directions[index, 2] = direction
        times[index] = time
        if prior_fraction == 1:
            continue

        time_prior = get_density(prior_table, TIME, time)
        sky_prior = 1 / (4 * np.pi)  # without triangulation the sky's prior cancels, so its value does not matter
        if triangulated_fraction > 0 and not has_isotropic_prior:
            ra = compute_right_ascension(geometry, prior_table, direction, time)
            sky_prior = get_density(prior_table, RA, ra) * get_density(prior_table, SIN_DEC, direction[2])
        if time_prior * sky_prior == 0:
            weights[index] = 0.0
            continue
        # Proposal over prior for the sky position, summed over the two components that draw an arrival time.
        sky_ratio = time_only_fraction
        if triangulated_fraction > 0:
            sky_ratio += triangulated_fraction * _get_direction_density(proposal, arrival_time, direction) / sky_prior
        arrival_density = get_arrival_density(arrivals, first, arrival_time)
        weights[index] = 1 / (prior_fraction + sky_ratio * arrival_density / (total_mass * time_prior))
    return directions, times, weights
