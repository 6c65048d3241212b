"""The black-box path: evaluate a user's function or bilby likelihood without assuming anything about its form."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from bilby.core.likelihood import Likelihood
from bilby.core.prior import PriorDict

from flexray.errors import InputError
from flexray.models.calls import NO_PAYLOAD, call_each, call_vectorized
from flexray.models.cosmology import bind_cosmology
from flexray.models.model import CubeLikelihood, Target
from flexray.models.priors.transform import Parameters, PriorTransform, split_rows
from flexray.sampler.problem import Values

__all__ = ["BilbyCall", "BlackBoxLikelihood", "build_bilby_target", "build_function_target", "probe_likelihood"]

MAX_DIMENSIONS = 100

_REFERENCE_POINT_COUNT = 2
_MAX_TRIAL_COUNT = 200  # finds a likelihood that is valid in a few percent of the prior
# bilby returns the lowest finite float, -1.8e308, if waveform generation fails.
_WAVEFORM_FAILURE_THRESHOLD = -1e308


@dataclass
class BlackBoxLikelihood:
    """A user's log-likelihood function as a `CubeLikelihood`, which documents the methods.

    Attributes
    ----------
    function : callable
        Takes a dictionary of physical parameters, and returns the log-likelihood.
    prior_transform : PriorTransform
        The map from the unit cube to those parameters.
    vectorized : bool
        Whether `function` takes and returns arrays of shape (n,) instead of numbers.
    payload_size : int
        Always 0, since no parameter is marginalized.
    """

    function: Callable[[Any], Any]
    prior_transform: PriorTransform
    vectorized: bool = False
    payload_size: int = 0

    def __call__(self, points: np.ndarray, seeds: np.ndarray) -> Values:
        """Evaluate unit-cube `points` of shape (n, dimensions). The function does not receive the `seeds`."""
        parameters = self.prior_transform.to_physical(points)
        if self.vectorized:
            return call_vectorized(self.function, parameters)
        return call_each(self._evaluate_point, split_rows(parameters), seeds, payload_size=0)

    def _evaluate_point(self, point: dict[str, float], _seed: int) -> tuple[Any, np.ndarray]:
        # The function gets a copy, so that a failure is reported with the original point.
        return self.function(dict(point)), NO_PAYLOAD

    def to_samples(self, points: np.ndarray, values: Values, rng: np.random.Generator) -> Parameters:
        """Return the physical parameters at `points`, with the `log_likelihood` in `values`. `rng` is not used."""
        return self.prior_transform.to_physical(points) | {"log_likelihood": values.log_l}


class BilbyCall:
    """A bilby likelihood as a picklable function of a parameter dictionary.

    Parameters
    ----------
    likelihood : bilby.Likelihood
        Its methods may take a `parameters` argument or, in bilby's older interface, read its `parameters` attribute.
    use_ratio : bool
        Whether to call `log_likelihood_ratio` instead of `log_likelihood`.
    """

    def __init__(self, likelihood: Likelihood, use_ratio: bool) -> None:
        self.likelihood = likelihood
        self._method_name = "log_likelihood_ratio" if use_ratio else "log_likelihood"
        # bilby's default `log_likelihood_ratio` calls `log_likelihood`, so both must have the argument.
        signatures = [inspect.signature(getattr(likelihood, name)) for name in ("log_likelihood", self._method_name)]
        self._takes_parameters = all("parameters" in signature.parameters for signature in signatures)

    def __call__(self, parameters: dict[str, float]) -> float:
        """Return the log-likelihood or its ratio at `parameters`. Raise `ValueError` if the waveform fails there."""
        method = getattr(self.likelihood, self._method_name)
        if self._takes_parameters:
            value = method(parameters=parameters)
        else:
            self.likelihood.parameters.update(parameters)
            value = method()
        # In a likelihood without waveforms, the same value means a likelihood of zero.
        if -np.inf < value < _WAVEFORM_FAILURE_THRESHOLD and hasattr(self.likelihood, "waveform_generator"):
            raise ValueError("waveform generation failed for these parameters")
        return value


def probe_likelihood(likelihood: CubeLikelihood) -> tuple[int, list[float] | None]:
    """Call `likelihood` at fixed points until a call succeeds, and repeat that call to detect noise.

    Parameters
    ----------
    likelihood : CubeLikelihood

    Returns
    -------
    call_count : int
        The number of points evaluated, including the repeats.
    reference_log_likelihoods : list of float or None
        The values of the first batch with a successful call, or None if repeating it gave different values.

    Raises
    ------
    InputError
        If there are too many parameters, or every call fails.
    """
    dimensions = len(likelihood.prior_transform.names)
    if dimensions > MAX_DIMENSIONS:
        raise InputError(f"The prior must leave 1 to {MAX_DIMENSIONS} parameters to sample, not {dimensions}.")
    points = likelihood.prior_transform.get_test_points(_MAX_TRIAL_COUNT)
    seeds = np.zeros(_REFERENCE_POINT_COUNT, np.uint32)
    first_failure = ""
    for start in range(0, _MAX_TRIAL_COUNT, _REFERENCE_POINT_COUNT):
        batch = points[start : start + _REFERENCE_POINT_COUNT]
        values = likelihood(batch, seeds)
        first_failure = first_failure or values.failure
        if not np.isnan(values.log_l).all():
            repeated = likelihood(batch, seeds)
            is_repeatable = np.allclose(values.log_l, repeated.log_l, rtol=1e-9, atol=0, equal_nan=True)
            call_count = start + 2 * _REFERENCE_POINT_COUNT
            reference_log_likelihoods = values.log_l.tolist() if is_repeatable else None
            return call_count, reference_log_likelihoods
    raise InputError(
        f"The likelihood failed at each of {_MAX_TRIAL_COUNT} draws from the prior, first with {first_failure}. "
        "Check that it accepts the prior's parameter names and ranges."
    )


def build_function_target(
    function: Callable[[Any], Any],
    priors: PriorDict,
    *,
    reason: str,
    vectorized: bool = False,
    use_ratio: bool = False,
    log_noise_evidence: float = np.nan,
) -> Target:
    """Validate a log-likelihood function, and return its black-box target.

    Parameters
    ----------
    function : callable
        Takes a dictionary of physical parameters, and returns the log-likelihood.
    priors : PriorDict
    reason : str
        Why the black-box path was chosen, for the log.
    vectorized : bool
        Whether `function` takes and returns arrays of shape (n,) instead of numbers.
    use_ratio : bool
        Whether `function` returns ratios to the noise evidence.
    log_noise_evidence : float
        ln Z of the noise model, or NaN if there is none.

    Returns
    -------
    Target

    Raises
    ------
    InputError
        If the priors are invalid, or `probe_likelihood` fails.
    """
    likelihood = BlackBoxLikelihood(bind_cosmology(function, priors), PriorTransform(priors), vectorized)
    call_count, reference_log_likelihoods = probe_likelihood(likelihood)
    return Target(
        likelihood=likelihood,
        priors=priors,
        path="black-box",
        reason=reason,
        setup_call_count=call_count,
        use_ratio=use_ratio,
        log_noise_evidence=log_noise_evidence,
        reference_log_likelihoods=reference_log_likelihoods or [],
        is_noisy=reference_log_likelihoods is None,
    )


def build_bilby_target(likelihood: Likelihood, priors: PriorDict, use_ratio: bool | None, reason: str) -> Target:
    """Validate a bilby likelihood, and return its black-box target.

    Parameters
    ----------
    likelihood : bilby.Likelihood
    priors : PriorDict
    use_ratio : bool or None
        Whether to evaluate ratios to the noise evidence. If None, they are used if that evidence is finite.
    reason : str
        Why the black-box path was chosen, for the log.

    Returns
    -------
    Target
    """
    log_noise_evidence = float(likelihood.noise_log_likelihood())
    if use_ratio is None:
        use_ratio = bool(np.isfinite(log_noise_evidence))
    function = BilbyCall(likelihood, use_ratio)
    return build_function_target(
        function, priors, reason=reason, use_ratio=use_ratio, log_noise_evidence=log_noise_evidence
    )
