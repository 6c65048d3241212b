"""Evaluate a case's marginalized likelihood at its injection, and compare samples with bilby's likelihood."""

import numpy as np
import pytest

from flexray.ground.case_model import build_case_likelihood, build_case_model
from flexray.models.priors.transform import split_rows
from tests.helpers import EXAMPLES, build_demo_case

TILTED_SPINS = {"a_1": 0.7, "a_2": 0.3, "tilt_1": 1.4, "tilt_2": 2.0, "phi_12": 1.0, "phi_jl": 2.0}


def build_precessing_changes():
    """Return the changes that give the demo an isotropic prior on its spins, and a precessing signal."""
    prior = {"file": None}
    for line in (EXAMPLES / "aligned.prior").read_text().splitlines()[1:]:
        name, _, expression = line.partition("=")
        if not name.startswith("chi_"):
            prior[name.strip()] = expression
    prior |= dict.fromkeys(["a_1", "a_2"], "Uniform(0, 0.8)") | dict.fromkeys(["tilt_1", "tilt_2"], "Sine()")
    prior |= dict.fromkeys(["phi_12", "phi_jl"], "Uniform(0, 2 * np.pi, boundary='periodic')")
    injection = TILTED_SPINS | {"chi_1": None, "chi_2": None, "mass_ratio": 0.6, "theta_jn": 1.0}
    return {"waveform": {"approximant": "IMRPhenomXPHM"}, "prior": prior, "injection": injection}


def build_precessing_case(**changes):
    tables = build_precessing_changes()
    return build_demo_case(**tables | {name: tables.get(name, {}) | table for name, table in changes.items()})


def evaluate_at_injection(case, call_count):
    """Return the marginalized likelihood, and its ln L and samples from repeated calls at the injected parameters."""
    likelihood = build_case_model(case).target.likelihood
    injection = {name: np.full(call_count, value) for name, value in case.injection.parameters.items()}
    if "phi_1" in likelihood.prior_transform.names:
        injection["phi_1"] = np.full(call_count, likelihood.basis.to_model_frame(case.injection.parameters)["phi_1"])
    if "merger_phase" in likelihood.prior_transform.names:
        zero_merger_phase = injection | {"merger_phase": np.zeros(call_count)}
        phase_offset = likelihood.merger_phase_transform.to_reference_phase(zero_merger_phase)["phase"]
        injection["merger_phase"] = (injection["phase"] - phase_offset) % (2 * np.pi)
    points = likelihood.prior_transform.to_unit_cube(injection)
    values = likelihood(points, np.arange(call_count))
    return likelihood, values.log_l, likelihood.to_samples(points, values, rng=None)


def compute_bilby_log_likelihoods(bilby_likelihood, priors, samples, count=None):
    """Return bilby's log-likelihood ratio at the first `count` of `samples`, or at all of them."""
    points = split_rows({name: samples[name][:count] for name in priors})
    return [bilby_likelihood.log_likelihood_ratio(point) for point in points]


def assert_samples_match_bilby(case, samples, count):
    """Assert that the first `count` of `samples` fit the signal, and that bilby reproduces their ln L."""
    bilby_likelihood, priors, _ = build_case_likelihood(case)
    expected = compute_bilby_log_likelihoods(bilby_likelihood, priors, samples, count)
    assert min(expected) > 30, expected
    assert samples["log_likelihood"][:count] == pytest.approx(expected, abs=0.03), (samples["log_likelihood"], expected)
