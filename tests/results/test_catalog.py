"""The table of many runs."""

import csv
import shutil

import pytest

import flexray
from flexray.errors import InputError
from flexray.results.catalog import validate_catalog_files, write_catalog
from tests.helpers import run_command


def read_rows(directory):
    with (directory / "catalog.csv").open(newline="") as file:
        return {row["name"]: row for row in csv.DictReader(file)}


def test_failed_case_is_listed_and_stops_no_other(demo_run, tmp_path):
    case_path, run_directory = demo_run
    shutil.copytree(run_directory, tmp_path / "runs/demo")
    (tmp_path / "bad.toml").write_text("[data\n")
    process = run_command("run", tmp_path / "bad.toml", case_path, "--outdir", tmp_path / "runs", "--workers", 0)
    assert process.returncode == 2
    rows = read_rows(tmp_path / "runs")
    assert {name: row["status"] for name, row in rows.items()} == {"bad": "failed", "demo": "converged"}
    assert "Correct the TOML" in rows["bad"]["message"]
    result = flexray.load(run_directory).result
    assert float(rows["demo"]["chirp_mass_median"]) == pytest.approx(result.posterior["chirp_mass"].median())
    assert float(rows["demo"]["log_bayes_factor"]) == pytest.approx(result.log_bayes_factor)
    assert '<a href="./demo/report.html">' in (tmp_path / "runs/catalog.html").read_text()


@pytest.mark.fast
def test_users_text_stays_text(tmp_path):
    (tmp_path / "not begun").mkdir()
    write_catalog(tmp_path, {"=1+1": "<script>a</script>"})
    assert {name: row["status"] for name, row in read_rows(tmp_path).items()} == {
        "'=1+1": "failed",
        "not begun": "unfinished",
    }
    assert "&lt;script&gt;a" in (tmp_path / "catalog.html").read_text()


@pytest.mark.fast
def test_only_own_table_is_replaced(tmp_path):
    write_catalog(tmp_path, {"a": ""})
    validate_catalog_files(tmp_path)
    (tmp_path / "catalog.csv").write_text("name,data.event\n")
    with pytest.raises(InputError, match="Nothing was overwritten"):
        validate_catalog_files(tmp_path)
