"""Evaluate functions of many points in blocks, on several threads. The blocks do not depend on the thread count."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

__all__ = ["BLOCK_SIZE", "BlockMapper", "count_blocks"]

BLOCK_SIZE = 4096  # points; numpy and torch then spend most of their time without the interpreter's lock


def count_blocks(point_count: int) -> int:
    """Return the number of blocks for `point_count` points. Several are even, so that two threads finish together."""
    return 1 if point_count <= BLOCK_SIZE else 2 * math.ceil(point_count / (2 * BLOCK_SIZE))


class BlockMapper:
    """Applies functions on `thread_count` threads. A function must not use the mapper that calls it."""

    def __init__(self, thread_count: int = 1) -> None:
        self._pool = ThreadPoolExecutor(thread_count, "flexray-surrogate") if thread_count > 1 else None

    def map_items[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Return `function` of each of `items`, in order."""
        return list(self._pool.map(function, items) if self._pool else map(function, items))

    def map_points(self, function: Callable[[np.ndarray], np.ndarray], points: np.ndarray) -> np.ndarray:
        """Return `function`, which gives one row for each point, at `points` of shape (n, dimensions)."""
        return np.concatenate(self.map_items(function, np.array_split(points, count_blocks(len(points)))))
