"""Extreme numbers, deep nesting and invalid paths raise InputError, and no other exception."""

import json
import tomllib
from contextlib import suppress
from dataclasses import fields

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flexray.cli.main import build_parser
from flexray.config.options import Options
from flexray.errors import InputError
from flexray.space.config import SpaceData
from flexray.workflows.cases import read_case
from tests.helpers import EXAMPLES, build_demo_table

pytestmark = pytest.mark.fast

OVER_LIMIT_VALUES = {
    "integer beyond float": "1" + "0" * 400,
    "integer beyond int()": "1" + "0" * 5000,
    "hexadecimal integer": "0x" + "f" * 5000,
    "nested lists": "[" * 100 + "]" * 100,
    "lists beyond the recursion limit": "[" * 5000 + "]" * 5000,
    "nested tables": "{a=" * 100 + "1" + "}" * 100,
    "dotted key": "{" + "a." * 900 + "a=1}",
}
UNUSUAL_VALUES = ["true", "[]", "{}", "[[1, 1e308]]", '""', '"a\\u0000"', '"~no-such-user/a"', "1979-05-27"]


def flatten_table(table, prefix=""):
    """Return the TOML text of each value, by dotted key."""
    entries = {}
    for key, value in table.items():
        if isinstance(value, dict):
            entries |= flatten_table(value, f"{prefix}{key}.")
        else:
            entries[prefix + key] = json.dumps(value)
    return entries


GROUND_ENTRIES = flatten_table(build_demo_table())
SPACE_ENTRIES = flatten_table(tomllib.loads((EXAMPLES / "taiji.toml").read_text()))
SAMPLER_KEYS = [f"sampler.{field.name}" for field in fields(Options)]
SPACE_DATA_KEYS = [f"data.{field.name}" for field in fields(SpaceData)]
CASE_KEYS = [(GROUND_ENTRIES, key) for key in [*GROUND_ENTRIES, *SAMPLER_KEYS]]
CASE_KEYS += [(SPACE_ENTRIES, key) for key in [*SPACE_ENTRIES, *SPACE_DATA_KEYS]]


def write_case(directory, entries):
    path = directory / "limits.toml"
    path.write_text("".join(f"{key} = {value}\n" for key, value in entries.items()))
    return path


@pytest.mark.parametrize("entries", [GROUND_ENTRIES, SPACE_ENTRIES], ids=["ground", "space"])
@pytest.mark.parametrize("kind", OVER_LIMIT_VALUES)
def test_value_over_a_limit_is_rejected(tmp_path, entries, kind):
    with pytest.raises(InputError, match=r"integer|nested"):
        read_case(write_case(tmp_path, entries | {"prior.chirp_mass": OVER_LIMIT_VALUES[kind]}))


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(
    case_key=st.sampled_from(CASE_KEYS),
    value=st.sampled_from([*OVER_LIMIT_VALUES.values(), *UNUSUAL_VALUES]) | (st.floats() | st.integers()).map(repr),
)
def test_case_is_parsed_or_rejected(tmp_path_factory, case_key, value):
    entries, key = case_key
    with suppress(InputError):
        assert read_case(write_case(tmp_path_factory.getbasetemp(), entries | {key: value})).options.call_budget > 0


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("hardware --workers HUGE", "workers"),
        ("slurm CASE --nodes HUGE", "--nodes"),
        ("slurm CASE --seed HUGE", "seed"),
        ("slurm CASE --time " + "HUGE" * 20, "--time"),
        ("run CASE --wait nan", "--wait"),
        ("run CASE --wait -1", "--wait"),
        ("pp CASE --injections HUGE", "--injections"),
        ("pp CASE --injections 2 --snr 20 10", "--snr"),
        ("taiji train --steps HUGE", "--steps"),
    ],
)
def test_invalid_flag_is_rejected(tmp_path, monkeypatch, command_line, message):
    monkeypatch.chdir(tmp_path)
    tokens = command_line.replace("HUGE", "9" * 400).split()
    arguments = build_parser().parse_args(
        [str(EXAMPLES / "taiji.toml") if token == "CASE" else token for token in tokens]
    )
    with pytest.raises(InputError, match=message):
        arguments.execute(arguments)
