"""Sample the network with eryn's parallel-tempered ensemble. This is the only module that imports eryn."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from eryn.ensemble import EnsembleSampler

from flexray.sampler.coordinates import Coordinates
from flexray.sampler.problem import Space
from flexray.sampler.proposal import Predictor
from flexray.sampler.training_set import TrainingSet

__all__ = ["WalkerPrior", "run_ensemble", "seed_global_generator"]

_TEMPERATURE_COUNT = 4
_EXCLUDED_LOG_L = -1e300  # eryn's moves turn an infinite log-likelihood into NaN


class WalkerPrior:
    """The prior in the coordinates of a sampler's walkers.

    Neither eryn nor pocomc treats a periodic axis correctly, so each is shifted to have its boundary opposite the peak.

    Parameters
    ----------
    space : Space
    coordinates : Coordinates
    center : ndarray, shape (dimensions,)
        The position of the peak on the periodic axes.
    """

    def __init__(self, space: Space, coordinates: Coordinates, center: np.ndarray) -> None:
        self.space = space
        self.key_order = list(range(space.dimensions))  # eryn reads it
        self._coordinates = coordinates
        self._shift = np.where(space.periodic, 0.5 - center, 0.0)

    def to_walkers(self, points: np.ndarray) -> np.ndarray:
        """Return the walker coordinates of `points`, of shape (n, dimensions)."""
        return self.space.wrap_points(self._coordinates.transform(points) + self._shift)

    def to_points(self, walkers: np.ndarray) -> np.ndarray:
        """Return the points of `walkers`, of shape (n, dimensions)."""
        return self._coordinates.inverse_transform(self.space.wrap_points(walkers - self._shift))

    def logpdf(self, walkers: np.ndarray) -> np.ndarray:
        """Return the log prior density at `walkers`. eryn and pocomc require this name."""
        points = self.to_points(walkers)
        is_inside = (np.abs(walkers[:, self.space.periodic] - 0.5) < 0.5).all(axis=1) & self.space.contains(points)
        log_density = np.full(len(walkers), -np.inf)
        log_density[is_inside] = -self._coordinates.compute_log_jacobian(points[is_inside])
        return log_density


class _Ensemble(EnsembleSampler):
    def compute_log_like(self, coords: dict[str, np.ndarray], logp: np.ndarray, **_: Any) -> tuple[np.ndarray, None]:
        """Replace eryn's method, which groups the walkers with a function that numpy no longer has."""
        is_inside = np.isfinite(logp)
        log_l = np.full(logp.shape, _EXCLUDED_LOG_L)
        if is_inside.any():
            log_l[is_inside] = self.log_like_fn.f(coords["model_0"][is_inside, 0])
        return log_l, None


@contextmanager
def seed_global_generator(rng: np.random.Generator) -> Iterator[None]:
    """Seed numpy's global generator from `rng` for eryn or pocomc, and restore the user's state afterwards."""
    original_state = np.random.get_state()
    np.random.seed(rng.integers(2**32))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            yield
    finally:
        np.random.set_state(original_state)


def run_ensemble(
    predict: Predictor,
    prior: WalkerPrior,
    draws: TrainingSet,
    *,
    walker_count: int,
    step_count: int,
    thinning: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Run the ensemble at four temperatures.

    Parameters
    ----------
    predict : callable
        The log-likelihood at points of the unit cube.
    prior : WalkerPrior
    draws : TrainingSet
        The walkers start from its points.
    walker_count : int
        At each temperature.
    step_count : int
        The number of steps that are kept, after a burn-in of the same length.
    thinning : int
        The number of moves in each step.
    rng : Generator

    Returns
    -------
    betas : ndarray, shape (4,)
        The inverse temperatures, from 1 downward.
    chains : ndarray, shape (4, n, dimensions)
        Points of the unit cube.
    """
    dimensions = prior.space.dimensions
    walker_count = 2 * (min(walker_count, len(draws.points)) // 2)
    betas = (1 + 2 / np.sqrt(dimensions)) ** -np.arange(_TEMPERATURE_COUNT, dtype=float)
    # Sorting with Gumbel noise makes a weighted draw without replacement.
    keys = betas[:, None] * draws.log_l - draws.log_sampling_density + rng.gumbel(size=(len(betas), len(draws.points)))
    walkers = prior.to_walkers(draws.points)
    keys[:, np.isinf(prior.logpdf(walkers))] = -np.inf  # rounding can move a point at the edge outside
    initial_walkers = walkers[np.argsort(-keys, axis=1)[:, :walker_count], None]
    with seed_global_generator(rng):
        sampler = _Ensemble(
            walker_count,
            dimensions,
            lambda walkers: predict(prior.to_points(walkers)),
            {"model_0": prior},
            tempering_kwargs={"betas": betas, "adaptive": False},
            vectorize=True,
        )
        states = sampler.sample(
            initial_walkers, 2 * step_count, thin_by=thinning, store=False, skip_initial_state_check=True
        )
        chains = np.array([state.branches["model_0"].coords[:, :, 0].copy() for state in states])
    points = prior.to_points(chains[step_count:].swapaxes(0, 1).reshape(-1, dimensions))
    return betas, points.reshape(len(betas), -1, dimensions)
