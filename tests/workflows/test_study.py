"""Waveform studies, and runs that start from, or resume on, another path."""

import json

import numpy as np
import pytest

import flexray
from flexray.cli.main import build_parser
from flexray.cli.run import execute
from flexray.errors import InputError
from flexray.ground.case_model import build_case_model
from flexray.workflows.earlier_run import read_earlier_run
from flexray.workflows.study import plan_study
from tests.ground.likelihood.helpers import build_precessing_case
from tests.helpers import write_demo_case

QUICK_OPTIONS = ["--workers=0", "--effective-samples=100", "--seed=1"]


def run_in_process(arguments):
    return execute(build_parser().parse_args(arguments))


def test_study_runs_cheap_model_first_and_compares(tmp_path, capsys):
    case_path = write_demo_case(tmp_path / "case.toml")
    directory = tmp_path / "study"
    approximants = ["--approximants", "IMRPhenomXHM", "IMRPhenomXAS"]
    assert run_in_process(["run", str(case_path), "--outdir", str(directory), *approximants, *QUICK_OPTIONS]) == 0
    table = (directory / "comparison.md").read_text()
    assert table in capsys.readouterr().out
    assert table.index("| IMRPhenomXAS") < table.index("| IMRPhenomXHM")
    run = flexray.load(directory / "IMRPhenomXHM")
    assert run.summary["path"] == "modes"
    assert f"{run.summary['log_bayes_factor']:.3f}" in table
    assert "state/inheritance" in np.load(directory / "IMRPhenomXHM/checkpoint.npz")
    assert (directory / "comparison.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("approximants", "message"),
    [(["IMRPhenomD", "imrphenomd"], "twice"), (["IMRPhenomD", "../Other"], "not one of LAL's approximants")],
)
def test_bad_approximant_is_refused_before_any_run(tmp_path, approximants, message):
    with pytest.raises(InputError, match=message):
        plan_study(write_demo_case(tmp_path / "case.toml"), approximants, tmp_path / "study", {}, None)


@pytest.mark.parametrize("approximant", ["IMRPhenomXPHM", "IMRPhenomTPHM"])
def test_aligned_posterior_gives_start_points_with_tilted_spins(demo_run, approximant):
    _, directory = demo_run
    model = build_case_model(build_precessing_case(waveform={"approximant": approximant}))
    warm_start, points = read_earlier_run(model, directory, seed=1)
    assert warm_start is None
    columns = model.target.likelihood.prior_transform.to_physical(points)
    posterior = flexray.load(directory).result.posterior
    assert np.median(columns["chirp_mass"]) == pytest.approx(posterior["chirp_mass"].median(), rel=0.01)
    assert np.median(columns["a_1"] * np.cos(columns["tilt_1"])) == pytest.approx(posterior["chi_1"].median(), abs=0.1)
    assert np.median(columns["a_1"] * np.sin(columns["tilt_1"])) > 0.1
    assert np.ptp(columns["phi_12"]) > 6


def test_run_keeps_its_stored_path(tmp_path):
    """Release 0.1.0 had no mode basis, and took the other path for this case by itself."""
    arguments = ["run", str(tmp_path / "case.toml"), "--outdir", str(tmp_path / "run"), *QUICK_OPTIONS]
    for path, max_calls in ("polarisations", 200), ("auto", 300):
        write_demo_case(tmp_path / "case.toml", waveform={"approximant": "IMRPhenomXHM"}, sampler={"path": path})
        assert run_in_process([*arguments, f"--max-calls={max_calls}"]) == 3
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["path"] == "polarisations"
    assert summary["likelihood_calls"] >= 300
