"""The TOML that `format_case` writes."""

import tomllib

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from flexray.config.templates import format_case
from flexray.errors import InputError

pytestmark = pytest.mark.fast


def test_keys_and_values_are_quoted():
    table = {"prior": {"a = 1\n[b]": 'x"\n\x7f', "c.d": {"e f": 1}}}
    assert tomllib.loads(format_case(table)) == table


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(text=st.text())
@example(text="".join(map(chr, range(160))))
@example(text="a\n")
def test_any_text_stays_text(text):
    table = {"data": {"H1": {}, "event": text}, "prior": {text: [text]}, "arguments": {text: {}}, "label": text}
    assert tomllib.loads(format_case(table, notes=[text])) == table


def test_value_that_toml_lacks_is_rejected():
    with pytest.raises(InputError, match="order = None cannot be written"):
        format_case({"waveform": {"order": None}})
