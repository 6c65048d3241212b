"""Options as Python users pass them."""

import pickle
import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest

from flexray.config.options import Options
from flexray.errors import InputError
from tests.helpers import build_demo_case


@pytest.mark.fast
@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("effective_samples", 5e3, 5000),
        ("effective_samples", np.int32(200), 200),
        ("max_calls", np.float32(1e4), 10_000),
        ("seed", np.uint64(2**53), 2**53),
        ("call_timeout", np.int64(5), 5.0),
        ("call_timeout", np.inf, float("inf")),
        ("preset", np.str_("paper"), "paper"),
    ],
)
def test_value_is_converted_to_a_builtin_type(name, value, expected):
    converted = asdict(Options(**{name: value}))[name]
    assert converted == expected
    assert type(converted) is type(expected)


@pytest.mark.fast
@pytest.mark.parametrize("name", ["seed", "effective_samples", "max_calls", "call_timeout", "ess_gate", "preset"])
@pytest.mark.parametrize(
    "value",
    [10**400, -(10**5000), float("nan"), True, np.True_, "1000", np.arange(3)],
    ids=["1e400", "-1e5000", "nan", "bool", "numpy bool", "text", "array"],
)
def test_invalid_value_is_rejected(name, value):
    with pytest.raises(InputError, match=f"^{name} must be"):
        Options(**{name: value})


@pytest.mark.fast
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"effective_samples": 500.5}, "an integer from 100 to 1,000,000, not 500.5"),
        ({"seed": 2**53 + 1}, "seed must be an integer from 0 to"),
        ({"call_timeout": 0}, "a number above 0 s, not 0"),
        ({"max_calls": 50}, "at least 100 likelihood calls"),
        ({"ess_gate": 0.5}, 'only to preset = "paper"'),
    ],
)
def test_replace_validates(changes, message):
    with pytest.raises(InputError, match=message):
        replace(Options(), **changes)


def test_unpickling_a_case_does_not_import_pydantic():
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).options.seed, 'pydantic' in sys.modules)"
    payload = pickle.dumps(build_demo_case(sampler={"seed": 7}))
    process = subprocess.run([sys.executable, "-c", script], input=payload, capture_output=True, check=True)
    assert process.stdout.split() == [b"7", b"False"]
