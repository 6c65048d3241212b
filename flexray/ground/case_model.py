"""Validate a ground-based case, and build its likelihood and its model."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from bilby.core.prior import Constraint, PriorDict
from bilby.gw import GravitationalWaveTransient, WaveformGenerator

from flexray.errors import InputError
from flexray.ground.config import GroundCase
from flexray.ground.detectors import Signal, build_detectors
from flexray.ground.likelihood.generic import build_generic_target
from flexray.ground.likelihood.selection import select_target
from flexray.ground.model import VALIDATION_DRAW_COUNT, TransientModel
from flexray.ground.postprocessing import PLOT_PARAMETERS, derive_parameters
from flexray.ground.priors import TIME_PRIOR_HALF_WIDTH, build_priors, get_parameter_conversion, is_tidal
from flexray.ground.traces import compute_whitened_traces
from flexray.ground.waveforms.domain import build_data_file_check, validate_domain
from flexray.ground.waveforms.generator import build_generator
from flexray.ground.waveforms.validation import get_waveform_error, validate_duration, validate_parameters
from flexray.models.model import Trace
from flexray.models.priors.transform import Parameters, PriorTransform, split_rows

__all__ = ["CaseModel", "build_case_likelihood", "build_case_model", "validate_signal_duration"]

_MAX_WAVEFORM_ATTEMPTS = 40  # a case is rejected if the waveform fails at this many prior draws in a row
_TIME_TAIL_PROBABILITY = 1e-9  # the part of the time prior, on each side, that may lie outside the segment


def _get_parameter_names(priors: PriorDict) -> set[str]:
    return {name for name, prior in priors.items() if not isinstance(prior, Constraint)}


def _get_reference_frame(case: GroundCase, priors: PriorDict) -> str | list[str]:
    """Return bilby's `reference_frame` for the prior's sky parameters, after checking that none is missing."""
    names = _get_parameter_names(priors)
    is_detector_frame = "zenith" in names and len(case.detectors) > 1
    required_names = {"zenith", "azimuth", "psi"} if is_detector_frame else {"ra", "dec", "psi"}
    if missing_names := sorted(required_names - names):
        raise InputError(f"The prior lacks {' and '.join(missing_names)}. Give a prior or a fixed value.")
    return list(case.detectors)[:2] if is_detector_frame else "sky"


def _get_time_reference(case: GroundCase, priors: PriorDict) -> str:
    """Return bilby's `time_reference` for the prior's time parameter, after checking that it is within the segment."""
    time_names = sorted(name for name in _get_parameter_names(priors) if name.endswith("_time"))
    if len(time_names) != 1 or time_names[0].removesuffix("_time") not in ("geocent", *case.detectors):
        raise InputError(
            "The prior must have one time: geocent_time, or that of one of the detectors, such as H1_time. "
            f"It has {', '.join(time_names) or 'none'}."
        )
    (time_name,) = time_names
    earliest, latest = priors[time_name].rescale(np.array([_TIME_TAIL_PROBABILITY, 1 - _TIME_TAIL_PROBABILITY]))
    start_time = case.data.start_time
    end_time = start_time + case.data.duration
    if not start_time <= earliest <= latest <= end_time:
        raise InputError(
            f"The prior on {time_name}, {earliest:.3f} to {latest:.3f} s, is not within the segment, {start_time:.3f} "
            f"to {end_time:.3f} s. Give GPS times, or leave it out for the trigger ± {TIME_PRIOR_HALF_WIDTH} s."
        )
    return time_name.removesuffix("_time")


def validate_signal_duration(case: GroundCase, draws: Parameters) -> None:
    """Raise `InputError` if the signal of one of the prior `draws` is longer than the segment of `case`."""
    minimum_frequency = min(case.data.get_band(detector)[0] for detector in case.detectors.values())
    convert = get_parameter_conversion(case, tidal=False)
    converted_draws, _ = convert(dict(draws))
    validate_duration(converted_draws, minimum_frequency=minimum_frequency, duration=case.data.duration)


def _validate_prior(case: GroundCase, priors: PriorDict, generator: WaveformGenerator) -> int:
    """Check that the prior suits the waveform model and the segment, and return the waveform calls made."""
    draws = PriorTransform(priors).get_test_samples(VALIDATION_DRAW_COUNT)
    points = split_rows({name: column[:_MAX_WAVEFORM_ATTEMPTS] for name, column in draws.items()})
    validate_parameters(generator, points[0], origin="The prior")
    validate_signal_duration(case, draws)
    validate_domain(generator, draws)
    check_data_file = build_data_file_check(generator)
    check_data_file()
    errors: list[str] = []
    for point in points:
        error = get_waveform_error(generator, point)
        if error is None:
            return len(errors) + 1
        errors.append(error)
    raise InputError(
        f"{case.waveform.approximant} failed at each of {len(points)} draws from the prior: {errors[0]} "
        "Change the prior or [waveform] to fit the model."
    )


def _get_injection_parameters(case: GroundCase) -> dict[str, float] | None:
    """Return the injected signal's parameters, in which the time defaults to the trigger; or None for no signal."""
    if not (case.injection and case.injection.parameters):
        return None
    return {"geocent_time": case.data.trigger_time} | case.injection.parameters


def _build_injection(case: GroundCase) -> Signal | None:
    """Return the validated signal to inject, if there is one. The validation makes one waveform call."""
    parameters = _get_injection_parameters(case)
    if parameters is None:
        return None
    generator = build_generator(case, tidal=is_tidal(parameters))
    validate_parameters(generator, parameters, origin="[injection]")
    if missing_names := sorted({"ra", "dec", "psi"} - set(parameters)):
        raise InputError(f"[injection] lacks {' and '.join(missing_names)}. Give each in radians.")
    start_time = case.data.start_time
    if not 0 < parameters["geocent_time"] - start_time < case.data.duration:
        raise InputError(
            f"geocent_time in [injection] is outside the segment, {start_time:.3f} to "
            f"{start_time + case.data.duration:.3f} s: it is {parameters['geocent_time']:.3f} s. Give a GPS time, or "
            "leave it out."
        )
    if error := get_waveform_error(generator, parameters):
        raise InputError(f"The waveform of [injection] cannot be generated: {error}")
    return generator, parameters


def build_case_likelihood(case: GroundCase) -> tuple[GravitationalWaveTransient, PriorDict, int]:
    """Validate a case, load or simulate its data, and build bilby's likelihood.

    Parameters
    ----------
    case : GroundCase

    Returns
    -------
    likelihood : GravitationalWaveTransient
        With nothing marginalized.
    priors : PriorDict
    call_count : int
        The waveform calls that the validation made.

    Raises
    ------
    InputError
        If the prior, the waveform, the injection or the data are invalid.
    """
    priors = build_priors(case)
    reference_frame = _get_reference_frame(case, priors)
    time_reference = _get_time_reference(case, priors)
    generator = build_generator(case, tidal=is_tidal(priors))
    call_count = _validate_prior(case, priors, generator)
    signal = _build_injection(case)
    if signal is not None:
        call_count += 1
    likelihood = GravitationalWaveTransient(
        build_detectors(case, signal), generator, reference_frame=reference_frame, time_reference=time_reference
    )
    return likelihood, priors, call_count


@dataclass(frozen=True)
class CaseModel(TransientModel):
    """The model of a ground-based case.

    Attributes
    ----------
    target : Target
    transient : GravitationalWaveTransient
        With nothing marginalized.
    case : GroundCase
    """

    case: GroundCase

    def add_derived_parameters(self, samples: Parameters) -> Parameters:
        """Return `samples` with bilby's mass, spin, tidal and source-frame parameters, and the network SNRs."""
        return derive_parameters(samples, self.transient.waveform_generator)

    def compute_traces(self, sample: dict[str, float]) -> list[Trace]:
        """Return each detector's whitened data with the signal of `sample`."""
        return compute_whitened_traces(self.transient, sample)

    def get_plot_parameters(self) -> tuple[str, ...]:
        """Return the parameters to plot and summarize, where the posterior has them."""
        return PLOT_PARAMETERS

    def get_injection_parameters(self) -> dict[str, float] | None:
        """Return the injected and derived parameters, or None if no signal is injected."""
        parameters = _get_injection_parameters(self.case)
        if parameters is None:
            return None
        columns = {name: np.array([value]) for name, value in parameters.items()}
        return split_rows(self.add_derived_parameters(columns))[0]

    def get_result_metadata(self) -> dict[str, Any]:
        """Return the likelihood's metadata, and each detector's PSD as columns of frequency (Hz) and value (1/Hz)."""
        psds = {
            detector.name: np.column_stack([detector.frequency_array, detector.power_spectral_density_array])
            for detector in self.transient.interferometers
        }
        return {"likelihood": self.transient.meta_data, "psds": psds}


def build_case_model(case: GroundCase) -> CaseModel:
    """Validate a case, and choose the path by which to evaluate its likelihood.

    Parameters
    ----------
    case : GroundCase

    Returns
    -------
    CaseModel
    """
    likelihood, priors, call_count = build_case_likelihood(case)
    build_black_box = partial(build_generic_target, likelihood, priors)
    target = select_target(likelihood, priors, case.options, build_black_box)
    return CaseModel(target=target.add_setup_calls(call_count), transient=likelihood, case=case)
