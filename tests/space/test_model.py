"""Whole analyses in space, from the data to the posterior."""

import json

import bilby
import h5py
import numpy as np
import pytest

import flexray
from flexray.config.templates import format_case
from flexray.errors import InputError
from flexray.execution.executor import Resources
from flexray.results.comparison import compute_jsd
from flexray.space.data.io import write_observation
from flexray.space.data.simulation import simulate_observation
from flexray.space.detector.constants import FREQUENCIES
from flexray.space.detector.orbit import DEFAULT_ORBIT
from flexray.space.inference.event import Event
from flexray.workflows.batch import run_batch
from flexray.workflows.cases import build_model
from flexray.workflows.tasks import Task
from tests.helpers import merge_tables, run_command
from tests.space.helpers import (
    CASE_TABLE,
    CHALLENGE_ORBIT,
    PARAMETER_NAMES,
    build_case,
    build_file_case,
    write_data_file,
    write_long_time_series,
)

INJECTION = CASE_TABLE["injection"]


def run_case(case, output_directory):
    (result,) = run_batch([Task("taiji", lambda: case, output_directory, write_plots=False)], Resources(workers=0))
    assert result.converged
    return flexray.load(output_directory)


def compute_max_jsd(first_posterior, second_posterior):
    return max(compute_jsd(first_posterior[name], second_posterior[name]) for name in PARAMETER_NAMES)


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    return run_case(build_case(), tmp_path_factory.mktemp("reference"))


def test_posterior_covers_the_injection_and_its_phase_images_with_the_exact_likelihood(reference_run):
    samples = reference_run.result.posterior
    assert samples["network_optimal_snr"].median() == pytest.approx(1546, abs=1)
    for name in set(PARAMETER_NAMES) - {"coalescence_phase", "psi"}:
        assert 0.2 < (samples[name] < INJECTION[name]).mean() < 0.8
    images = np.round((samples["coalescence_phase"] - INJECTION["coalescence_phase"]) / (np.pi / 2)) % 4
    assert np.bincount(images.astype(int)) / len(samples) == pytest.approx([0.25] * 4, abs=0.04)
    data = Event.from_case(build_case()).data
    expected = data.compute_log_likelihood_at({name: samples[name].to_numpy()[:100] for name in PARAMETER_NAMES})
    assert samples["log_likelihood"][:100].to_numpy() == pytest.approx(expected, rel=0, abs=0.05)


def test_narrower_prior_changes_the_evidence_by_the_ratio_of_posterior_to_prior_mass(reference_run, tmp_path):
    narrow_priors = {"luminosity_distance": "Uniform(20000, 67000)", "longitude": "Uniform(0, 1.5 * pi)"}
    narrow_run = run_case(build_case(prior=narrow_priors), tmp_path)
    prior_mass = 0.5 * 0.75
    posterior_mass = (reference_run.result.posterior["longitude"] < 1.5 * np.pi).mean()
    difference = narrow_run.summary["log_bayes_factor"] - reference_run.summary["log_bayes_factor"]
    assert difference == pytest.approx(np.log(posterior_mass / prior_mass), abs=0.07)


def test_periodic_time_series_matches_its_frequency_series(tmp_path):
    observation = simulate_observation(build_case(injection={"noise": "gaussian"}))
    write_observation(tmp_path / "frequency.hdf5", observation, as_time_series=False)
    write_observation(tmp_path / "time.hdf5", observation, as_time_series=True)
    expected = run_case(build_file_case(tmp_path / "frequency.hdf5"), tmp_path / "frequency")
    actual = run_case(build_file_case(tmp_path / "time.hdf5"), tmp_path / "time")
    assert actual.summary["log_bayes_factor"] == pytest.approx(expected.summary["log_bayes_factor"], rel=0, abs=0.07)
    assert compute_max_jsd(expected.result.posterior, actual.result.posterior) < 4
    assert actual.result.injection_parameters == observation.injection_parameters


def test_long_time_series_matches_a_frequency_series_with_the_same_minimum_frequency(tmp_path):
    path = write_long_time_series(tmp_path / "series.hdf5", add_noise=False)
    with h5py.File(path, "r+") as file:  # constant stretches would be rejected as filled gaps
        file["A"][:] += 1e-28 * np.random.default_rng(1).standard_normal(len(file["A"]))
    case = build_file_case(path, covariance="fit")
    min_frequency = FREQUENCIES[Event.from_case(case).data.frequency_mask][0]
    actual = run_case(case, tmp_path / "time")
    expected = run_case(build_case(data={"minimum_frequency": float(min_frequency) - 1e-9}), tmp_path / "frequency")
    assert 7e-4 < min_frequency < 1e-3
    assert compute_max_jsd(actual.result.posterior, expected.result.posterior) < 5


def test_sky_position_is_recovered_only_with_the_orbit_of_the_data(tmp_path):
    path = write_data_file(tmp_path / "day.hdf5", CHALLENGE_ORBIT, attributes={})
    model = build_model(build_file_case(path, **CHALLENGE_ORBIT.to_entries()))
    points = model.get_initial_points()[:500]
    values = model.target.likelihood(points, np.arange(len(points), dtype=np.uint32))
    samples = model.target.likelihood.to_samples(points, values, np.random.default_rng(1))
    for name in ("latitude", "longitude"):
        assert np.median(samples[name]) == pytest.approx(INJECTION[name], abs=0.02)

    wrong_model = build_model(build_file_case(path, **DEFAULT_ORBIT.to_entries()))
    assert abs(np.median(wrong_model.get_flow_samples()["longitude"]) - INJECTION["longitude"]) > 1
    assert model.compute_input_digests().keys() - wrong_model.compute_input_digests().keys() == {"orbit"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"injection": {"noise": "gaussian", "luminosity_distance": 1e9}}, "no massive binary"),
        ({"injection": {"coalescence_time": -0.3}}, "reference_day = 29.70"),
        (
            {"injection": {"coalescence_time": 0.012, "longitude": 2.1, "luminosity_distance": 7000}},
            "coalescence_time, near 0.01",
        ),
        ({"injection": {"chirp_mass": 1.5e6}}, "chirp_mass, near 1.*outside its prior"),
        ({"injection": {"mass_ratio": 0.06, "chirp_mass": 1e6}}, "No binary of the trained range"),
        ({"injection": {"luminosity_distance": 2000}}, "luminosity_distance"),
        ({"injection": {"psi": 1e308}}, "psi in .injection. must be from"),
        ({"prior": {"psi": "PowerLaw(1e308, 1, 2)"}}, "psi"),
        ({"injection": {"spin_1": None}}, "lacks spin_1"),
        ({"prior": {"chirp_mass": "Uniform(1e5, 1e6)"}}, "outside the trained range"),
        ({"prior": {"latitude": 0.3}}, "cannot be fixed"),
        ({"data": {"confusion_years": 3}}, "0, 0.5, 1, 2 or 4"),
        ({"data": {"detector": "Tiaji"}}, "Did you mean 'Taiji'"),
    ],
)
def test_unsupported_case_is_rejected(changes, message):
    with pytest.raises(InputError, match=message):
        build_model(build_case(**changes))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("A", 1e30, "times the noise"), ("nearby", 0, "singular"), ("reference_day", np.nan, "reference_day = nan")],
)
def test_extreme_value_in_a_data_file_is_rejected(tmp_path, name, value, message):
    path = tmp_path / "day.hdf5"
    write_observation(path, simulate_observation(build_case(data={"covariance": "estimate"})), as_time_series=False)
    with h5py.File(path, "r+") as file:
        if name in file:
            file[name][...] = value
        else:
            file.attrs[name] = value
    with pytest.raises(InputError, match=message):
        build_model(build_file_case(path))


def test_commands_simulate_data_and_analyze_them_with_and_without_weights(reference_run, tmp_path):
    file_table = merge_tables(CASE_TABLE, {"data": {"file": "simulated.hdf5"}, "injection": None})
    (tmp_path / "simulated.toml").write_text(format_case(CASE_TABLE))
    (tmp_path / "file.toml").write_text(format_case(file_table))
    for arguments in ("simulate simulated.toml", "infer file.toml --flow-only", "infer file.toml --workers 2"):
        process = run_command("taiji", *arguments.split(), cwd=tmp_path)
        assert process.returncode == 0, process.stderr

    output_directory = tmp_path / "outdir/file"
    alert_posterior = bilby.read_in_result(output_directory / "flow-only/result.hdf5").posterior
    assert len(alert_posterior) == 10_000
    assert compute_max_jsd(reference_run.result.posterior, alert_posterior) < 30
    summary = json.loads((output_directory / "summary.json").read_text())
    assert summary["log_bayes_factor"] == pytest.approx(reference_run.summary["log_bayes_factor"], rel=0, abs=0.07)
    assert "<h2>Signal</h2>" in (output_directory / "report.html").read_text()
