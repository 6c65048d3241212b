"""The positions of the spacecraft on the analytic orbit."""

import numpy as np
import pytest

from flexray.space.detector.constants import DAY, SPEED_OF_LIGHT, YEAR
from flexray.space.detector.orbit import DEFAULT_ORBIT
from flexray.space.detector.positions import compute_center_positions, compute_spacecraft_offsets
from tests.helpers import SHARED, needs_shared
from tests.space.helpers import CHALLENGE_ORBIT


def test_arm_lengths_are_constant():
    offsets = compute_spacecraft_offsets(10.0, DEFAULT_ORBIT, np.linspace(0, YEAR, 50))
    assert np.linalg.norm(offsets - np.roll(offsets, 1, axis=1), axis=2) == pytest.approx(10)


@needs_shared
def test_positions_match_the_data_challenge_orbit():
    """Its numerical orbit has an eccentricity of about 0.006, which the analytic one lacks."""
    tables = [np.loadtxt(SHARED / f"data/taiji-tdi2/orbit/SCP{number}.dat") for number in (1, 2, 3)]
    expected = np.stack(tables, axis=1) * 149_597_870_700 / SPEED_OF_LIGHT
    expected_centers = expected.mean(axis=1, keepdims=True)
    times = DAY * np.arange(len(expected))
    arm_length = 3e9 / SPEED_OF_LIGHT
    offsets = compute_spacecraft_offsets(arm_length, CHALLENGE_ORBIT, times)
    assert np.abs(offsets - (expected - expected_centers)).max() < 0.015 * arm_length
    assert np.abs(compute_center_positions(CHALLENGE_ORBIT, times) - expected_centers[:, 0]).max() < 0.02 * 499
