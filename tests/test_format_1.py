"""Files of stored format 1 open whole, and its runs resume. fixtures/README.md describes them."""

import json
import tarfile
from dataclasses import replace

import bilby
import h5py
import numpy as np
import pytest

import flexray
from flexray.execution.executor import Resources
from flexray.execution.journal import read_journal
from flexray.results.diagnostics import Diagnostics
from flexray.results.run_directory import RunDirectory
from flexray.results.stored_network import StoredNetwork
from flexray.space.flow.presets import Preset
from flexray.space.flow.schemas import read_flow
from flexray.space.flow.training import train_flow
from flexray.storage.formats import read_arrays
from flexray.workflows.batch import run_batch
from flexray.workflows.cases import build_model, parse_case, read_case
from flexray.workflows.report import regenerate_report
from flexray.workflows.tasks import plan_tasks
from tests.helpers import GAUSSIAN_LOG_EVIDENCE, ROOT, UNIFORM_PRIORS, gaussian_log_likelihood

FINISHED_RUNS = ["ground-run", "space-run", "function-run"]
CHANGED_FLOW_KEYS = {"held_out_gain", "format_version"}
FUNCTION_OPTIONS = {"workers": 0, "seed": 1, "max_calls": 4000}


@pytest.fixture
def stored(tmp_path):
    with tarfile.open(ROOT / "tests/fixtures/format-1.tar.xz") as archive:
        archive.extractall(tmp_path)
    return tmp_path


def count_journal_values(directory):
    return sum(len(values.log_l) for _, values in read_journal(directory / "journal.bin"))


def read_values(path):
    """Return the bytes of each array that is not a marker, a length or a name, whatever its key."""
    with np.load(path) as arrays:
        return {array.tobytes() for array in arrays.values() if array.ndim > 0 or array.dtype == float}


@pytest.mark.parametrize("name", [*FINISHED_RUNS, "interrupted-run"])
def test_every_stored_array_survives_migration_and_writing(stored, name):
    source = RunDirectory(stored / name)
    copy = RunDirectory(stored)
    copy.write_checkpoint(source.read_checkpoint())
    assert read_values(copy.checkpoint) >= read_values(source.checkpoint)
    rewritten = read_arrays(copy.checkpoint)
    np.testing.assert_equal(
        {key: rewritten[key] for key in rewritten if "/search" not in key}, read_arrays(source.checkpoint)
    )
    for stored_class, path in (StoredNetwork, source.network), (Diagnostics, source.diagnostics):
        if path.exists():
            stored_class.read(path).write(stored / path.name)
            assert read_values(stored / path.name) == read_values(path)
            np.testing.assert_equal(read_arrays(stored / path.name), read_arrays(path))


@pytest.mark.parametrize("name", FINISHED_RUNS)
def test_finished_run_opens(stored, name):
    run = flexray.load(stored / name)
    expected = bilby.read_in_result(stored / name / "result.hdf5")
    assert run.converged
    assert run.summary == json.loads((stored / name / "summary.json").read_text())
    assert run.result.posterior.equals(expected.posterior)
    assert run.result.priors == expected.priors
    assert run.result.log_evidence == run.summary["log_evidence"]
    assert np.exp(run.weighted_samples["log_weight"]).sum() == pytest.approx(1)
    assert count_journal_values(stored / name) == len(RunDirectory(stored / name).read_checkpoint().state.archive)
    regenerate_report(stored / name)
    assert run.summary["label"] in (stored / name / "report.html").read_text()


@pytest.mark.parametrize("name", ["ground-run", "function-run"])
def test_network_reproduces_its_best_training_points(stored, name):
    with np.load(stored / name / "network.npz") as arrays:
        names = [str(arrays[f"network/names/{index}"]) for index in range(arrays["network/names"])]
        best = np.argsort(-arrays["network/known/log_l"])[:300]
        parameters = dict(zip(names, arrays["network/known/points"][best].T, strict=True))
        expected = arrays["network/known/log_l"][best]
    assert np.abs(flexray.load(stored / name).network(parameters) - expected).mean() < 0.3


def test_interrupted_run_resumes_without_repeating_its_calls(stored):
    directory = stored / "interrupted-run"
    journal = (directory / "journal.bin").read_bytes()
    run = flexray.sample(
        gaussian_log_likelihood, UNIFORM_PRIORS, outdir=directory, effective_samples=1000, **FUNCTION_OPTIONS
    )
    assert run.result.log_evidence == pytest.approx(GAUSSIAN_LOG_EVIDENCE, abs=4 * run.result.log_evidence_err + 0.005)
    assert (directory / "journal.bin").read_bytes().startswith(journal)
    assert count_journal_values(directory) == len(RunDirectory(directory).read_checkpoint().state.archive)


@pytest.mark.parametrize("name", ["ground", "space"])
def test_finished_case_is_recognized_and_extended(stored, name):
    directory = stored / f"{name}-run"
    earlier = flexray.load(directory).summary
    target = 2 * round(earlier["effective_samples"])
    (task,) = plan_tasks([stored / f"{name}.toml"], directory, {"effective_samples": target})
    (result,) = run_batch([replace(task, write_plots=False)], Resources(workers=0))
    assert result.converged
    assert result.summary["effective_samples"] >= target
    assert result.summary["log_bayes_factor"] == pytest.approx(earlier["log_bayes_factor"], abs=0.15)
    assert set(result.summary) == {*earlier, "mode_search"}
    assert set(result.summary["options"]) == {*earlier["options"], "interpolation"}
    assert set(result.summary["cycles"][0]) == set(earlier["cycles"][0])


def test_simulated_data_file_opens_with_its_truth(stored):
    data = read_case(stored / "space.toml").table["data"] | {"file": "space-data.hdf5"}
    model = build_model(parse_case({"data": data}, stored, "data"))
    with h5py.File(stored / "space-data.hdf5") as file:
        truth = dict(file["truth"].attrs) or {name: value[()] for name, value in file["truth"].items()}
    assert len(truth) == 11
    assert model.get_injection_parameters() == truth
    assert model.compute_input_digests() == {
        name: digest
        for name, digest in json.loads((stored / "space-run/run.json").read_text())["identity"].items()
        if name in ("data", "noise")
    }


def test_flow_gives_the_draw_of_the_release(stored):
    flow = read_flow(stored / "flow/flow.npz")
    draw = flow.transform_base_samples(np.linspace(-1, 1, 26).reshape(1, 1, 26), np.array([[0.5, -1, 1.5, 0.25]]))
    assert draw[0] == pytest.approx([0.4085387, -1.5288668, 1.9736929, 0.1716917], abs=1e-5)


def test_flow_training_resumes_to_the_same_file(stored):
    expected_path = (stored / "flow/flow.npz").rename(stored / "expected.npz")
    preset = Preset(
        architecture=read_flow(expected_path).architecture,
        example_count=64,
        step_count=20,
        batch_size=16,
        learning_rate=2e-3,
    )
    gain = train_flow(preset, seed=0, output_directory=stored / "flow", resources=Resources(workers=0))
    with np.load(stored / "flow/flow.npz") as arrays, np.load(expected_path) as expected:
        assert set(arrays) == set(expected)
        assert gain == pytest.approx(expected["held_out_gain"], abs=1e-3)
        assert all(np.array_equal(arrays[key], expected[key]) for key in expected.keys() - CHANGED_FLOW_KEYS)
