"""The benchmarks' result files, and the page that is generated from them."""

import json
import math
import sys

import numpy as np
import pytest

from benchmarks.harness.context import GOAL_MISSED_STATUS, build_parser, create_context, run_parts
from benchmarks.harness.paths import RESULTS_DIRECTORY, ROOT
from benchmarks.harness.rendering import find_table_names, render_page, render_table
from benchmarks.harness.results import read_measurements, to_lower_bound, to_range, write_measurement
from benchmarks.harness.tables import TABLES, Table
from benchmarks.render_docs import PAGE_PATHS
from benchmarks.run_all import BENCHMARKS

pytestmark = pytest.mark.fast

TABLE = Table({"Case": "{label}", "Calls": "{calls:,.0f}", "ln B": "{value:.2f} ± {error:.2f}"}, ("Total: {total}.",))


def build_measurement(*rows, python="3.14", overall=None):
    versions = {"flexray": "1.0", "Python": python, "torch": "2.0"}
    environment = {"source": "measured", "hardware": "2 cores", "versions": versions}
    return {"environment": environment, "peer_versions": {}, "rows": list(rows), "overall": overall or {}}


@pytest.mark.parametrize("path", PAGE_PATHS, ids=lambda path: path.name)
def test_page_equals_the_rendering_of_the_results(path):
    page = path.read_text()
    assert page == render_page(page, RESULTS_DIRECTORY), "Run `python -m benchmarks.render_docs`."


def test_each_table_has_one_block_and_one_result_file():
    assert sorted(name for path in PAGE_PATHS for name in find_table_names(path.read_text())) == sorted(TABLES)
    assert sorted(path.stem for path in RESULTS_DIRECTORY.glob("*.json")) == sorted(TABLES)


def test_each_benchmark_is_run_and_documented():
    modules = {path.stem for path in (ROOT / "benchmarks").glob("*.py")} - {"__init__", "render_docs", "run_all"}
    assert set(BENCHMARKS) == modules
    page = (ROOT / "docs/benchmarks.md").read_text()
    assert [name for name in BENCHMARKS if f"python -m benchmarks.{name} " not in page] == []


def test_rendering_replaces_only_the_marked_block(tmp_path):
    write_measurement(tmp_path, "scaling", "all", build_measurement({"core_count": 8, "calls": 1234}))
    page = render_page("Before\n<!-- table: scaling -->\nstale\n<!-- end table -->\nAfter\n", tmp_path)
    assert page.startswith("Before\n<!-- table: scaling -->\n\n| Cores | Calls |\n|---|---|\n| 8 | 1,234 |\n")
    assert page.endswith("<!-- end table -->\nAfter\n")
    assert "stale" not in page


@pytest.mark.parametrize(
    ("figure", "expected"),
    [
        (-1200, "\N{MINUS SIGN}1,200"),
        ([1000, 2000], "1,000; 2,000"),
        (to_range([3000, 1000, 2000]), "1,000 to 3,000"),
        (to_lower_bound(1000), "over 1,000"),
        (False, "no"),
        ("a | <b>\n[c](d)", r"a \| \<b> \[c](d)"),
    ],
)
def test_figure_formats(figure, expected):
    assert f"| A | {expected} |\n" in render_table(TABLE, [build_measurement({"label": "A", "calls": figure})])


def test_rows_from_a_second_environment_are_marked():
    measurements = [
        build_measurement({"label": "A", "calls": 1}, overall={"total": 6}),
        build_measurement({"label": "B", "calls": 2, "value": 0.5, "error": 0.1}, python="3.11"),
        build_measurement({"label": "C", "calls": 3}),
    ]
    assert render_table(TABLE, measurements).splitlines() == [
        "| Case | Calls | ln B |",
        "|---|---|---|",
        "| A | 1 |  |",
        "| B † | 2 | 0.50 ± 0.10 |",
        "| C | 3 |  |",
        "",
        "Total: 6.",
        "",
        "<sub>flexray 1.0, Python 3.14, torch 2.0, on 2 cores; measured.</sub><br>",
        "<sub>† flexray 1.0, Python 3.11, torch 2.0, on 2 cores; measured.</sub>",
    ]


def test_writing_a_part_keeps_the_others_in_order(tmp_path):
    for part, calls in ("first", 1), ("second", 2), ("first", 3):
        write_measurement(tmp_path, "black_box", part, build_measurement({"calls": calls}))
    measurements = read_measurements(tmp_path, "black_box").values()
    assert [measurement["rows"] for measurement in measurements] == [[{"calls": 3}], [{"calls": 2}]]


def test_numpy_values_are_converted_and_missing_values_are_dropped(tmp_path):
    row = {"calls": np.array([1, 2]), "cpu_seconds": np.float64(math.nan), "max_jsd_mnat": None}
    write_measurement(tmp_path, "black_box", "all", build_measurement(row))
    assert json.loads((tmp_path / "black_box.json").read_text())["all"]["rows"] == [{"calls": [1, 2]}]


def test_unknown_field_is_refused(tmp_path):
    with pytest.raises(ValueError, match="'black_box' has no field 'cals'"):
        write_measurement(tmp_path, "black_box", "all", build_measurement({"cals": 1}))


def parse_arguments(*arguments):
    return build_parser("").parse_args([str(argument) for argument in arguments])


def test_finished_step_is_not_computed_again(tmp_path):
    context = create_context(parse_arguments(tmp_path / "runs"))
    assert context.load_or_compute("step", lambda: {"value": 1}) == {"value": 1}
    assert context.load_or_compute("step", lambda: {"value": 2}) == {"value": 1}


def test_missing_peers_are_reported(tmp_path):
    with pytest.raises(SystemExit, match=r"--peers .*absent does not exist"):
        create_context(parse_arguments(tmp_path, "--peers", tmp_path / "absent"), needs_peers=True)


@pytest.mark.parametrize(("selected_parts", "expected_status"), [([], GOAL_MISSED_STATUS), (["passing"], 0)])
def test_exit_status_reflects_the_goals_of_the_selected_parts(tmp_path, monkeypatch, selected_parts, expected_status):
    monkeypatch.setattr(sys, "argv", ["benchmark", str(tmp_path), *selected_parts])
    assert run_parts("", {"passing": lambda _: [True], "failing": lambda _: [True, False]}) == expected_status
