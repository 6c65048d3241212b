"""The comparison of runs and of other samplers' results, through the `compare` command."""

import json

import bilby
import numpy as np
import pytest
from matplotlib.image import imread

from flexray.cli.main import build_parser
from flexray.errors import InputError


def run_compare(paths, plot_path):
    arguments = build_parser().parse_args(["compare", *map(str, paths), "--plot", str(plot_path)])
    return arguments.execute(arguments)


def write_json_result(path, **entries):
    samples = {"x": np.linspace(0, 1, 100).tolist()}
    path.write_text(json.dumps({"posterior": {"content": samples}} | entries))
    return path


def get_agreement_row(output):
    (line,) = [line for line in output.splitlines() if "Agrees" in line]
    return line.replace("|", "").split()


def test_compare_reads_bilby_json_and_hdf5_results(demo_run, tmp_path, capsys):
    _, run_directory = demo_run
    result = bilby.read_in_result(run_directory / "result.hdf5")
    result.save_to_file(str(tmp_path / "same.json"), outdir=str(tmp_path), extension="json")
    result.posterior["chirp_mass"] += 0.5
    result.save_to_file(str(tmp_path / "shifted.hdf5"), outdir=str(tmp_path), extension="hdf5")
    assert run_compare([run_directory, tmp_path / "same.json", tmp_path / "shifted.hdf5"], tmp_path / "plot.png") == 0
    assert get_agreement_row(capsys.readouterr().out)[-2:] == ["yes", "no"]


@pytest.mark.fast
@pytest.mark.parametrize(
    ("first", "second", "expected_agreement", "expected_note"),
    [
        ({"log_evidence": 5}, {"log_evidence": 5}, "yes", "no error"),
        ({"log_evidence": 5}, {"log_evidence": 9}, "no", "no error"),
        ({"log_evidence": 5, "log_evidence_err": 0.1}, {"log_evidence": 5.2}, "yes", "no error"),
        ({"log_evidence": -95, "log_bayes_factor": 5}, {"log_evidence": -95}, "yes", "no error"),
        ({"log_evidence": 5, "log_evidence_err": 0.1}, {}, "yes", "only their samples"),
        ({}, {"posterior": {"content": {"x": np.linspace(1, 2, 100).tolist()}}}, "no", "only their samples"),
    ],
)
def test_compare_with_missing_evidence(tmp_path, capsys, first, second, expected_agreement, expected_note):
    paths = [write_json_result(tmp_path / "a.json", **first), write_json_result(tmp_path / "b.json", **second)]
    assert run_compare(paths, tmp_path / "plot.png") == 0
    output = capsys.readouterr().out
    assert get_agreement_row(output)[-1] == expected_agreement
    assert expected_note in output


@pytest.mark.fast
def test_compare_replaces_its_own_plot(tmp_path):
    first = write_json_result(tmp_path / "a.json")
    plots = []
    for name in ("b.json", "c.json"):
        run_compare([first, write_json_result(tmp_path / name)], tmp_path / "plot.png")
        plots.append(imread(tmp_path / "plot.png"))
    assert not np.array_equal(*plots)


@pytest.mark.fast
@pytest.mark.parametrize(
    "entries",
    [
        {"log_evidence": 10**400},
        {"sampling_time": 1e300},
        {"posterior": {"content": {"x": [0.0, 1.0, np.nan]}}},
        {"posterior": {"content": {"x": [0.0, 1.0, 1e308]}}},
    ],
)
def test_compare_rejects_extreme_numbers(tmp_path, entries):
    paths = [write_json_result(tmp_path / "a.json"), write_json_result(tmp_path / "b.json", **entries)]
    with pytest.raises(InputError, match=r"b\.json"):
        run_compare(paths, tmp_path / "plot.png")
