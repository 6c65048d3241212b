"""Differential evolution (Storn and Price 1997), an alternative to annealing for the first training set.

Point i of the archive competes for population index i modulo the population size, so the archive is the only state.
"""

import numpy as np

from flexray.sampler.problem import Space, wrap

__all__ = ["draw_trials", "has_converged", "select_population"]

_CROSSOVER_PROBABILITY = 0.9
_ELITE_FRACTION = 0.3  # of the population, toward which the others move


def select_population(log_l: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the archive index and the ln L of each of the `size` members, given every point's `log_l`."""
    table = np.pad(np.nan_to_num(log_l, nan=-np.inf, neginf=-np.inf), (0, -len(log_l) % size), constant_values=-np.inf)
    members = table.reshape(-1, size).argmax(axis=0) * size + np.arange(size)
    return np.minimum(members, len(log_l) - 1), table[members]


def has_converged(log_l: np.ndarray, size: int, dimensions: int) -> bool:
    """Return whether a population of `size` is as close to the peak of `log_l` as posterior draws in `dimensions`."""
    _, values = select_population(log_l, size)
    return bool(np.median(values) > values.max() - dimensions / 2)


def draw_trials(
    points: np.ndarray, log_l: np.ndarray, size: int, count: int, space: Space, rng: np.random.Generator
) -> np.ndarray:
    """Draw trial points by the current-to-best scheme with binomial crossover.

    Parameters
    ----------
    points : ndarray, shape (n, dimensions)
        The whole archive.
    log_l : ndarray, shape (m,)
        The values of its first m points.
    size : int
        The size of the population.
    count : int
    space : Space
    rng : Generator

    Returns
    -------
    ndarray, shape (count, dimensions)
    """
    members, values = select_population(log_l, size)
    population = points[members]
    elite = np.argsort(-values)[: int(_ELITE_FRACTION * size)]
    trials = np.empty((count, space.dimensions))
    missing = np.arange(count)
    while len(missing):
        parents = population[(len(points) + missing) % size]
        leaders = population[rng.choice(elite, len(missing))]
        first, second = population[rng.integers(size, size=(2, len(missing)))]
        steps = wrap(leaders - parents, space.periodic) + wrap(first - second, space.periodic)
        steps *= rng.uniform(0.4, 1.0, (len(missing), 1)) * (rng.random(steps.shape) < _CROSSOVER_PROBABILITY)
        trials[missing] = space.wrap_points(parents + steps)
        missing = missing[~space.contains(trials[missing])]
    return trials
