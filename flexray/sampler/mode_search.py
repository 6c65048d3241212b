"""The mode search: local optimizations from prior draws, and a Laplace approximation at each distinct maximum."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, Self

import numpy as np
from scipy.stats import median_abs_deviation

from flexray.sampler.laplace import Optimum, build_hessian_stencil, fit_optimum
from flexray.sampler.optimization import Optimizers
from flexray.sampler.problem import Space
from flexray.sampler.weights import logsumexp

__all__ = ["Candidates", "ModeSearch", "Phase", "classify_survey", "select_starts"]

_MIN_GAIN = 0.03  # nats in two iterations, below which an optimization has converged
_MIN_GAIN_FRACTION = 0.02  # of its distance from relevance, below which it is too slow to arrive
_MAX_ITERATIONS_PER_DIMENSION = 20
_RELEVANT_NATS = 10.0  # a maximum whose rough mass is further below the largest gets no Laplace approximation
_TOLERANCE_NATS = 2.0
_RELATIVE_TOLERANCE = 0.02  # of the depth
_OUTLIER_DEVIATIONS = 3.0
_RESIDUAL_SCALE = 15.0  # nats; residuals are absolute at smaller depths, and relative at larger ones


class Phase(StrEnum):
    """What the requested points of a mode search are for. The values are stored in checkpoints."""

    IDLE = "idle"
    GRADIENT = "gradient"
    LINE_SEARCH = "line_search"
    HESSIAN = "hessian"


@dataclass
class ModeSearch:
    """The state of the search.

    Attributes
    ----------
    optimizers : Optimizers
        The running optimizations.
    finished : Optimizers
        All that have ended.
    origins : ndarray of int, shape (starts,)
        The archive index of the point at which each start began.
    requested : ndarray, shape (n, dimensions)
        The points whose values the next step needs.
    first_index : int
        Their position in the archive.
    phase : Phase
    iteration_count : int
        Of the running optimizations.
    examined : ndarray of int
        The indices in `finished` at which a Laplace approximation has been fitted, in the order of `optima`.
    optima : list of Optimum
    sampled_count : int
        The number of leading `optima` that have been drawn from.
    predictions : ndarray, shape (m,)
        For the first m points of the archive, the ln L that the network predicted before it was trained on them, or
        NaN.
    """

    optimizers: Optimizers
    finished: Optimizers
    requested: np.ndarray
    origins: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    first_index: int = 0
    phase: Phase = Phase.IDLE
    iteration_count: int = 0
    examined: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    optima: list[Optimum] = field(default_factory=list)
    sampled_count: int = 0
    predictions: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def build_empty(cls, dimensions: int) -> Self:
        """Return the state before the first start, in a space of `dimensions`."""
        no_points = np.empty((0, dimensions))
        no_optimizers = Optimizers.start(no_points, np.empty(0))
        return cls(optimizers=no_optimizers, finished=no_optimizers, requested=no_points)

    @property
    def miss_fraction(self) -> float:
        """The fraction of the finished starts that are far below the best, both in ln L and in mass."""
        is_miss = self.finished.log_l < self.finished.log_l.max() - _RELEVANT_NATS
        log_masses = _estimate_log_masses(self.finished)
        return float((is_miss & (log_masses < log_masses.max() - _RELEVANT_NATS)).mean())

    def begin(self, origins: np.ndarray, points: np.ndarray, log_l: np.ndarray, space: Space) -> None:
        """Start optimizations in `space` at the archive indices `origins`, given all `points` and their `log_l`."""
        self.origins = np.append(self.origins, origins)
        self.optimizers = Optimizers.start(points[origins], log_l[origins])
        self.iteration_count = 0
        self._begin_iteration(space)

    def advance(self, log_l: np.ndarray, space: Space) -> None:
        """Take the values `log_l` of the requested points, and request the next ones in `space`, if any."""
        count = len(self.optimizers)
        dimensions = space.dimensions
        if self.phase == Phase.GRADIENT:
            stencil = self.requested.reshape(count, 2, dimensions, dimensions)
            self.optimizers = self.optimizers.update_model(stencil, log_l.reshape(count, 2, dimensions), space)
            self._request(Phase.LINE_SEARCH, self.optimizers.build_line_search(space))
        elif self.phase == Phase.LINE_SEARCH:
            trials = self.requested.reshape(count, -1, dimensions)
            self.optimizers = self.optimizers.accept_best(trials, log_l.reshape(count, -1), space)
            self.iteration_count += 1
            self._begin_iteration(space)
        else:
            index = self.examined[-1]
            self.optima.append(
                fit_optimum(self.finished.points[index], self.finished.log_l[index], self.requested, log_l, space)
            )
            self._examine_next_maximum(space)

    def _request(self, phase: Phase, points: np.ndarray) -> None:
        self.phase = phase
        self.requested = points.reshape(-1, points.shape[-1])

    def _is_at_known_optimum(self, optimizers: Optimizers, space: Space) -> np.ndarray:
        """Return which of `optimizers` lie in the typical set of a Laplace approximation that predicts their ln L."""
        is_known = np.zeros(len(optimizers), bool)
        for optimum in self.optima:
            depths = optimum.compute_depths(optimizers.points, space.periodic)
            errors = np.abs(optimum.log_peak - depths - optimizers.log_l)
            is_known |= (depths < space.dimensions / 2 + _TOLERANCE_NATS) & (errors < _TOLERANCE_NATS)
        return is_known

    def _begin_iteration(self, space: Space) -> None:
        optimizers = self.optimizers
        log_masses = _estimate_log_masses(optimizers)
        deficits = max(log_masses.max(), _estimate_log_masses(self.finished).max(initial=-np.inf)) - log_masses
        is_finished = optimizers.recent_gains < _MIN_GAIN + _MIN_GAIN_FRACTION * np.maximum(
            deficits - _RELEVANT_NATS, 0
        )
        is_finished |= self._is_at_known_optimum(optimizers, space)
        is_finished |= self.iteration_count >= _MAX_ITERATIONS_PER_DIMENSION * space.dimensions
        self.finished = self.finished.concatenate(optimizers.select(is_finished))
        self.optimizers = optimizers.select(~is_finished)
        if len(self.optimizers):
            self._request(Phase.GRADIENT, self.optimizers.build_stencil(space))
        else:
            self._examine_next_maximum(space)

    def _examine_next_maximum(self, space: Space) -> None:
        log_masses = _estimate_log_masses(self.finished)
        is_new = (log_masses > log_masses.max() - _RELEVANT_NATS) & ~self._is_at_known_optimum(self.finished, space)
        is_new[self.examined] = False
        if not is_new.any():
            self._request(Phase.IDLE, self.requested[:0])
            return
        index = np.where(is_new, log_masses, -np.inf).argmax()
        self.examined = np.append(self.examined, index)
        stencil = build_hessian_stencil(self.finished.points[index], self.finished.spacings[index], space)
        self._request(Phase.HESSIAN, stencil)


def _estimate_log_masses(optimizers: Optimizers) -> np.ndarray:
    """Return the log mass at each of `optimizers` up to a constant, since the spacings follow the local widths."""
    return optimizers.log_l + np.log(optimizers.spacings).sum(axis=1)


class Candidates(NamedTuple):
    """The prior draws at which starts could begin.

    Attributes
    ----------
    indices : ndarray of int, shape (n,)
        The archive indices of the draws whose basin is unknown.
    residuals : ndarray, shape (n,)
        How far each exceeds the likelihood that the known modes predict, or NaN if it is no outlier.
    basin_counts : ndarray of int, shape (optima,)
        The other draws, which are known to lie in the basin of each optimum.
    """

    indices: np.ndarray
    residuals: np.ndarray
    basin_counts: np.ndarray


def classify_survey(
    search: ModeSearch, indices: np.ndarray, points: np.ndarray, log_l: np.ndarray, periodic: np.ndarray
) -> Candidates:
    """Compare prior draws with the predictions of the known modes.

    If the Laplace approximations reproduce most of the draws, those need no optimization. A draw in the basin of
    another mode exceeds the prediction, however low its likelihood is.

    Parameters
    ----------
    search : ModeSearch
    indices : ndarray of int
        The archive indices of the prior draws.
    points : ndarray, shape (n, dimensions)
    log_l : ndarray, shape (n,)
        The evaluated part of the archive.
    periodic : ndarray of bool, shape (dimensions,)

    Returns
    -------
    Candidates
    """
    indices = np.setdiff1d(indices[np.isfinite(log_l[indices])], search.origins)
    basin_counts = np.zeros(len(search.optima), int)
    if not (search.optima and len(indices)):
        return Candidates(indices, np.full(len(indices), np.nan), basin_counts)
    table = np.array(
        [optimum.log_peak - optimum.compute_depths(points[indices], periodic) for optimum in search.optima]
    )
    max_log_l = np.nanmax(log_l)
    depths = max_log_l - log_l[indices]
    predicted_depths = max_log_l - logsumexp(table)
    is_explained = np.abs(predicted_depths - depths) < _TOLERANCE_NATS + _RELATIVE_TOLERANCE * depths
    if is_explained.mean() > 0.5:
        basin_counts = np.bincount(table.argmax(axis=0)[is_explained], minlength=len(search.optima))
        is_candidate = ~is_explained & (predicted_depths > depths)
    else:
        is_candidate = np.ones(len(indices), bool)
        predictions = np.pad(search.predictions, (0, len(log_l) - len(search.predictions)), constant_values=np.nan)
        predicted_depths = max_log_l - predictions[indices]
    residuals = np.arcsinh(predicted_depths / _RESIDUAL_SCALE) - np.arcsinh(depths / _RESIDUAL_SCALE)
    if (is_predicted := np.isfinite(residuals)).any():
        median = np.median(residuals[is_predicted])
        scatter = median_abs_deviation(residuals[is_predicted], scale="normal")
        residuals[residuals <= median + _OUTLIER_DEVIATIONS * scatter] = np.nan
    return Candidates(indices[is_candidate], residuals[is_candidate], basin_counts)


def select_starts(candidates: Candidates, log_l: np.ndarray, count: int, uses_residuals: bool) -> np.ndarray:
    """Return the archive indices of `count` `candidates`: the highest in `log_l`, and if `uses_residuals` in those."""
    ranks = np.argsort(np.argsort(-log_l[candidates.indices], kind="stable"))
    if uses_residuals:
        residual_ranks = np.argsort(np.argsort(-candidates.residuals, kind="stable"))
        ranks = np.where(np.isfinite(candidates.residuals), np.minimum(ranks, residual_ranks), ranks)
    return candidates.indices[np.argsort(ranks, kind="stable")[:count]]
