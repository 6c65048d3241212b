"""Decide how many prior draws and starts the run still needs."""

from functools import cached_property, partial

import numpy as np

from flexray.errors import InputError
from flexray.sampler.context import Context, Stream
from flexray.sampler.mode_search import Candidates, Phase, classify_survey
from flexray.sampler.modes import Mode, estimate_unseen_mass, find_modes
from flexray.sampler.problem import Values
from flexray.sampler.stages import Stage
from flexray.sampler.weighting import Weighting

__all__ = ["SearchStatus", "count_missing_initial_draws"]

_MAX_SURVEY_COUNT = 20
_MIN_ESS_FOR_MODES = 200
_MAX_SEARCH_CALLS_PER_DRAW = 1.5
_MIN_BATCH_SIZE = 6
_MIN_OPTIMUM_MASS = 1e-3  # of the posterior
_MAX_COVERED_WEIGHT = 10.0  # times the mean


def count_missing_initial_draws(context: Context, values: Values) -> int:
    """Return the prior draws that must precede the first training set, in `context` and given its `values`.

    Raises
    ------
    InputError
        If the likelihood is zero, or fails, in nearly all of the prior.
    """
    state = context.state
    tuning = context.tuning
    size = state.archive.count_points(Stage.SURVEY)
    min_size = tuning.get_survey_size(context.space.dimensions)
    if size < min_size:
        return min_size - size
    if size < len(state.archive):
        return 0
    finite = values.log_l[np.isfinite(values.log_l)]
    if len(finite) < tuning.min_finite_per_dimension * context.space.dimensions:
        if np.isnan(values.log_l).all() or len(state.archive.rounds) >= _MAX_SURVEY_COUNT:
            cause = f" The first failure was: {values.failure}" if values.failure else ""
            raise InputError(
                f"The likelihood is finite at only {len(finite)} of {len(values.log_l)} draws from the prior. "
                f"Narrow the prior to where the model is valid.{cause}"
            )
        return 2 * min_size
    full_size = context.space.survey_size or 0
    if size < full_size and not state.warm_start and finite.max() - np.median(finite) < tuning.detection_nats:
        return min(size, full_size - size)
    return 0


class SearchStatus:
    """The progress of the mode search in `context`, given its `values` and, within a cycle, their `weighting`."""

    def __init__(self, context: Context, values: Values, weighting: Weighting | None) -> None:
        self._context = context
        self._values = values
        self._weighting = weighting
        self._search = context.state.search
        self._survey_size = context.state.archive.count_points(Stage.SURVEY)
        self.is_enabled = context.space.survey_size is None and context.tuning.min_start_count > 0

    @cached_property
    def candidates(self) -> Candidates:
        """The prior draws at which starts could begin."""
        archive = self._context.state.archive
        indices = np.flatnonzero(archive.get_stage_mask(Stage.SURVEY, len(self._values.log_l)))
        return classify_survey(self._search, indices, archive.points, self._values.log_l, self._context.space.periodic)

    @property
    def start_count(self) -> int:
        """The optimizations, and the prior draws whose basin is known without one."""
        return len(self._search.finished) + int(self.candidates.basin_counts.sum())

    @cached_property
    def modes(self) -> list[Mode]:
        """The modes of the weighted sample."""
        context = self._context
        search = self._search
        network = context.state.network
        assert self._weighting
        proposal = self._weighting.last_proposal
        return find_modes(
            context.state.archive.points,
            self._values.log_l,
            self._weighting.pooled.log_w,
            endpoints=np.vstack([search.finished.points, *(optimum.center for optimum in search.optima)]),
            endpoint_log_l=np.append(search.finished.log_l, [optimum.log_peak for optimum in search.optima]),
            endpoint_counts=np.append(np.ones(len(search.finished), int), self.candidates.basin_counts),
            predict=partial(context.surrogate.predict, network) if network else proposal.compute_log_density,
            coordinates=proposal.mixture.coordinates,
            space=context.space,
            rng=context.create_rng(Stream.MODES),
        )

    @property
    def unseen_mass(self) -> float:
        """The estimate of the posterior mass in modes that no start has reached."""
        return estimate_unseen_mass(self.modes)

    @cached_property
    def has_new_optima(self) -> bool:
        """Whether a maximum that has not been drawn from holds posterior mass that the last proposal does not cover."""
        optima = self._search.optima[self._search.sampled_count :]
        if not (optima and self._weighting):
            return bool(optima)
        proposal = self._weighting.last_proposal
        log_z = self._weighting.estimate.log_z + self._context.state.archive.prior.log_acceptance
        centers = np.array([optimum.center for optimum in optima])
        log_densities = self._context.compute_log_density(proposal, centers) - proposal.log_acceptance
        return any(
            optimum.log_mass - log_z > np.log(_MIN_OPTIMUM_MASS)
            and optimum.log_peak - log_density - log_z > np.log(_MAX_COVERED_WEIGHT)
            for optimum, log_density in zip(optima, log_densities, strict=True)
        )

    @property
    def _has_modes(self) -> bool:
        """Whether the weighted sample is large enough to show its modes, and includes every known one."""
        min_ess = min(_MIN_ESS_FOR_MODES, self._context.settings.effective_samples)
        return bool(
            self._weighting and self._weighting.estimate.effective_samples >= min_ess and not self.has_new_optima
        )

    @property
    def _has_unseen_mass(self) -> bool:
        return self._has_modes and self.unseen_mass > self._context.tuning.max_unseen_mass

    @property
    def is_complete(self) -> bool:
        """Whether nothing remains that the search may do within its share of the budget."""
        if self._search.phase != Phase.IDLE:
            return False
        return not (self.has_new_optima or self.count_missing_draws() or self.count_missing_starts())

    def count_missing_draws(self) -> int:
        """Return the prior draws that the search still needs. They follow the first network, which predicts them."""
        context = self._context
        if not (self.is_enabled and self._weighting):
            return 0
        size = context.tuning.get_search_survey_size(context.space.dimensions)
        max_size = int(context.tuning.max_survey_fraction * context.settings.call_budget)
        # Once the best candidates are used up, new prior draws are cheaper than starts from poor ones.
        call_count = context.state.archive.count_points(Stage.SEARCH)
        is_exhausted = call_count > _MAX_SEARCH_CALLS_PER_DRAW * self._survey_size or not len(self.candidates.indices)
        if self._survey_size >= size and is_exhausted and self._has_unseen_mass:
            size = 2 * self._survey_size
        return max(min(size, max_size) - self._survey_size, 0)

    def count_missing_starts(self) -> int:
        """Return the size of the next batch of starts, or 0 if none is due."""
        context = self._context
        state = context.state
        tuning = context.tuning
        count = len(self._search.finished)
        if not self.is_enabled or (not self._weighting and (count or state.stage != Stage.SURVEY or state.warm_start)):
            return 0
        call_count = state.archive.count_points(Stage.SEARCH)
        if not len(self.candidates.indices) or call_count > tuning.max_search_fraction * context.settings.call_budget:
            return 0
        if not self._weighting or count < tuning.initial_start_count:
            return tuning.initial_start_count
        if count < tuning.min_start_count:
            return tuning.min_start_count - count
        if self._has_unseen_mass or (call_count < self._survey_size and self._has_unexplained_basins()):
            return max(_MIN_BATCH_SIZE, count // 6, state.prefetch_count // (2 * context.space.dimensions))
        return 0

    def _has_unexplained_basins(self) -> bool:
        """Return whether prior draws exceed the Laplace approximations, or many starts end at poor local maxima."""
        is_rugged = self._search.miss_fraction > self._context.tuning.max_miss_fraction
        return is_rugged or bool(self.candidates.basin_counts.any())
