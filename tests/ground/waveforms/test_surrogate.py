"""NRSur7dq2 through LAL, against the evaluator of its authors and against bilby."""

import importlib.util
import warnings
from pathlib import Path

import numpy as np
import pytest

from flexray.ground.case_model import build_case_model
from tests.ground.likelihood.helpers import assert_samples_match_bilby, build_precessing_case, evaluate_at_injection

PRIOR = {"chirp_mass": "Uniform(30, 50)", "mass_ratio": "Uniform(0.5, 1)"}


@pytest.fixture(autouse=True)
def set_data_path(monkeypatch):
    monkeypatch.setenv("LAL_DATA_PATH", str(Path(importlib.util.find_spec("NRSur7dq2").origin).parent))


def build_case(**waveform):
    waveform = {"approximant": "NRSur7dq2", "reference_frequency": 25} | waveform
    return build_precessing_case(waveform=waveform, prior=PRIOR, data={"minimum_frequency": 24})


def test_modes_match_the_authors_evaluator():
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        from NRSur7dq2 import NRSurrogate7dq2

    basis = build_case_model(build_case()).target.likelihood.basis
    spins = {"a_1": 0.5, "tilt_1": np.pi / 2, "phi_1": np.arctan2(4, 3), "a_2": 0.5, "tilt_2": np.arctan2(3, 4)}
    parameters = {"mass_1": 45.0, "mass_2": 30.0, "phi_12": -spins["phi_1"]} | spins
    modes, series, _ = basis.solve_modes(parameters)
    times = series.start_time + series.time_step * np.arange(series.values.shape[1] - 1)
    expected = NRSurrogate7dq2()(
        1.5, np.array([0.3, 0.4, 0]), np.array([0.3, 0, 0.4]), t=times, f_ref=25, MTot=75, distance=1
    )
    assert set(modes) == set(expected)
    for mode, values in zip(modes, series.values, strict=True):
        assert np.linalg.norm(values[:-1] - expected[mode]) < 0.01 * np.linalg.norm(expected[mode]), mode


@pytest.mark.parametrize("waveform", [{}, {"minimum_frequency": 0}, {"modes": [[2, 2], [2, -2], [3, 3], [3, -3]]}])
def test_samples_match_bilby(waveform):
    case = build_case(**waveform)
    likelihood, _, samples = evaluate_at_injection(case, 4)
    assert len(likelihood.prior_transform.names) == 8
    assert_samples_match_bilby(case, samples, 4)
