"""The ways to build the first training set. Each call requests more points, or returns True if the set is complete."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from flexray.sampler import evolution
from flexray.sampler.annealing import build_kde_proposal, compute_annealing_weights
from flexray.sampler.context import Context, Stream
from flexray.sampler.problem import Values
from flexray.sampler.stages import Stage
from flexray.sampler.training_set import TrainingSet
from flexray.sampler.weights import temper_log_weights

__all__ = ["Evolution", "Initializer", "TemperatureLadder", "WarmStartTest", "anneal", "has_similar_shape"]

type Initializer = Callable[[Context, Values], bool]

_ROUND_SIZE_PER_EFFECTIVE_SAMPLE = 4
_MIN_KDE_POINTS_PER_DIMENSION = 20  # a component's covariance needs neighbors, whatever the temperature
_SEEDED_BETA = 0.5  # of a KDE of an evolved population, or of another posterior; annealing continues from it


def _request_kde_round(context: Context, points: np.ndarray, log_w: np.ndarray, beta: float) -> None:
    state = context.state
    state.beta = beta
    with context.monitor.time_stage("anneal"):
        proposal = build_kde_proposal(points, log_w, context.space, context.create_rng(Stream.KDE))
    context.monitor.report_annealing(state)
    size = max(context.tuning.get_round_size(context.space.dimensions), state.prefetch_count)
    context.request_draws(Stage.INITIALIZE, size, proposal)


def _build_draws(context: Context, values: Values) -> TrainingSet:
    with context.monitor.time_stage("anneal"):
        return context.build_training_set(values).select_draws()


def anneal(context: Context, values: Values) -> bool:
    """Draw from a weighted KDE at the lowest temperature that the `values` in `context` support, until that is 1."""
    state = context.state
    tuning = context.tuning
    draws = _build_draws(context, values)
    target_ess = tuning.get_round_size(context.space.dimensions) / _ROUND_SIZE_PER_EFFECTIVE_SAMPLE
    log_w, beta = compute_annealing_weights(draws, target_ess, tuning.min_cooling_ratio * state.beta)
    round_count = sum(round_.stage in (Stage.INITIALIZE, Stage.LAPLACE) for round_ in state.archive.rounds)
    if (beta == 1 and round_count) or round_count >= tuning.max_annealing_rounds:
        return True
    _request_kde_round(context, draws.points, log_w, beta)
    return False


@dataclass(frozen=True)
class TemperatureLadder:
    """The paper's annealed KDE, with weights L^beta.

    Attributes
    ----------
    size : int
        The points of the first training set.
    max_temperature, min_temperature : float
        The ends of a geometric ladder.
    """

    size: int
    max_temperature: float
    min_temperature: float

    def __call__(self, context: Context, values: Values) -> bool:
        """Request the next rung in `context`, given its `values`."""
        count = len(context.state.archive)
        if count >= self.size:
            return True
        draws = _build_draws(context, values)
        progress = min((count + context.tuning.get_round_size(context.space.dimensions)) / self.size, 1)
        beta = 1 / (self.max_temperature ** (1 - progress) * self.min_temperature**progress)
        log_w = temper_log_weights(beta * draws.log_l, _MIN_KDE_POINTS_PER_DIMENSION * context.space.dimensions)
        _request_kde_round(context, draws.points, log_w, beta)
        return False


@dataclass(frozen=True)
class Evolution:
    """Differential evolution of a population of `size`, for at most `max_calls`. Annealing then continues from it."""

    size: int
    max_calls: int

    def __call__(self, context: Context, values: Values) -> bool:
        """Request the next generation in `context`, given its `values`."""
        state = context.state
        if state.beta > 0:
            return anneal(context, values)
        points = state.archive.points
        has_converged = evolution.has_converged(values.log_l, self.size, context.space.dimensions)
        if has_converged or len(points) >= self.max_calls:
            members, _ = evolution.select_population(values.log_l, self.size)
            _request_kde_round(context, points[members], np.zeros(self.size), _SEEDED_BETA)
            return False
        count = max(self.size, state.prefetch_count)
        rng = context.create_rng(Stream.KDE)
        trials = evolution.draw_trials(points, values.log_l, self.size, count, context.space, rng)
        context.request_points(Stage.INITIALIZE, trials, state.prefetch_count)
        return False


def has_similar_shape(log_l: np.ndarray, predicted: np.ndarray, survey_size: int, dimensions: int) -> bool:
    """Return whether another run's network predicts this likelihood's peak, and lacks none of its modes.

    Parameters
    ----------
    log_l, predicted : ndarray, shape (n,)
        The true and the predicted log-likelihoods.
    survey_size : int
        The number of leading points that are draws from the prior. A mode must rise well above them, since the network
        is unreliable at lower likelihoods.
    dimensions : int
    """
    depths = np.nanmax(log_l) - np.where(np.isnan(log_l), -np.inf, log_l)
    predicted_depths = predicted.max() - predicted
    survey_depth = np.percentile(depths[:survey_size], 5, method="lower")
    tolerance = 4 + dimensions
    is_in_new_mode = depths < 0.5 * np.minimum(predicted_depths, survey_depth) - tolerance
    return bool(not is_in_new_mode.any() and np.median(depths[predicted_depths < tolerance]) < tolerance)


@dataclass(frozen=True)
class WarmStartTest:
    """Tests another run's network on its own draws. Without one, or if it does not fit, `fallback` is used.

    If the other run had other parameters, a KDE of its posterior precedes `fallback`.
    """

    fallback: Initializer

    def __call__(self, context: Context, values: Values) -> bool:
        """Request the draws in `context`, or judge their `values`."""
        state = context.state
        if (points := state.start_points) is not None:
            state.start_points = None
            _request_kde_round(context, points, np.zeros(len(points)), _SEEDED_BETA)
            return False
        if state.warm_start is None or state.beta > 0:
            return self.fallback(context, values)
        if state.network is None:
            self._request_draws(context)
            return False
        # Where the earlier run has no points, the network's cap lies far too low, which would pass for a new mode.
        points = state.archive.points[: len(values.log_l)]
        uncapped = context.surrogate.predict(replace(state.network, min_depths=np.full(1, -np.inf)), points)
        predicted = np.minimum(uncapped, context.surrogate.predict(state.network, points).max())
        survey_size = state.archive.count_points(Stage.SURVEY)
        is_similar = has_similar_shape(values.log_l, predicted, survey_size, context.space.dimensions)
        context.monitor.report_warm_start(is_similar, state.warm_start.covers)
        if is_similar:
            return state.warm_start.covers or anneal(context, values)
        state.warm_start = None
        state.network = None
        return False

    @staticmethod
    def _request_draws(context: Context) -> None:
        state = context.state
        warm_start = state.warm_start
        assert warm_start
        network = warm_start.network
        if not (network and warm_start.same_prior):
            with context.monitor.time_stage("train"):
                rng = context.create_rng(Stream.TRAIN)
                network = context.surrogate.train(
                    warm_start.training_set, context.space, network, None, [], context.tuning, rng
                )
        state.network = network
        with context.monitor.time_stage("explore"):
            proposals = context.surrogate.build_proposals(
                network, context.space, warm_start.training_set, context.tuning, context.create_rng(Stream.EXPLORE)
            )
        size = max(context.tuning.get_pilot_size(context.space.dimensions) // 2, state.prefetch_count)
        for proposal in proposals.tempered, proposals.posterior:
            context.request_draws(Stage.INITIALIZE, size, proposal)
