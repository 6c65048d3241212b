"""Marginalization over distance, inclination, phase and polarization angle.

They enter the signal h = a_R h_R + a_L h_L only through two complex amplitudes, in 1/Mpc::

    a_R, a_L = (1 ± cos(inclination))² exp(±2i psi - 2i phase) / (4 distance)

With the Gram matrix G_pq = <h_p|h_q> and the overlaps b_p = <h_p|d>, ln L = Re a†b - a†G a / 2 is Gaussian in them.
Their prior has an integrable pole, proportional to |a|^(-3/2), where one amplitude vanishes: at face-on or face-off.
"""

from typing import NamedTuple

import numpy as np
from bilby.core.prior import PriorDict
from scipy.special import ndtri

from flexray.models.priors.transform import Parameters

__all__ = [
    "AMPLITUDE_VARIATE_COUNT",
    "AmplitudeEstimate",
    "compute_amplitude_covariances",
    "draw_amplitudes",
    "estimate_amplitude_integral",
]

_CANDIDATE_COUNT = 4  # importance samples for each integral
_VARIATES_PER_CANDIDATE = 6  # four for the amplitudes, one for the mixture component, and one for the image
AMPLITUDE_VARIATE_COUNT = _VARIATES_PER_CANDIDATE * _CANDIDATE_COUNT + 1  # one more selects a candidate

_REGULARIZING_STD = 1e-3  # 1/Mpc. This Gaussian prior keeps the amplitude finite if the detector is blind to it
_POLE_THRESHOLD = 4.0  # standard deviations from zero within which the proposal includes the pole
_POLE_FRACTION = 0.5  # the pole's weight in that proposal
_POLE_RADIUS = 3  # standard deviations beyond the mean to which the pole's component extends
_POLE_SOFTENING = 0.36  # times the variance, added to |a|²; it gives the pole its mean over the Gaussian


class AmplitudeEstimate(NamedTuple):
    """A Laplace approximation at the best-fit amplitudes. Each attribute has shape (n,).

    Attributes
    ----------
    log_prior_mass : ndarray
        The logarithm of the prior mass within the likelihood's peak, up to a constant, for a prior that is isotropic
        and flat in distance.
    distances : ndarray
        In Mpc.
    relative_distance_errors : ndarray
    """

    log_prior_mass: np.ndarray
    distances: np.ndarray
    relative_distance_errors: np.ndarray


def compute_amplitude_covariances(gram_matrices: np.ndarray) -> np.ndarray:
    """Return the regularized inverses of `gram_matrices`, shape (n, 2, 2). They are E[a a†] / 2 about the mean."""
    precisions = gram_matrices + np.eye(2) / _REGULARIZING_STD**2
    adjugates = precisions[:, ::-1, ::-1].mT * np.array([[1, -1], [-1, 1]])
    determinants = precisions[:, 0, 0] * precisions[:, 1, 1] - precisions[:, 0, 1] * precisions[:, 1, 0]
    return adjugates / determinants.real[:, None, None]


def _fit_amplitudes(gram_matrices: np.ndarray, overlaps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the amplitudes' means (n, 2), variances (n, 2) and covariances (n, 2, 2) under the likelihood."""
    covariances = compute_amplitude_covariances(gram_matrices)
    means = (covariances @ overlaps[:, :, None])[:, :, 0]
    return means, covariances.diagonal(axis1=1, axis2=2).real, covariances


def _convert_moduli(moduli: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distances, the cosines of inclination and the Jacobians, for |a| with shape (..., 2).

    The Jacobian is d(distance, cosine, phase, psi) / d⁴a, summed over the four images that have the same amplitudes.
    """
    right, left = np.moveaxis(np.sqrt(moduli), -1, 0)
    distances = (right + left) ** -2
    cos_inclinations = (right - left) / (right + left)
    return distances, cos_inclinations, distances**2 / (2 * (right * left) ** 3)


def estimate_amplitude_integral(gram_matrices: np.ndarray, overlaps: np.ndarray) -> AmplitudeEstimate:
    """Approximate the integral over the amplitudes, relative to its peak likelihood, without random numbers.

    Parameters
    ----------
    gram_matrices : ndarray of complex, shape (n, 2, 2)
    overlaps : ndarray of complex, shape (n, 2)

    Returns
    -------
    AmplitudeEstimate
    """
    means, variances, covariances = _fit_amplitudes(gram_matrices, overlaps)
    moduli = np.sqrt(np.abs(means) ** 2 + _POLE_SOFTENING * variances)
    distances, _, jacobians = _convert_moduli(moduli)
    determinants = variances.prod(axis=1) - np.abs(covariances[:, 0, 1]) ** 2
    return AmplitudeEstimate(
        log_prior_mass=np.log(jacobians * determinants),
        distances=distances,
        relative_distance_errors=np.sqrt(distances * (variances / moduli).max(axis=1)),
    )


def _propose_amplitudes(
    gram_matrices: np.ndarray, overlaps: np.ndarray, uniform_variates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return candidate amplitudes, shape (n, candidates, 2), and the logarithm of their proposal density.

    The weak amplitude, which is fewer standard deviations from zero, is drawn from a mixture of its Gaussian and the
    prior's pole. The strong one is drawn from its conditional Gaussian.
    """
    means, variances, covariances = _fit_amplitudes(gram_matrices, overlaps)
    rows = np.arange(len(means))
    weak_index = (np.abs(means) ** 2 / variances).argmin(axis=1)
    strong_index = 1 - weak_index
    weak_mean = means[rows, weak_index][:, None]
    weak_variance = variances[rows, weak_index][:, None]
    strong_mean = means[rows, strong_index][:, None]
    strong_variance = variances[rows, strong_index][:, None]
    cross_covariance = covariances[rows, strong_index, weak_index][:, None]
    normal_variates = ndtri(uniform_variates[..., 0:4:2]) + 1j * ndtri(uniform_variates[..., 1:4:2])

    pole_fraction = np.where(np.abs(weak_mean) ** 2 < _POLE_THRESHOLD**2 * weak_variance, _POLE_FRACTION, 0.0)
    pole_radius = np.abs(weak_mean) + _POLE_RADIUS * np.sqrt(weak_variance)
    pole_draws = pole_radius * uniform_variates[..., 0] ** 2 * np.exp(2j * np.pi * uniform_variates[..., 1])
    gaussian_draws = weak_mean + np.sqrt(weak_variance) * normal_variates[..., 0]
    weak = np.where(uniform_variates[..., 4] < pole_fraction, pole_draws, gaussian_draws)

    # Both terms are 2 pi times a density in the complex plane.
    modulus = np.abs(weak)
    gaussian_term = (1 - pole_fraction) * np.exp(-(np.abs(weak - weak_mean) ** 2) / (2 * weak_variance)) / weak_variance
    pole_term = np.where(modulus < pole_radius, pole_fraction, 0.0) / (2 * modulus * np.sqrt(modulus * pole_radius))

    conditional_mean = strong_mean + cross_covariance / weak_variance * (weak - weak_mean)
    conditional_variance = strong_variance - np.abs(cross_covariance) ** 2 / weak_variance
    strong = conditional_mean + np.sqrt(conditional_variance) * normal_variates[..., 1]
    log_proposal = np.log((gaussian_term + pole_term) / (4 * np.pi**2 * conditional_variance))
    log_proposal -= np.abs(normal_variates[..., 1]) ** 2 / 2

    pairs = np.stack([weak, strong], axis=-1)
    return np.where(weak_index[:, None, None] == 0, pairs, pairs[..., ::-1]), log_proposal


def draw_amplitudes(
    gram_matrices: np.ndarray, overlaps: np.ndarray, priors: PriorDict, uniform_variates: np.ndarray
) -> tuple[np.ndarray, Parameters]:
    """Integrate prior × L over the four parameters by importance sampling, and resample one candidate.

    Parameters
    ----------
    gram_matrices : ndarray of complex, shape (n, 2, 2)
    overlaps : ndarray of complex, shape (n, 2)
    priors : PriorDict
    uniform_variates : ndarray, shape (n, AMPLITUDE_VARIATE_COUNT)

    Returns
    -------
    log_integrals : ndarray, shape (n,)
        The logarithm of an unbiased estimate. It is -inf if every candidate is outside the prior.
    samples : dict of ndarray, shape (n,)
        The four parameters, `network_optimal_snr`, and `log_likelihood`, which is Re a†b - a†G a / 2.
    """
    row_count = len(uniform_variates)
    candidate_variates = uniform_variates[:, 1:].reshape(row_count, _CANDIDATE_COUNT, _VARIATES_PER_CANDIDATE)
    amplitudes, log_proposal = _propose_amplitudes(gram_matrices, overlaps, candidate_variates)
    distances, cos_inclinations, jacobians = _convert_moduli(np.abs(amplitudes))
    right_phase, left_phase = np.moveaxis(np.angle(amplitudes), -1, 0)
    # Adding a multiple of pi / 2 to both the phase and psi leaves the amplitudes unchanged.
    image_shifts = np.floor(4 * candidate_variates[..., 5]) * np.pi / 2
    candidates = {
        "coalescence_phase": (image_shifts - (right_phase + left_phase) / 4) % (2 * np.pi),
        "luminosity_distance": distances,
        "inclination": np.arccos(cos_inclinations),
        "psi": (image_shifts + (right_phase - left_phase) / 4) % np.pi,
    }
    prior_densities = np.prod([priors[name].prob(values) for name, values in candidates.items()], axis=0)
    squared_snrs = np.vecdot(amplitudes, amplitudes @ gram_matrices.mT).real
    log_likelihoods = np.vecdot(amplitudes, overlaps[:, None]).real - squared_snrs / 2
    max_log_likelihoods = log_likelihoods.max(axis=1, keepdims=True)
    amplitude_priors = prior_densities * jacobians / np.sin(candidates["inclination"])
    weights = amplitude_priors * np.exp(log_likelihoods - max_log_likelihoods - log_proposal)
    with np.errstate(divide="ignore"):
        log_integrals = max_log_likelihoods[:, 0] + np.log(weights.mean(axis=1))

    cumulative_weights = np.cumsum(weights, axis=1)
    selected = (cumulative_weights < uniform_variates[:, :1] * cumulative_weights[:, -1:]).sum(axis=1)
    candidates |= {"log_likelihood": log_likelihoods, "network_optimal_snr": np.sqrt(squared_snrs)}
    return log_integrals, {name: values[np.arange(row_count), selected] for name, values in candidates.items()}
