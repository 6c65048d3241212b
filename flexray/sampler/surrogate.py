"""All operations that need the neural network, in one object that can run in another process."""

from functools import partial

import numpy as np

from flexray.sampler.blocks import BlockMapper
from flexray.sampler.coordinates import Coordinates
from flexray.sampler.exploration import WalkerPrior, run_ensemble
from flexray.sampler.laplace import Optimum
from flexray.sampler.network import build_predictor, use_one_thread
from flexray.sampler.paper_training import train_paper_network
from flexray.sampler.problem import Space
from flexray.sampler.proposal import CycleProposals, NetworkWeights, Predictor, Proposal
from flexray.sampler.shaping import ProposalBuilder
from flexray.sampler.training import train_network
from flexray.sampler.training_set import TrainingSet
from flexray.sampler.tuning import Tuning

__all__ = ["Surrogate"]


def _get_filter_predictor(proposal: Proposal) -> Predictor | None:
    return build_predictor(proposal.rejection_filter.network) if proposal.rejection_filter else None


class Surrogate:
    """Trains and evaluates networks. It has no state: each call includes the weights that it needs.

    Parameters
    ----------
    thread_count : int, optional
        The threads that draw candidates and evaluate densities. No result depends on it.
    """

    def __init__(self, thread_count: int = 1) -> None:
        self._mapper = BlockMapper(thread_count)

    def predict(self, network: NetworkWeights, points: np.ndarray) -> np.ndarray:
        """Return the log-likelihoods, of shape (n,), that `network` predicts at `points` of shape (n, dimensions)."""
        return build_predictor(network)(points)

    @use_one_thread()
    def train(
        self,
        training_set: TrainingSet,
        space: Space,
        previous: NetworkWeights | None,
        warm_start_set: TrainingSet | None,
        optima: list[Optimum],
        tuning: Tuning,
        rng: np.random.Generator,
    ) -> NetworkWeights:
        """Train a network of the architecture in `tuning`. `train_network` documents the other parameters."""
        if tuning.architecture == "paper":
            return train_paper_network(training_set, space.periodic, previous, rng)
        return train_network(training_set, space, previous, warm_start_set, optima, tuning, rng)

    @use_one_thread()
    def run_pocomc(
        self, network: NetworkWeights, space: Space, size: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Sample the network's posterior with sequential Monte Carlo.

        Parameters
        ----------
        network : NetworkWeights
        space : Space
        size : int
            The target effective sample size.
        rng : Generator

        Returns
        -------
        points : ndarray, shape (n, dimensions)
        log_w : ndarray, shape (n,)
        log_z : float
            The log evidence of the network, in nats.
        """
        from flexray.sampler.smc import run_smc  # few runs need pocomc, and it is slow to import

        prior = WalkerPrior(space, Coordinates.build_identity(space.dimensions), network.center)
        return run_smc(build_predictor(network), prior, size, rng)

    @use_one_thread()
    def run_eryn(
        self, network: NetworkWeights, space: Space, training_set: TrainingSet, size: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Sample the network's posterior with a parallel-tempered ensemble.

        Parameters
        ----------
        network : NetworkWeights
        space : Space
        training_set : TrainingSet
            The walkers start from its points.
        size : int
            The minimum number of points.
        rng : Generator

        Returns
        -------
        ndarray, shape (n, dimensions)
            The chains at temperature 1, thinned so that the points are nearly independent.
        """
        draws = training_set.select_draws()
        walker_count = min(1024, len(draws.points) - 1)
        _, chains = run_ensemble(
            build_predictor(network),
            WalkerPrior(space, network.coordinates, network.center),
            draws,
            walker_count=walker_count,
            step_count=1 + size // walker_count,
            thinning=20 * space.dimensions,
            rng=rng,
        )
        return chains[0]

    @use_one_thread()
    def build_proposals(
        self, network: NetworkWeights, space: Space, draws: TrainingSet, tuning: Tuning, rng: np.random.Generator
    ) -> CycleProposals:
        """Return the proposals of one cycle of `network`. `ProposalBuilder` documents the other parameters."""
        builder = ProposalBuilder(network, build_predictor(network), space, draws, tuning, rng, self._mapper)
        return builder.build_proposals()

    @use_one_thread()
    def draw(
        self, proposal: Proposal, count: int, space: Space, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw from a proposal, applying its rejection filter.

        Parameters
        ----------
        proposal : Proposal
        count : int
        space : Space
        rng : Generator

        Returns
        -------
        points : ndarray, shape (count, dimensions)
        acceptance_moments : ndarray, shape (3,)
            The proposal's acceptance moments, updated with these draws.
        """
        return proposal.draw(count, space, rng, _get_filter_predictor(proposal), self._mapper)

    @use_one_thread()
    def compute_log_density(self, proposal: Proposal, points: np.ndarray) -> np.ndarray:
        """Return the log density of a proposal, before normalization by its acceptance rate.

        Parameters
        ----------
        proposal : Proposal
        points : ndarray, shape (n, dimensions)

        Returns
        -------
        ndarray, shape (n,)
        """
        compute = partial(proposal.compute_log_density, predict=_get_filter_predictor(proposal))
        return self._mapper.map_points(compute, points)
