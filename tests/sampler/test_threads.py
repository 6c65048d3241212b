"""No result depends on the surrogate's threads, or on workers beyond a limit."""

import numpy as np

from flexray.sampler.problem import Space
from flexray.sampler.state import build_initial_state
from flexray.sampler.surrogate import Surrogate
from tests.sampler.helpers import SINGLE_CYCLE, build_gaussian, run_sampler


def test_samples_do_not_depend_on_the_thread_count():
    first, second = (
        run_sampler(build_gaussian(0.5, 0.05), [False] * 3, surrogate=Surrogate(count), tuning=SINGLE_CYCLE)
        for count in (1, 3)
    )
    assert np.array_equal(first.points, second.points)
    assert np.array_equal(first.log_w, second.log_w)


def test_rounds_stop_growing_with_the_workers():
    counts = [build_initial_state(Space(np.zeros(2, bool)), workers).prefetch_count for workers in (4, 8, 64, 2048)]
    assert 0 == counts[0] < counts[1] < counts[2] == counts[3]
