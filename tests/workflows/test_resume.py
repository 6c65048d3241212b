"""An output directory resumes its own analysis, and never returns the result of another."""

import json
import pickle
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from bilby.core.prior import Constraint, PriorDict, Uniform

import flexray
from flexray.execution.executor import Resources
from flexray.storage.formats import read_arrays, write_arrays
from flexray.workflows.batch import run_batch
from flexray.workflows.tasks import plan_tasks
from tests.helpers import EXAMPLES

PRIORS = {"a": Uniform(0, 1)}
# Too few calls for the second survey, which only takes time here.
OPTIONS = {"vectorized": True, "workers": 0, "effective_samples": 200, "seed": 1, "max_calls": 4000}


def gaussian_log_likelihood(parameters, mean=0.3):
    return -0.5 * ((parameters["a"] - mean) / 0.05) ** 2


def truncated_log_likelihood(parameters):
    """Differs from the Gaussian in 2% of the posterior and 20% of the prior."""
    return np.where(parameters["a"] > 0.2, gaussian_log_likelihood(parameters), -np.inf)


def narrow_mode_log_likelihood(parameters):
    """Differs from the Gaussian in 2% of the prior, far from its posterior."""
    return np.where(abs(parameters["a"] - 0.9) < 0.01, 0.0, gaussian_log_likelihood(parameters))


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture(scope="module")
def finished_run():
    return flexray.sample(gaussian_log_likelihood, PRIORS, **OPTIONS)


@pytest.fixture
def directory(finished_run, tmp_path):
    return shutil.copytree(finished_run.path, tmp_path / "run")


@pytest.mark.parametrize("deleted", [None, "checkpoint.npz", "journal.bin", "summary.json", "network.npz", "run.json"])
@pytest.mark.parametrize(
    ("log_likelihood", "priors"),
    [
        (truncated_log_likelihood, PRIORS),
        (narrow_mode_log_likelihood, PRIORS),
        (gaussian_log_likelihood, {"a": Uniform(0.5, 1)}),
    ],
)
def test_changed_problem_is_refused_whichever_file_is_deleted(directory, deleted, log_likelihood, priors):
    if deleted:
        (directory / deleted).unlink()
    files = read_files(directory)
    with pytest.raises(flexray.InputError, match="not from this run" if deleted == "run.json" else "differs in"):
        flexray.sample(log_likelihood, priors, outdir=directory, **OPTIONS)
    assert read_files(directory) == files


@pytest.mark.parametrize("deleted", ["checkpoint.npz", "journal.bin", "summary.json", "result.hdf5"])
def test_unchanged_problem_returns_its_result_whichever_file_is_deleted(finished_run, directory, deleted):
    (directory / deleted).unlink()
    run = flexray.sample(gaussian_log_likelihood, PRIORS, outdir=directory, **OPTIONS)
    assert run.result.posterior.equals(finished_run.result.posterior)


def test_result_without_stored_values_is_not_returned(directory):
    (directory / "journal.bin").unlink()
    (directory / "network.npz").unlink()
    with pytest.raises(flexray.InputError, match="cannot be compared with this likelihood"):
        flexray.sample(truncated_log_likelihood, PRIORS, outdir=directory, **OPTIONS)


def test_run_without_checkpoint_is_not_extended(directory):
    (directory / "checkpoint.npz").unlink()
    with pytest.raises(flexray.InputError, match=r"checkpoint\.npz is missing"):
        flexray.sample(gaussian_log_likelihood, PRIORS, outdir=directory, **OPTIONS | {"effective_samples": 400})


def test_noisy_likelihood_resumes_unless_it_changed(tmp_path):
    rng = np.random.default_rng(1)

    def sample(mean):
        def log_likelihood(parameters):
            return gaussian_log_likelihood(parameters, mean) + rng.normal(0, 0.01, len(parameters["a"]))

        return flexray.sample(log_likelihood, PRIORS, outdir=tmp_path, **OPTIONS)

    assert sample(0.3).result.posterior.equals(sample(0.3).result.posterior)
    with pytest.raises(flexray.InputError, match="differs in: likelihood"):
        sample(0.6)


def test_relaxed_constraint_function_is_refused(tmp_path):
    def sample(scale):
        priors = PriorDict(PRIORS | {"b": Constraint(0, 1)}, conversion_function=lambda p: p | {"b": scale * p["a"]})
        return flexray.sample(gaussian_log_likelihood, priors, outdir=tmp_path, **OPTIONS)

    sample(1.2)
    with pytest.raises(flexray.InputError, match=r"prior on b .*conversion function"):
        sample(1.1)


def test_checkpoint_with_missing_key_is_named(directory):
    arrays = read_arrays(directory / "checkpoint.npz")
    del arrays["state/awaited"]
    write_arrays(directory / "checkpoint.npz", arrays)
    with pytest.raises(flexray.InputError, match=r"checkpoint\.npz is damaged .*state/awaited"):
        flexray.sample(gaussian_log_likelihood, PRIORS, outdir=directory, **OPTIONS)


@pytest.mark.parametrize(("name", "key"), [("run.json", "identity"), ("run.json", "seed"), ("summary.json", "options")])
def test_json_with_missing_key_is_named(directory, name, key):
    content = json.loads((directory / name).read_text())
    del content[key]
    (directory / name).write_text(json.dumps(content))
    with pytest.raises(flexray.InputError, match=f"{name} is damaged .*{key}"):
        flexray.sample(gaussian_log_likelihood, PRIORS, outdir=directory, **OPTIONS)


def test_budget_smaller_than_setup_is_refused_and_can_be_raised(tmp_path):
    calls = []

    def log_likelihood(parameters):
        calls.append(1)
        if len(calls) <= 120:  # the set-up tries points until one succeeds
            raise ValueError("not ready")
        return gaussian_log_likelihood(parameters)

    options = OPTIONS | {"outdir": tmp_path, "vectorized": False}
    with pytest.raises(flexray.InputError, match="max_calls = 100 does not cover the 124 calls"):
        flexray.sample(log_likelihood, PRIORS, **options | {"max_calls": 100})
    assert flexray.sample(log_likelihood, PRIORS, **options).converged


def test_not_converged_error_can_be_pickled_and_keeps_its_directory():
    with pytest.raises(flexray.NotConvergedError) as caught:
        flexray.sample(gaussian_log_likelihood, PRIORS, **OPTIONS | {"max_calls": 100})
    error = pickle.loads(pickle.dumps(caught.value))
    assert str(error) == str(caught.value)
    del caught
    directory = Path(error.run.path)
    assert len(error.run.result.posterior) > 0
    assert flexray.sample(gaussian_log_likelihood, PRIORS, outdir=directory, **OPTIONS).converged
    shutil.rmtree(directory)


def test_cpu_time_excludes_earlier_work_of_the_process(tmp_path):
    earlier_cpu_time = time.process_time()
    run_batch(plan_tasks([EXAMPLES / "demo.toml"], tmp_path, {"max_calls": 100}, None), Resources(workers=0))
    assert 0 < flexray.load(tmp_path).summary["cpu_seconds"] <= time.process_time() - earlier_cpu_time + 0.01
