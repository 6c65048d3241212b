"""Compare the marginalized likelihood with bilby's: on prior draws before a run, and on posterior samples after it."""

from typing import NamedTuple

import numpy as np
from bilby.gw import GravitationalWaveTransient

from flexray.ground.errors import try_evaluate
from flexray.ground.likelihood.bilby_likelihood import remove_lal_multibanding
from flexray.ground.likelihood.marginalized import MarginalizedLikelihood
from flexray.models.black_box import BilbyCall
from flexray.models.model import ValidationResult
from flexray.models.priors.transform import Parameters, split_rows

__all__ = ["Comparison", "compare_on_posterior", "compare_on_prior"]

_PRIOR_POINT_COUNT = 4
_PRIOR_TOLERANCE = 0.03  # in ln L
_COMPARISON_SNR = 30.0  # prior draws are moved to this network SNR, because a weak signal would hide a difference
_PHASE_PERTURBATIONS = 1e-11 * np.arange(1, 7)  # radians
_MAX_ROUNDING_NOISE = 1.0  # in ln L
_POSTERIOR_POINT_COUNT = 6
_POSTERIOR_TOLERANCE = 0.1  # in ln L


class Comparison(NamedTuple):
    """The result of `compare_on_prior`.

    Attributes
    ----------
    max_difference : float
        The largest absolute difference in ln L. It is infinite if the waveform failed at every point, or at one where
        bilby's did not.
    call_count : int
        The waveform calls made.
    reference_log_likelihood : float
        bilby's value at the fourth point at which the waveform succeeds, or at the last one before that.
    """

    max_difference: float
    call_count: int
    reference_log_likelihood: float

    @property
    def passed(self) -> bool:
        """Whether the likelihoods agree within the tolerance."""
        return self.max_difference < _PRIOR_TOLERANCE


def compare_on_prior(
    likelihood: MarginalizedLikelihood, reference_likelihood: GravitationalWaveTransient, points: list[dict[str, float]]
) -> Comparison:
    """Compare the integrand of `likelihood` with bilby's likelihood, stopping at the first disagreement.

    Parameters
    ----------
    likelihood : MarginalizedLikelihood
    reference_likelihood : GravitationalWaveTransient
        With nothing marginalized.
    points : list of dict
        Prior draws of all parameters. The first few at which the waveform succeeds, and is numerically stable, are
        used.

    Returns
    -------
    Comparison
    """
    evaluate_reference = BilbyCall(reference_likelihood, use_ratio=True)
    differences = []
    call_count = 0
    reference_values = [np.nan]
    for point in points:
        call_count += 1
        products = try_evaluate(likelihood.compute_products, point)
        if products is None:
            call_count += 1
            if try_evaluate(evaluate_reference, point) is None:
                continue
            return Comparison(np.inf, call_count, np.nan)
        amplitude_scale = _COMPARISON_SNR / np.sqrt(products.norms.sum())
        scaled_point = point | {"luminosity_distance": point["luminosity_distance"] / amplitude_scale}
        call_count += 1
        expected = try_evaluate(evaluate_reference, scaled_point)
        if expected is None:
            continue
        reference_values.append(expected)
        difference = abs(amplitude_scale * products.overlaps.real.sum() - _COMPARISON_SNR**2 / 2 - expected)
        if likelihood.basis.path_name == "modes" and _PRIOR_TOLERANCE <= difference < _MAX_ROUNDING_NOISE:
            # Modes round the spins differently, and some models amplify that. bilby's value is then no reference.
            call_count += len(_PHASE_PERTURBATIONS)
            phases = point["phase"] + _PHASE_PERTURBATIONS
            perturbed = [evaluate_reference(scaled_point | {"phase": phase}) for phase in phases]
            if difference - np.ptp([expected, *perturbed]) < _PRIOR_TOLERANCE / 2:
                continue
        differences.append(difference)
        is_within_tolerance = differences[-1] < _PRIOR_TOLERANCE  # false for NaN
        if len(differences) == _PRIOR_POINT_COUNT or not is_within_tolerance:
            break
    max_difference = float(np.max(differences)) if differences else np.inf
    return Comparison(max_difference, call_count, reference_values[: _PRIOR_POINT_COUNT + 1][-1])


def _measure_max_difference(
    reference_likelihood: GravitationalWaveTransient, samples: Parameters, parameter_names: list[str]
) -> float:
    evaluate_reference = BilbyCall(reference_likelihood, use_ratio=True)
    points = split_rows({name: samples[name][:_POSTERIOR_POINT_COUNT] for name in parameter_names})
    expected = np.array([evaluate_reference(point) for point in points])
    return float(np.abs(expected - samples["log_likelihood"][:_POSTERIOR_POINT_COUNT]).max())


def compare_on_posterior(
    reference_likelihood: GravitationalWaveTransient,
    samples: Parameters,
    parameter_names: list[str],
    is_interpolated: bool,
) -> ValidationResult:
    """Check that bilby's likelihood reproduces the `log_likelihood` of the first few posterior samples.

    Parameters
    ----------
    reference_likelihood : GravitationalWaveTransient
        With nothing marginalized.
    samples : dict of ndarray, shape (n,)
    parameter_names : list of str
        The columns of `samples` that `reference_likelihood` takes.
    is_interpolated : bool
        Whether the samples are from an interpolated waveform. That lacks the error of LAL's own multibanding, so a
        difference that is due to LAL alone gives a note instead of a failure.

    Returns
    -------
    ValidationResult
    """
    call_count = min(_POSTERIOR_POINT_COUNT, len(samples["log_likelihood"]))
    max_difference = _measure_max_difference(reference_likelihood, samples, parameter_names)
    if max_difference < _POSTERIOR_TOLERANCE:
        return ValidationResult(call_count=call_count)
    exact_likelihood = remove_lal_multibanding(reference_likelihood)
    if is_interpolated and exact_likelihood is not reference_likelihood:
        call_count *= 2
        if _measure_max_difference(exact_likelihood, samples, parameter_names) < _POSTERIOR_TOLERANCE:
            note = (
                f"LAL's own multibanding changes ln L by up to {max_difference:.2f} in the posterior. The result is "
                "for the waveform without it; interpolation = 'none' gives that with it"
            )
            return ValidationResult(notes=[note], call_count=call_count)
    remedy = "interpolation = 'none'" if is_interpolated else "path = 'black-box'"
    message = (
        f"bilby's likelihood differs by {max_difference:.2f} in ln L from the marginalized one in the posterior, "
        f"above the tolerance of {_POSTERIOR_TOLERANCE}; use {remedy}"
    )
    return ValidationResult(failed_checks=[message], call_count=call_count)
