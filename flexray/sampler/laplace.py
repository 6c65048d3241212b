"""Laplace approximations of the likelihood at its local maxima."""

from dataclasses import dataclass, replace

import numpy as np

from flexray.sampler.coordinates import Coordinates
from flexray.sampler.mixture import Mixture
from flexray.sampler.optimization import (
    PRIOR_PRECISION,
    build_stencil,
    compute_derivatives,
    is_at_face,
    move_within_prior,
)
from flexray.sampler.problem import Space, wrap
from flexray.sampler.proposal import Proposal
from flexray.sampler.weights import normalize_log_weights

__all__ = ["Optimum", "build_hessian_stencil", "build_laplace_mixture", "build_laplace_proposal", "fit_optimum"]

_EQUAL_SHARE = 0.15  # of the proposal, since the masses are only approximate
_WIDE_SHARE = 0.07
_PRIOR_SHARE = 0.01


@dataclass(frozen=True)
class Optimum:
    """The approximation ln L = `log_peak` - (x - `center`)^T `precision` (x - `center`) / 2, in the unit cube."""

    center: np.ndarray
    precision: np.ndarray
    log_peak: float

    @property
    def log_mass(self) -> float:
        """The logarithm of the approximation's integral."""
        return float(self.log_peak - np.linalg.slogdet(self.precision / (2 * np.pi))[1] / 2)

    def compute_depths(self, points: np.ndarray, periodic: np.ndarray) -> np.ndarray:
        """Return the approximation's depth below its peak, in nats, at `points` in a cube with `periodic` axes."""
        offsets = wrap(points - self.center, periodic)
        return np.vecdot(offsets @ self.precision, offsets) / 2


def build_hessian_stencil(point: np.ndarray, spacing: np.ndarray, space: Space) -> np.ndarray:
    """Return `build_stencil`'s points about `point` with `spacing`, then two for each pair of axes of `space`."""
    axial = build_stencil(point[None], spacing[None], space)[0]
    offsets = wrap(axial - point, space.periodic)
    rows, columns = np.triu_indices(space.dimensions, 1)
    diagonal = move_within_prior(point, offsets[:, rows] + offsets[:, columns], space)
    return np.concatenate([axial.reshape(-1, space.dimensions), diagonal.reshape(-1, space.dimensions)])


def fit_optimum(point: np.ndarray, point_log_l: float, stencil: np.ndarray, log_l: np.ndarray, space: Space) -> Optimum:
    """Interpolate a quadratic near a local maximum. For a Gaussian likelihood the result is exact.

    Parameters
    ----------
    point : ndarray, shape (dimensions,)
    point_log_l : float
    stencil : ndarray, shape (n, dimensions)
        From `build_hessian_stencil`.
    log_l : ndarray, shape (n,)
        The values at `stencil`.
    space : Space

    Returns
    -------
    Optimum
        It is no wider than the prior in any direction, and its center lies within the prior.
    """
    dimensions = space.dimensions
    axial_count = 2 * dimensions
    (gradient,), (curvature,) = compute_derivatives(
        point[None],
        np.array([point_log_l]),
        stencil[:axial_count].reshape(1, 2, dimensions, dimensions),
        log_l[:axial_count].reshape(1, 2, dimensions),
        space.periodic,
    )
    offsets = wrap(stencil[axial_count:] - point, space.periodic)
    rows, columns = np.triu_indices(dimensions, 1)
    pairs = np.arange(len(offsets))
    residuals = point_log_l + offsets @ gradient - offsets**2 @ curvature / 2 - log_l[axial_count:]
    products = offsets[pairs, np.tile(rows, 2)] * offsets[pairs, np.tile(columns, 2)]
    precision = np.diag(curvature)
    # Opposite points cancel each other's third-order errors, which a strong correlation would amplify.
    with np.errstate(divide="ignore", invalid="ignore"):
        mixed = residuals.reshape(2, -1).sum(axis=0) / products.reshape(2, -1).sum(axis=0)
    precision[rows, columns] = precision[columns, rows] = np.where(np.isfinite(mixed), mixed, 0)

    # Against a face of the cube the likelihood decays exponentially, on the scale of the inverse gradient.
    is_bound = is_at_face(point, gradient, space.periodic)
    precision += np.diag(np.where(is_bound, gradient**2 / 4, 0))
    gradient = np.where(is_bound, 0, gradient)
    eigenvalues, eigenvectors = np.linalg.eigh(precision)
    precision = (eigenvectors * np.maximum(np.abs(eigenvalues), PRIOR_PRECISION)) @ eigenvectors.T

    # A Newton step is trusted only as far as the typical set extends.
    step = np.linalg.solve(precision, gradient)
    step /= max(1, np.sqrt(step @ gradient / dimensions))
    center = move_within_prior(point[None], step, space)[0]
    step = wrap(center - point, space.periodic)
    return Optimum(center, precision, float(point_log_l + step @ gradient - step @ precision @ step / 2))


def build_laplace_mixture(optima: list[Optimum], periodic: np.ndarray) -> Mixture:
    """Return the normalized sum of the approximations at `optima`, in a cube with `periodic` axes."""
    return Mixture.from_covariances(
        np.maximum(normalize_log_weights(np.array([optimum.log_mass for optimum in optima])), 1e-300),
        np.array([optimum.center for optimum in optima]),
        np.linalg.inv([optimum.precision for optimum in optima]),
        periodic,
        Coordinates.build_identity(len(periodic)),
    )


def build_laplace_proposal(optima: list[Optimum], periodic: np.ndarray) -> Proposal:
    """Return the mixture at `optima`, with defensive tails, in a cube with `periodic` axes."""
    mixture = build_laplace_mixture(optima, periodic)
    weights = (1 - _EQUAL_SHARE) * mixture.component_weights + _EQUAL_SHARE / len(optima)
    mixture = replace(mixture, component_weights=weights)
    wide = mixture.widen(1 + 1.5 / np.sqrt(len(periodic)))
    return Proposal(Mixture.blend((1 - _WIDE_SHARE - _PRIOR_SHARE, mixture), (_WIDE_SHARE, wide)))
