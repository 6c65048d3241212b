"""Sample the network with pocomc's sequential Monte Carlo. This is the only module that imports pocomc."""

import numpy as np
import torch
from pocomc import Sampler

from flexray.sampler.exploration import WalkerPrior, seed_global_generator
from flexray.sampler.proposal import Predictor
from flexray.sampler.survey import draw_prior_points

__all__ = ["run_smc"]


class _Prior:
    """The interface that pocomc requires. Its evidence is correct only if `rvs` obeys the constraints."""

    def __init__(self, prior: WalkerPrior, rng: np.random.Generator) -> None:
        self.dim = prior.space.dimensions
        self.bounds = np.tile([0.0, 1.0], (self.dim, 1))
        self.logpdf = prior.logpdf
        self._prior = prior
        self._rng = rng

    def rvs(self, size: int) -> np.ndarray:
        points, _ = draw_prior_points(self._prior.space, size, self._rng)
        return self._prior.to_walkers(self._rng.permutation(points))


def run_smc(
    predict: Predictor, prior: WalkerPrior, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """Sample the log-likelihood `predict` under `prior`, whose walkers must fill the unit cube.

    Return points with an effective sample size of `size`, their log weights, and the log evidence. pocomc's flow is
    not used: training it takes far longer than the network calls that it would save.
    """
    with seed_global_generator(rng), torch.random.fork_rng():
        sampler = Sampler(
            _Prior(prior, rng),
            lambda walkers: predict(prior.to_points(walkers)),
            vectorize=True,
            precondition=False,
            n_effective=2048,
            n_active=1024,
            pytorch_threads=None,
        )
        sampler.run(n_total=size, progress=False)
        walkers, weights, _, _ = sampler.posterior(trim_importance_weights=False)
        log_z, _ = sampler.evidence()
    mask = weights > 0
    return prior.to_points(walkers[mask]), np.log(weights[mask]), float(log_z)
