"""The matched filter's output for a mode basis, and its inner products for pairs of sky position and orientation.

With the basis waveforms w_k, h+ = sum(a_k w_k) and h× = sum(b_k w_k). Only the complex coefficients a and b depend on
the orientation, which is the inclination and the phase. The inner products of all pairs are then matrix products.
"""

from typing import NamedTuple

import numpy as np

from flexray.compilation import compiled
from flexray.ground.likelihood.extrinsic.geometry import Geometry, compute_antenna_pattern, compute_delay, get_vector
from flexray.ground.likelihood.extrinsic.overlap_series import OverlapSeries, interpolate_overlap
from flexray.ground.likelihood.extrinsic.polarization import FORM_SIZE

__all__ = ["ModeSeries", "combine_modes", "compute_coefficients", "compute_pair_forms"]


class ModeSeries(NamedTuple):
    """The inner products of K basis waveforms, and how the orientation combines them.

    Attributes
    ----------
    overlaps : OverlapSeries
    gram_matrices : ndarray, shape (detectors, K, K)
        The complex sums of w_i conj(w_j), weighted as in (h|h).
    orders : ndarray of int, shape (K,)
        The phase multiplies each coefficient by exp(i × order × phase).
    inclination_series : ndarray, shape (2, 2 L + 1, K)
        For h+ and h×, the complex amplitudes of exp(i n × inclination) in each coefficient, for n from -L to L.
    """

    overlaps: OverlapSeries
    gram_matrices: np.ndarray
    orders: np.ndarray
    inclination_series: np.ndarray


@compiled
def _compute_phasors(angles: np.ndarray, max_order: int) -> np.ndarray:
    """Return exp(i n × angle), for n from -`max_order` to `max_order`, with shape (angles, orders)."""
    phasors = np.ones((len(angles), 2 * max_order + 1), np.complex128)
    for index, angle in enumerate(angles):
        step = np.exp(1j * angle)
        for order in range(1, max_order + 1):
            phasors[index, max_order + order] = phasors[index, max_order + order - 1] * step
            phasors[index, max_order - order] = phasors[index, max_order + order].conjugate()
    return phasors


@compiled
def compute_coefficients(series: ModeSeries, cos_inclinations: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """Return a and b of `series`, with shape (n, 2, K), for n pairs of `cos_inclinations` and `phases`."""
    max_order = np.abs(series.orders).max()
    rotations = _compute_phasors(phases, max_order)
    terms = _compute_phasors(np.arccos(cos_inclinations), series.inclination_series.shape[1] // 2)
    coefficients = np.empty((len(phases), 2, len(series.orders)), np.complex128)
    for polarization in range(2):
        amplitudes = terms @ series.inclination_series[polarization]
        for index in range(len(phases)):
            for mode, order in enumerate(series.orders):
                coefficients[index, polarization, mode] = amplitudes[index, mode] * rotations[index, max_order + order]
    return coefficients


@compiled
def combine_modes(series: ModeSeries, coefficients: np.ndarray) -> OverlapSeries:
    """Return the series of the sums of the basis of `series` with `coefficients`, of shape (detectors, sums, K)."""
    overlaps = series.overlaps
    detector_count, sum_count, _ = coefficients.shape
    spline = np.empty((detector_count, sum_count, overlaps.coefficients.shape[2]), np.complex128)
    gram_matrices = np.empty((detector_count, sum_count, sum_count))
    for detector in range(detector_count):
        rows = coefficients[detector]
        spline[detector] = rows @ overlaps.coefficients[detector]
        gram_matrices[detector] = (rows @ series.gram_matrices[detector] @ rows.conj().T).real
    return OverlapSeries(spline, overlaps.start_time, overlaps.time_step, gram_matrices, overlaps.bandwidths)


@compiled
def _compute_polarization_norms(series: ModeSeries, coefficients: np.ndarray) -> np.ndarray:
    """Return (h+|h+), (h×|h×) and Re(h+|h×) in each detector, with shape (3 × detectors, orientations)."""
    count, _, mode_count = coefficients.shape
    rows = coefficients.reshape(2 * count, mode_count)
    norms = np.zeros((3 * len(series.gram_matrices), count))
    for detector in range(len(series.gram_matrices)):
        products = rows @ series.gram_matrices[detector]
        for index in range(count):
            plus_norm = cross_norm = plus_cross = 0.0
            for mode in range(mode_count):
                plus = rows[2 * index, mode].conjugate()
                cross = rows[2 * index + 1, mode].conjugate()
                plus_norm += (products[2 * index, mode] * plus).real
                cross_norm += (products[2 * index + 1, mode] * cross).real
                plus_cross += (products[2 * index, mode] * cross).real
            for row, value in enumerate((plus_norm, cross_norm, plus_cross)):
                norms[3 * detector + row, index] = value
    return norms


@compiled
def compute_pair_forms(
    series: ModeSeries, geometry: Geometry, directions: np.ndarray, times: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """Compute the form, as `polarization` defines it, of every pair of a sky position and an orientation.

    Parameters
    ----------
    series : ModeSeries
    geometry : Geometry
    directions, times : ndarray, shapes (n, 3) and (n,)
        From `draw_sky`.
    coefficients : ndarray, shape (m, 2, K)
        From `compute_coefficients`.

    Returns
    -------
    ndarray, shape (FORM_SIZE, n × m)
        The orientation varies fastest.
    """
    count = len(times)
    orientation_count, _, mode_count = coefficients.shape
    detector_count = len(series.gram_matrices)
    # The factors of the coefficients in b_1 and b_2, and those of the polarizations' norms in M.
    overlap_factors = np.zeros((2, count, 2, mode_count), np.complex128)
    norm_factors = np.empty((3, count, 3 * detector_count))
    for index in range(count):
        direction = get_vector(directions, index)
        for detector in range(detector_count):
            pattern = compute_antenna_pattern(geometry, detector, direction)
            f_plus = pattern.real
            f_cross = pattern.imag
            arrival_time = times[index] + compute_delay(geometry, detector, direction)
            for mode in range(mode_count):
                overlap = interpolate_overlap(series.overlaps, detector, mode, arrival_time)
                overlap_factors[0, index, 0, mode] += complex(f_plus * overlap.real, -f_plus * overlap.imag)
                overlap_factors[0, index, 1, mode] += complex(f_cross * overlap.real, -f_cross * overlap.imag)
            product = f_plus * f_cross
            factors = (
                (f_plus**2, f_cross**2, 2 * product),
                (f_cross**2, f_plus**2, -2 * product),
                (product, -product, f_cross**2 - f_plus**2),
            )
            for row in range(3):
                for column in range(3):
                    norm_factors[row, index, 3 * detector + column] = factors[row][column]
        for mode in range(mode_count):
            overlap_factors[1, index, 0, mode] = overlap_factors[0, index, 1, mode]
            overlap_factors[1, index, 1, mode] = -overlap_factors[0, index, 0, mode]

    # Re(a z) is the real dot product of a and conj(z).
    real_factors = overlap_factors.reshape(2 * count, 2 * mode_count).view(np.float64)
    real_coefficients = coefficients.reshape(orientation_count, 2 * mode_count).view(np.float64)
    forms = np.empty((FORM_SIZE * count, orientation_count))
    np.dot(real_factors, real_coefficients.T, forms[: 2 * count])
    norms = _compute_polarization_norms(series, coefficients)
    np.dot(norm_factors.reshape(3 * count, 3 * detector_count), norms, forms[2 * count :])
    return forms.reshape(FORM_SIZE, count * orientation_count)
