"""The mode bases against bilby, and their integral against brute force."""

from functools import cache

import numpy as np
import pytest
from scipy.stats import kstest

from flexray.ground.case_model import build_case_likelihood, build_case_model
from flexray.ground.likelihood.waveform_likelihood import WaveformLikelihood
from flexray.models.priors.transform import split_rows
from tests.ground.likelihood.helpers import assert_samples_match_bilby, build_precessing_case, evaluate_at_injection
from tests.ground.likelihood.orientation_quadrature import integrate_on_grid
from tests.helpers import build_demo_case

DATA_BY_DETECTOR_COUNT = {1: {"L1": None}, 2: {}, 3: {"V1": {"curve": "AdV"}}}
PRECISE_ESS = 2000.0


def build_case(approximant, **changes):
    build = build_demo_case if approximant in ("IMRPhenomHM", "IMRPhenomXHM", "IMRPhenomTHM") else build_precessing_case
    return build(**changes | {"waveform": {"approximant": approximant} | changes.get("waveform", {})})


@cache
def build_edge_on_case(approximant, detector_count, snr):
    """Return a case with an edge-on signal of mass ratio 0.1, at the distance that gives the optimal network `snr`."""

    def build(**injection):
        injection |= {"chirp_mass": 22, "mass_ratio": 0.1, "theta_jn": np.pi / 2}
        prior = {"mass_ratio": "Uniform(0.08, 1)", "luminosity_distance": "PowerLaw(2, 10, 5000)"}
        data = DATA_BY_DETECTOR_COUNT[detector_count]
        sampler = {"interpolation": "none"}  # so that both sides have the error of LAL's own multibanding
        return build_case(approximant, data=data, injection=injection, prior=prior, sampler=sampler)

    noiseless_case = build(noise="zero")
    injection = noiseless_case.injection.parameters | {"geocent_time": noiseless_case.data.trigger_time}
    noiseless_snr = np.sqrt(2 * build_case_likelihood(noiseless_case)[0].log_likelihood_ratio(injection))
    return build(luminosity_distance=float(injection["luminosity_distance"] * noiseless_snr / snr))


def compare_with_brute_force(approximant, detector_count, snr, node_count, seed_count=8):
    """Return the integral minus that by brute force, the error of that difference, and the errors of default calls."""
    case = build_edge_on_case(approximant, detector_count, snr)
    likelihood = build_case_model(case).target.likelihood
    parameters = {name: case.injection.parameters[name] for name in likelihood.prior_transform.names}
    expected, error = integrate_on_grid(case, parameters, node_count)
    series = likelihood.correlate(likelihood.generate_modes(parameters)[0])
    ratios = np.exp([likelihood.integrate(series, seed, PRECISE_ESS)[0] - expected for seed in range(seed_count)])
    return (
        np.log(ratios.mean()),
        np.hypot(error, ratios.std(ddof=1) / np.sqrt(seed_count)),
        np.array([likelihood.integrate(series, seed)[0] for seed in range(300)]) - expected,
    )


def test_edge_on_integral_matches_brute_force():
    difference, error, estimates = compare_with_brute_force("IMRPhenomXHM", 2, 25, 600, seed_count=24)
    assert error < 0.01
    assert abs(difference) < 0.02
    ratios = np.exp(estimates)
    assert ratios.mean() == pytest.approx(1, abs=4 * ratios.std() / np.sqrt(len(ratios)) + 0.02)
    assert estimates.std() < 0.4


@pytest.mark.parametrize(
    ("approximant", "integrated_names"),
    [
        ("IMRPhenomHM", {"theta_jn", "phase"}),
        ("IMRPhenomXHM", {"theta_jn", "phase"}),
        ("IMRPhenomTHM", {"theta_jn", "phase"}),
        ("IMRPhenomPv2", {"phase"}),
        ("IMRPhenomXPHM", {"phase"}),
        ("IMRPhenomTPHM", {"theta_jn", "phase", "phi_jl"}),
    ],
)
def test_samples_match_bilby(approximant, integrated_names):
    case = build_case(approximant, injection={"mass_ratio": 0.3, "theta_jn": 1.0})
    likelihood, _, samples = evaluate_at_injection(case, 6)
    assert likelihood.basis.path_name == "modes"
    assert integrated_names.isdisjoint(likelihood.prior_transform.names)
    assert all(np.ptp(samples[name]) > 0 for name in integrated_names)
    assert_samples_match_bilby(case, samples, 6)


@pytest.mark.parametrize("approximant", ["IMRPhenomXHM", "IMRPhenomXPHM"])
def test_selected_modes_are_kept(approximant):
    waveform = {"modes": [[2, 2], [2, -2], [3, 3], [3, -3]]}
    case = build_case(approximant, waveform=waveform, injection={"mass_ratio": 0.3, "theta_jn": 1.0})
    likelihood, _, samples = evaluate_at_injection(case, 3)
    assert likelihood.basis.max_order == 3
    assert_samples_match_bilby(case, samples, 3)


@pytest.mark.parametrize(
    ("approximant", "changes"),
    [
        ("IMRPhenomTPHM", {"prior": {"theta_jn": "Sine(minimum=0, maximum=1.5)"}}),
        ("IMRPhenomTPHM", {"prior": {"phi_jl": 2.0}}),
        ("IMRPhenomXPHM", {"prior": {"psi": 1.0}}),
        ("IMRPhenomXPHM", {"waveform": {"arguments": {"PhenomXPrecVersion": 320}}}),
        ("IMRPhenomXO4a", {}),
    ],
)
def test_unsuitable_prior_or_model_takes_polarization_path(approximant, changes):
    target = build_case_model(build_case(approximant, **changes)).target
    assert target.path == "polarisations"
    assert isinstance(target.likelihood, WaveformLikelihood)


def test_orbit_frame_preserves_isotropic_prior():
    """Uniform angles in the orbit's frame must give bilby's prior on its own angles, and convert back."""
    target = build_case_model(build_case("IMRPhenomTPHM")).target
    basis = target.likelihood.basis
    rng = np.random.default_rng(1)
    count = 2000
    samples = target.likelihood.prior_transform.to_physical(rng.random((count, 8)))
    samples |= {"theta_jn": np.arccos(rng.uniform(-1, 1, count)), "phase": rng.uniform(0, 2 * np.pi, count)}
    converted = basis.to_bilby_frame(samples | {"luminosity_distance": np.ones(count)})
    assert kstest((1 + np.cos(converted["theta_jn"])) / 2, "uniform").pvalue > 0.001
    for angles in converted["phi_jl"], converted["phi_jl"] + converted["phase"]:
        assert kstest(angles / (2 * np.pi) % 1, "uniform").pvalue > 0.001
    restored = [basis.to_model_frame(point) for point in split_rows(converted)[:50]]
    for name in "theta_jn", "phi_1":
        assert [point[name] for point in restored] == pytest.approx(samples[name][:50], abs=1e-6)
