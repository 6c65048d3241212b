"""The errors that reach users as one message, with no traceback."""

import difflib
from collections.abc import Iterable
from typing import Any

__all__ = ["InputError", "Interrupted", "NotConvergedError", "RunError", "suggest_choice", "validate_choices"]


class InputError(ValueError):
    """The user's input is invalid. The message names the cause and the remedy."""


class RunError(RuntimeError):
    """The file system or the cluster failed. Finished work is saved, and the same call resumes."""


class NotConvergedError(RuntimeError):
    """A run finished, but failed a convergence check.

    Attributes
    ----------
    run : Run
        The run, for diagnosis only.
    """

    def __init__(self, run: Any) -> None:
        super().__init__(f"The run did not converge: {'; '.join(run.summary['doubts'])}. See {run.path}.")
        self.run = run

    def __reduce__(self) -> tuple[type, tuple[Any], dict[str, Any]]:
        """Support pickling, so that the error can leave a process pool."""
        return type(self), (self.run,), self.__dict__


class Interrupted(KeyboardInterrupt):
    """The signal `signal_number` ended the run. Finished work is saved, and the same call resumes."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def suggest_choice(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the one of `choices` nearest to `word`, or all of them if none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    return f"Choose from: {', '.join(sorted(by_lower_case.values()))}."


def validate_choices(values: Iterable[object], choices: Iterable[str], description: str) -> None:
    """Raise an `InputError` for the first of `values` that is not among `choices`.

    `description` completes the sentence "'value' is not ...", as in "a known detector".
    """
    choices = list(choices)
    for value in values:
        if value not in choices:
            raise InputError(f"{value!r} is not {description}. {suggest_choice(str(value), choices)}")
