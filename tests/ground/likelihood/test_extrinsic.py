"""The compiled likelihood against bilby's, and its integral against brute force."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from bilby.core.prior import PowerLaw, PriorDict
from bilby.gw import GravitationalWaveTransient
from scipy import special

from flexray.ground.case_model import build_case_likelihood
from flexray.ground.likelihood.extrinsic.distance_phase import marginalize_distance
from flexray.ground.likelihood.extrinsic.integral import compute_detector_products
from flexray.ground.likelihood.extrinsic_priors import ExtrinsicPriors
from flexray.ground.likelihood.marginalized import MarginalizedLikelihood
from flexray.ground.likelihood.selection import build_marginalized_target
from flexray.models.priors.transform import split_rows
from tests.ground.likelihood.brute_force import ReferenceIntegrand, integrate_by_brute_force
from tests.ground.likelihood.helpers import compute_bilby_log_likelihoods
from tests.helpers import build_demo_case

DATA_BY_DETECTOR_COUNT = {1: {"L1": None}, 2: {}, 3: {"V1": {"curve": "AdV"}}}
NETWORKS_AND_SNRS = [(detector_count, snr) for detector_count in DATA_BY_DETECTOR_COUNT for snr in (8, 25, 100)]
INTRINSIC_NAMES = ("chirp_mass", "mass_ratio", "chi_1", "chi_2")
PRECISE_ESS = 20_000.0


class Problem(NamedTuple):
    bilby_likelihood: GravitationalWaveTransient
    priors: PriorDict
    likelihood: MarginalizedLikelihood
    intrinsic_parameters: dict[str, float]

    def generate_waveforms(self):
        return self.likelihood.generate_waveforms(self.intrinsic_parameters)

    def compute_series(self):
        return self.likelihood.correlate(self.generate_waveforms())


def build_problem(case):
    bilby_likelihood, priors, _ = build_case_likelihood(case)
    likelihood = build_marginalized_target(bilby_likelihood, priors, case.options).likelihood
    intrinsic_parameters = {name: case.injection.parameters[name] for name in INTRINSIC_NAMES}
    return Problem(bilby_likelihood, priors, likelihood, intrinsic_parameters)


@cache
def get_problem(detector_count, snr):
    """Return the demo's problem, with the injection at the distance that gives the optimal network `snr`."""
    data = DATA_BY_DETECTOR_COUNT[detector_count]
    noiseless_case = build_demo_case(data=data, injection={"noise": "zero"})
    injection = noiseless_case.injection.parameters | {"geocent_time": noiseless_case.data.trigger_time}
    noiseless_likelihood, _, _ = build_case_likelihood(noiseless_case)
    demo_snr = np.sqrt(2 * noiseless_likelihood.log_likelihood_ratio(injection))
    distance = float(injection["luminosity_distance"] * demo_snr / snr)
    return build_problem(build_demo_case(data=data, injection={"luminosity_distance": distance}))


@cache
def get_precise_log_likelihood(detector_count, snr):
    problem = get_problem(detector_count, snr)
    log_likelihood, _ = problem.likelihood.integrate(problem.compute_series(), seed=1, target_ess=PRECISE_ESS)
    return log_likelihood


@pytest.mark.parametrize(("detector_count", "snr"), NETWORKS_AND_SNRS)
def test_sample_log_likelihoods_match_bilby(detector_count, snr):
    bilby_likelihood, priors, likelihood, intrinsic_parameters = get_problem(detector_count, snr)
    count = 40
    columns = {name: np.full(count, value) for name, value in intrinsic_parameters.items()}
    points = likelihood.prior_transform.to_unit_cube(columns)
    samples = likelihood.to_samples(points, likelihood(points, np.arange(count)), rng=None)
    differences = samples["log_likelihood"] - compute_bilby_log_likelihoods(bilby_likelihood, priors, samples)
    assert abs(differences.mean()) < 0.01
    assert abs(differences).max() < 0.05


@pytest.mark.parametrize(("detector_count", "snr"), NETWORKS_AND_SNRS)
def test_integral_is_converged_in_time_step(detector_count, snr):
    problem = get_problem(detector_count, snr)
    oversampled_filter = replace(problem.likelihood.matched_filter, oversampling=2)
    series = oversampled_filter.correlate(problem.generate_waveforms())
    assert series.time_step == problem.compute_series().time_step / 2
    log_likelihood, _ = problem.likelihood.integrate(series, seed=1, target_ess=PRECISE_ESS)
    assert log_likelihood == pytest.approx(get_precise_log_likelihood(detector_count, snr), abs=0.02)


@pytest.mark.parametrize(("detector_count", "snr"), NETWORKS_AND_SNRS)
def test_integral_matches_brute_force(detector_count, snr):
    problem = get_problem(detector_count, snr)
    integrand = ReferenceIntegrand(problem.bilby_likelihood, problem.priors, problem.intrinsic_parameters)
    expected, error = integrate_by_brute_force(integrand, np.random.default_rng(1))
    assert error < 0.01
    assert get_precise_log_likelihood(detector_count, snr) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("detector_count", [2, 3])
def test_estimate_is_unbiased_at_default_ess(detector_count):
    problem = get_problem(detector_count, 25)
    series = problem.compute_series()
    estimates = np.array([problem.likelihood.integrate(series, seed)[0] for seed in range(1500)])
    ratios = np.exp(estimates - get_precise_log_likelihood(detector_count, 25))
    assert ratios.mean() == pytest.approx(1, abs=4 * ratios.std() / np.sqrt(len(ratios)) + 0.01)


@pytest.mark.parametrize(
    "prior",
    [
        {"ra": 1.7, "dec": -1.2},
        {"ra": "Uniform(1, 3)", "dec": "Uniform(-1.4, 0)", "theta_jn": "Uniform(2, 3)", "psi": "Uniform(0.5, 1.5)"},
        {"luminosity_distance": "Gaussian(3000, 300)", "phase": "Uniform(1, 2)"},
        {"luminosity_distance": 3000, "theta_jn": 2.6, "psi": 1.0, "phase": 0.2, "geocent_time": 1126259462.4},
    ],
)
def test_integral_uses_custom_priors(prior):
    """The signal is so weak that the mean likelihood over prior draws is an accurate reference."""
    case = build_demo_case(
        prior={"luminosity_distance": "Uniform(2500, 4000)"} | prior,
        injection={"noise": "zero", "luminosity_distance": 3000},
    )
    problem = build_problem(case)
    likelihood = problem.likelihood
    series = problem.compute_series()
    rng = np.random.default_rng(1)
    draws = {name: problem.priors[name].rescale(rng.random(20_000)) for name in likelihood.extrinsic_priors.names}
    samples = [likelihood.extrinsic_priors.to_sample(draw) for draw in split_rows(draws)]
    products = [compute_detector_products(series, likelihood.geometry, sample) for sample in samples]
    ratios = np.exp([(overlaps.real - norms / 2).sum() for overlaps, norms in products])
    error = ratios.std() / ratios.mean() / np.sqrt(len(ratios))
    assert error < 0.1
    log_likelihood, _ = likelihood.integrate(series, seed=1, target_ess=10_000.0)
    assert log_likelihood == pytest.approx(np.log(ratios.mean()), abs=4 * error + 0.01)


@pytest.mark.parametrize("marginalize_phase", [False, True])
@pytest.mark.parametrize(("snr", "distance"), [(-3, 500), (2, 3000), (8, 900), (25, 4900), (300, 300), (1000, 60)])
def test_distance_marginalization_matches_quadrature(snr, distance, marginalize_phase):
    prior = PowerLaw(2, 10, 5000)
    fixed_values = dict.fromkeys(["ra", "dec", "psi", "cos_theta_jn", "geocent_time", "phase"], 0.0)
    prior_table = ExtrinsicPriors(PriorDict(fixed_values | {"luminosity_distance": prior})).table
    norm = float((snr * distance) ** 2)
    overlap = complex(snr * abs(snr) * distance)
    distances, step = np.linspace(10, 5000, 500_000, retstep=True)
    if marginalize_phase:
        overlap *= np.exp(0.4j)
        log_overlap_terms = abs(overlap) / distances + np.log(special.i0e(abs(overlap) / distances))
    else:
        log_overlap_terms = overlap.real / distances
    expected = special.logsumexp(log_overlap_terms - norm / (2 * distances**2), b=prior.prob(distances) * step)
    actual = marginalize_distance(prior_table, overlap, norm, marginalize_phase=marginalize_phase)
    assert actual == pytest.approx(expected, abs=0.005)
