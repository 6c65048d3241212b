"""The inputs and the state that the sampler's steps share, and their methods for requesting evaluations."""

from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np

from flexray.sampler.mixture import Mixture
from flexray.sampler.monitor import Monitor
from flexray.sampler.problem import Space, Values
from flexray.sampler.proposal import Proposal
from flexray.sampler.settings import Settings
from flexray.sampler.stages import Stage
from flexray.sampler.state import State
from flexray.sampler.survey import draw_prior_points
from flexray.sampler.training_set import TrainingSet
from flexray.sampler.tuning import Tuning
from flexray.sampler.weights import logsumexp

if TYPE_CHECKING:  # only the process that holds the network imports torch
    from flexray.sampler.surrogate import Surrogate

__all__ = ["Context", "Stream"]

Stream = IntEnum("Stream", ["DRAW", "KDE", "TRAIN", "EXPLORE", "EVIDENCE", "MODES"], start=0)


@dataclass(frozen=True, kw_only=True)
class Context:
    """What a step may read, and the `state` that it updates. `run_sampler` documents the attributes."""

    space: Space
    settings: Settings
    tuning: Tuning
    seed: int
    surrogate: Surrogate
    state: State
    monitor: Monitor
    setup_call_count: int

    @property
    def remaining_calls(self) -> int:
        """The calls that may still be requested."""
        return max(self.settings.call_budget - self.setup_call_count - len(self.state.archive), 0)

    def create_rng(self, stream: Stream) -> np.random.Generator:
        """Return a generator that depends only on the seed, `stream` and the number of points so far."""
        return np.random.default_rng([self.seed, stream, len(self.state.archive)])

    def compute_log_density(self, proposal: Proposal, points: np.ndarray) -> np.ndarray:
        """Return the unnormalized log density of `proposal` at `points`, from the surrogate if it needs a network."""
        if proposal.rejection_filter:
            return self.surrogate.compute_log_density(proposal, points)
        return proposal.compute_log_density(points)

    def compute_log_number_densities(self, count: int, draw_count: int) -> dict[int, np.ndarray]:
        """Return ln(draws x density) at the first `count` points, by round, for the first `draw_count` draws."""
        archive = self.state.archive
        sizes = np.diff(np.minimum([*archive.starts, len(archive)], draw_count))
        return {
            index: np.log(size) + archive.get_log_density(index, count, self.compute_log_density)
            for index, size in enumerate(sizes)
            if size and archive.rounds[index].proposal
        }

    def build_training_set(self, values: Values) -> TrainingSet:
        """Return the points at which `values` has no failure."""
        archive = self.state.archive
        count = len(values.log_l)
        log_densities = self.compute_log_number_densities(count, count)
        log_density = logsumexp(np.array(list(log_densities.values())))
        log_density[~np.isin(archive.get_round_indices(count), list(log_densities))] = np.inf
        mask = ~np.isnan(values.log_l)
        return TrainingSet(archive.points[:count][mask], values.log_l[mask], log_density[mask])

    def request_prior_draws(self, count: int) -> None:
        """Request `count` Sobol points from the prior."""
        archive = self.state.archive
        with self.monitor.time_stage("draw"):
            draws = draw_prior_points(self.space, min(count, self.remaining_calls), self.create_rng(Stream.DRAW))
        archive.open_round(Stage.SURVEY, Proposal(Mixture.build_prior(self.space.periodic)))
        archive.add_points(*draws)
        self._finish_request(Stage.SURVEY, self.state.prefetch_count)

    def request_draws(self, stage: Stage, count: int, proposal: Proposal | None = None) -> None:
        """Request `count` draws in `stage`, from a new `proposal` or else from the last round's."""
        count = min(count, self.remaining_calls)
        if count == 0:
            return
        archive = self.state.archive
        if proposal:
            archive.open_round(stage, proposal)
        source = archive.rounds[-1].proposal
        assert source
        rng = self.create_rng(Stream.DRAW)
        with self.monitor.time_stage("draw"):
            if source.rejection_filter:
                archive.add_points(*self.surrogate.draw(source, count, self.space, rng))
            else:
                archive.add_points(*source.draw(count, self.space, rng))
        self._finish_request(stage, self.state.prefetch_count)

    def request_points(self, stage: Stage, points: np.ndarray, prefetch_count: int = 0) -> None:
        """Request `points` of unknown density in `stage`. The next step does not wait for the last `prefetch_count`."""
        archive = self.state.archive
        if archive.rounds[-1].proposal or archive.rounds[-1].stage != stage:
            archive.open_round(stage, None)
        archive.add_points(points[: self.remaining_calls])
        self._finish_request(stage, prefetch_count)

    def _finish_request(self, stage: Stage, prefetch_count: int) -> None:
        state = self.state
        state.stage = stage
        state.required_count = max(len(state.archive) - prefetch_count, state.required_count + 1)
