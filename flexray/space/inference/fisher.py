"""Fisher-scaled coordinates, in which the posterior of the intrinsic parameters is near four independent logistics.

There are three sets of coordinates:

- intrinsic: (delta, chi_eff, chi_a, ln chirp mass), as in `detector.waveform`;
- linear: (eta, chi_eff, delta × chi_a, ln chirp mass), and as a fifth the arrival time in s. The signal is nearly
  linear in them, even at equal masses, so the likelihood is nearly Gaussian;
- latent: each intrinsic parameter in turn, standardized by its conditional distribution given the earlier ones. The
  limits on mass ratio and spins lie at infinity, so every latent point is a physical binary.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_expit

from flexray.space.inference.truncation import compute_logistic_log_mass, compute_truncated_normal_moments
from flexray.space.priors import MAX_SPIN, MIN_MASS_RATIO

__all__ = ["FisherTransform", "TransformedPoints", "to_linear_coordinates"]

_LOGISTIC_SCALE = 0.58  # of the logistic that is nearest to the standard normal
_DELTA_RANGE = 1e-5, (1 - MIN_MASS_RATIO) / (1 + MIN_MASS_RATIO)  # it excludes 0, since chi_a is found by division
_LOG_CHIRP_MASS_RANGE = -1e4, 1e4  # unbounded, in effect
# A broad Gaussian prior in linear coordinates about the expansion point. It keeps the Fisher matrix invertible.
_REGULARIZING_STDS = np.array([0.2, 2.0, 1.0, 1.0, 1e4])


class _Conditional(NamedTuple):
    """A logistic distribution of one intrinsic parameter, truncated to [`lower`, `upper`]."""

    center: np.ndarray
    scale: np.ndarray
    lower: np.ndarray | float
    upper: np.ndarray | float

    def standardize(self, values: np.ndarray | float) -> np.ndarray:
        return (values - self.center) / self.scale


class TransformedPoints(NamedTuple):
    """The image of n latent points.

    Attributes
    ----------
    intrinsic_parameters : ndarray, shape (n, 4)
    log_jacobians : ndarray, shape (n,)
        ln |d(intrinsic) / d(latent)|.
    arrival_offsets : ndarray, shape (n,)
        The conditional mean of the arrival time, in s after that of the expansion point.
    """

    intrinsic_parameters: np.ndarray
    log_jacobians: np.ndarray
    arrival_offsets: np.ndarray


def to_linear_coordinates(intrinsic_parameters: np.ndarray) -> np.ndarray:
    """Return (eta, chi_eff, delta × chi_a, ln chirp mass) for `intrinsic_parameters` of shape (n, 4) or (4,)."""
    delta, chi_eff, chi_a, log_chirp_mass = intrinsic_parameters.T
    return np.stack([(1 - delta**2) / 4, chi_eff, delta * chi_a, log_chirp_mass], axis=-1)


def _compute_chi_a_range(delta: np.ndarray, chi_eff: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the limits on chi_a within which both spins are within ±MAX_SPIN."""
    upper_margin = MAX_SPIN - chi_eff
    lower_margin = MAX_SPIN + chi_eff
    minimum = -np.minimum(lower_margin / (1 - delta), upper_margin / (1 + delta))
    maximum = np.minimum(upper_margin / (1 - delta), lower_margin / (1 + delta))
    return minimum, maximum


def _compute_delta_interval(eta_mean: np.ndarray, eta_std: np.ndarray) -> np.ndarray:
    """Return an approximate one-sigma interval of delta, with shape (2, n).

    delta² = 1 - 4 eta is Gaussian, and its mean may be negative.
    """
    standardized_mean = (0.25 - eta_mean) / eta_std
    lower = np.maximum(standardized_mean - 1, 0)
    upper = (standardized_mean + 1 + np.sqrt((standardized_mean + 1) ** 2 + 2)) / 2
    return 2 * np.sqrt(eta_std * np.array([lower, upper]))


@dataclass(frozen=True)
class FisherTransform:
    """A batch of n maps from latent to intrinsic coordinates, each defined by a Gaussian in linear coordinates.

    Attributes
    ----------
    expansion_points : ndarray, shape (n, 4)
        In intrinsic coordinates.
    mean_offsets : ndarray, shape (n, 5)
        The mean minus the expansion point, in linear coordinates.
    cholesky_factors : ndarray, shape (n, 5, 5)
        Of the covariance, lower triangular.
    """

    expansion_points: np.ndarray
    mean_offsets: np.ndarray
    cholesky_factors: np.ndarray

    @classmethod
    def from_quadratic(
        cls, expansion_points: np.ndarray, fisher_matrices: np.ndarray, gradients: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """Build the transforms for ln L = g·x - x·F x / 2, where x is the offset in linear coordinates.

        The Gaussian is truncated by the limits on each spin in turn, and replaced by one with the same moments.

        Parameters
        ----------
        expansion_points : ndarray, shape (n, 4) or (1, 4)
        fisher_matrices : ndarray, shape (n, 5, 5)
            F.
        gradients : ndarray, shape (n, 5)
            g.

        Returns
        -------
        transform : FisherTransform
        log_integrals : ndarray, shape (n,)
            The logarithm of the integral of L over the intrinsic parameters and arrival time, up to a constant.
        """
        precisions = fisher_matrices + np.diag(_REGULARIZING_STDS**-2)
        # The coordinates have very different scales, so the matrices are inverted with a unit diagonal.
        scales = np.sqrt(precisions.diagonal(axis1=1, axis2=2))[:, :, None]
        scaled_precisions = precisions / (scales * scales.mT)
        covariances = np.linalg.inv(scaled_precisions) / (scales * scales.mT)
        offsets = np.vecdot(covariances, gradients[:, None])
        log_integrals = (np.vecdot(offsets, gradients) - np.linalg.slogdet(scaled_precisions).logabsdet) / 2
        log_integrals -= np.log(scales).sum(axis=(1, 2))

        origins = np.pad(to_linear_coordinates(expansion_points), ((0, 0), (0, 1)))
        for sign in (-1, 1):  # the secondary's spin, then the primary's
            _, delta = _compute_delta_interval(origins[:, 0] + offsets[:, 0], np.sqrt(covariances[:, 0, 0]))
            delta = delta.clip(*_DELTA_RANGE)
            # At fixed delta, the spin chi_eff + (sign - delta) chi_a is linear in the linear coordinates.
            spin_coefficients = np.zeros(offsets.shape)
            spin_coefficients[:, 1] = 1
            spin_coefficients[:, 2] = sign / delta - 1
            spin_covariances = np.vecdot(covariances, spin_coefficients[:, None])
            spin_mean = np.vecdot(spin_coefficients, origins + offsets)
            spin_std = np.sqrt(np.vecdot(spin_coefficients, spin_covariances))
            log_mass, mean, variance = compute_truncated_normal_moments(
                (-MAX_SPIN - spin_mean) / spin_std, (MAX_SPIN - spin_mean) / spin_std
            )
            slopes = spin_covariances / spin_std[:, None]  # of each coordinate on the standardized spin
            offsets = offsets + slopes * mean[:, None]
            covariances = covariances - (1 - variance)[:, None, None] * slopes[:, :, None] * slopes[:, None]
            # Over both spins, the last term gives the Jacobian d(intrinsic) / d(linear), proportional to 1 / delta².
            log_integrals = log_integrals + log_mass - np.log(delta)

        # Remove rounding errors that would fail the factorization.
        covariances = (covariances + covariances.mT) / 2 * (1 + 1e-12 * np.eye(5))
        transform = cls(
            expansion_points=np.broadcast_to(expansion_points, (len(offsets), 4)),
            mean_offsets=offsets,
            cholesky_factors=np.linalg.cholesky(covariances),
        )
        return transform, log_integrals

    @property
    def conditional_arrival_stds(self) -> np.ndarray:
        """The standard deviation in s of the arrival time at fixed intrinsic parameters, with shape (n,)."""
        return self.cholesky_factors[:, 4, 4]

    def _apply_autoregressively(
        self, choose: Callable[[int, _Conditional], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Call `choose(axis, conditional)` for the value of each intrinsic parameter, given the earlier values.

        Return the values, shape (n, 4), and the conditional mean of the arrival offset, shape (n,).
        """
        factors = self.cholesky_factors
        scales = _LOGISTIC_SCALE * factors.diagonal(axis1=1, axis2=2)
        means = self.mean_offsets.copy()
        means[:, :4] += to_linear_coordinates(self.expansion_points)

        def condition_on(axis: int, value: np.ndarray) -> None:
            standardized = (value - means[:, axis]) / factors[:, axis, axis]
            means[:] += factors[:, :, axis] * standardized[:, None]

        lower, upper = _compute_delta_interval(means[:, 0], factors[:, 0, 0])
        delta = choose(0, _Conditional((upper + lower) / 2, _LOGISTIC_SCALE * (upper - lower) / 2, *_DELTA_RANGE))
        condition_on(0, (1 - delta**2) / 4)
        chi_eff = choose(1, _Conditional(means[:, 1], scales[:, 1], -MAX_SPIN, MAX_SPIN))
        condition_on(1, chi_eff)
        chi_a = choose(
            2, _Conditional(means[:, 2] / delta, scales[:, 2] / delta, *_compute_chi_a_range(delta, chi_eff))
        )
        condition_on(2, delta * chi_a)
        log_chirp_mass = choose(3, _Conditional(means[:, 3], scales[:, 3], *_LOG_CHIRP_MASS_RANGE))
        condition_on(3, log_chirp_mass)
        return np.column_stack([delta, chi_eff, chi_a, log_chirp_mass]), means[:, 4]

    def to_intrinsic(self, latents: np.ndarray) -> TransformedPoints:
        """Map `latents`, shape (n, 4), to the values whose conditional quantiles are expit(latents)."""
        log_jacobians = np.zeros(len(latents))

        def invert_cdf(axis: int, conditional: _Conditional) -> np.ndarray:
            center, scale, lower, upper = conditional
            start = conditional.standardize(lower)
            end = conditional.standardize(upper)
            log_quantile = log_expit(latents[:, axis])
            log_complement = log_expit(-latents[:, axis])
            # The distribution and survival functions of the untruncated logistic, at the result.
            log_cdf = np.logaddexp(log_expit(start) + log_complement, log_expit(end) + log_quantile)
            log_sf = np.logaddexp(log_expit(-start) + log_complement, log_expit(-end) + log_quantile)
            log_mass = compute_logistic_log_mass(start, end)
            log_jacobians[:] += np.log(scale) + log_complement + log_quantile + log_mass - log_cdf - log_sf
            return np.clip(center + scale * (log_cdf - log_sf), lower, upper)

        intrinsic_parameters, arrival_offsets = self._apply_autoregressively(invert_cdf)
        return TransformedPoints(intrinsic_parameters, log_jacobians, arrival_offsets)

    def to_latent(self, intrinsic_parameters: np.ndarray) -> np.ndarray:
        """Return the latent points, shape (n, 4), that `to_intrinsic` maps to `intrinsic_parameters`."""
        latents = np.empty(intrinsic_parameters.shape)

        def record_latent(axis: int, conditional: _Conditional) -> np.ndarray:
            standardized = conditional.standardize(intrinsic_parameters[:, axis])
            log_mass_below = compute_logistic_log_mass(conditional.standardize(conditional.lower), standardized)
            log_mass_above = compute_logistic_log_mass(standardized, conditional.standardize(conditional.upper))
            latents[:, axis] = log_mass_below - log_mass_above
            return intrinsic_parameters[:, axis]

        self._apply_autoregressively(record_latent)
        return latents

    def compute_limit_distances(self) -> np.ndarray:
        """Return the signed distances from the conditional centers to the prior's limits.

        Returns
        -------
        ndarray, shape (n, 6)
            To the lower and upper limits of delta, chi_eff and chi_a, in units of the conditional scales. Each is
            conditional on the earlier centers, clipped to the inner 98% of their ranges.
        """
        distances = []

        def record_distances(axis: int, conditional: _Conditional) -> np.ndarray:
            center, _, lower, upper = conditional
            if axis == 3:  # the chirp mass has no limits here
                return center
            distances.extend([-conditional.standardize(lower), conditional.standardize(upper)])
            margin = 0.01 * (upper - lower)
            return np.clip(center, lower + margin, upper - margin)

        self._apply_autoregressively(record_distances)
        return np.column_stack(distances)
