"""Independent local optimizations that advance in lockstep, so that each step is one batch of likelihood calls.

The method is BFGS with a parallel line search. Its central differences span about a standard deviation of the local
posterior, as in implicit filtering (Kelley 2011), so that noise and small steps in the likelihood do not mislead it.
"""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from flexray.sampler.problem import Space, wrap

__all__ = ["PRIOR_PRECISION", "Optimizers", "build_stencil", "compute_derivatives", "is_at_face", "move_within_prior"]

PRIOR_PRECISION = 12.0  # the inverse variance of the uniform distribution on [0, 1]

_INITIAL_SPACING = 0.02
_MAX_SPACING = 0.2
_MAX_SPACING_RATIO = 4.0  # between consecutive iterations
_TARGET_SECOND_DIFFERENCE = 2.5  # nats
_MAX_INITIAL_STEP = 0.3  # on each axis
_LINE_SEARCH_FACTORS = np.array([0.15, 0.45, 1.0, 2.2])
_HISTORY_LENGTH = 2  # the iterations over which progress is measured
_STALL_NATS = 1.0
_REFINEMENT = 0.1
_EDGE_MARGIN = 1e-9
_MAX_HALVINGS = 40


def move_within_prior(origins: np.ndarray, offsets: np.ndarray, space: Space) -> np.ndarray:
    """Return `origins` + `offsets`, clipped to the cube. An offset is halved until the constraints of `space` allow it.

    The arrays broadcast to the shape (..., dimensions), and `origins` must be allowed.
    """
    origins, offsets = (np.array(array) for array in np.broadcast_arrays(origins, offsets))
    points = origins.copy()
    is_pending = np.ones(origins.shape[:-1], bool)
    for _ in range(_MAX_HALVINGS):
        trials = space.wrap_points(origins[is_pending] + offsets[is_pending]).clip(_EDGE_MARGIN, 1 - _EDGE_MARGIN)
        is_allowed = space.contains(trials)
        points[is_pending] = np.where(is_allowed[:, None], trials, origins[is_pending])
        is_pending[is_pending] = ~is_allowed
        if not is_pending.any():
            break
        offsets /= 2
    return points


def is_at_face(points: np.ndarray, gradients: np.ndarray, periodic: np.ndarray) -> np.ndarray:
    """Return which coordinates of `points` are not `periodic`, and lie at a face toward which `gradients` point."""
    return ~periodic & (np.where(gradients > 0, 1 - points, points) < 2 * _EDGE_MARGIN)


def build_stencil(centers: np.ndarray, spacings: np.ndarray, space: Space) -> np.ndarray:
    """Return two points along each axis: on both sides of a center, or on one side at the edge of the prior.

    Parameters
    ----------
    centers, spacings : ndarray, shape (n, dimensions)
    space : Space

    Returns
    -------
    ndarray, shape (n, 2, dimensions, dimensions)
        The last index is the coordinate.
    """
    dimensions = space.dimensions
    origins = centers[:, None, None]
    offsets = np.array([1, -1])[:, None, None] * spacings[:, None, :, None] * np.eye(dimensions)
    is_allowed = space.contains(space.wrap_points(origins + offsets).reshape(-1, dimensions))
    is_allowed = is_allowed.reshape(-1, 2, dimensions, 1)
    is_reflected = ~is_allowed & is_allowed[:, ::-1]
    return move_within_prior(origins, np.where(is_reflected, -offsets / 2, offsets), space)


def compute_derivatives(
    centers: np.ndarray, center_log_l: np.ndarray, stencil: np.ndarray, log_l: np.ndarray, periodic: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a parabola along each axis.

    Parameters
    ----------
    centers : ndarray, shape (n, dimensions)
    center_log_l : ndarray, shape (n,)
    stencil : ndarray, shape (n, 2, dimensions, dimensions)
        From `build_stencil`.
    log_l : ndarray, shape (n, 2, dimensions)
        The values at `stencil`. One that is not finite counts as a steep drop.
    periodic : ndarray of bool, shape (dimensions,)

    Returns
    -------
    gradients, curvatures : ndarray, shape (n, dimensions)
        The first derivative of ln L, and minus its second derivative.
    """
    offsets = wrap(stencil - centers[:, None, None], periodic).diagonal(axis1=2, axis2=3)
    differences = np.where(np.isfinite(log_l), log_l - center_log_l[:, None, None], -4 * _TARGET_SECOND_DIFFERENCE)
    with np.errstate(divide="ignore", invalid="ignore"):  # a constraint can leave no room along an axis
        slopes = differences / offsets
        curvatures = -2 * (slopes[:, 0] - slopes[:, 1]) / (offsets[:, 0] - offsets[:, 1])
        gradients = slopes[:, 0] + curvatures * offsets[:, 0] / 2
    is_valid = np.isfinite(gradients)
    return np.where(is_valid, gradients, 0), np.where(is_valid, curvatures, 0)


@dataclass(frozen=True)
class Optimizers:
    """The state of n optimizations.

    Attributes
    ----------
    points : ndarray, shape (n, dimensions)
        The best point of each.
    history : ndarray, shape (n, 3)
        Its ln L after each of the latest iterations, the current one last.
    spacings : ndarray, shape (n, dimensions)
        The local width of the posterior along each axis, which is the step of the finite differences at first.
    refinements : ndarray, shape (n,)
        The factor on that step. It falls when progress stalls, since long steps bias the gradient on a curved ridge.
    gradients : ndarray, shape (n, dimensions)
        At the previous point.
    displacements : ndarray, shape (n, dimensions)
        From the previous point. It is zero if the inverse Hessian is to be reset.
    inverse_hessians : ndarray, shape (n, dimensions, dimensions)
        Of -ln L.
    """

    points: np.ndarray
    history: np.ndarray
    spacings: np.ndarray
    refinements: np.ndarray
    gradients: np.ndarray
    displacements: np.ndarray
    inverse_hessians: np.ndarray

    @classmethod
    def start(cls, points: np.ndarray, log_l: np.ndarray) -> Self:
        """Begin an optimization at each of `points`, of shape (n, dimensions), whose values are `log_l`."""
        history = np.full((len(points), _HISTORY_LENGTH + 1), -np.inf)
        history[:, -1] = log_l
        return cls(
            points=points,
            history=history,
            spacings=np.full(points.shape, _INITIAL_SPACING),
            refinements=np.ones(len(points)),
            gradients=np.zeros(points.shape),
            displacements=np.zeros(points.shape),
            inverse_hessians=np.zeros((*points.shape, points.shape[1])),
        )

    def __len__(self) -> int:
        return len(self.points)

    @property
    def log_l(self) -> np.ndarray:
        """The ln L of `points`."""
        return self.history[:, -1]

    @property
    def recent_gains(self) -> np.ndarray:
        """The increase of ln L over the last two iterations. It is infinite before then."""
        return self.history[:, -1] - self.history[:, 0]

    def select(self, mask: np.ndarray) -> Self:
        """Return the optimizations that `mask` selects."""
        return type(self)(*(getattr(self, field.name)[mask] for field in fields(self)))

    def concatenate(self, other: Self) -> Self:
        """Return these optimizations, followed by those of `other`."""
        names = [field.name for field in fields(self)]
        return type(self)(*(np.concatenate([getattr(self, name), getattr(other, name)]) for name in names))

    def update_model(self, stencil: np.ndarray, log_l: np.ndarray, space: Space) -> Self:
        """Update the derivatives from the values `log_l` at `stencil`, which `compute_derivatives` describes."""
        gradients, curvatures = compute_derivatives(self.points, self.log_l, stencil, log_l, space.periodic)
        is_bound = is_at_face(self.points, gradients, space.periodic)
        gradients[is_bound] = 0
        precisions = np.maximum(np.maximum(np.abs(curvatures), np.abs(gradients) / _MAX_INITIAL_STEP), PRIOR_PRECISION)
        inverse_hessians = np.eye(space.dimensions) / precisions[:, None]
        for index, (step, change) in enumerate(zip(self.displacements, self.gradients - gradients, strict=True)):
            if (curvature := step @ change) > 0:
                projection = np.eye(space.dimensions) - np.outer(step, change) / curvature
                updated = projection @ self.inverse_hessians[index] @ projection.T + np.outer(step, step) / curvature
                is_free = np.outer(~is_bound[index], ~is_bound[index])
                inverse_hessians[index][is_free] = updated[is_free]
        spacings = np.sqrt(_TARGET_SECOND_DIFFERENCE / np.maximum(np.abs(curvatures), 1e-300))
        spacings = spacings.clip(self.spacings / _MAX_SPACING_RATIO, self.spacings * _MAX_SPACING_RATIO)
        # Noise dominates the curvature over a refined step.
        spacings = np.where(self.refinements[:, None] == 1, np.minimum(spacings, _MAX_SPACING), self.spacings)
        return replace(self, spacings=spacings, gradients=gradients, inverse_hessians=inverse_hessians)

    def build_stencil(self, space: Space) -> np.ndarray:
        """Return the points of `space` for the next gradient, as `build_stencil` does."""
        return build_stencil(self.points, self.spacings * self.refinements[:, None], space)

    def build_line_search(self, space: Space) -> np.ndarray:
        """Return points of `space` along each quasi-Newton direction, with shape (n, 4, dimensions)."""
        steps = np.matvec(self.inverse_hessians, self.gradients)
        steps /= np.maximum(1, 2 * np.abs(steps).max(axis=1, keepdims=True))  # half a period at most
        return move_within_prior(self.points[:, None], _LINE_SEARCH_FACTORS[:, None] * steps[:, None], space)

    def accept_best(self, trials: np.ndarray, log_l: np.ndarray, space: Space) -> Self:
        """Move each optimization to the best of its `trials` in `space`, of shape (n, m, dimensions), by `log_l`."""
        trials = np.concatenate([self.points[:, None], trials], axis=1)
        log_l = np.column_stack([self.log_l, np.where(np.isnan(log_l), -np.inf, log_l)])
        points = trials[np.arange(len(self)), log_l.argmax(axis=1)]
        history = np.column_stack([self.history[:, 1:], log_l.max(axis=1)])
        displacements = wrap(points - self.points, space.periodic)
        has_stalled = history[:, -1] - history[:, -2] < _STALL_NATS
        refinements = np.where(has_stalled, _REFINEMENT, self.refinements)
        return replace(self, points=points, history=history, refinements=refinements, displacements=displacements)
