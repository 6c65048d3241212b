"""Check that the parameters of a prior or an injection suit the waveform model and the segment."""

import io
import re
from collections.abc import Mapping
from contextlib import redirect_stderr

import lal
import lalsimulation
import numpy as np
from bilby.gw import WaveformGenerator

from flexray.errors import InputError
from flexray.ground.waveforms.chirp_time import compute_chirp_time
from flexray.ground.waveforms.sources import get_model_inputs, has_in_plane_spin
from flexray.models.priors.transform import Parameters

__all__ = ["get_waveform_error", "validate_duration", "validate_parameters"]

# The parameters that the detector response uses, and the waveform model does not.
_RESPONSE_PARAMETER = re.compile(r"ra|dec|psi|zenith|azimuth|\w+_time|recalib_\w+")
_ACCEPTED_PARAMETERIZATIONS = {
    "mass_1": "mass_1 and mass_2, or chirp_mass and mass_ratio",
    "mass_2": "mass_1 and mass_2, or chirp_mass and mass_ratio",
    "a_1": "chi_1, or a_1 and tilt_1",
    "a_2": "chi_2, or a_2 and tilt_2",
}
_POST_MERGER_DURATION = 2  # seconds, included in the suggested duration


def _get_model_inputs(generator: WaveformGenerator, parameters: Mapping[str, float]) -> dict[str, float]:
    """Return the arguments that the source model would receive."""
    numpy_parameters = {name: np.float64(value) for name, value in parameters.items()}
    with np.errstate(all="ignore"):  # NumPy scalars give inf or NaN where Python floats would raise
        return get_model_inputs(generator, numpy_parameters)


def _validate_spins(generator: WaveformGenerator, inputs: dict[str, float], origin: str) -> None:
    """Reject in-plane spins for an aligned-spin LAL approximant."""
    if not getattr(generator.frequency_domain_source_model, "__name__", "").startswith("lal_"):
        return
    approximant = generator.waveform_arguments["waveform_approximant"]
    approximant_number = lalsimulation.GetApproximantFromString(approximant)
    spin_support = lalsimulation.SimInspiralGetSpinSupportFromApproximant(approximant_number)
    if has_in_plane_spin(inputs) and spin_support == lalsimulation.SIM_INSPIRAL_ALIGNEDSPIN:
        raise InputError(
            f"{origin} has tilted spins, but {approximant} takes aligned spins only. "
            "Give chi_1 and chi_2, or choose a precessing model such as IMRPhenomXPHM."
        )


def validate_parameters(generator: WaveformGenerator, parameters: Mapping[str, float], origin: str) -> None:
    """Check that the parameters determine every input of the source model, and that each of them has an effect.

    Parameters
    ----------
    generator : WaveformGenerator
    parameters : mapping of float
        One point.
    origin : str
        The subject of an error message, such as "The prior".

    Raises
    ------
    InputError
        If a parameter is missing or unused, or if the approximant does not support the spins.
    """
    inputs = _get_model_inputs(generator, parameters)
    if missing_names := sorted(generator.source_parameter_keys - set(inputs)):
        missing = _ACCEPTED_PARAMETERIZATIONS.get(missing_names[0], missing_names[0])
        raise InputError(f"{origin} lacks {missing}. It has {', '.join(parameters)}.")
    for name, value in parameters.items():
        perturbed_value = 0.99 * value if value else 1e-3
        perturbed_inputs = _get_model_inputs(generator, {**parameters, name: perturbed_value})
        if perturbed_inputs == inputs and not _RESPONSE_PARAMETER.fullmatch(name):
            raise InputError(
                f"{origin} has {name}, which the waveform does not use, or which other parameters already fix. "
                "Remove it, or correct its spelling."
            )
    _validate_spins(generator, inputs, origin)


def get_waveform_error(generator: WaveformGenerator, parameters: Mapping[str, float]) -> str | None:
    """Generate one waveform, and return the reason if that fails.

    Parameters
    ----------
    generator : WaveformGenerator
    parameters : mapping of float

    Returns
    -------
    str or None
        The first line that LAL printed, since its exceptions omit the cause; or else the exception's text.
    """
    stderr = io.StringIO()
    previous_debug_level = lal.GetDebugLevel()
    lal.ClobberDebugLevel(previous_debug_level | lal.LALERRORBIT)
    was_redirected = lal.swig_redirect_standard_output_error(True)
    try:
        with redirect_stderr(stderr):
            generator.frequency_domain_strain(dict(parameters))
    except Exception as error:
        lal_message = re.sub(r"^XLAL Error.*?\): ", "", stderr.getvalue())
        return lal_message.partition("\n")[0] or str(error)
    finally:
        lal.swig_redirect_standard_output_error(was_redirected)
        lal.ClobberDebugLevel(previous_debug_level)
    return None


def validate_duration(prior_draws: Parameters, *, minimum_frequency: float, duration: float) -> None:
    """Check that every signal fits in the segment.

    Parameters
    ----------
    prior_draws : dict of ndarray, shape (n,)
        As for `compute_chirp_time`.
    minimum_frequency : float
        In Hz.
    duration : float
        Of the segment, in seconds.

    Raises
    ------
    InputError
        If a chirp time from `minimum_frequency` exceeds `duration`.
    """
    with np.errstate(all="ignore"):
        max_chirp_time = compute_chirp_time(prior_draws, minimum_frequency).max()
    if max_chirp_time > duration:
        suggested_duration = 2 ** np.ceil(np.log2(max_chirp_time + _POST_MERGER_DURATION))
        raise InputError(
            f"The lightest binary in the prior lasts {max_chirp_time:.3g} s from {minimum_frequency:g} Hz, but the "
            f"duration is {duration:g} s. Use a duration of {suggested_duration:g} s, a higher minimum_frequency, or "
            "higher masses."
        )
