"""The sampler's state between steps, its warm start, and its final outcome."""

from dataclasses import dataclass, field

import numpy as np

from flexray.sampler.archive import Archive
from flexray.sampler.convergence import Estimate
from flexray.sampler.mode_search import ModeSearch
from flexray.sampler.modes import Mode
from flexray.sampler.problem import Space
from flexray.sampler.proposal import NetworkWeights
from flexray.sampler.stages import Stage
from flexray.sampler.training_set import TrainingSet

__all__ = ["Outcome", "State", "WarmStart", "build_initial_state"]

_MAX_PREFETCH_COUNT = 256  # every round has this many further calls, so more would multiply a run's calls


@dataclass(frozen=True)
class WarmStart:
    """Another run's points and network. They reduce the number of calls, and never enter the importance weights.

    Attributes
    ----------
    training_set : TrainingSet
        The other run's points, in this run's unit cube.
    network : NetworkWeights or None
    same_prior : bool
        Whether the priors are equal. Otherwise the network is retrained before use.
    covers : bool
        Whether the other run's prior contains this one. If so, and the likelihoods are similar, annealing is skipped.
    """

    training_set: TrainingSet
    network: NetworkWeights | None
    same_prior: bool
    covers: bool


@dataclass
class State:
    """The sampler's state between steps. With the seed and the likelihood values, it determines every later step.

    Attributes
    ----------
    archive : Archive
        Every requested point.
    search : ModeSearch
    prefetch_count : int
        The extra points that are requested to keep the workers busy while the sampler computes its next step.
    stage : Stage
        The purpose of the last request.
    required_count : int
        The number of leading points whose values the next step requires.
    beta : float
        The inverse temperature that annealing has reached, from 0 to 1.
    is_initialized : bool
        Whether the training set reaches the peak of every known mode, so that a network can be trained.
    network : NetworkWeights or None
        The latest network.
    trained_on : list of int
        For each cycle, the number of calls that preceded its training.
    estimates : list of Estimate
        For each cycle that has been assessed, the estimate from its own draws alone.
    warm_start : WarmStart or None
    start_points : ndarray, shape (n, dimensions), or None
        Draws of a similar posterior, from which annealing is yet to begin.
    """

    archive: Archive
    search: ModeSearch
    prefetch_count: int = 0
    stage: Stage = Stage.SURVEY
    required_count: int = 0
    beta: float = 0.0
    is_initialized: bool = False
    network: NetworkWeights | None = None
    trained_on: list[int] = field(default_factory=list)
    estimates: list[Estimate] = field(default_factory=list)
    warm_start: WarmStart | None = None
    start_points: np.ndarray | None = None


def build_initial_state(
    space: Space, worker_count: int = 0, warm_start: WarmStart | None = None, start_points: np.ndarray | None = None
) -> State:
    """Return the state of a new run in `space` on `worker_count` workers, with any `warm_start` or `start_points`."""
    # Four points for each worker outlast a straggler. A few workers lose less by waiting.
    prefetch_count = min(4 * worker_count, _MAX_PREFETCH_COUNT) if worker_count > 4 else 0
    return State(
        archive=Archive(np.empty((0, space.dimensions))),
        search=ModeSearch.build_empty(space.dimensions),
        prefetch_count=prefetch_count,
        warm_start=warm_start,
        start_points=start_points,
    )


@dataclass(frozen=True)
class Outcome:
    """The weighted posterior sample of a run, with its diagnostics.

    Attributes
    ----------
    points : ndarray, shape (n, dimensions)
        The draws of all rounds that have a non-negligible weight, in the unit cube.
    log_l : ndarray, shape (n,)
        Their log-likelihoods.
    payload : ndarray, shape (n, payload_size)
    log_w : ndarray, shape (n,)
        Their log importance weights. Their sum is the evidence.
    estimate : Estimate
        From those weights.
    modes : list of Mode
        Empty if the run ended before its first cycle.
    start_count : int
        The starts of the mode search, including prior draws whose basin was known without optimization.
    unseen_mass : float or None
        The search's estimate of the posterior mass in other modes. None if there was no search.
    failed_checks : list of str
        A message for each convergence check that failed, with no final period.
    calls, failed_calls : int
        The sampler's likelihood calls, and how many of them failed.
    failure : str
        The message of the first failed call, or "" if there was none.
    state : State
    training_set : TrainingSet
        Every point whose call did not fail.
    network_log_z : float or None
        The log evidence of the network alone. Only the paper preset computes it.
    """

    points: np.ndarray
    log_l: np.ndarray
    payload: np.ndarray
    log_w: np.ndarray
    estimate: Estimate
    modes: list[Mode]
    start_count: int
    unseen_mass: float | None
    failed_checks: list[str]
    calls: int
    failed_calls: int
    failure: str
    state: State
    training_set: TrainingSet
    network_log_z: float | None

    @property
    def converged(self) -> bool:
        """Whether every convergence check passed."""
        return not self.failed_checks
