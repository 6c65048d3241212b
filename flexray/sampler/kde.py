"""Fit Gaussian mixtures to weighted points: a KDE with local covariances, refined by expectation-maximization."""

import numpy as np

from flexray.sampler.coordinates import Coordinates
from flexray.sampler.mixture import Mixture, compute_component_moments
from flexray.sampler.problem import wrap
from flexray.sampler.training_set import TrainingSet
from flexray.sampler.weights import compute_ess, logsumexp, normalize_log_weights, temper_log_weights, thin_points

__all__ = ["fit_corrections", "fit_gaussian", "fit_kde", "refine_mixture"]

_POINTS_PER_DIMENSION = 150  # more points add cost, and do not improve a component's shape
_CORRECTION_POINTS_PER_DIMENSION = 20  # the least effective number to which corrections are fitted
_RETAINED_WEIGHT = 0.03  # of a component's initial weight, so that refinement cannot remove it


def fit_gaussian(points: np.ndarray, log_w: np.ndarray, periodic: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the covariance of `points` under `log_w`. `periodic` axes use the circular mean."""
    weights = normalize_log_weights(log_w)
    mean = weights @ points
    mean[periodic] = np.angle(weights @ np.exp(2j * np.pi * points[:, periodic])) / (2 * np.pi) % 1
    offsets = wrap(points - mean, periodic)
    covariance = (offsets.T * weights) @ offsets
    # Too few points span too few directions, so the covariance is shrunk toward its diagonal.
    shrinkage = min(1.0, (len(periodic) * (weights @ weights)) ** 3)
    min_variance = 1e-20 if len(points) > 1 else 1e-2
    return mean, (1 - shrinkage) * covariance + np.diag(shrinkage * covariance.diagonal() + min_variance)


def fit_kde(
    points: np.ndarray,
    log_w: np.ndarray,
    periodic: np.ndarray,
    coordinates: Coordinates,
    component_count: int,
    rng: np.random.Generator,
) -> Mixture:
    """Fit a weighted KDE whose components take their covariances from their nearest neighbors.

    Parameters
    ----------
    points : ndarray, shape (n, dimensions)
        Points of the unit cube.
    log_w : ndarray, shape (n,)
    periodic : ndarray of bool, shape (dimensions,)
    coordinates : Coordinates
    component_count : int
        The maximum number of components, whose centers are resampled from the points.
    rng : Generator

    Returns
    -------
    Mixture
        With no weight for the prior.
    """
    dimensions = len(periodic)
    points = coordinates.transform(points)
    _, covariance = fit_gaussian(points, log_w, periodic)
    points, weights = thin_points(points, log_w, _POINTS_PER_DIMENSION * dimensions, rng)
    sample_size = min(compute_ess(log_w), 1 / (weights @ weights))
    neighbor_count = min(sample_size, max(dimensions * (3 + dimensions / 4), sample_size / 8))
    centers, component_weights = thin_points(points, np.log(weights), component_count, rng)

    covariances = np.tile(covariance, (len(centers), 1, 1))
    for _ in range(2):  # the second pass finds neighbors in the metric of the first
        mixture = Mixture.from_covariances(component_weights, centers, covariances, periodic, coordinates)
        order = np.argsort(-mixture.compute_component_log_densities(points), axis=1)
        ranked_weights = weights[order]
        is_too_few = np.cumsum(ranked_weights, axis=1) ** 2 < neighbor_count * np.cumsum(ranked_weights**2, axis=1)
        is_neighbor = np.arange(len(points)) <= is_too_few.sum(axis=1, keepdims=True)
        local_weights = np.zeros_like(ranked_weights)
        np.put_along_axis(local_weights, order, ranked_weights * is_neighbor, axis=1)
        local_weights /= local_weights.sum(axis=1, keepdims=True)
        shifts, covariances = compute_component_moments(points, local_weights, centers, periodic.copy())
        covariances += covariance * (1e-4 if neighbor_count > 2 * dimensions else 1)

    # Silverman's bandwidth. The centers move toward their neighbors' mean, or the variance would double in every axis.
    bandwidth = min(1.0, 1.5 * neighbor_count ** (-2 / (dimensions + 4)))
    shrinkage = 1 - np.sqrt(min(1.0, 1 + 2 / dimensions - bandwidth))
    means = centers + shrinkage * shifts
    return Mixture.from_covariances(component_weights, means, bandwidth * covariances, periodic, coordinates)


def fit_corrections(draws: TrainingSet, mixture: Mixture, component_count: int, rng: np.random.Generator) -> Mixture:
    """Fit components where `mixture` has its largest importance weights, as in Raftery and Bao (2010).

    Parameters
    ----------
    draws : TrainingSet
        Each point is weighted by its contribution to the variance of the importance weights under `mixture`.
    mixture : Mixture
    component_count : int
    rng : Generator
    """
    log_w = 2 * draws.log_l - draws.log_sampling_density - mixture.compute_log_density(draws.points)
    log_w = temper_log_weights(log_w, _CORRECTION_POINTS_PER_DIMENSION * len(mixture.periodic))
    return fit_kde(draws.points, log_w, mixture.periodic, mixture.coordinates, component_count, rng)


def refine_mixture(
    initial: Mixture, points: np.ndarray, log_w: np.ndarray, step_count: int, rng: np.random.Generator
) -> Mixture:
    """Refine a mixture by expectation-maximization. A component with few points keeps most of its initial shape.

    Parameters
    ----------
    initial : Mixture
    points : ndarray, shape (n, dimensions)
    log_w : ndarray, shape (n,)
    step_count : int
    rng : Generator
    """
    periodic = initial.periodic
    points, weights = thin_points(points, log_w, 6 * _POINTS_PER_DIMENSION * len(periodic), rng)
    sample_size = min(compute_ess(log_w), 1 / (weights @ weights))
    points = initial.coordinates.transform(points)
    initial_weights = initial.component_weights / initial.component_weights.sum()
    mixture = initial
    for _ in range(step_count):
        table = mixture.compute_component_log_densities(points)
        responsibilities = np.exp(table - logsumexp(table)) * weights
        masses = responsibilities.sum(axis=1) + 1e-12
        shifts, covariances = compute_component_moments(
            points, responsibilities / masses[:, None], mixture.means, periodic.copy()
        )
        data_fraction = (masses * sample_size / (masses * sample_size + 2 * len(periodic)))[:, None]
        mixture = Mixture.from_covariances(
            (1 - _RETAINED_WEIGHT) * masses / masses.sum() + _RETAINED_WEIGHT * initial_weights,
            mixture.means + data_fraction * shifts,
            data_fraction[:, None] * covariances + (1 - data_fraction[:, None]) * initial.covariances,
            periodic,
            initial.coordinates,
        )
    return mixture
