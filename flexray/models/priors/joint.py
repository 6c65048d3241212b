"""Deterministic, vectorized maps between the unit cube and bilby's joint distributions.

bilby's own `rescale` picks the mode of a Gaussian mixture, and the position within a sky pixel, at random. Its
`ln_prob` omits the weights of the modes. Neither can serve as the prior transform of a sampler.
"""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from bilby.core.prior import BaseJointPriorDist, JointPrior, MultivariateGaussianDist
from bilby.gw.prior import HealPixMapPriorDist
from scipy.linalg import solve_triangular
from scipy.special import logsumexp, ndtr, ndtri, softmax

from flexray.errors import InputError
from flexray.models.priors.bisection import invert_cdf
from flexray.models.priors.healpix import SkyMapTransform

__all__ = ["JointPriorGroup", "JointTransform", "get_joint_groups"]

_LOG_SQRT_TWO_PI = 0.5 * np.log(2 * np.pi)


class JointTransform(Protocol):
    """The prior transform of one joint distribution. The d columns are in the order of the distribution's names."""

    def to_physical(self, points: np.ndarray) -> np.ndarray:
        """Map unit-cube `points` of shape (n, d) to physical values of the same shape."""

    def to_unit_cube(self, values: np.ndarray) -> np.ndarray:
        """Map physical `values` of shape (n, d) to unit-cube points of the same shape."""

    def compute_log_density(self, values: np.ndarray) -> np.ndarray:
        """Return the log density, of shape (n,), at physical `values` of shape (n, d)."""


class GaussianMixtureTransform:
    """The `JointTransform` of a Gaussian mixture.

    This is the Rosenblatt transform: coordinate k of the unit cube is u_k = F(x_k | x_1, ..., x_{k-1}), the
    cumulative distribution function of parameter k conditional on those before it.

    Parameters
    ----------
    distribution : MultivariateGaussianDist
        Its bounds are not applied.
    """

    def __init__(self, distribution: MultivariateGaussianDist) -> None:
        weights = np.asarray(distribution.weights, float)
        self._log_weights = np.log(weights / weights.sum())
        self._means = np.asarray(distribution.mus, float)
        self._cholesky_factors = np.linalg.cholesky(np.asarray(distribution.covs, float))

    def _whiten(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the leading k parameters, return standard scores (mode, k, n) and weighted log densities (mode, n)."""
        count = values.shape[1]
        factors = self._cholesky_factors[:, :count, :count]
        offsets = values.T - self._means[:, :count, None]
        scores = solve_triangular(factors, offsets, lower=True, check_finite=False) if offsets.size else offsets
        log_norms = np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1) + count * _LOG_SQRT_TWO_PI
        return scores, (self._log_weights - log_norms)[:, None] - 0.5 * (scores**2).sum(axis=1)

    def _compute_conditional(self, leading_values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the weights, means and standard deviations of the next parameter's modes, along axis 0."""
        index = leading_values.shape[1]
        scores, log_densities = self._whiten(leading_values)
        means = self._means[:, index, None] + (self._cholesky_factors[:, index, :index, None] * scores).sum(axis=1)
        return softmax(log_densities, axis=0), means, self._cholesky_factors[:, index, index, None]

    def _compute_quantiles(self, leading_values: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        weights, means, sigmas = self._compute_conditional(leading_values)
        quantiles = means + sigmas * ndtri(probabilities)
        if len(quantiles) == 1:
            return quantiles[0]
        # The quantile of the mixture lies between the extreme quantiles of its modes.
        return invert_cdf(
            lambda values: (weights * ndtr((values - means) / sigmas)).sum(axis=0),
            probabilities,
            low=quantiles.min(axis=0),
            high=quantiles.max(axis=0),
        )

    def to_physical(self, points: np.ndarray) -> np.ndarray:
        """Map unit-cube `points` of shape (n, d) to physical values of the same shape."""
        values = np.empty(points.shape)
        for index, probabilities in enumerate(points.T):
            values[:, index] = self._compute_quantiles(values[:, :index], probabilities)
        return values

    def to_unit_cube(self, values: np.ndarray) -> np.ndarray:
        """Map physical `values` of shape (n, d) to unit-cube points of the same shape."""
        points = np.empty(values.shape)
        for index, column in enumerate(values.T):
            weights, means, sigmas = self._compute_conditional(values[:, :index])
            points[:, index] = (weights * ndtr((column - means) / sigmas)).sum(axis=0)
        return points

    def compute_log_density(self, values: np.ndarray) -> np.ndarray:
        """Return the log density, of shape (n,), at physical `values` of shape (n, d)."""
        _, log_densities = self._whiten(values)
        return logsumexp(log_densities, axis=0)


class UserDefinedTransform:
    """The `JointTransform` of a user's subclass of bilby's distributions. It has no inverse.

    Parameters
    ----------
    distribution : BaseJointPriorDist
        Its `rescale` method must be deterministic, or an `InputError` is raised.
    """

    def __init__(self, distribution: BaseJointPriorDist) -> None:
        self._distribution = distribution
        points = np.random.default_rng(0).random((16, len(distribution)))
        if not all(np.array_equal(self.to_physical(points), self.to_physical(points)) for _ in range(8)):
            raise InputError(
                f"The joint prior on {', '.join(distribution.names)} rescales the same point to different values. "
                "Make its _rescale method deterministic."
            )

    def to_physical(self, points: np.ndarray) -> np.ndarray:
        """Map unit-cube `points` of shape (n, d) to physical values of the same shape."""
        return np.real([np.ravel(self._distribution.rescale(point)) for point in points]).reshape(points.shape)

    def to_unit_cube(self, values: np.ndarray) -> np.ndarray:
        """Raise an `InputError` for any `values`, since bilby's interface has no inverse."""
        raise InputError(
            f"The joint prior on {', '.join(self._distribution.names)} is user-defined and has no inverse, so a "
            "stored network cannot be evaluated or reused under it. Run without start_from."
        )

    def compute_log_density(self, values: np.ndarray) -> np.ndarray:
        """Return the log density, of shape (n,), at physical `values` of shape (n, d)."""
        return np.real([self._distribution.ln_prob(row) for row in values])


def _build_transform(distribution: BaseJointPriorDist) -> JointTransform:
    if type(distribution)._rescale is MultivariateGaussianDist._rescale:
        return GaussianMixtureTransform(distribution)
    if type(distribution)._rescale is HealPixMapPriorDist._rescale:
        return SkyMapTransform(distribution)
    return UserDefinedTransform(distribution)


class JointPriorGroup:
    """The parameters that share one joint distribution.

    Parameters
    ----------
    distribution : BaseJointPriorDist
    names : list of str

    Attributes
    ----------
    names : list of str
        Their keys in the prior dictionary, in the distribution's order.
    transform : JointTransform
        The transform of the distribution before truncation.
    bounds : dict
        The lower and upper bound of each parameter that is truncated. The sampler applies them as constraints.
    """

    def __init__(self, distribution: BaseJointPriorDist, names: list[str]) -> None:
        self.names = names
        self.transform = _build_transform(distribution)
        supports = [(-np.inf, np.inf)] * len(names)
        if isinstance(self.transform, SkyMapTransform):
            supports = [(0, 2 * np.pi), (-np.pi / 2, np.pi / 2), (0, np.inf)]
        self.bounds = {
            name: (float(low), float(high))
            for name, (low, high), support in zip(names, distribution.bounds.values(), supports, strict=False)
            if low > support[0] or high < support[1]
        }

    def stack_columns(self, parameters: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return this group's d entries of `parameters`, each of shape (n,), as an array of shape (n, d)."""
        return np.column_stack([np.asarray(parameters[name], float) for name in self.names])

    def is_within_bounds(self, parameters: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return a mask, of shape (n,), of the points in `parameters` that lie within `bounds`."""
        mask = np.ones(len(parameters[self.names[0]]), bool)
        for name, (low, high) in self.bounds.items():
            mask &= (parameters[name] >= low) & (parameters[name] <= high)
        return mask


def get_joint_groups(priors: Mapping[str, Any]) -> list[JointPriorGroup]:
    """Group the joint priors by their distribution.

    Parameters
    ----------
    priors : mapping
        Priors by parameter name. Those that are not joint are ignored.

    Returns
    -------
    list of JointPriorGroup

    Raises
    ------
    InputError
        Unless each parameter of a distribution has exactly one prior that uses it.
    """
    # For each distribution, the key in `priors` of each of its parameters, which may differ from the parameter's name.
    keys_by_distribution: dict[str, dict[str, str]] = {}
    for key, prior in priors.items():
        if isinstance(prior, JointPrior):
            keys = keys_by_distribution.setdefault(repr(prior.dist), {})
            if keys.setdefault(prior.name, key) != key:
                raise InputError(f"The joint priors on {keys[prior.name]} and {key} share a name. Give each its own.")
    groups = []
    for keys in keys_by_distribution.values():
        distribution = priors[next(iter(keys.values()))].dist
        if missing := [name for name in distribution.names if name not in keys]:
            raise InputError(
                f"The joint prior on {', '.join(keys.values())} also covers {', '.join(missing)}. Give each of these a "
                "prior with the same distribution, or remove them from the distribution."
            )
        groups.append(JointPriorGroup(distribution, [keys[name] for name in distribution.names]))
    return groups
