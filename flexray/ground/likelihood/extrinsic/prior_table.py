"""The priors on the extrinsic parameters, as one array that compiled code can read.

The prior table has one row for each parameter. A row is a piecewise-constant density on equal cells: it holds the
minimum, the maximum, the cell count, and then the CDF at the cell edges. A fixed parameter has equal limits.
"""

from collections.abc import Callable

import numpy as np

from flexray.compilation import inlined
from flexray.ground.likelihood.extrinsic.numerics import TINY, find_cell

__all__ = [
    "COS_INCLINATION",
    "INCLINATION_PROPOSAL",
    "LOG_DISTANCE",
    "MAXIMUM",
    "MINIMUM",
    "PHASE",
    "PSI",
    "RA",
    "ROW_COUNT",
    "SIN_DEC",
    "TIME",
    "build_fixed_row",
    "build_row",
    "count_periods",
    "draw_periodic_image",
    "get_density",
    "get_quantile",
    "get_width",
    "is_fixed",
    "is_uniform",
]

# Rows. Time is in seconds from the reference time, angles are in radians, and distance is in Mpc.
# INCLINATION_PROPOSAL is the prior on cos(inclination), reweighted toward face-on sources, which have the highest SNR.
ROW_COUNT = 8
TIME, RA, SIN_DEC, PSI, COS_INCLINATION, PHASE, LOG_DISTANCE, INCLINATION_PROPOSAL = range(ROW_COUNT)

# Columns.
MINIMUM, MAXIMUM, _CELL_COUNT, _CDF_START = range(4)

_MAX_CELL_COUNT = 4096
_UNIFORMITY_TOLERANCE = 1e-3  # relative; a density this close to constant is stored as one cell
_WIDTH_TOLERANCE = 1e-6  # for rounding in limits such as 2 pi


def build_fixed_row(value: float) -> np.ndarray:
    """Return the row of a parameter that is fixed at `value`."""
    return np.pad([value, value, 1, 0, 1], (0, _MAX_CELL_COUNT - 1))


def build_row(minimum: float, maximum: float, compute_masses: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Tabulate a prior.

    Parameters
    ----------
    minimum, maximum : float
        The limits of the parameter.
    compute_masses : callable
        Maps cell edges of shape (cells + 1,) to unnormalized probabilities of shape (cells,).

    Returns
    -------
    ndarray, shape (columns,)
        A row of the prior table.
    """
    masses = compute_masses(np.linspace(minimum, maximum, _MAX_CELL_COUNT + 1))
    if np.allclose(masses, masses.mean(), rtol=_UNIFORMITY_TOLERANCE, atol=0):
        masses = np.ones(1)
    cdf = np.cumsum(masses) / masses.sum()
    return np.pad([minimum, maximum, len(masses), 0, *cdf], (0, _MAX_CELL_COUNT - len(masses)))


@inlined
def get_width(table: np.ndarray, row: int) -> float:
    """Return the maximum minus the minimum of the parameter in `row` of `table`."""
    return table[row, MAXIMUM] - table[row, MINIMUM]


@inlined
def is_fixed(table: np.ndarray, row: int) -> bool:
    """Return whether the parameter in `row` of `table` has only one value."""
    return table[row, MINIMUM] == table[row, MAXIMUM]


@inlined
def is_uniform(table: np.ndarray, row: int, width: float) -> bool:
    """Return whether the prior in `row` of `table` is uniform over a range of `width`."""
    return table[row, _CELL_COUNT] == 1 and abs(get_width(table, row) - width) < _WIDTH_TOLERANCE


@inlined
def get_density(table: np.ndarray, row: int, value: float) -> float:
    """Return the density at `value` of the prior in `row` of `table`, which must not be fixed."""
    cells_per_unit = table[row, _CELL_COUNT] / get_width(table, row)
    position = (value - table[row, MINIMUM]) * cells_per_unit
    if not 0 <= position < table[row, _CELL_COUNT]:
        return 0.0
    column = _CDF_START + int(position)
    return (table[row, column + 1] - table[row, column]) * cells_per_unit


@inlined
def get_quantile(table: np.ndarray, row: int, probability: float) -> float:
    """Return the inverse CDF at `probability` of the prior in `row` of `table`."""
    column = find_cell(table, row, _CDF_START, int(table[row, _CELL_COUNT]), probability)
    cell_mass = table[row, column + 1] - table[row, column]
    position = column - _CDF_START + (probability - table[row, column]) / (cell_mass + TINY)
    return table[row, MINIMUM] + get_width(table, row) * min(position / table[row, _CELL_COUNT], 1.0)


@inlined
def count_periods(table: np.ndarray, row: int, period: float) -> int:
    """Return how many intervals of length `period` are needed to cover the range in `row` of `table`."""
    return max(1, int(np.ceil(get_width(table, row) / period - _WIDTH_TOLERANCE)))


@inlined
def draw_periodic_image(table: np.ndarray, row: int, angle: float, period: float, uniform: float) -> float:
    """Draw with equal probability one of the angles ``angle + k * period``, which all have the same likelihood.

    Parameters
    ----------
    table : ndarray
        The prior table.
    row : int
    angle, period : float
        In radians.
    uniform : float
        Selects one of the `count_periods` periods that start at the row's minimum.

    Returns
    -------
    float
        In radians. It can exceed the row's maximum, where the prior density is zero.
    """
    periods = (angle - table[row, MINIMUM]) / period
    period_index = int(uniform * count_periods(table, row, period))
    return table[row, MINIMUM] + period * (periods - np.floor(periods) + period_index)
