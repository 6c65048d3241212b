"""Evaluate the expression of one prior from its syntax tree, without passing it to the interpreter."""

import ast
import inspect
import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flexray.errors import suggest_choice
from flexray.models.priors.classes import (
    PRIOR_CLASSES,
    TEXT_ARGUMENTS,
    build_prior,
    get_cosmology_classes,
    get_named_object,
    validate_unit_text,
)

__all__ = ["SKIPPED_PATTERN", "STRING_PATTERN", "ExpressionEvaluator"]

STRING_PATTERN = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
# A comment, or the rest of a line after an unclosed quote. Skipping the latter keeps scanning linear in time.
SKIPPED_PATTERN = r"""[\#'"][^\n]*"""

# The deepest expression that bilby writes has six levels of brackets.
_MAX_BRACKET_DEPTH = 20
_TOKEN = re.compile(
    rf"""(?:\b[rRuU])?(?P<string>{STRING_PATTERN})
    | {SKIPPED_PATTERN}
    | <Quantity\s(?P<magnitude>\[[^\]<]*+\]|[^\s<>]++)\s?(?P<unit>[^<>]*+)>
    | (?P<grouped_digits>\d,0\d+)
    | (?P<open>[(\[{{]) | (?P<close>[)\]}}])""",
    re.VERBOSE,
)
_NUMBER_FORMAT = "Write numbers with a decimal point and no thousands separator, such as 5000 or 0.5."
_CONSTANTS = {"pi": np.pi, "e": np.e, "inf": np.inf, "nan": np.nan}
_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    name: getattr(np, name)
    for name in (
        *("sqrt", "exp", "log", "log2", "log10", "abs", "sin", "cos", "tan", "arcsin", "arccos", "arctan"),
        *("deg2rad", "rad2deg", "radians", "degrees", "array", "float64", "float32", "int64", "int32", "str_"),
    )
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def _normalize_text(text: str) -> str:
    """Return `text` in Python's syntax: with astropy's quantities as calls, and with LaTeX's backslashes escaped."""
    depth = 0

    def replace_token(token: re.Match[str]) -> str:
        nonlocal depth
        if token["open"]:
            depth += 1
        elif token["close"]:
            depth -= 1
        if depth > _MAX_BRACKET_DEPTH:
            raise ValueError(f"brackets are nested more than {_MAX_BRACKET_DEPTH} levels deep. Simplify it.")
        if token["grouped_digits"]:
            raise ValueError(f"the comma in {token[0][:20]} splits one number into two. {_NUMBER_FORMAT}")
        if token["magnitude"]:
            return f"Quantity({token['magnitude']}, {token['unit']!r})"
        if token["string"]:
            return repr(re.sub(r"""\\([\\'"])""", r"\1", token["string"][1:-1]))
        return token[0]

    return _TOKEN.sub(replace_token, text.strip())


def _abbreviate_node(node: ast.expr) -> str:
    return ast.unparse(node)[:80]


def _apply_function(function: Callable[..., Any], operands: list[Any]) -> Any:
    """Apply `function` to `operands` as floats, so that a large power overflows instead of growing without limit."""
    if any(isinstance(operand, str | list) for operand in operands):
        raise ValueError("arithmetic applies only to numbers and arrays.")
    with np.errstate(over="raise", divide="raise", invalid="raise"):
        result = function(*(np.asarray(operand, float)[()] for operand in operands))
    return result if np.ndim(result) else float(result)


@dataclass(frozen=True)
class ExpressionEvaluator:
    """Evaluates priors, numbers and arithmetic. Any other syntax raises `ValueError`.

    Attributes
    ----------
    directory : Path
        The base of relative paths.
    cosmology : str
        The cosmology of a `Cosmological` prior that names none.
    get_distribution : callable
        Returns the joint distribution that another entry defines under the given name.
    """

    directory: Path
    cosmology: str
    get_distribution: Callable[[str], Any]

    def evaluate_text(self, text: str) -> Any:
        """Evaluate one expression.

        Parameters
        ----------
        text : str
            An expression such as "Uniform(0, 2 * np.pi)". It may end with a comma.

        Returns
        -------
        object
            A prior, a joint distribution, a number or another literal.

        Raises
        ------
        ValueError
            If the syntax is invalid or not allowed, or a number overflows.
        """
        try:
            match ast.parse(_normalize_text(text), mode="eval").body:
                case ast.Tuple([_, _, *_]):
                    raise ValueError(f"expected one value, not several separated by commas. {_NUMBER_FORMAT}")
                case ast.Tuple([node]) | node:
                    return self._evaluate(node)
        except SyntaxError as error:
            if "integer string conversion" in error.msg:
                raise ValueError("a number is too large for floating point. Use a smaller one.") from error
            remedy = _NUMBER_FORMAT if re.search(r"\d[, ]\d", text) else "Check the commas, quotes and brackets."
            raise ValueError(f"{error.msg}. {remedy}") from error
        except (RecursionError, MemoryError) as error:
            raise ValueError("the expression is nested too deeply. Simplify it.") from error
        except (OverflowError, FloatingPointError) as error:
            raise ValueError(f"a number is too large for floating point, or undefined ({error}).") from error

    def _evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(bool() | str() | None as value):
                return value
            case ast.Constant(int() | float() as value):
                if not math.isfinite(value):
                    raise OverflowError("write inf for infinity")
                return value if value <= np.iinfo(np.int64).max else float(value)
            case ast.Constant(value) if value is Ellipsis:
                raise ValueError("an array was abbreviated with '...' when written. Write the prior with to_json.")
            case ast.List(items) | ast.Tuple(items):
                return [self._evaluate(item) for item in items]
            case ast.Dict(keys, values) if None not in keys:
                return {
                    self._evaluate(key): self._evaluate(item) for key, item in zip(keys, values, strict=True) if key
                }
            case ast.Name() | ast.Attribute():
                return get_named_object(ast.unparse(node), _CONSTANTS, "a known constant")
            case ast.UnaryOp(operation, operand) if type(operation) in _OPERATORS:
                return _apply_function(_OPERATORS[type(operation)], [self._evaluate(operand)])
            case ast.BinOp(left, operation, right) if type(operation) in _OPERATORS:
                return _apply_function(_OPERATORS[type(operation)], [self._evaluate(left), self._evaluate(right)])
            case ast.Call():
                return self._evaluate_call(node)
        raise ValueError(f"only priors, numbers and arithmetic are allowed, not {_abbreviate_node(node)}")

    def _evaluate_call(self, node: ast.Call) -> Any:
        name = ast.unparse(node.func)
        if name.endswith("CDM"):
            cosmology_class = get_named_object(name, get_cosmology_classes(), "one of astropy's cosmologies")
            return cosmology_class(**self._bind_arguments(cosmology_class, node))
        if name in ("Quantity", "Unit"):
            from astropy import units

            *magnitude, unit = map(self._evaluate, node.args[:2])
            return getattr(units, name)(*magnitude, validate_unit_text(unit))
        function = get_named_object(name, PRIOR_CLASSES | _FUNCTIONS, "one of bilby's priors")
        if function in PRIOR_CLASSES.values():
            return build_prior(function, self._bind_arguments(function, node), self.directory, self.cosmology)
        if len(node.args) != 1 or any(keyword.arg not in ("dtype", "shape") for keyword in node.keywords):
            raise ValueError(f"{name} takes one argument in {_abbreviate_node(node)}. {_NUMBER_FORMAT}")
        argument = self._evaluate(node.args[0])
        return _apply_function(function, [argument]) if isinstance(function, np.ufunc) else function(argument)

    def _bind_arguments(self, target: type, call: ast.Call) -> dict[str, Any]:
        """Return the evaluated arguments of `call`, by the parameter names of the class `target`."""
        parameters = inspect.signature(target).parameters
        names = [name for name, parameter in parameters.items() if parameter.kind is not parameter.VAR_KEYWORD]
        if len(call.args) > len(names):
            raise ValueError(f"{target.__name__} takes at most {len(names)} arguments. {_NUMBER_FORMAT}")
        arguments = {}
        for name, node in zip(names, call.args, strict=False):
            arguments[name] = self._evaluate_argument(name, node)
            if name in TEXT_ARGUMENTS and isinstance(arguments[name], int | float | np.number):
                raise ValueError(f"the number {_abbreviate_node(node)} is in the position of {name}. {_NUMBER_FORMAT}")
        for keyword in call.keywords:
            name = str(keyword.arg)
            if name in arguments:
                raise ValueError(f"{target.__name__} is given {name} twice. {_NUMBER_FORMAT}")
            if name not in names and len(names) == len(parameters):
                raise ValueError(f"{target.__name__} has no argument {name}. {suggest_choice(name, names)}")
            arguments[name] = self._evaluate_argument(name, keyword.value)
        return arguments

    def _evaluate_argument(self, name: str, node: ast.expr) -> Any:
        if name == "dist" and isinstance(node, ast.Name):
            return self.get_distribution(node.id)
        if name in TEXT_ARGUMENTS and isinstance(node, ast.Name | ast.Attribute):  # bilby reads these without quotes.
            return ast.unparse(node).removeprefix("astropy.cosmology.").removeprefix("astropy.units.")
        value = self._evaluate(node)
        if isinstance(value, str) and name not in (*TEXT_ARGUMENTS, "names"):
            raise ValueError(f"{name} must not be text, but is {_abbreviate_node(node)}. Remove the quotes.")
        return value
