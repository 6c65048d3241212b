"""Piecewise linear functions of numpy arrays, and of the torch tensors with which a network is exported."""

import sys
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from flexray.compilation import compiled

__all__ = ["Array", "LinearInterpolant", "get_namespace"]

type Array = Any  # an ndarray or a Tensor


def get_namespace(array: Array) -> ModuleType:
    """Return numpy or torch, whichever `array` belongs to."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


@compiled
def _find_cells(nodes: np.ndarray, arguments: np.ndarray) -> np.ndarray:
    """Return the last of `nodes` that is at most each of `arguments`. Without branches, it is 5 x as fast as numpy."""
    cells = np.zeros(len(arguments), np.uintp)
    length = len(nodes)
    while length > 1:
        half = np.uintp(length // 2)
        for index in range(len(arguments)):
            cells[index] += half * np.uintp(nodes[cells[index] + half] <= arguments[index])
        length -= length // 2
    return cells.view(np.intp)


@dataclass(frozen=True)
class LinearInterpolant:
    """The function with `values` at the strictly increasing `nodes`. It is constant beyond them, like `np.interp`."""

    nodes: np.ndarray
    values: np.ndarray

    @cached_property
    def _slopes(self) -> np.ndarray:
        """The last is repeated for the last node, where the value is then exact."""
        slopes = np.diff(self.values) / np.diff(self.nodes)
        return np.append(slopes, slopes[-1])

    def __call__(self, arguments: Array) -> Array:
        """Return the function at `arguments`, of shape (n,)."""
        xp = get_namespace(arguments)
        clipped = arguments.clip(float(self.nodes[0]), float(self.nodes[-1]))
        nodes, values, slopes = (xp.asarray(array, copy=True) for array in (self.nodes, self.values, self._slopes))
        cells = _find_cells(nodes, clipped) if xp is np else xp.searchsorted(nodes, clipped, side="right") - 1
        return values[cells] + slopes[cells] * (clipped - nodes[cells])

    def get_slopes(self, arguments: np.ndarray) -> np.ndarray:
        """Return the derivative at `arguments`, of shape (n,). Beyond the nodes it is that of the nearest cell."""
        return self._slopes[_find_cells(self.nodes.copy(), arguments.copy())]

    def invert(self) -> LinearInterpolant:
        """Return the inverse function. `values` must be strictly monotonic."""
        step = 1 if self.values[-1] > self.values[0] else -1
        return LinearInterpolant(self.values[::step].copy(), self.nodes[::step].copy())
