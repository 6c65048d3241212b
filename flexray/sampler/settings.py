"""The sampler's settings, and checks of single numbers for code that must start without pydantic."""

import reprlib
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real

from flexray.errors import InputError

__all__ = ["MAX_SEED", "Settings", "validate_integer", "validate_seconds"]

MAX_SEED = 2**53  # JSON readers keep integers exact up to here

# The default limit on likelihood calls: a fixed allowance, and one that grows with the requested sample size.
_BASE_CALL_BUDGET = 300_000
_CALLS_PER_EFFECTIVE_SAMPLE = 20


@dataclass(frozen=True)
class Settings:
    """What the sampler must achieve, and by which method. `flexray.config.options.Options` validates users' values.

    Attributes
    ----------
    effective_samples : int
        The effective sample size at which the run ends.
    max_calls : int
        The number of likelihood calls after which the run ends unconverged. 0 selects the default; see `call_budget`.
    preset : {"default", "paper"}
        The training schedule.
    first_set : {"annealing", "evolution"}
        The method that generates the first training set.
    ess_gate : float or None
        The sampling efficiency, between 0 and 1, at which the preset "paper" stops training.
    """

    effective_samples: int = 5000
    max_calls: int = 0
    preset: str = "default"
    first_set: str = "annealing"
    ess_gate: float | None = None

    @property
    def call_budget(self) -> int:
        """The maximum number of likelihood calls."""
        return self.max_calls or _BASE_CALL_BUDGET + _CALLS_PER_EFFECTIVE_SAMPLE * self.effective_samples


def validate_integer(name: str, value: object, minimum: int, maximum: int) -> int:
    """Return `value` as an integer, or raise `InputError`.

    Parameters
    ----------
    name : str
        The parameter or flag, for the error message.
    value : object
        A float with no fractional part, such as 5e3, is valid. A bool is not.
    minimum, maximum : int
        The inclusive bounds.
    """
    if isinstance(value, Real) and not isinstance(value, bool):
        with suppress(OverflowError):  # an integer beyond the range of a float
            if minimum <= float(value) <= maximum and not value % 1:
                return int(float(value))
    raise InputError(
        f"{name} must be an integer from {minimum:,} to {maximum:,}, not {reprlib.repr(value)}. Correct the value."
    )


def validate_seconds(name: str, value: object, allow_zero: bool = False) -> None:
    """Raise `InputError` unless `value` is a positive duration that a float can hold.

    Parameters
    ----------
    name : str
        The parameter or flag, for the error message.
    value : object
        In seconds. Infinity means no limit.
    allow_zero : bool, optional
        Whether 0 is valid.
    """
    if isinstance(value, float | int) and not isinstance(value, bool):
        with suppress(OverflowError):
            if float(value) > 0 or (allow_zero and float(value) == 0):
                return
    sign = "non-negative" if allow_zero else "positive"
    raise InputError(
        f"{name} must be a {sign} number of seconds, below 1e308, not {reprlib.repr(value)}. Correct the value."
    )
