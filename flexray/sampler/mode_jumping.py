"""Mode-jumping components, which keep the well-measured coordinates and redraw the others from the prior.

A minor mode, such as another sky position, differs from the main one mostly in angles and weakly measured parameters.
"""

import numpy as np

from flexray.sampler.coordinates import Coordinates
from flexray.sampler.kde import fit_gaussian, fit_kde
from flexray.sampler.mixture import Mixture
from flexray.sampler.training_set import TrainingSet

__all__ = ["build_mode_jump_mixture"]

_COMPONENT_COUNT = 32
_POINTS_PER_DIMENSION = 40
_MIN_REDRAWN_WIDTH = 0.035  # of the prior's range, with the other coordinates fixed
_MAX_VARIANCE_INFLATION = 4.0  # a coordinate on which others depend more strongly is kept, to stay on their ridge
_REDRAWN_WIDTH = 0.3  # of the prior's range


def build_mode_jump_mixture(
    draws: TrainingSet, periodic: np.ndarray, coordinates: Coordinates, spread: float, rng: np.random.Generator
) -> Mixture:
    """Build the components.

    Parameters
    ----------
    draws : TrainingSet
    periodic : ndarray of bool, shape (dimensions,)
        These coordinates are always redrawn.
    coordinates : Coordinates
    spread : float
        The width in the coordinates that are kept, relative to the posterior's.
    rng : Generator

    Returns
    -------
    Mixture
    """
    dimensions = len(periodic)
    log_w = draws.compute_tempered_weights(1.0, _POINTS_PER_DIMENSION * dimensions)
    center, covariance = fit_gaussian(coordinates.transform(draws.points), log_w, periodic)
    kde = fit_kde(draws.points, log_w, periodic, coordinates, _COMPONENT_COUNT, rng)
    prior_points = rng.random((_COMPONENT_COUNT, dimensions))
    if coordinates.coordinate_map:
        prior_points = coordinates.coordinate_map.transform(prior_points)
    prior_ranges = np.ptp(prior_points, axis=0)
    precisions = np.linalg.inv(covariance).diagonal()
    is_wide = precisions < (_MIN_REDRAWN_WIDTH * prior_ranges) ** -2
    is_redrawn = periodic | (is_wide & (precisions * covariance.diagonal() < _MAX_VARIANCE_INFLATION))
    means = np.where(is_redrawn, prior_points[: len(kde.means)], center + min(spread, 1) * (kde.means - center))
    covariances = spread**2 * kde.covariances * np.outer(~is_redrawn, ~is_redrawn)
    covariances += np.diag(np.where(is_redrawn, _REDRAWN_WIDTH * prior_ranges, 0) ** 2)
    return Mixture.from_covariances(0.99 * kde.component_weights, means, covariances, periodic, coordinates)
