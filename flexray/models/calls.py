"""Call a user's log-likelihood, so that a failure at one point does not affect the other points."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from flexray.errors import InputError
from flexray.sampler.problem import Values

__all__ = ["NO_PAYLOAD", "call_each", "call_vectorized"]

NO_PAYLOAD = np.empty(0)

# Some likelihoods return a very negative number in place of -inf.
_MIN_LOG_LIKELIHOOD = -1e250


def call_each[Point](
    function: Callable[[Point, int], tuple[Any, np.ndarray]],
    points: Sequence[Point],
    seeds: np.ndarray,
    payload_size: int,
) -> Values:
    """Call `function` once for each point.

    Parameters
    ----------
    function : callable
        Takes a point and its seed. Returns the log-likelihood and a payload of shape (payload_size,).
    points : sequence of length n
    seeds : ndarray of int, shape (n,)
    payload_size : int
        The number of extra values that `function` returns, such as draws of marginalized parameters.

    Returns
    -------
    Values
        A call that raises an exception, or returns NaN or +inf, has failed and has a log-likelihood of NaN. The
        first failure is described in `failure`.
    """
    log_likelihoods = np.full(len(points), np.nan)
    payloads = np.full((len(points), payload_size), np.nan)
    first_failure = ""
    for index, (point, seed) in enumerate(zip(points, seeds.tolist(), strict=True)):
        try:
            value, payloads[index] = function(point, seed)
            value = np.asarray(value).item()
            if not value < np.inf:  # true for NaN too
                raise ValueError(f"the log-likelihood is {value}")
            log_likelihoods[index] = value if value > _MIN_LOG_LIKELIHOOD else -np.inf
        except Exception as error:  # user code can raise any type
            if not first_failure:
                first_failure = f"{type(error).__name__}: {error}, at {point}"
    return Values(log_likelihoods, payloads, first_failure)


def call_vectorized(
    function: Callable[[dict[str, np.ndarray]], np.ndarray], parameters: Mapping[str, np.ndarray]
) -> Values:
    """Call `function` once for all points. If that raises an exception, call it again for each point separately.

    Parameters
    ----------
    function : callable
        Takes a dictionary like `parameters`, and returns n log-likelihoods.
    parameters : mapping of ndarray, shape (n,)

    Returns
    -------
    Values
        As for `call_each`, with no payload.

    Raises
    ------
    InputError
        If `function` does not return n values.
    """
    count = len(next(iter(parameters.values())))
    try:
        # The function gets copies, since it may modify its argument before it raises.
        log_likelihoods = np.array(function({name: column.copy() for name, column in parameters.items()}), float)
    except Exception:  # user code can raise any type
        points = [{name: column[index : index + 1] for name, column in parameters.items()} for index in range(count)]
        seeds = np.zeros(count, int)
        return call_each(lambda point, _seed: (function(point), NO_PAYLOAD), points, seeds, payload_size=0)
    if log_likelihoods.size != count:
        raise InputError(
            f"The vectorized likelihood returned shape {log_likelihoods.shape} for {count} points. "
            "Return one value for each point, or set vectorized=False."
        )
    log_likelihoods = log_likelihoods.ravel()
    log_likelihoods[log_likelihoods < _MIN_LOG_LIKELIHOOD] = -np.inf
    is_failed = np.isnan(log_likelihoods) | np.isposinf(log_likelihoods)
    first_failure = f"the log-likelihood is {log_likelihoods[is_failed][0]}" if is_failed.any() else ""
    log_likelihoods[is_failed] = np.nan
    return Values(log_likelihoods, np.empty((count, 0)), first_failure)
