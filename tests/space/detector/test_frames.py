"""Transformations between the barycentric and detector frames, and between epochs."""

import numpy as np
import pytest

from flexray.space.detector.constants import DAY, FREQUENCIES
from flexray.space.detector.frames import map_to_epoch, to_barycentric_frame, to_detector_frame
from flexray.space.detector.orbit import DEFAULT_ORBIT
from flexray.space.flow.raw_examples import TRAINING_EPOCH
from tests.helpers import needs_shared
from tests.space.helpers import ALL_ORBITS, build_epoch, compute_snr, draw_binaries, read_lisabeta_reference


@needs_shared
@pytest.mark.parametrize("orbit", ALL_ORBITS)
@pytest.mark.parametrize("row", range(6))
def test_detector_frame_matches_lisabeta(orbit, row):
    reference, parameters, epoch = read_lisabeta_reference(orbit, row)
    result = to_detector_frame(parameters, epoch)
    actual = np.ravel([DAY * result["coalescence_time"], result["latitude"], result["longitude"], result["psi"]])
    time, latitude, longitude, psi = reference["detector_frame"][row]
    assert actual == pytest.approx([time, latitude, longitude % (2 * np.pi), psi], abs=1e-6)


@pytest.mark.parametrize("orbit", ALL_ORBITS)
def test_frame_transforms_are_inverses(orbit):
    expected = draw_binaries(2000)
    epoch = build_epoch(orbit, 1e7)
    actual = to_barycentric_frame(to_detector_frame(expected, epoch), epoch)
    for name, values in expected.items():
        assert actual[name] == pytest.approx(values, abs=1e-7)


@pytest.mark.parametrize(("orbit", "day"), [(DEFAULT_ORBIT, 301), *((orbit, 120) for orbit in ALL_ORBITS)])
def test_mapping_to_another_epoch_preserves_the_merger_signal(orbit, day):
    """The mapping ignores the orbital motion, so it holds only near the merger."""
    binaries = draw_binaries(20)
    epoch = build_epoch(orbit, day * DAY)
    merger_mask = FREQUENCIES > 1.5e-3
    expected = TRAINING_EPOCH.compute_signals(binaries, FREQUENCIES) * merger_mask

    def compute_relative_error(parameters):
        actual = epoch.compute_signals(parameters, FREQUENCIES) * merger_mask
        return np.median(compute_snr(actual - expected) / compute_snr(expected))

    assert compute_relative_error(map_to_epoch(binaries, TRAINING_EPOCH, epoch)) < 0.003
    assert compute_relative_error(binaries) > 0.5
