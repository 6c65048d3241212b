"""The record of every requested point, in order, with the round that generated it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from flexray.sampler.proposal import Proposal
from flexray.sampler.stages import Stage

__all__ = ["Archive", "DensityFunction", "Round"]

type DensityFunction = Callable[[Proposal, np.ndarray], np.ndarray]


@dataclass
class Round:
    """Consecutive points from one source.

    Attributes
    ----------
    stage : Stage
    start : int
        The index of its first point.
    proposal : Proposal or None
        None if the points have no known density, as with an optimizer's.
    log_densities : ndarray, shape (n,)
        Caches the proposal's unnormalized density at the first n points of the archive.
    """

    stage: Stage
    start: int
    proposal: Proposal | None
    log_densities: np.ndarray = field(default_factory=lambda: np.empty(0))

    @property
    def is_adaptive(self) -> bool:
        """Whether its points are draws from a proposal other than the prior."""
        return self.proposal is not None and self.stage != Stage.SURVEY


@dataclass
class Archive:
    """The `points`, of shape (n, dimensions), and the `rounds` that partition them."""

    points: np.ndarray
    rounds: list[Round] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.points)

    @property
    def starts(self) -> list[int]:
        """The index of each round's first point."""
        return [round_.start for round_ in self.rounds]

    @property
    def prior(self) -> Proposal:
        """The first survey's proposal, whose acceptance measures the volume that the constraints allow."""
        assert self.rounds[0].proposal
        return self.rounds[0].proposal

    def open_round(self, stage: Stage, proposal: Proposal | None) -> None:
        """Attribute the points that are added from now on to `proposal`, in `stage`."""
        fresh_proposal = proposal and replace(proposal, acceptance_moments=np.zeros(3))
        self.rounds.append(Round(stage, len(self), fresh_proposal))

    def add_points(self, points: np.ndarray, acceptance_moments: np.ndarray | None = None) -> None:
        """Append `points` to the last round, and replace its proposal's `acceptance_moments` if they are given."""
        last = self.rounds[-1]
        if last.proposal and acceptance_moments is not None:
            last.proposal = replace(last.proposal, acceptance_moments=acceptance_moments)
        self.points = np.concatenate([self.points, points])

    def get_round_indices(self, count: int) -> np.ndarray:
        """Return the index of the round of each of the first `count` points."""
        return np.searchsorted(self.starts, np.arange(count), side="right") - 1

    def get_stage_mask(self, stage: Stage, count: int) -> np.ndarray:
        """Return which of the first `count` points were requested in `stage`."""
        return np.array([round_.stage == stage for round_ in self.rounds], bool)[self.get_round_indices(count)]

    def count_points(self, *stages: Stage) -> int:
        """Return the number of points that were requested in any of `stages`."""
        sizes = np.diff([*self.starts, len(self)])
        return int(sum(size for round_, size in zip(self.rounds, sizes, strict=True) if round_.stage in stages))

    def get_log_density(self, round_index: int, count: int, compute_density: DensityFunction) -> np.ndarray:
        """Return the normalized log density of the proposal of `round_index` at the first `count` points."""
        round_ = self.rounds[round_index]
        assert round_.proposal
        if len(round_.log_densities) < count:
            new_points = self.points[len(round_.log_densities) : count]
            round_.log_densities = np.append(round_.log_densities, compute_density(round_.proposal, new_points))
        return round_.log_densities[:count] - round_.proposal.log_acceptance
