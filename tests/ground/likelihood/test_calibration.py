"""Calibration priors and the marginalization over them, against bilby."""

import numpy as np
import pytest
from bilby.gw.prior import CalibrationPriorDict
from scipy.special import logsumexp

from flexray.errors import InputError
from flexray.ground.calibration_priors import read_envelope_priors
from flexray.ground.case_model import build_case_likelihood
from flexray.ground.priors import build_priors
from flexray.models.priors.transform import split_rows
from tests.ground.likelihood.helpers import assert_samples_match_bilby, evaluate_at_injection
from tests.helpers import build_demo_case

EXTRINSIC_NAMES = ("ra", "dec", "psi", "theta_jn", "phase", "luminosity_distance", "geocent_time")


@pytest.fixture
def envelope_path(tmp_path):
    frequencies = np.geomspace(10, 1000, 60)
    amplitude = 1.02 + 0.01 * np.sin(np.log(frequencies))
    phase = 0.03 * np.cos(np.log(frequencies))
    columns = [frequencies, amplitude, phase, amplitude - 0.06, phase - 0.06, amplitude + 0.06, phase + 0.06]
    path = tmp_path / "envelope.txt"
    np.savetxt(path, np.column_stack(columns))
    return path


def build_calibrated_case(envelope_path, **changes):
    calibration = {"calibration": str(envelope_path), "calibration_nodes": 6, "calibration_corrects": "data"}
    return build_demo_case(data={"H1": calibration, "L1": calibration}, **changes)


@pytest.mark.fast
@pytest.mark.parametrize("correction_type", ["data", "template"])
def test_envelope_priors_match_bilby(envelope_path, correction_type):
    expected = CalibrationPriorDict.from_envelope_file(envelope_path, 20, 896, 6, "H1", correction_type=correction_type)
    priors = read_envelope_priors(
        envelope_path, detector_name="H1", band=(20, 896), node_count=6, correction_type=correction_type
    )
    assert len(priors) == 12
    for name, prior in priors.items():
        assert (prior.mu, prior.sigma) == pytest.approx((expected[name].mu, expected[name].sigma), abs=1e-9)


@pytest.mark.fast
def test_envelope_requires_correction_type(envelope_path):
    with pytest.raises(InputError, match="calibration_corrects"):
        build_demo_case(data={"H1": {"calibration": str(envelope_path)}})


def test_marginal_matches_prior_mean_of_bilby_likelihood(envelope_path):
    """With the extrinsic parameters fixed, bilby's likelihood can be averaged over the calibration prior directly."""
    injection = build_demo_case().injection.parameters | {"luminosity_distance": 700.0, "geocent_time": 1126259462.4}
    fixed_values = {name: injection[name] for name in EXTRINSIC_NAMES}
    case = build_calibrated_case(envelope_path, prior=fixed_values, injection={"luminosity_distance": 700})
    bilby_likelihood, priors, _ = build_case_likelihood(case)
    count = 3000
    rng = np.random.default_rng(1)
    nodes = {name: prior.rescale(rng.random(count)) for name, prior in priors.items() if "recalib" in name}
    expected = [bilby_likelihood.log_likelihood_ratio(injection | point) for point in split_rows(nodes)]
    _, log_likelihoods, samples = evaluate_at_injection(case, count)
    assert logsumexp(log_likelihoods) == pytest.approx(logsumexp(expected), abs=0.08)
    assert_samples_match_bilby(case, samples, 10)


@pytest.mark.parametrize("approximant", ["IMRPhenomXHM", "IMRPhenomTHM"])
def test_calibrated_modes_match_bilby(envelope_path, approximant):
    case = build_calibrated_case(envelope_path, waveform={"approximant": approximant})
    likelihood, _, samples = evaluate_at_injection(case, 4)
    assert likelihood.basis.path_name == "modes"
    assert np.ptp(samples["recalib_H1_amplitude_2"]) > 0
    assert_samples_match_bilby(case, samples, 4)


def test_proposal_has_same_mean_and_lower_variance_than_prior_sampling(envelope_path):
    case = build_calibrated_case(envelope_path)
    count = 1500
    likelihood, log_likelihoods, samples = evaluate_at_injection(case, count)
    assert len(likelihood.prior_transform.names) == 4
    assert_samples_match_bilby(case, samples, 10)

    priors = build_priors(case)
    rng = np.random.default_rng(1)
    waveforms = likelihood.generate_waveforms({name: samples[name][0] for name in likelihood.prior_transform.names})
    prior_estimates = np.empty(count)
    for seed in range(count):
        node_values = np.array([priors[name].rescale(rng.random()) for name in likelihood.calibration.names])
        prior_estimates[seed], _ = likelihood.integrate(likelihood.correlate(waveforms, node_values), seed)
    assert logsumexp(log_likelihoods) == pytest.approx(logsumexp(prior_estimates), abs=0.12)
    assert np.std(log_likelihoods) < np.std(prior_estimates) / 2
