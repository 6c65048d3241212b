"""The orbit that a data file states, and gaps in its data."""

import h5py
import numpy as np
import pytest

from flexray.errors import InputError
from flexray.space.detector.orbit import DEFAULT_ORBIT, AnalyticOrbit
from flexray.space.inference.event import load_observation
from tests.space.helpers import CHALLENGE_ORBIT, build_file_case, write_data_file, write_long_time_series


@pytest.mark.parametrize(
    ("attributes", "entries", "expected"),
    [
        (None, {}, CHALLENGE_ORBIT),
        (None, AnalyticOrbit(1.4 - 2 * np.pi, -1.74).to_entries(), CHALLENGE_ORBIT),
        ({}, CHALLENGE_ORBIT.to_entries(), CHALLENGE_ORBIT),
        ({"orbit": np.bytes_("analytic"), "initial_longitude": 1, "initial_rotation": np.float32(2)}, {}, (1, 2)),
        ({"flexray_format_version": 1}, {}, DEFAULT_ORBIT),
    ],
)
def test_orbit_comes_from_the_file_or_the_case(tmp_path, attributes, entries, expected):
    path = write_data_file(tmp_path / "day.hdf5", CHALLENGE_ORBIT, attributes)
    assert load_observation(build_file_case(path, **entries)).epoch.orbit == expected


@pytest.mark.parametrize(
    ("attributes", "entries", "message"),
    [
        ({"periodic": True}, {}, "Neither .* state the orbit"),
        (None, AnalyticOrbit(1.4, 0.0).to_entries(), "initial_rotation = -1.74, but .* initial_rotation = 0.0"),
        ({"flexray_format_version": 1}, CHALLENGE_ORBIT.to_entries(), "initial_longitude = 0.0.* but"),
        ({}, {"orbit": "analytic"}, "lacks initial_longitude and initial_rotation"),
        ({}, CHALLENGE_ORBIT._asdict(), "lacks orbit"),
        ({}, {"orbit": "numerical"}, "'numerical' .* is not supported"),
        ({}, AnalyticOrbit(80, 0).to_entries(), "not 80.* degrees"),
        ({"initial_longitude": 1.4}, CHALLENGE_ORBIT.to_entries(), "attributes .* lacks orbit and initial_rotation"),
        ({"orbit": np.zeros(3)}, {}, "is not supported"),
        (AnalyticOrbit(np.nan, 0).to_entries(), {}, "not nan"),
        (AnalyticOrbit([1.0, 2.0], 0).to_entries(), {}, "must be one number"),
    ],
)
def test_missing_or_contradictory_orbit_is_rejected(tmp_path, attributes, entries, message):
    path = write_data_file(tmp_path / "day.hdf5", CHALLENGE_ORBIT, attributes)
    with pytest.raises(InputError, match=message):
        load_observation(build_file_case(path, **entries))


@pytest.mark.parametrize(
    ("dataset", "value", "message"), [("A", np.nan, "NaN"), ("A", 0, "filled"), ("time", 0, "gap")]
)
def test_gap_is_rejected(tmp_path, dataset, value, message):
    path = write_long_time_series(tmp_path / "series.hdf5", add_noise=True)
    with h5py.File(path, "r+") as file:
        file[dataset][127_000:127_020] = value
    with pytest.raises(InputError, match=message):
        load_observation(build_file_case(path))
