"""`flexray benchmark`, with a stand-in for the timed command."""

import pytest

from flexray.errors import InputError
from flexray.execution.executor import Resources
from flexray.results.scaling import ScalingRun
from flexray.workflows import scaling
from flexray.workflows.cases import read_case

pytestmark = pytest.mark.fast


def time_ideal_run(case_path, directory, resources, options):
    worker_count = resources.workers or 6
    summary = {"workers": worker_count, "nodes": 1, "likelihood_calls": 100, "cpu_seconds": 60, "converged": True}
    return ScalingRun(summary | {"label": read_case(case_path).label, "utilisation": {}}, 60 / worker_count)


def test_default_counts_and_speedups(tmp_path, monkeypatch):
    monkeypatch.setattr(scaling, "_time_run", time_ideal_run)
    runs, table = scaling.measure_scaling(None, tmp_path, [], Resources(), [])
    assert [run.summary["workers"] for run in runs] == [1, 2, 4, 6]
    assert [line.split("|")[6].strip() for line in table.splitlines()[2:6]] == ["1.00", "2.00", "4.00", "6.00"]
    assert "torch" in table
    assert sorted(path.name for path in tmp_path.iterdir()) == ["scaling.md", "scaling.png"]


def test_users_file_is_not_replaced(tmp_path):
    (tmp_path / "scaling.md").write_text("# Notes")
    with pytest.raises(InputError, match="Nothing was overwritten"):
        scaling.measure_scaling(None, tmp_path, [], Resources(), [])
