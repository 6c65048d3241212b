"""Draw the polarization angle for a pair of h+ and h×, given the sky position and time.

With u = (cos 2 psi, sin 2 psi), the network has Re(d|h) = b . u and (h|h) = u^T M u. Maximized over distance, ln L
peaks where u is parallel to M^-1 b, and the squared SNR there is b^T M^-1 b. A point's *form* is
(b_1, b_2, m_11, m_22, m_12).
"""

from typing import NamedTuple

import numpy as np

from flexray.compilation import compiled, inlined
from flexray.ground.likelihood.extrinsic.amplitude import SQUARED_SNR_OFFSET, draw_angle
from flexray.ground.likelihood.extrinsic.geometry import Geometry, compute_antenna_pattern, compute_delay, get_vector
from flexray.ground.likelihood.extrinsic.numerics import TINY
from flexray.ground.likelihood.extrinsic.overlap_series import OverlapSeries, interpolate_overlap
from flexray.ground.likelihood.extrinsic.prior_table import PSI

__all__ = ["FORM_SIZE", "PolarizationFit", "compute_forms", "draw_polarization", "fit_polarization"]

FORM_SIZE = 5

# An edge-on source has one polarization, so M can be singular. This fraction of its trace, added to its diagonal, keeps
# the peak at an angle where the signal is strong.
_REGULARIZATION = 2e-3
_MIN_SQUARED_SNR_FRACTION = 0.05  # the part of the squared SNR that remains however large SQUARED_SNR_OFFSET is
_MIN_SIGMA = 1e-9  # radians
_MIN_RELATIVE_NORM = 1e-11  # of the ridge; keeps (h|h) positive despite rounding


class PolarizationFit(NamedTuple):
    """The maximum of the likelihood over polarization angle and distance.

    Attributes
    ----------
    peak_cos, peak_sin : float
        det(M) M^-1 b, which is parallel to u at the peak.
    squared_snr : float
    peak_norm : float
        u^T M u at the peak.
    sigma : float
        The width of the peak in psi, in radians.
    ridge : float
        What was added to the diagonal of M.
    """

    peak_cos: float
    peak_sin: float
    squared_snr: float
    peak_norm: float
    sigma: float
    ridge: float


@inlined
def fit_polarization(forms: np.ndarray, index: int) -> PolarizationFit:
    """Maximize the likelihood of column `index` of `forms`, which has shape (FORM_SIZE, n)."""
    b_1 = forms[0, index]
    b_2 = forms[1, index]
    m_11 = forms[2, index]
    m_22 = forms[3, index]
    m_12 = forms[4, index]
    ridge = _REGULARIZATION * (m_11 + m_22) + TINY
    determinant = (m_11 + ridge) * (m_22 + ridge) - m_12**2
    peak_cos = (m_22 + ridge) * b_1 - m_12 * b_2
    peak_sin = (m_11 + ridge) * b_2 - m_12 * b_1
    squared_snr = (b_1 * peak_cos + b_2 * peak_sin) / determinant
    peak_norm = squared_snr * determinant**2 / (peak_cos**2 + peak_sin**2 + TINY)
    # The curvature of ln L in 2 psi is squared_snr × det(M) / peak_norm^2.
    reduced_squared_snr = max(squared_snr - SQUARED_SNR_OFFSET, _MIN_SQUARED_SNR_FRACTION * squared_snr)
    sigma = 0.5 * peak_norm / np.sqrt(reduced_squared_snr * determinant + TINY) + _MIN_SIGMA
    return PolarizationFit(peak_cos, peak_sin, squared_snr, peak_norm, sigma, ridge)


@compiled
def compute_forms(
    series: OverlapSeries, geometry: Geometry, directions: np.ndarray, times: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Sum the inner products of h+ and h× over the detectors.

    Parameters
    ----------
    series : OverlapSeries
        For h+ and h×.
    geometry : Geometry
    directions, times, weights : ndarray, shapes (n, 3), (n,) and (n,)
        From `draw_sky`. Points of zero weight are skipped.

    Returns
    -------
    ndarray, shape (FORM_SIZE, n)
    """
    forms = np.zeros((FORM_SIZE, len(times)))
    for index in range(len(times)):
        if weights[index] == 0:
            continue
        direction = get_vector(directions, index)
        b_1 = b_2 = m_11 = m_22 = m_12 = 0.0
        for detector in range(len(series.gram_matrices)):
            pattern = compute_antenna_pattern(geometry, detector, direction)
            f_plus = pattern.real
            f_cross = pattern.imag
            arrival_time = times[index] + compute_delay(geometry, detector, direction)
            plus_overlap = interpolate_overlap(series, detector, 0, arrival_time).real
            cross_overlap = interpolate_overlap(series, detector, 1, arrival_time).real
            plus_norm = series.gram_matrices[detector, 0, 0]
            cross_norm = series.gram_matrices[detector, 1, 1]
            plus_cross = series.gram_matrices[detector, 0, 1]
            b_1 += f_plus * plus_overlap + f_cross * cross_overlap
            b_2 += f_cross * plus_overlap - f_plus * cross_overlap
            m_11 += f_plus * f_plus * plus_norm + f_cross * f_cross * cross_norm + 2 * f_plus * f_cross * plus_cross
            m_22 += f_cross * f_cross * plus_norm + f_plus * f_plus * cross_norm - 2 * f_plus * f_cross * plus_cross
            m_12 += f_plus * f_cross * (plus_norm - cross_norm) + (f_cross * f_cross - f_plus * f_plus) * plus_cross
        for row, value in enumerate((b_1, b_2, m_11, m_22, m_12)):
            forms[row, index] = value
    return forms


@compiled
def draw_polarization(
    prior_table: np.ndarray, forms: np.ndarray, uniforms: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw the polarization angle of each point.

    Parameters
    ----------
    prior_table : ndarray
    forms : ndarray, shape (FORM_SIZE, n)
    uniforms : ndarray, shape (2, n)
    weights : ndarray, shape (n,)
        Multiplied in place by prior over proposal. Points of zero weight are skipped.

    Returns
    -------
    psis : ndarray, shape (n,)
        In radians.
    real_overlaps, norms : ndarray, shape (n,)
        The network's Re(d|h) and (h|h) at 1 Mpc.
    """
    count = len(weights)
    psis = np.zeros(count)
    real_overlaps = np.zeros(count)
    norms = np.ones(count)
    for index in range(count):
        if weights[index] == 0:
            continue
        fit = fit_polarization(forms, index)
        peak = np.arctan2(fit.peak_sin, fit.peak_cos) / 2
        psi, weight = draw_angle(prior_table, PSI, peak, fit.sigma, uniforms[0, index], uniforms[1, index])

        u_1 = np.cos(2 * psi)
        u_2 = np.sin(2 * psi)
        psis[index] = psi
        real_overlaps[index] = forms[0, index] * u_1 + forms[1, index] * u_2
        norm = forms[2, index] * u_1**2 + forms[3, index] * u_2**2 + 2 * forms[4, index] * u_1 * u_2
        norms[index] = max(norm, _MIN_RELATIVE_NORM * fit.ridge)
        weights[index] *= weight
    return psis, real_overlaps, norms
