"""The proposal for inclination and phase with a mode basis: piecewise constant in their priors' quantiles."""

import numpy as np

from flexray.compilation import compiled
from flexray.ground.likelihood.extrinsic.numerics import TINY
from flexray.ground.likelihood.extrinsic.prior_table import COS_INCLINATION, PHASE, get_quantile, is_fixed

__all__ = ["build_cell_probabilities", "draw_orientations", "get_cell_centers", "get_grid_shape"]

_GRID_SHAPE = (12, 16)  # cells in inclination and in phase
_PHASE_GRID_SHAPE = (1, 40)  # if the inclination is not integrated
# A cell's value is from its center and from few sky positions, so the values are tempered and smoothed.
_MAX_INVERSE_TEMPERATURE = 0.7
_COOLING_RATIO = 0.7
_MIN_EFFECTIVE_CELL_COUNT = 6
_SMOOTHED_FRACTION = 0.35
_DEFENSIVE_FRACTION = 0.15


@compiled
def get_grid_shape(prior_table: np.ndarray) -> tuple[int, int]:
    """Return the numbers of cells in inclination and in phase, for `prior_table`."""
    return _PHASE_GRID_SHAPE if is_fixed(prior_table, COS_INCLINATION) else _GRID_SHAPE


@compiled
def _to_orientations(prior_table: np.ndarray, cells: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return cos(inclination) and the phase, of shape (2, n), at `offsets` of shape (2, n) within `cells`."""
    row_count, column_count = get_grid_shape(prior_table)
    orientations = np.empty((2, len(cells)))
    for index, cell in enumerate(cells):
        row, column = divmod(cell, column_count)
        orientations[0, index] = get_quantile(prior_table, COS_INCLINATION, (row + offsets[0, index]) / row_count)
        orientations[1, index] = get_quantile(prior_table, PHASE, (column + offsets[1, index]) / column_count)
    return orientations


@compiled
def get_cell_centers(prior_table: np.ndarray) -> np.ndarray:
    """Return cos(inclination) and the phase at the center of each cell of `prior_table`, with shape (2, cells)."""
    row_count, column_count = get_grid_shape(prior_table)
    cell_count = row_count * column_count
    return _to_orientations(prior_table, np.arange(cell_count), np.full((2, cell_count), 0.5))


@compiled
def build_cell_probabilities(prior_table: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Return the proposal's probability of each cell of `prior_table`, from estimates of their posterior `masses`."""
    row_count, column_count = get_grid_shape(prior_table)
    log_masses = np.log(masses / masses.max() + TINY)
    beta = _MAX_INVERSE_TEMPERATURE
    tempered = np.exp(beta * log_masses)
    while tempered.sum() ** 2 < _MIN_EFFECTIVE_CELL_COUNT * (tempered**2).sum():
        beta *= _COOLING_RATIO
        tempered = np.exp(beta * log_masses)
    smoothed = np.zeros(len(masses))
    for cell, mass in enumerate(tempered):
        row, column = divmod(cell, column_count)
        for neighbor_row in range(max(row - 1, 0), min(row + 2, row_count)):
            for neighbor_column in range(column - 1, column + 2):
                smoothed[neighbor_row * column_count + neighbor_column % column_count] += mass
    probabilities = tempered * ((1 - _SMOOTHED_FRACTION - _DEFENSIVE_FRACTION) / tempered.sum())
    return probabilities + smoothed * (_SMOOTHED_FRACTION / smoothed.sum()) + _DEFENSIVE_FRACTION / len(masses)


@compiled
def draw_orientations(
    prior_table: np.ndarray, probabilities: np.ndarray, uniforms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw orientations.

    Parameters
    ----------
    prior_table : ndarray
    probabilities : ndarray, shape (cells,)
        From `build_cell_probabilities`.
    uniforms : ndarray, shape (2, n)
        The variates for the position in a cell's inclination, and for the cell and the phase.

    Returns
    -------
    orientations : ndarray, shape (2, n)
        cos(inclination) and the phase.
    weights : ndarray, shape (n,)
        Prior over proposal.
    """
    cdf = np.cumsum(probabilities)
    targets = uniforms[1] * cdf[-1]
    cells = np.searchsorted(cdf, targets)
    offsets = uniforms.copy()
    offsets[1] = 1 - (cdf[cells] - targets) / probabilities[cells]
    return _to_orientations(prior_table, cells, offsets), 1 / (len(probabilities) * probabilities[cells])
