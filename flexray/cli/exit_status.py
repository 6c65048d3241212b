"""The exit statuses of the command."""

from enum import IntEnum

from flexray.errors import InputError

__all__ = ["SIGNAL_OFFSET", "ExitStatus"]

SIGNAL_OFFSET = 128  # as in the shell, signal N gives the status 128 + N


class ExitStatus(IntEnum):
    """Of the nonzero statuses of several cases, the command returns the lowest."""

    SUCCESS = 0
    RUN_ERROR = 1
    INPUT_ERROR = 2
    NOT_CONVERGED = 3

    @classmethod
    def from_convergence(cls, converged: bool) -> ExitStatus:
        """Return the status of a finished run, given whether it `converged`."""
        return cls.SUCCESS if converged else cls.NOT_CONVERGED

    @classmethod
    def from_error(cls, error: Exception) -> ExitStatus:
        """Return the status of a run that raised `error`."""
        return cls.INPUT_ERROR if isinstance(error, InputError) else cls.RUN_ERROR
