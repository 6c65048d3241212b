"""The manual's examples work, its links resolve, and its API reference matches the code."""

import inspect
import re
import tomllib
from dataclasses import fields

import pytest

import flexray
from flexray.config.options import Options
from flexray.results.summary import Summary
from flexray.workflows.cases import parse_case
from tests.helpers import ROOT


def read_page(name):
    return (ROOT / "docs" / name).read_text()


def find_code_blocks(name, language):
    return re.findall(f"```{language}\n(.*?)```", read_page(name), re.DOTALL)


def list_anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_python_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    exec("\n".join(find_code_blocks("python.md", "python")), namespace)
    assert abs(namespace["result"].posterior["m"].mean() - 0.5) < 0.05
    assert namespace["run"].converged


@pytest.mark.fast
def test_ground_case_example():
    (text,) = find_code_blocks("case-file.md", "toml")
    assert parse_case(tomllib.loads(text), ROOT, "a").detectors["L1"].notches == [(495, 515)]


@pytest.mark.fast
def test_space_case_example():
    (text,) = find_code_blocks("taiji.md", "toml")
    assert parse_case(tomllib.loads(text), ROOT, "a").data.file.name == "day.hdf5"


@pytest.mark.fast
def test_links_resolve():
    for page in *ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md"):
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            assert not anchor or anchor in list_anchors(path), f"{page.name} links to {target}#{anchor}"


@pytest.mark.fast
def test_every_public_name_is_documented():
    expected_names = {
        "api.md": [*flexray.__all__, *inspect.signature(flexray.sample).parameters],
        "case-file.md": [field.name for field in fields(Options)],
        "formats.md": Summary.__required_keys__,
    }
    for page, names in expected_names.items():
        documented_names = re.findall(r"`(?:flexray\.|\*\*)?(\w+)", read_page(page))
        assert set(names) <= set(documented_names), page
