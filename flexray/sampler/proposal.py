"""Proposals with a known density: a Gaussian mixture, optionally followed by rejection sampling with the network."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from flexray.sampler.blocks import BLOCK_SIZE, BlockMapper
from flexray.sampler.coordinates import Coordinates
from flexray.sampler.mixture import Mixture
from flexray.sampler.problem import FeatureMap, Space

__all__ = ["CycleProposals", "Exclusion", "NetworkWeights", "Predictor", "Proposal", "RejectionFilter"]

type Predictor = Callable[[np.ndarray], np.ndarray]

_MAX_BLOCK_COUNT = 64  # that are drawn before the acceptance is estimated again


@dataclass(frozen=True)
class NetworkWeights:
    """A trained network as plain arrays. `flexray.sampler.network.ResNet` evaluates it.

    Attributes
    ----------
    layers : ndarray, shape (layers, width + 1, width)
    coordinates : Coordinates
    center : ndarray, shape (dimensions,)
    whitening : ndarray, shape (dimensions, dimensions)
        With `center`, it standardizes the coordinates of the tempered posterior.
    periodic : ndarray of bool, shape (dimensions,)
    level, scale : float
        The offset and the scale of the output, in nats.
    plain : bool
        Whether the network has the paper's architecture.
    min_depths : ndarray, shape (shells,)
        The least depth below `level` that the network may predict, in each shell about `center`.
    feature_map : FeatureMap or None
    laplace_mixture : Mixture or None
        The Laplace approximations at the known maxima. Their density is an input, which resolves each of several modes.
    """

    layers: np.ndarray
    coordinates: Coordinates
    center: np.ndarray
    whitening: np.ndarray
    periodic: np.ndarray
    level: float
    scale: float
    plain: bool = False
    min_depths: np.ndarray = field(default_factory=lambda: np.full(1, -np.inf))
    feature_map: FeatureMap | None = None
    laplace_mixture: Mixture | None = None


@dataclass(frozen=True)
class Exclusion:
    """A factor that flattens a target within its bulk: 1 / (1 + q / e^`level`), for the density q of `mixture`."""

    mixture: Mixture
    level: float

    def compute_log_factor(self, points: np.ndarray) -> np.ndarray:
        """Return the logarithm of the factor at `points`."""
        return -np.logaddexp(0, self.mixture.compute_log_density(points) - self.level)


@dataclass(frozen=True)
class RejectionFilter:
    """Accepts a draw of density q with the probability L^beta / (q e^ceiling), clipped to [e^floor, 1].

    L is the likelihood that `network` predicts. If there is an `exclusion`, its factor multiplies L^beta.
    """

    network: NetworkWeights
    beta: float
    ceiling: float
    floor: float
    exclusion: Exclusion | None = None

    def compute_log_probability(self, points: np.ndarray, predict: Predictor, log_q: np.ndarray) -> np.ndarray:
        """Return the log acceptance probability at `points`, from the network's `predict` and the mixture's `log_q`."""
        log_target = self.beta * predict(points)
        if self.exclusion:
            log_target = log_target + self.exclusion.compute_log_factor(points)
        return np.clip(log_target - log_q - self.ceiling, self.floor, 0)


@dataclass(frozen=True)
class Proposal:
    """The draws of `mixture` that lie within the prior and pass `rejection_filter`.

    Attributes
    ----------
    mixture : Mixture
    rejection_filter : RejectionFilter or None
    acceptance_moments : ndarray, shape (3,)
        The sums of the powers 0, 1 and 2 of the acceptance probability, over all candidates so far.
    """

    mixture: Mixture
    rejection_filter: RejectionFilter | None = None
    acceptance_moments: np.ndarray = field(default_factory=lambda: np.zeros(3))

    @property
    def log_acceptance(self) -> float:
        """The log of the mean acceptance probability, which normalizes `compute_log_density`."""
        return float(np.log(self.acceptance_moments[1] / self.acceptance_moments[0]))

    @property
    def log_acceptance_variance(self) -> float:
        """The Monte Carlo variance of `log_acceptance`."""
        count, total, squared_total = self.acceptance_moments
        return max(float(squared_total / total**2 - 1 / count), 0.0)

    def compute_log_density(self, points: np.ndarray, predict: Predictor | None = None) -> np.ndarray:
        """Return the log density of accepted draws per candidate, at `points`. `predict` is the filter's network."""
        log_q = self.mixture.compute_log_density(points)
        if self.rejection_filter and predict:
            return log_q + self.rejection_filter.compute_log_probability(points, predict, log_q)
        return log_q

    def _draw_block(
        self, rng: np.random.Generator, *, space: Space, predict: Predictor | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the accepted points among `BLOCK_SIZE` candidates, and the candidates' acceptance moments."""
        points, is_valid = self.mixture.draw(BLOCK_SIZE, rng)
        points = points[is_valid & space.contains(points)]
        probabilities = np.ones(len(points))
        if self.rejection_filter and predict:
            log_q = self.mixture.compute_log_density(points)
            probabilities = np.exp(self.rejection_filter.compute_log_probability(points, predict, log_q))
        moments = np.array([BLOCK_SIZE, probabilities.sum(), np.square(probabilities).sum()])
        return points[rng.random(len(points)) < probabilities], moments

    def draw(
        self,
        count: int,
        space: Space,
        rng: np.random.Generator,
        predict: Predictor | None = None,
        mapper: BlockMapper | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw points.

        Parameters
        ----------
        count : int
        space : Space
        rng : Generator
        predict : callable, optional
            The network of `rejection_filter`.
        mapper : BlockMapper, optional
            Provides threads.

        Returns
        -------
        points : ndarray, shape (count, dimensions)
        acceptance_moments : ndarray, shape (3,)
            Updated with these candidates.
        """
        draw_block = partial(self._draw_block, space=space, predict=predict)
        blocks = []
        moments = self.acceptance_moments.copy()
        missing_count = count
        while missing_count > 0:
            block_count = np.clip(missing_count * moments[0] / (moments[1] + 1) / BLOCK_SIZE, 1, _MAX_BLOCK_COUNT)
            for points, block_moments in (mapper or BlockMapper()).map_items(draw_block, rng.spawn(round(block_count))):
                blocks.append(points)
                moments += block_moments
                missing_count -= len(points)
        return np.concatenate(blocks)[:count], moments


class CycleProposals(NamedTuple):
    """A cycle's proposal for the `posterior`, and those that test its margins, its `tails` and other modes."""

    posterior: Proposal
    tempered: Proposal
    tails: Proposal
    mode_jump: Proposal
