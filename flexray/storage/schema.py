"""Schemas that map nested objects to flat arrays with keys such as "state/archive/proposals/0/tally".

A schema spells out each stored key, so renaming a class or an attribute does not change the format. The schema, and
never the file, determines which objects are constructed.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol

import numpy as np

__all__ = ["ARRAY", "FLAG", "SCALAR", "ListOf", "Member", "Nullable", "Record", "Schema"]


class Schema[Value](Protocol):
    """Converts a value to and from the arrays whose keys begin with `key`."""

    def encode(self, value: Value, key: str) -> dict[str, np.ndarray]:
        """Return the arrays that store `value` under `key`."""

    def decode(self, arrays: Mapping[str, np.ndarray], key: str) -> Value:
        """Return the value that `arrays` store under `key`. A missing entry raises `KeyError`."""


@dataclass(frozen=True)
class _Leaf:
    is_scalar: bool

    def encode(self, value: Any, key: str) -> dict[str, np.ndarray]:
        return {key: np.asarray(value)}

    def decode(self, arrays: Mapping[str, np.ndarray], key: str) -> Any:
        return arrays[key].item() if self.is_scalar else arrays[key]


ARRAY = _Leaf(is_scalar=False)
SCALAR = _Leaf(is_scalar=True)  # a number, a boolean or a string


class _Flag:
    def encode(self, value: bool, key: str) -> dict[str, np.ndarray]:
        return {key: np.asarray(True)} if value else {}

    def decode(self, arrays: Mapping[str, np.ndarray], key: str) -> bool:
        return key in arrays


FLAG = _Flag()  # a boolean that is stored only if it is true, so that earlier files need no migration


@dataclass(frozen=True)
class Member[Value: StrEnum]:
    """A member of `enumeration`, which is stored as its value."""

    enumeration: type[Value]

    def encode(self, value: Value, key: str) -> dict[str, np.ndarray]:
        return {key: np.asarray(value.value)}

    def decode(self, arrays: Mapping[str, np.ndarray], key: str) -> Value:
        return self.enumeration(arrays[key].item())


@dataclass(frozen=True)
class Nullable[Value]:
    """A value of `schema`, or None, which is stored as no entry."""

    schema: Schema[Value]

    def encode(self, value: Value | None, key: str) -> dict[str, np.ndarray]:
        return {} if value is None else self.schema.encode(value, key)

    def decode(self, arrays: Mapping[str, np.ndarray], key: str) -> Value | None:
        return self.schema.decode(arrays, key) if key in arrays else None


@dataclass(frozen=True)
class ListOf[Item]:
    """A list of values of `schema`. Its length is stored at `key`, and its items at `key/0`, `key/1` and so on."""

    schema: Schema[Item]

    def encode(self, value: list[Item], key: str) -> dict[str, np.ndarray]:
        arrays = {key: np.array(len(value))}
        for index, item in enumerate(value):
            arrays |= self.schema.encode(item, f"{key}/{index}")
        return arrays

    def decode(self, arrays: Mapping[str, np.ndarray], key: str) -> list[Item]:
        return [self.schema.decode(arrays, f"{key}/{index}") for index in range(int(arrays[key]))]


@dataclass(frozen=True)
class Record[Value]:
    """An object with named attributes. A zero at `key` marks its presence.

    Attributes
    ----------
    constructor : callable
        Takes the attributes as keyword arguments.
    fields : mapping
        For each stored key, the name of its attribute and the schema of its value.
    """

    constructor: Callable[..., Value]
    fields: Mapping[str, tuple[str, Schema[Any]]]

    def encode(self, value: Value, key: str) -> dict[str, np.ndarray]:
        arrays = {key: np.array(0)}
        for stored_key, (attribute, schema) in self.fields.items():
            arrays |= schema.encode(getattr(value, attribute), f"{key}/{stored_key}")
        return arrays

    def decode(self, arrays: Mapping[str, np.ndarray], key: str) -> Value:
        attributes = {
            attribute: schema.decode(arrays, f"{key}/{stored_key}")
            for stored_key, (attribute, schema) in self.fields.items()
        }
        return self.constructor(**attributes)
