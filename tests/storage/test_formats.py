"""Schemas and migrations."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from flexray.errors import InputError
from flexray.storage.migrations import migrate
from flexray.storage.schema import ARRAY, SCALAR, ListOf, Nullable, Record

pytestmark = pytest.mark.fast


@dataclass
class Example:
    values: np.ndarray
    names: list[str]
    count: int | None


def test_schema_stores_its_own_keys_and_not_the_attribute_names():
    schema = Record(Example, {"v": ("values", ARRAY), "n": ("names", ListOf(SCALAR)), "c": ("count", Nullable(SCALAR))})
    arrays = schema.encode(Example(np.arange(3), ["a", "b"], None), "root")
    assert set(arrays) == {"root", "root/v", "root/n", "root/n/0", "root/n/1"}
    decoded = schema.decode(arrays, "root")
    assert decoded.values.tolist() == [0, 1, 2]
    assert decoded.names == ["a", "b"]
    assert decoded.count is None


@pytest.mark.parametrize(("version", "expected"), [(1, [2, 3]), (2, [3]), (3, [])])
def test_migrations_apply_in_order_from_the_stored_version(version, expected):
    migrations = [
        lambda content, path: {"steps": [*content["steps"], 2]},
        lambda content, path: {"steps": [*content["steps"], 3]},
    ]
    assert migrate({"steps": []}, version, Path("file"), migrations) == {"steps": expected}


@pytest.mark.parametrize(("version", "message"), [(99, "Upgrade flexray"), (0, "damaged")])
def test_unknown_version_is_refused(version, message):
    with pytest.raises(InputError, match=message):
        migrate({}, version, Path("file"))
