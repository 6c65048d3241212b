"""The `flexray` command, from case file to files and exit status."""

import json

import bilby
import numpy as np
import pytest

import flexray
from flexray.ground.case_model import build_case_likelihood
from flexray.models.priors.transform import split_rows
from flexray.workflows.cases import read_case
from tests.helpers import EXAMPLES, run_command, write_demo_case


def test_result_opens_in_bilby_and_matches_its_likelihood(demo_run):
    case_file, directory = demo_run
    result = bilby.read_in_result(directory / "result.hdf5")
    summary = json.loads((directory / "summary.json").read_text())
    assert summary["converged"]
    assert len(result.posterior) >= 1000
    assert result.log_bayes_factor == summary["log_bayes_factor"] > 50
    assert {"chi_eff", "mass_1_source", "H1_optimal_snr", "L1_matched_filter_snr"} <= set(result.posterior)
    assert set(result.meta_data["psds"]) == {"H1", "L1"}
    assert (directory / "corner.png").read_bytes().startswith(b"\x89PNG")
    low, high = np.percentile(result.posterior["chirp_mass"], [0.1, 99.9])
    assert low < 31 < high

    likelihood, priors, _ = build_case_likelihood(read_case(case_file))
    samples = result.posterior[:100]
    points = split_rows({name: samples[name].to_numpy() for name in priors})
    expected = [likelihood.log_likelihood_ratio(point) for point in points]
    assert samples["log_likelihood"].to_numpy() == pytest.approx(expected, abs=0.02)
    derived = bilby.gw.conversion.generate_all_bbh_parameters(points[0], likelihood)
    for name in ("chi_eff", "mass_1_source", "redshift", "H1_optimal_snr", "L1_matched_filter_snr"):
        assert samples[name][0] == pytest.approx(derived[name], rel=1e-4)


def test_every_interface_gives_the_same_samples(demo_run, tmp_path):
    case_file, directory = demo_run
    likelihood, priors, _ = build_case_likelihood(read_case(case_file))
    options = {"effective_samples": 1000, "seed": 1}
    posteriors = [
        flexray.sample(likelihood, priors, workers=0, **options).result.posterior,
        bilby.run_sampler(likelihood, priors, "label", str(tmp_path), "flexray", npool=2, **options).posterior,
    ]
    for posterior in posteriors:
        assert posterior[list(priors)].equals(flexray.load(directory).result.posterior[list(priors)])


def test_changed_input_is_refused_by_name(demo_run, tmp_path):
    case = write_demo_case(tmp_path / "other.toml", waveform={"approximant": "IMRPhenomXAS"})
    process = run_command("run", case, "--outdir", demo_run[1])
    assert process.returncode == 2
    assert "differs in: H1 strain, L1 strain, waveform" in process.stderr


def test_bad_input_gives_one_message(tmp_path):
    process = run_command("run", write_demo_case(tmp_path / "case.toml", data={"duraton": 4}), cwd=tmp_path)
    assert process.returncode == 2
    assert process.stderr.count("\n") == 1
    assert "Did you mean 'duration'?" in process.stderr


def test_small_budget_ends_with_status_3(tmp_path):
    process = run_command("run", EXAMPLES / "demo.toml", "--outdir", tmp_path, "--max-calls", 600, "--workers", 0)
    assert process.returncode == 3
    assert "NOT CONVERGED" in process.stdout
    assert "budget" in flexray.load(tmp_path).summary["doubts"][0]


def test_batch_continues_after_an_invalid_case(demo_run, tmp_path):
    invalid_case = write_demo_case(tmp_path / "bad.toml", waveform={"approximant": "IMRPhenomQ"})
    other_case = write_demo_case(tmp_path / "other.toml", injection={"seed": 5}, sampler={"effective_samples": 200})
    process = run_command("run", invalid_case, demo_run[0], other_case, "--outdir", tmp_path, "--workers", 2)
    assert process.returncode == 2
    assert "2 of 3 converged" in process.stdout
    assert flexray.load(tmp_path / "demo").result.posterior.equals(flexray.load(demo_run[1]).result.posterior)


@pytest.mark.parametrize(("sampler", "workers"), [("pocomc", 1), ("eryn", 0)])
def test_resample_the_network(demo_run, tmp_path, sampler, workers):
    process = run_command("resample", demo_run[1], "--sampler", sampler, "--outdir", tmp_path, "--workers", workers)
    assert process.returncode == 0, process.stderr
    result = bilby.read_in_result(tmp_path / "result.hdf5")
    exact = flexray.load(demo_run[1]).result
    standard_deviation = exact.posterior["chirp_mass"].std()
    assert result.posterior["chirp_mass"].mean() == pytest.approx(
        exact.posterior["chirp_mass"].mean(), abs=standard_deviation / 4
    )
    assert result.posterior["chirp_mass"].std() == pytest.approx(standard_deviation, rel=0.2)
    assert sampler == "eryn" or result.log_bayes_factor == pytest.approx(exact.log_bayes_factor, abs=0.3)


def test_resample_under_a_wider_prior(demo_run, tmp_path):
    prior = tmp_path / "wide.prior"
    prior.write_text((EXAMPLES / "aligned.prior").read_text().replace("maximum=60", "maximum=90"))
    process = run_command("resample", demo_run[1], "--prior", prior, "--outdir", tmp_path, "--workers", 0)
    assert process.returncode == 0, process.stderr
    log_volume_ratio = np.log((90**2 - 20**2) / (60**2 - 20**2))
    before, after = (flexray.load(directory).summary["log_bayes_factor"] for directory in (demo_run[1], tmp_path))
    assert after == pytest.approx(before - log_volume_ratio, abs=0.07)
