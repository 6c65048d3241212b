"""Quasi-random draws from the prior."""

import numpy as np
from scipy.stats import qmc

from flexray.errors import InputError
from flexray.sampler.problem import Space

__all__ = ["draw_prior_points"]

_MAX_CANDIDATE_COUNT = 2**22
_MAX_VOLUME_VARIANCE = 0.003**2  # of the logarithm of the allowed volume


def draw_prior_points(space: Space, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw Sobol points from the prior.

    Parameters
    ----------
    space : Space
    count : int
    rng : Generator

    Returns
    -------
    points : ndarray, shape (count, dimensions)
        Points that satisfy the constraints.
    acceptance_moments : ndarray, shape (3,)
        As in `Proposal`. They estimate the volume that the constraints allow.
    """
    sobol = qmc.Sobol(space.dimensions, seed=rng, bits=52)
    points = np.empty((0, space.dimensions))
    candidate_count = allowed_count = 0
    while len(points) < count or (
        1 / allowed_count - 1 / candidate_count > _MAX_VOLUME_VARIANCE and candidate_count < _MAX_CANDIDATE_COUNT
    ):
        if candidate_count >= _MAX_CANDIDATE_COUNT and allowed_count < candidate_count // 10_000:
            raise InputError(
                f"The constraints allow only {allowed_count} of {candidate_count} draws from the prior. "
                "Check that they can be met, and narrow the sampled ranges to the region that they allow."
            )
        candidates = sobol.random(min(max(candidate_count, 1024), 2**16))
        allowed = candidates[space.contains(candidates)]
        candidate_count = sobol.num_generated
        allowed_count += len(allowed)
        points = np.concatenate([points, allowed])[:count]
    return points, np.array([candidate_count, allowed_count, allowed_count], dtype=float)
