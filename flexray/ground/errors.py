"""Failures that are expected while a likelihood is set up, and that have a fallback."""

import logging
from collections.abc import Callable

__all__ = ["NotSeparableError", "try_evaluate"]

logger = logging.getLogger(__name__)


class NotSeparableError(Exception):
    """The likelihood or the prior does not factorize as marginalization over the extrinsic parameters requires.

    Parameters
    ----------
    reason : str
        A clause that is shown to the user as the reason for the fallback to the black-box path.
    call_count : int
        The waveform calls that were made before the failure.
    """

    def __init__(self, reason: str, call_count: int = 0) -> None:
        super().__init__(reason)
        self.call_count = call_count


def try_evaluate[Result](function: Callable[[dict[str, float]], Result], point: dict[str, float]) -> Result | None:
    """Evaluate a function that generates a waveform, at a test point that the caller can skip.

    A waveform model can be undefined in part of the prior, and a user's model can then raise any exception.

    Parameters
    ----------
    function : callable
    point : dict of float
        The argument of `function`.

    Returns
    -------
    object or None
        The result, or None if `function` raised. The exception is logged at debug level.

    Raises
    ------
    NotSeparableError
        If `function` raises it, since it applies to every point.
    """
    try:
        return function(point)
    except NotSeparableError:
        raise
    except Exception as error:
        logger.debug("Skipping the test point %s, where the waveform failed with %r", point, error)
        return None
