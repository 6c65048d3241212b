"""Inspect a bilby `GravitationalWaveTransient`: undo its marginalizations, and test its dependence on phase."""

import copy

import numpy as np
from bilby.core.prior import PriorDict, Uniform
from bilby.gw import GravitationalWaveTransient

from flexray.ground.errors import try_evaluate
from flexray.ground.likelihood.frames import ANGLE_TOLERANCE
from flexray.ground.waveforms.approximants import get_approximant
from flexray.ground.waveforms.sources import replace_arguments
from flexray.models.black_box import BilbyCall
from flexray.models.priors.transform import PriorTransform, copy_priors, split_rows

__all__ = [
    "check_phase_marginalization",
    "has_uniform_angle_prior",
    "remove_lal_multibanding",
    "remove_marginalization",
]

_PHASE_COUNT = 7  # the fewest equally spaced phases that resolve harmonics 0 to 3
_REQUIRED_POINT_COUNT = 3
_MAX_POINT_COUNT = 60  # including points at which the waveform fails
_MAX_ODD_HARMONIC_RATIO = 0.01


def has_uniform_angle_prior(priors: PriorDict, name: str) -> bool:
    """Return whether the prior on `name` in `priors` is uniform from 0 to 2 pi."""
    prior = priors.get(name)
    return type(prior) is Uniform and np.allclose([prior.minimum, prior.maximum], [0, 2 * np.pi], atol=ANGLE_TOLERANCE)


def remove_lal_multibanding(likelihood: GravitationalWaveTransient) -> GravitationalWaveTransient:
    """Return `likelihood`, or a copy whose model LAL evaluates at every frequency if by default it does not."""
    if not get_approximant(likelihood.waveform_generator).has_lal_multibanding:
        return likelihood
    copied = copy.copy(likelihood)
    thresholds = {"PhenomXHMThresholdMband": 0.0, "PhenomXPHMThresholdMband": 0.0}
    copied.waveform_generator = replace_arguments(likelihood.waveform_generator, thresholds)
    return copied


def remove_marginalization(
    likelihood: GravitationalWaveTransient, priors: PriorDict
) -> tuple[GravitationalWaveTransient, PriorDict]:
    """Undo bilby's marginalization over time, distance and phase.

    Parameters
    ----------
    likelihood : GravitationalWaveTransient
    priors : PriorDict
        The sampling prior, in which bilby has fixed the marginalized parameters.

    Returns
    -------
    likelihood : GravitationalWaveTransient
        A shallow copy. A marginalization over calibration curves is kept.
    priors : PriorDict
        A copy with the original priors on the marginalized parameters.
    """
    unmarginalized = copy.copy(likelihood)
    unmarginalized.time_marginalization = False
    unmarginalized.distance_marginalization = False
    unmarginalized.phase_marginalization = False
    unmarginalized.jitter_time = False
    marginalized_names = likelihood.marginalized_parameters
    unmarginalized._marginalized_parameters = [name for name in marginalized_names if name == "recalib_index"]
    full_priors = copy_priors(priors)
    full_priors.pop("time_jitter", None)
    for name in set(marginalized_names) - {"recalib_index"}:
        full_priors[name] = likelihood.priors[name]
    return unmarginalized, full_priors


def check_phase_marginalization(likelihood: GravitationalWaveTransient, priors: PriorDict) -> tuple[bool, int]:
    """Check that ln L is a sinusoid in twice the phase, as analytic marginalization over phase assumes.

    Parameters
    ----------
    likelihood : GravitationalWaveTransient
    priors : PriorDict

    Returns
    -------
    is_valid : bool
        Whether harmonics 1 and 3 are negligible beside harmonic 2. True if the waveform fails at every test point.
    call_count : int
        The likelihood calls made.
    """
    unmarginalized, full_priors = remove_marginalization(likelihood, priors)
    evaluate = BilbyCall(unmarginalized, use_ratio=True)

    def compute_odd_harmonic_ratio(point: dict[str, float]) -> float:
        phases = [2 * np.pi * index / _PHASE_COUNT for index in range(_PHASE_COUNT)]
        harmonics = np.abs(np.fft.rfft([evaluate(point | {"phase": phase}) for phase in phases]))
        return max(harmonics[1], harmonics[3]) / (harmonics[2] + 1e-300)

    ratios = []
    call_count = 0
    for point in split_rows(PriorTransform(full_priors).get_test_samples(_MAX_POINT_COUNT)):
        call_count += _PHASE_COUNT
        ratio = try_evaluate(compute_odd_harmonic_ratio, point)
        if ratio is not None:
            ratios.append(ratio)
        if len(ratios) == _REQUIRED_POINT_COUNT:
            break
    return not ratios or bool(np.median(ratios) < _MAX_ODD_HARMONIC_RATIO), call_count
