"""The marginalized likelihood with multibanding, precession and the merger phase."""

import numpy as np
import pytest

from flexray.ground.case_model import build_case_model
from flexray.models.priors.transform import split_rows
from flexray.workflows.cases import read_case
from tests.ground.likelihood.helpers import assert_samples_match_bilby, build_precessing_case, evaluate_at_injection
from tests.helpers import SHARED, build_demo_case, needs_shared

NEUTRON_STAR_CHANGES = {
    "data": {
        "duration": 128,
        "minimum_frequency": 23,
        "H1": {"curve": "aLIGO_O4_high"},
        "L1": {"curve": "aLIGO_O4_high"},
    },
    "waveform": {"approximant": "IMRPhenomD_NRTidalv2", "reference_frequency": 50},
    "injection": {
        "lambda_1": 300,
        "lambda_2": 500,
        "chirp_mass": 1.2,
        "chi_1": 0.01,
        "chi_2": 0.0,
        "luminosity_distance": 100,
    },
    "prior": {
        "lambda_1": "Uniform(0, 3000)",
        "lambda_2": "Uniform(0, 3000)",
        "chirp_mass": "Uniform(1.19, 1.21)",
        "mass_ratio": "Uniform(0.5, 1)",
        "chi_1": "Uniform(-0.05, 0.05)",
        "chi_2": "Uniform(-0.05, 0.05)",
    },
}


def test_long_tidal_signal_is_multibanded():
    case = build_demo_case(**NEUTRON_STAR_CHANGES)
    likelihood, _, samples = evaluate_at_injection(case, 5)
    assert len(likelihood.prior_transform.names) == 6
    full_bin_count = 128 * (896 - 23)
    assert len(likelihood.matched_filter.frequencies) < full_bin_count / 10
    assert_samples_match_bilby(case, samples, 5)


def test_polarization_path_samples_phase_and_matches_bilby():
    case = build_precessing_case(sampler={"path": "polarisations"})
    likelihood, _, samples = evaluate_at_injection(case, 10)
    assert len(likelihood.prior_transform.names) == 10
    assert samples["phase"] == pytest.approx(case.injection.parameters["phase"])
    assert_samples_match_bilby(case, samples, 10)


@needs_shared
@pytest.mark.parametrize(("path", "expected_name"), [("auto", "phi_1"), ("polarisations", "merger_phase")])
def test_time_domain_model_on_real_data_is_marginalized(path, expected_name):
    """Its weak high-frequency tail overlaps spectral lines in the data, which needs a finer time step."""
    case = read_case(SHARED / "cases/GW150914-precessing.toml", {"path": path}, "IMRPhenomTPHM")
    assert expected_name in build_case_model(case).target.likelihood.prior_transform.names


@pytest.mark.parametrize("approximant", ["IMRPhenomXHM", "IMRPhenomTHM"])
def test_fixed_merger_phase_keeps_waveforms_coherent_across_masses(approximant):
    """With a fixed phase at 20 Hz instead, the phase near the merger wraps several times over these masses."""
    case = build_demo_case(waveform={"approximant": approximant}, sampler={"path": "polarisations"})
    likelihood = build_case_model(case).target.likelihood
    count = 9
    fixed_values = {"mass_ratio": 0.8, "chi_1": 0.1, "chi_2": 0.0, "theta_jn": 0.0}
    columns = {name: np.full(count, value) for name, value in fixed_values.items()}
    columns["chirp_mass"] = np.linspace(28, 34, count)
    low_index, high_index = np.searchsorted(likelihood.matched_filter.frequencies, [72.9, 145.9])

    def compute_coherence(parameters):
        plus = np.array([likelihood.generate_waveforms(point)[0] for point in split_rows(parameters)])
        phase_intercepts = np.angle(plus[:, low_index] ** 2 / plus[:, high_index])
        return abs(np.exp(1j * phase_intercepts).mean())

    at_merger_phase = likelihood.merger_phase_transform.to_reference_phase(columns | {"merger_phase": np.ones(count)})
    assert compute_coherence(at_merger_phase) > 0.95
    assert compute_coherence(columns | {"phase": np.ones(count)}) < 0.5
