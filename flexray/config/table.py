"""The base class of a case file's tables, which validates them with pydantic."""

import reprlib
from collections.abc import Mapping
from dataclasses import MISSING, fields
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, get_type_hints

from flexray.config.field_types import CONSTRAINT_ERROR
from flexray.errors import InputError, suggest_choice

if TYPE_CHECKING:
    from pydantic import BaseModel, ValidationError

__all__ = ["Table"]

# For each of pydantic's own error types, the text that completes "KEY must be ...".
_TYPE_DESCRIPTIONS = {
    "string_type": "text in quotes",
    "list_type": "a list in square brackets",
    "dict_type": "a table",
}

_VALUE_FORMATTER = reprlib.Repr(maxstring=200, maxother=80)  # abbreviates huge integers and long lists


class Table:
    """Base class of frozen dataclasses whose fields are the keys of a table.

    A subclass declares each key's type, range and unit with `flexray.config.field_types`, and overrides
    `validate_combination` for rules that involve several keys. The constructor and `dataclasses.replace` raise
    `InputError` for invalid values. Unpickling does not validate, and so does not import pydantic.
    """

    key_description: ClassVar[str] = "a known key"  # completes "'KEY' is not ..."

    def __post_init__(self) -> None:
        for name, value in _validate_fields(type(self), vars(self), Path()).items():
            object.__setattr__(self, name, value)
        self.validate_combination()

    def validate_combination(self) -> None:
        """Raise `InputError` if fields that are valid on their own conflict with each other."""

    @classmethod
    def from_mapping(
        cls, values: Mapping[str, Any], table_name: str | None = None, base_directory: Path = Path()
    ) -> Self:
        """Validate a user's keys and values.

        Parameters
        ----------
        values : mapping
        table_name : str, optional
            Such as "data.H1", for error messages.
        base_directory : Path, optional
            The directory against which relative paths are resolved.

        Raises
        ------
        InputError
            With one line that names the table, the key, its value, the valid values with their unit, and the remedy.
        """
        try:
            return cls(**_validate_fields(cls, values, base_directory))
        except InputError as error:
            if table_name is None:
                raise
            raise InputError(f"In [{table_name}], {error}") from error


@cache
def _build_model(table_class: Any) -> type[BaseModel]:
    """Return a pydantic model with the fields of the dataclass `table_class`."""
    from pydantic import ConfigDict, create_model

    annotations = get_type_hints(table_class, include_extras=True)
    definitions: dict[str, Any] = {}
    for field in fields(table_class):
        is_required = field.default is MISSING and field.default_factory is MISSING
        # The dataclass supplies the defaults, so the model's are placeholders.
        definitions[field.name] = (annotations[field.name], ... if is_required else None)
    return create_model(table_class.__name__, __config__=ConfigDict(strict=True, extra="forbid"), **definitions)


def _validate_fields(table_class: type, values: Mapping[str, Any], base_directory: Path) -> dict[str, Any]:
    """Return `values`, converted to the types of the fields of `table_class`."""
    from pydantic import ValidationError

    model = _build_model(table_class)
    try:
        validated = model.model_validate(dict(values), context={"base_directory": base_directory})
    except ValidationError as error:
        raise InputError(_format_error(error, table_class)) from error
    return {name: getattr(validated, name) for name in values}


def _format_error(error: ValidationError, table_class: Any) -> str:
    """Return one line about one of pydantic's errors. An unknown key comes first, as it may explain a missing one."""
    details = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
    location = details["loc"]
    # The location of a list's item ends with its index, and that of a nested table's entry with its key.
    key = next((part for part in reversed(location) if isinstance(part, str)), str(location[-1]))
    subject = f"each item of {key}" if isinstance(location[-1], int) else key
    value = details["input"]
    remedy = "Correct the value."

    if details["type"] == "extra_forbidden":
        suggestion = suggest_choice(key, [field.name for field in fields(table_class)])
        return f"{key!r} is not {table_class.key_description}. {suggestion}"
    if details["type"] == "missing":
        return f"{key} is required. Add it, as in the example that `flexray init` writes."
    if details["type"] == CONSTRAINT_ERROR:
        description = details["msg"]
        choices = details["ctx"]["choices"]
        if choices and isinstance(value, str):
            remedy = suggest_choice(value, choices)
    elif details["type"] == "value_error":
        description = str(details["ctx"]["error"])
    else:
        description = _TYPE_DESCRIPTIONS.get(details["type"], f"valid ({details['msg']})")
    return f"{subject} must be {description}, not {_VALUE_FORMATTER.repr(value)}. {remedy}"
