"""A proposal for the sky position: a piecewise-constant density on an adaptive quadtree.

The tree covers the unit square of prior quantiles in (longitude, latitude), where the prior is flat. Cells are split
until none can hold much of the posterior. That resolves the eight degenerate images of a sky position, a posterior
that connects them, and the pole at face-on, without special cases.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from bilby.core.prior import Prior, PriorDict

from flexray.sampler.weights import logsumexp, normalize_log_weights
from flexray.space.detector.constants import DAY
from flexray.space.inference.amplitudes import estimate_amplitude_integral
from flexray.space.inference.linearized import LinearizedLikelihood

__all__ = ["SKY_VARIATE_COUNT", "SkyMap", "find_best_sky_position"]

SKY_VARIATE_COUNT = 3  # one selects a cell, and two a position in it

_INITIAL_GRID_SHAPE = 16, 8
_CHILD_OFFSETS = np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)]) / 4  # from the parent's center, in its widths
_MAX_ITERATIONS = 22
_MAX_SPLITS_PER_ITERATION = 160
_COARSE_RESOLUTION = 3
_MAX_DELAY_GRADIENT = 3200.0  # s of barycentric delay per unit of the longitude's quantile: about 2 pi AU / c
_TIE_BREAK_SCALE = 1e3  # cells with equal bounds are ranked by their own log-density, divided by this

# Defensive components, which cover what the values at the cells' centers miss.
_UPPER_BOUND_FRACTION = 0.04
_PRIOR_FRACTION = 0.001
_TEMPERED_FRACTION = 0.3
_TEMPERED_BETA = 0.4


class _Cells(NamedTuple):
    """Leaves of the quadtree.

    `centers` and `widths` have shape (n, 2). `log_densities` are the log-posterior at the centers.
    `neighborhood_ranges`, shape (n, 2), are its minimum and maximum over a cell, its siblings and its parent.
    """

    centers: np.ndarray
    widths: np.ndarray
    log_densities: np.ndarray
    neighborhood_ranges: np.ndarray

    @property
    def log_areas(self) -> np.ndarray:
        return np.log(self.widths.prod(axis=1))


def _to_sky_positions(priors: PriorDict, quantiles: np.ndarray) -> np.ndarray:
    return np.column_stack([priors["longitude"].rescale(quantiles[:, 0]), priors["latitude"].rescale(quantiles[:, 1])])


def _compute_softened_log_prior(prior: Prior, values: np.ndarray, tail_widths: np.ndarray) -> np.ndarray:
    """Return the log-prior with power-law tails, since a cell whose center is outside the prior may extend inside."""
    clipped = values.clip(*prior.rescale(np.array([1e-6, 1 - 1e-6])))
    return prior.ln_prob(clipped) - 4 * np.log1p(((values - clipped) / tail_widths) ** 2)


def _compute_log_densities(
    linearized: LinearizedLikelihood, priors: PriorDict, centers: np.ndarray, widths: np.ndarray
) -> np.ndarray:
    """Return the approximate marginal log-posterior at the cells' `centers`, up to a constant."""
    sky_positions = _to_sky_positions(priors, centers)
    conditional = linearized.condition_on_sky(sky_positions)
    transform = conditional.transform
    overlaps = conditional.compute_overlaps(transform.mean_offsets)
    log_prior_mass, distances, relative_errors = estimate_amplitude_integral(conditional.gram_matrices, overlaps)
    merger_times = linearized.compute_merger_times(sky_positions, transform)

    # Each tail allows for three standard deviations, and for the variation across the cell.
    distance_tails = 3 * distances * (relative_errors + 6 * widths[:, 0])
    time_tails = 3 * np.linalg.norm(transform.cholesky_factors[:, 4], axis=1) + _MAX_DELAY_GRADIENT * widths[:, 0]
    return (
        conditional.log_integrals
        + log_prior_mass
        + _compute_softened_log_prior(priors["luminosity_distance"], distances, distance_tails)
        + _compute_softened_log_prior(priors["coalescence_time"], merger_times / DAY, time_tails / DAY)
    )


def _build_initial_cells(linearized: LinearizedLikelihood, priors: PriorDict) -> _Cells:
    centers = (np.indices(_INITIAL_GRID_SHAPE).reshape(2, -1).T + 0.5) / _INITIAL_GRID_SHAPE
    widths = np.ones(centers.shape) / _INITIAL_GRID_SHAPE
    log_densities = _compute_log_densities(linearized, priors, centers, widths)
    return _Cells(centers, widths, log_densities, np.column_stack([log_densities, log_densities]))


def _split_cells(linearized: LinearizedLikelihood, priors: PriorDict, cells: _Cells, parents: np.ndarray) -> _Cells:
    """Return `cells` with those at the indices `parents` replaced by four children each."""
    centers = (cells.centers[parents, None] + _CHILD_OFFSETS * cells.widths[parents, None]).reshape(-1, 2)
    widths = np.repeat(cells.widths[parents] / 2, 4, axis=0)
    log_densities = _compute_log_densities(linearized, priors, centers, widths)
    neighborhoods = np.column_stack([log_densities.reshape(-1, 4), cells.log_densities[parents]])
    ranges = np.column_stack([neighborhoods.min(axis=1), neighborhoods.max(axis=1)])
    children = _Cells(centers, widths, log_densities, np.repeat(ranges, 4, axis=0))
    return _Cells(
        *(np.concatenate([np.delete(old, parents, axis=0), new]) for old, new in zip(cells, children, strict=True))
    )


def _estimate_max_log_masses(cells: _Cells) -> np.ndarray:
    """Return a heuristic upper bound on the logarithm of each cell's posterior mass.

    The Mahalanobis distance from the peak, sqrt(2 (peak - log-density)), varies about linearly with position. Within
    a cell, it is assumed to fall by no more than its range over the neighborhood.
    """
    peak = cells.neighborhood_ranges.max() + 1
    max_distances, min_distances = np.sqrt(2 * (peak - cells.neighborhood_ranges)).T
    center_distances = np.sqrt(2 * (peak - cells.log_densities))
    closest_distances = np.maximum(center_distances - (max_distances - min_distances), 0)
    return peak - closest_distances**2 / 2 + cells.log_areas


def _refine_cells(linearized: LinearizedLikelihood, priors: PriorDict, resolution: int) -> _Cells:
    cells = _build_initial_cells(linearized, priors)
    parents = np.arange(len(cells.centers))
    for _ in range(_MAX_ITERATIONS):
        cells = _split_cells(linearized, priors, cells, parents)
        max_log_masses = _estimate_max_log_masses(cells)
        log_total_mass = logsumexp(cells.log_densities + cells.log_areas)
        unresolved = np.flatnonzero(max_log_masses > log_total_mass - np.log(resolution))
        if not len(unresolved):
            break
        priorities = max_log_masses[unresolved] + cells.log_densities[unresolved] / _TIE_BREAK_SCALE
        parents = unresolved[np.argsort(-priorities, kind="stable")[:_MAX_SPLITS_PER_ITERATION]]
    return cells


@dataclass(frozen=True, kw_only=True)
class SkyMap:
    """The probabilities of the quadtree's cells.

    Attributes
    ----------
    priors : PriorDict
    centers, widths : ndarray, shape (cells, 2)
        In prior quantiles.
    probabilities : ndarray, shape (cells,)
        The approximate posterior, with small defensive components.
    tempered_probabilities : ndarray, shape (cells,)
        The same, mixed with a tempered posterior.
    best_position : ndarray, shape (1, 2)
        The (longitude, latitude) of the highest density, in radians.
    """

    priors: PriorDict
    centers: np.ndarray
    widths: np.ndarray
    probabilities: np.ndarray
    tempered_probabilities: np.ndarray
    best_position: np.ndarray

    @classmethod
    def from_likelihood(cls, linearized: LinearizedLikelihood, priors: PriorDict, resolution: int) -> Self:
        """Map the posterior of the sky position.

        Parameters
        ----------
        linearized : LinearizedLikelihood
        priors : PriorDict
        resolution : int
            A cell is split if it may hold more than 1 / `resolution` of the posterior.

        Returns
        -------
        SkyMap
        """
        cells = _refine_cells(linearized, priors, resolution)
        log_areas = cells.log_areas
        posterior = normalize_log_weights(cells.log_densities + log_areas)
        upper_bounds = normalize_log_weights(_estimate_max_log_masses(cells))
        tempered_posterior = normalize_log_weights(_TEMPERED_BETA * cells.log_densities + log_areas)
        probabilities = (1 - _UPPER_BOUND_FRACTION - _PRIOR_FRACTION) * posterior
        probabilities += _UPPER_BOUND_FRACTION * upper_bounds + _PRIOR_FRACTION * np.exp(log_areas)
        return cls(
            priors=priors,
            centers=cells.centers,
            widths=cells.widths,
            probabilities=probabilities,
            tempered_probabilities=(1 - _TEMPERED_FRACTION) * probabilities + _TEMPERED_FRACTION * tempered_posterior,
            best_position=_to_sky_positions(priors, cells.centers[[cells.log_densities.argmax()]]),
        )

    def draw_positions(self, uniform_variates: np.ndarray, *, tempered: bool) -> tuple[np.ndarray, np.ndarray]:
        """Draw sky positions.

        Parameters
        ----------
        uniform_variates : ndarray, shape (n, SKY_VARIATE_COUNT)
        tempered : bool
            Whether to use `tempered_probabilities`. Importance sampling should, since the early inspiral, which the
            map ignores, may favor its tails.

        Returns
        -------
        sky_positions : ndarray, shape (n, 2)
        log_weights : ndarray, shape (n,)
            ln(prior / proposal).
        """
        probabilities = self.tempered_probabilities if tempered else self.probabilities
        indices = np.searchsorted(np.cumsum(probabilities)[:-1], uniform_variates[:, 0])
        widths = self.widths[indices]
        quantiles = self.centers[indices] + (uniform_variates[:, 1:] - 0.5) * widths
        return _to_sky_positions(self.priors, quantiles), np.log(widths.prod(axis=1) / probabilities[indices])


def find_best_sky_position(linearized: LinearizedLikelihood, priors: PriorDict) -> np.ndarray:
    """Return the peak, shape (1, 2), of a coarse sky map of `linearized` under `priors`."""
    return SkyMap.from_likelihood(linearized, priors, _COARSE_RESOLUTION).best_position
