"""Draw inclination and polarization angle for a dominant-mode waveform, given the sky position and time.

A detector with antenna pattern F = F+ + i F× sees (a_R conj(F) + a_L F) times the face-on waveform, where

    a_R = exp(+2i psi) (1 + cos(inclination))^2 / 4
    a_L = exp(-2i psi) (1 - cos(inclination))^2 / 4

are the amplitudes of the circular polarizations. The network's (d|h) is linear in (a_R, a_L), and (h|h) is a Hermitian
form. In coordinates w that whiten this form, (d|h) = w_1 z_1 + w_2 z_2 and (h|h) = |w|^2, so ln L maximized over
distance and phase is

    (|z|^2 / 2) (1 - mismatch),    mismatch = 1 - |w_1 z_1 + w_2 z_2|^2 / (|w|^2 |z|^2).

Up to distance and phase, w is a point on a sphere, and the mismatch is a uniform coordinate from 0 at its pole to 1 at
the opposite pole. The proposal is a truncated exponential in the mismatch and uniform in azimuth, at any SNR.
"""

from typing import NamedTuple

import numpy as np

from flexray.compilation import compiled, inlined
from flexray.ground.likelihood.extrinsic.geometry import Geometry, compute_antenna_pattern, compute_delay, get_vector
from flexray.ground.likelihood.extrinsic.numerics import TINY, abs_squared
from flexray.ground.likelihood.extrinsic.overlap_series import OverlapSeries, interpolate_overlap
from flexray.ground.likelihood.extrinsic.prior_table import (
    COS_INCLINATION,
    INCLINATION_PROPOSAL,
    PSI,
    count_periods,
    draw_periodic_image,
    get_density,
    get_quantile,
    is_fixed,
)
from flexray.models import polarization

__all__ = [
    "NetworkProducts",
    "compute_circular_amplitudes",
    "compute_network_products",
    "draw_orientation",
    "unwhiten_amplitudes",
]

_INVERSE_TEMPERATURE = 0.6  # below 1, so that the proposal is wider than the likelihood
# Fewer detectors constrain the orientation less, so the prior gets a larger share of the proposal.
_TWO_DETECTOR_DEFENSIVE_FRACTION = 0.6
_MULTI_DETECTOR_DEFENSIVE_FRACTION = 0.4
_MAX_TRUNCATED_RATE = 30  # above this rate, the exponential's mass beyond a mismatch of 1 is below 1e-13
_MIN_SQUARED_SNR = 1e-12
_MIN_RELATIVE_NORM = 1e-14  # keeps (h|h) positive despite rounding


class NetworkProducts(NamedTuple):
    """The network's inner products at one sky position and time, for a source at 1 Mpc.

    Attributes
    ----------
    right_overlap, left_overlap : complex
        (d|h) = a_R right_overlap + a_L left_overlap.
    cross_term, circular_norm : complex, float
        (h|h) = circular_norm (|a_R|^2 + |a_L|^2) + 2 Re(conj(a_R) a_L cross_term).
    regularized_norm : float
        `circular_norm`, increased so that the form can be inverted.
    shear, scale_1, scale_2 : complex, float, float
        The Cholesky factor of the regularized form: w_1 = scale_1 (a_R + shear a_L), and w_2 = scale_2 a_L.
    snr_1, snr_2 : complex
        The whitened overlaps z_1 and z_2.
    """

    right_overlap: complex
    left_overlap: complex
    cross_term: complex
    circular_norm: float
    regularized_norm: float
    shear: complex
    scale_1: float
    scale_2: float
    snr_1: complex
    snr_2: complex


compute_circular_amplitudes = inlined(polarization.compute_circular_amplitudes)


@inlined
def compute_network_products(
    series: OverlapSeries, geometry: Geometry, directions: np.ndarray, times: np.ndarray, index: int
) -> NetworkProducts:
    """Sum the inner products of the two circular polarizations over the detectors, and whiten them.

    Parameters
    ----------
    series : OverlapSeries
    geometry : Geometry
    directions, times : ndarray, shapes (n, 3) and (n,)
        From `draw_sky`.
    index : int
        The point to evaluate.

    Returns
    -------
    NetworkProducts
    """
    direction = get_vector(directions, index)
    right_overlap = 0j
    left_overlap = 0j
    cross_term = 0j
    circular_norm = TINY
    squared_snr_plus_one = 1.0
    for detector in range(len(series.gram_matrices)):
        pattern = compute_antenna_pattern(geometry, detector, direction)
        norm = series.gram_matrices[detector, 0, 0]
        overlap = interpolate_overlap(series, detector, 0, times[index] + compute_delay(geometry, detector, direction))
        right_overlap += pattern.conjugate() * overlap
        left_overlap += pattern * overlap
        cross_term += norm * pattern * pattern
        circular_norm += norm * abs_squared(pattern)
        squared_snr_plus_one += abs_squared(overlap) / (norm + TINY)

    # Aligned detectors measure only one polarization. The regularization limits the other to a similar amplitude.
    regularized_norm = circular_norm * (1 + 1 / squared_snr_plus_one)
    shear = cross_term * (1 / regularized_norm)
    scale_1 = np.sqrt(regularized_norm)
    scale_2 = np.sqrt(regularized_norm * (1 - abs_squared(shear)))
    return NetworkProducts(
        right_overlap=right_overlap,
        left_overlap=left_overlap,
        cross_term=cross_term,
        circular_norm=circular_norm,
        regularized_norm=regularized_norm,
        shear=shear,
        scale_1=scale_1,
        scale_2=scale_2,
        snr_1=right_overlap * (1 / scale_1),
        snr_2=(left_overlap - right_overlap * shear) * (1 / scale_2),
    )


@inlined
def unwhiten_amplitudes(products: NetworkProducts, whitened_1: complex, whitened_2: complex) -> tuple[complex, complex]:
    """Return a_R and a_L for the coordinates `whitened_1` and `whitened_2` that `products` defines."""
    left = whitened_2 * (1 / products.scale_2)
    return whitened_1 * (1 / products.scale_1) - products.shear * left, left


@inlined
def _convert_to_orientation(products: NetworkProducts, mismatch: float, azimuth: float) -> tuple[float, float]:
    """Return cos(inclination), and psi modulo pi / 2, at a point of the sphere."""
    parallel = np.sqrt(max(1 - mismatch, 0.0))
    perpendicular = np.sqrt(mismatch) * complex(np.cos(azimuth), np.sin(azimuth))
    whitened_1 = parallel * products.snr_1.conjugate() - perpendicular * products.snr_2
    whitened_2 = parallel * products.snr_2.conjugate() + perpendicular * products.snr_1
    right, left = unwhiten_amplitudes(products, whitened_1, whitened_2)
    right_root = np.sqrt(np.sqrt(abs_squared(right)))  # proportional to 1 + cos(inclination)
    left_root = np.sqrt(np.sqrt(abs_squared(left)))  # proportional to 1 - cos(inclination)
    return (right_root - left_root) / (right_root + left_root + TINY), np.angle(right * left.conjugate()) / 4


@compiled
def draw_orientation(
    series: OverlapSeries,
    geometry: Geometry,
    prior_table: np.ndarray,
    directions: np.ndarray,
    times: np.ndarray,
    uniforms: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Draw the inclination and polarization angle of each point.

    Parameters
    ----------
    series : OverlapSeries
    geometry : Geometry
    prior_table : ndarray
    directions, times : ndarray, shapes (n, 3) and (n,)
        From `draw_sky`.
    uniforms : ndarray, shape (3, n)
        The variates for the mixture component and mismatch, for the azimuth, and for the period of psi.
    weights : ndarray, shape (n,)
        Multiplied in place by prior over proposal. Points of zero weight are skipped.

    Returns
    -------
    cos_inclinations, psis : ndarray, shape (n,)
        `psis` is in radians.
    overlaps, norms : ndarray, shape (n,)
        The network's complex (d|h) and (h|h), at zero phase and 1 Mpc.
    """
    count = len(times)
    cos_inclinations = np.zeros(count)
    psis = np.zeros(count)
    overlaps = np.zeros(count, np.complex128)
    norms = np.ones(count)
    detector_count = len(series.gram_matrices)
    has_fixed_angle = is_fixed(prior_table, COS_INCLINATION) or is_fixed(prior_table, PSI)
    if has_fixed_angle or detector_count == 1:
        defensive_fraction = 1.0
    elif detector_count == 2:
        defensive_fraction = _TWO_DETECTOR_DEFENSIVE_FRACTION
    else:
        defensive_fraction = _MULTI_DETECTOR_DEFENSIVE_FRACTION

    for index in range(count):
        if weights[index] == 0:
            continue
        products = compute_network_products(series, geometry, directions, times, index)
        squared_snr = abs_squared(products.snr_1) + abs_squared(products.snr_2) + _MIN_SQUARED_SNR
        rate = _INVERSE_TEMPERATURE * squared_snr / 2
        truncated_mass = -np.expm1(-rate) if rate < _MAX_TRUNCATED_RATE else 1.0

        uniform = uniforms[0, index]
        if uniform < defensive_fraction:
            cos_inclination = get_quantile(prior_table, INCLINATION_PROPOSAL, uniform / defensive_fraction)
            psi = get_quantile(prior_table, PSI, uniforms[1, index])
        else:
            mismatch = -np.log(1 - truncated_mass * (uniform - defensive_fraction) / (1 - defensive_fraction)) / rate
            cos_inclination, psi = _convert_to_orientation(products, mismatch, 2 * np.pi * uniforms[1, index])
            psi = draw_periodic_image(prior_table, PSI, psi, np.pi / 2, uniforms[2, index])

        right, left = compute_circular_amplitudes(cos_inclination, psi)
        overlap = right * products.right_overlap + left * products.left_overlap
        squared_amplitude = abs_squared(right) + abs_squared(left)
        norm = products.circular_norm * squared_amplitude + 2 * (right.conjugate() * left * products.cross_term).real
        norm = max(norm, _MIN_RELATIVE_NORM * products.circular_norm)
        cos_inclinations[index] = cos_inclination
        psis[index] = psi
        overlaps[index] = overlap
        norms[index] = norm
        if is_fixed(prior_table, COS_INCLINATION):
            continue  # psi was drawn from its prior

        psi_prior = 1.0 if has_fixed_angle else get_density(prior_table, PSI, psi)
        proposal = defensive_fraction * get_density(prior_table, INCLINATION_PROPOSAL, cos_inclination) * psi_prior
        if defensive_fraction < 1:
            whitened_norm = norm + (products.regularized_norm - products.circular_norm) * squared_amplitude  # |w|^2
            mismatch = 1 - abs_squared(overlap) / (whitened_norm * squared_snr)
            whitening_jacobian = (products.scale_1 * products.scale_2 / whitened_norm) ** 2
            sphere_density = rate * np.exp(-rate * mismatch) / truncated_mass * whitening_jacobian
            # The Jacobian from the sphere to (cos(inclination), psi) adds sin(inclination)^6 / (16 pi).
            normalization = 16 * np.pi * count_periods(prior_table, PSI, np.pi / 2)
            proposal += (1 - defensive_fraction) * sphere_density * (1 - cos_inclination**2) ** 3 / normalization
        weights[index] *= get_density(prior_table, COS_INCLINATION, cos_inclination) * psi_prior / (proposal + TINY)
    return cos_inclinations, psis, overlaps, norms
