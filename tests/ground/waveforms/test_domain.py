"""The domains and data files of surrogate and reduced-order models."""

import os
from pathlib import Path

import pytest

from flexray.errors import InputError
from flexray.ground.case_model import build_case_likelihood, build_case_model
from tests.ground.likelihood.helpers import assert_samples_match_bilby, evaluate_at_injection
from tests.helpers import build_demo_case

HIGH_MASS_PRIOR = {"chirp_mass": "Uniform(40, 80)", "mass_ratio": "Uniform(0.25, 1)"}


@pytest.mark.fast
@pytest.mark.parametrize(
    ("prior", "waveform", "message"),
    [
        ({}, {}, "Raise the minimum of mass_ratio"),
        ({"mass_ratio": "Uniform(0.25, 1)"}, {}, "set it to 0"),
        ({"mass_ratio": "Uniform(0.25, 1)"}, {"minimum_frequency": 0}, "reference_frequency of 20 Hz"),
        (HIGH_MASS_PRIOR, {"modes": [[2, 2]]}, r"Add \[2, -2\]"),
        (HIGH_MASS_PRIOR, {}, r"NRSur7dq4_v1\.0\.h5, which is not in LAL_DATA_PATH .* https://zenodo"),
        ({"mass_ratio": "Uniform(0.3, 1)"}, {"approximant": "NRSur7dq2"}, "mass_ratio to 0.333 or more"),
        ({"chi_2": "Uniform(-0.95, 0)"}, {"approximant": "NRHybSur3dq8"}, "NRHybSur3dq8 ends at 0.91"),
        ({"mass_ratio": "Uniform(0.5, 1)"}, {"approximant": "NRSur7dq2"}, "NRSur7dq2 starts near"),
        ({}, {"approximant": "SEOBNRv5_ROM"}, r"SEOBNRv5ROM_v1\.0\.hdf5"),
    ],
)
def test_unsupported_case_is_rejected(prior, waveform, message, monkeypatch):
    monkeypatch.delenv("LAL_DATA_PATH", raising=False)
    with pytest.raises(InputError, match=message):
        build_case_model(build_demo_case(prior=prior, waveform={"approximant": "NRSur7dq4"} | waveform))


@pytest.mark.fast
@pytest.mark.parametrize(
    ("reference_frequency", "message"), [(50, "reference_frequency of at most .* below 259.8"), (30, "LAL_DATA_PATH")]
)
def test_nrsur7dq4_reference_frequency_is_limited_by_maximum_mass(reference_frequency, message, monkeypatch):
    """At 30 Hz the domain check passes, so the error is that of the missing data file."""
    monkeypatch.delenv("LAL_DATA_PATH", raising=False)
    prior = {"chirp_mass": "Uniform(60, 130)", "mass_ratio": "Uniform(0.5, 1)"}
    prior |= dict.fromkeys(["mass_1", "mass_2"], "Constraint(1, 1000)")
    waveform = {"approximant": "NRSur7dq4", "reference_frequency": reference_frequency}
    with pytest.raises(InputError, match=message):
        build_case_likelihood(build_demo_case(prior=prior, waveform=waveform))


@pytest.mark.parametrize(
    ("waveform", "filename"),
    [
        ({"approximant": "NRSur7dq4", "minimum_frequency": 0}, "NRSur7dq4_v1.0.h5"),
        ({"approximant": "SEOBNRv5_ROM"}, "SEOBNRv5ROM_v1.0.hdf5"),
    ],
)
def test_surrogate_samples_match_bilby(waveform, filename):
    directories = os.environ.get("LAL_DATA_PATH", "").split(":")
    if not any((Path(directory) / filename).exists() for directory in directories):
        pytest.skip(f"needs {filename} in LAL_DATA_PATH")
    case = build_demo_case(prior=HIGH_MASS_PRIOR, waveform=waveform, injection={"chirp_mass": 50})
    _, _, samples = evaluate_at_injection(case, 5)
    assert_samples_match_bilby(case, samples, 5)
