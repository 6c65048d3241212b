"""Fill an empty compilation cache in background processes, while the run starts Ray and reads its data."""

import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, cast

import numpy as np
from numba import typeof

from flexray.compilation import is_compiled
from flexray.execution.executor import Resources
from flexray.execution.hardware import discover_hardware
from flexray.ground.likelihood.extrinsic.geometry import Geometry
from flexray.ground.likelihood.extrinsic.integral import integrate_extrinsic
from flexray.ground.likelihood.extrinsic.overlap_series import OverlapSeries
from flexray.sampler.annealing import build_kde_proposal
from flexray.sampler.mixture import compute_component_moments
from flexray.sampler.problem import Space

__all__ = ["Precompiler"]


def compile_integral() -> None:
    """Compile the extrinsic integral, whose stages every marginalized path uses. Only the types below matter."""
    series = OverlapSeries(np.empty((1, 1, 1), complex), 0.0, 0.0, np.empty((1, 1, 1)), np.empty(1))
    geometry = Geometry(np.empty((1, 3)), np.empty((1, 3, 3)), 0.0)
    arguments = series, geometry, np.empty((1, 1)), np.empty((1, 1), np.int64), 0.0, 0
    cast(Any, integrate_extrinsic).compile(tuple(map(typeof, arguments)))


def compile_sampler() -> None:
    """Compile the sampler's kernels, by fitting a KDE to a curved ridge."""
    rng = np.random.default_rng(0)
    points = rng.random((500, 2))
    points[:, 1] = 0.9 * points[:, 0] ** 2 + 0.01 * points[:, 1]
    build_kde_proposal(points, np.zeros(len(points)), Space(np.zeros(2, bool)), rng).compute_log_density(points)


class Precompiler(ExitStack):
    """A context manager that stops its processes on exit. It starts none if `resources` are one core."""

    def __init__(self, resources: Resources) -> None:
        super().__init__()
        self._is_enabled = resources.workers not in (0, 1) and discover_hardware().worker_capacity > 1
        self._processes: dict[str, subprocess.Popen] = {}
        self._lock = threading.Lock()

    def start(self, has_ground_model: bool) -> None:
        """Compile what the cache lacks: the sampler's kernels and, if the run `has_ground_model`, the integral."""
        with self._lock:
            if has_ground_model:
                self._start_process(compile_integral, integrate_extrinsic)
            self._start_process(compile_sampler, compute_component_moments)

    def _start_process(self, function: Callable[[], None], kernel: Callable) -> None:
        """Call `function` unless `kernel` is compiled. If the process fails, the run compiles the code on first use."""
        name = function.__name__
        if self._is_enabled and name not in self._processes and not is_compiled(kernel):
            code = f"import gc; gc.disable(); from {__name__} import {name}; {name}()"
            self._processes[name] = subprocess.Popen([sys.executable, "-P", "-c", code], stderr=subprocess.DEVNULL)
            self.callback(self._processes[name].wait)
            self.callback(self._processes[name].kill)
