"""Templates and their tables of events."""

import pytest

from flexray.errors import InputError
from flexray.workflows.cases import read_case
from flexray.workflows.tasks import plan_tasks
from tests.helpers import write_demo_case

pytestmark = pytest.mark.fast

TABLE = 'name,data.duration,prior.chi_1,data.V1.curve\nA,8,"Uniform(0, 0.5)",AdV\n190412,,0.25,\n'


def plan_events(directory, content, **changes):
    (directory / "events.csv").write_bytes(content.encode())
    return plan_tasks([write_demo_case(directory / "template.toml", events="events.csv", **changes)], directory / "out")


@pytest.mark.parametrize("content", [TABLE, "\ufeff" + TABLE.replace("\n", "\r\n").replace(",8,", ", 8, ") + ",,,\r\n"])
def test_cells_override_the_template(tmp_path, content):
    tasks = plan_events(tmp_path, content)
    assert [task.output_directory for task in tasks] == [tmp_path / "out/A", tmp_path / "out/190412"]
    first, second = (task.read_case() for task in tasks)
    assert (first.label, first.data.duration, first.priors["chi_1"]) == ("A", 8, "Uniform(0, 0.5)")
    assert list(first.detectors) == ["H1", "L1", "V1"]
    assert (second.label, second.data.duration, second.priors["chi_1"]) == ("190412", 4, "0.25")
    assert list(second.detectors) == ["H1", "L1"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name;data.duration\nA;4\n", "separate the columns with commas"),
        ("name,duration\nA,4\n", "Give its table too"),
        ("name,data.duration,data.duration\nA,4,8\n", "column data.duration twice"),
        ("name,prior.chi_1\nA,Uniform(0, 1)\n", "Put double quotes"),
        ("name\n../A\n", "cannot name a directory"),
        ("name\nA\nA\n", "lists A twice"),
        ("name\n", "from 1 to"),
        ('name\n"A\n', "not valid CSV"),
    ],
)
def test_invalid_table_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        plan_events(tmp_path, content)


def test_invalid_cell_fails_only_its_event(tmp_path):
    invalid_task, valid_task = plan_events(tmp_path, "name,data.duration\nA,long\nB,8\n")
    with pytest.raises(InputError, match="duration must be a number"):
        invalid_task.read_case()
    assert valid_task.read_case().data.duration == 8


def test_template_is_not_read_as_one_case(tmp_path):
    plan_events(tmp_path, TABLE)
    with pytest.raises(InputError, match="It is a template"):
        read_case(tmp_path / "template.toml")


def test_files_of_one_name_are_named_after_their_directories(tmp_path):
    paths = [tmp_path / "A/aligned.toml", tmp_path / "B/aligned.toml", tmp_path / "B/other.toml"]
    assert [task.name for task in plan_tasks(paths)] == ["A-aligned", "B-aligned", "other"]
    with pytest.raises(InputError, match="Two cases are called A-aligned"):
        plan_tasks([paths[0], paths[0]])
