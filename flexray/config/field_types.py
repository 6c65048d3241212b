"""Annotations that declare a field's type, range and unit, as in `Annotated[float, Number(gt=0, unit="s")]`.

Each class builds a pydantic schema whose error message describes the valid values. pydantic is imported only when a
schema is built, so a worker can import and unpickle the annotated classes without it.
"""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

if TYPE_CHECKING:
    from pydantic import GetCoreSchemaHandler, ValidationInfo
    from pydantic_core import CoreSchema

__all__ = ["CONSTRAINT_ERROR", "CasePath", "Choice", "Integer", "Number", "OneOrMore", "Pair", "resolve_path"]

CONSTRAINT_ERROR = "constraint"  # the type of the pydantic errors whose message completes "KEY must be ..."


def _with_description(schema: CoreSchema, description: str, choices: Sequence[object] = ()) -> CoreSchema:
    """Replace the errors of `schema` with one `CONSTRAINT_ERROR` that carries `description` and `choices`."""
    from pydantic_core import core_schema

    context: dict[str, Any] = {"choices": choices}
    return core_schema.custom_error_schema(
        schema, CONSTRAINT_ERROR, custom_error_message=description, custom_error_context=context
    )


def _is_number(value: object) -> bool:
    """Return whether `value` is a real number of Python or NumPy, and not a bool."""
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _convert_to_float(value: Any) -> float:
    if not _is_number(value):
        raise ValueError("not a number")
    try:
        return float(value)
    except OverflowError as error:
        raise ValueError("beyond the range of a float") from error


def _describe_range(**bounds: float | None) -> str:
    """Return text such as " from 0 to 1" for the bounds `gt`, `ge`, `lt` and `le`, or "" if all are None."""
    texts = {
        name: f"{bound:,}" if isinstance(bound, int) and bound >= 10_000 else f"{bound:g}"
        for name, bound in bounds.items()
        if bound is not None
    }
    if texts.keys() == {"ge", "le"}:
        return f" from {texts['ge']} to {texts['le']}"
    phrases = {"gt": "above", "ge": "of at least", "lt": "below", "le": "at most"}
    return " and".join(f" {phrases[name]} {text}" for name, text in texts.items())


@dataclass(frozen=True, kw_only=True)
class Number:
    """A real number, which is converted to a float. Strings, bools and NaN are invalid.

    Attributes
    ----------
    gt, ge, lt, le : float, optional
        The value must be greater than, at least, less than or at most this.
    unit : str
        For error messages.
    allow_infinity : bool
        Requires a bound, which is then what rejects NaN.
    """

    gt: float | None = None
    ge: float | None = None
    lt: float | None = None
    le: float | None = None
    unit: str = ""
    allow_infinity: bool = False

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        from pydantic_core import core_schema

        bounds: dict[str, Any] = {"gt": self.gt, "ge": self.ge, "lt": self.lt, "le": self.le}
        range_text = _describe_range(**bounds)
        description = f"a number{range_text}"
        if self.unit:
            description += f" {self.unit}" if range_text else f" in {self.unit}"
        schema = core_schema.float_schema(**bounds, allow_inf_nan=self.allow_infinity)
        return _with_description(core_schema.no_info_before_validator_function(_convert_to_float, schema), description)


@dataclass(frozen=True, kw_only=True)
class Integer:
    """An integer of Python or NumPy. Strings and bools are invalid.

    Attributes
    ----------
    ge, le : int, optional
        The inclusive bounds.
    allow_float : bool
        Whether a float with no fractional part, such as 5e3, is valid.
    """

    ge: int | None = None
    le: int | None = None
    allow_float: bool = False

    def _convert(self, value: Any) -> int:
        if _is_number(value) and isinstance(value, numbers.Integral):
            return int(value)
        if self.allow_float and _convert_to_float(value).is_integer():
            return int(value)
        raise ValueError("not an integer")

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        from pydantic_core import core_schema

        schema = core_schema.int_schema(ge=self.ge, le=self.le)
        description = f"an integer{_describe_range(ge=self.ge, le=self.le)}"
        return _with_description(core_schema.no_info_before_validator_function(self._convert, schema), description)


@dataclass(frozen=True)
class Choice:
    """One of two or more `values`. With `ignore_case`, text is converted to the capitalization in `values`."""

    values: tuple[str, ...] | tuple[float, ...]
    ignore_case: bool = False

    def _normalize(self, value: Any) -> Any:
        if _is_number(value):
            return _convert_to_float(value)
        if not isinstance(value, str):
            raise ValueError("neither text nor a number")
        matches = [choice for choice in self.values if self.ignore_case and str(choice).lower() == value.lower()]
        return matches[0] if matches else str(value)

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        from pydantic_core import core_schema

        texts = [f'"{value}"' if isinstance(value, str) else f"{value:g}" for value in self.values]
        schema = core_schema.literal_schema(list(self.values))
        return _with_description(
            core_schema.no_info_before_validator_function(self._normalize, schema),
            description=f"{', '.join(texts[:-1])} or {texts[-1]}",
            choices=[value for value in self.values if isinstance(value, str)],
        )


@dataclass(frozen=True)
class Pair:
    """A list of two values, which is converted to a tuple. `description` completes "KEY must be ..."."""

    description: str

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        lax_schema: Any = {**handler(source), "strict": False}  # a strict tuple schema rejects TOML's lists
        return _with_description(lax_schema, self.description)


class OneOrMore:
    """A list, for which a single string may stand."""

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        from pydantic_core import core_schema

        return core_schema.no_info_before_validator_function(
            lambda value: [value] if isinstance(value, str) else value, handler(source)
        )


def resolve_path(text: str, base_directory: Path) -> Path:
    """Return the absolute path for `text`, relative to `base_directory`. An invalid path raises `ValueError`."""
    try:
        return (base_directory / Path(text).expanduser()).resolve()
    except (OSError, RuntimeError, ValueError) as error:  # RuntimeError: ~user is unknown; ValueError: a null byte
        raise ValueError(f"a valid path ({str(error).rstrip('.')})") from error


class _RelativePath:
    """Resolves text against the `base_directory` of the validation context. A `Path` is kept as it is."""

    @staticmethod
    def _convert(value: Any, info: ValidationInfo) -> Path:
        if isinstance(value, Path):
            return value
        if not isinstance(value, str):
            raise ValueError("a path in quotes")
        assert info.context
        return resolve_path(value, info.context["base_directory"])

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        from pydantic_core import core_schema

        return core_schema.with_info_plain_validator_function(self._convert)


CasePath = Annotated[Path, _RelativePath()]
