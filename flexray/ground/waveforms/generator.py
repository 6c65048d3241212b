"""Build the waveform generator of a case."""

from typing import Any

import lalsimulation
from bilby.gw import WaveformGenerator, source
from bilby.gw.waveform_generator import GWSignalWaveformGenerator

from flexray.errors import InputError, suggest_choice, validate_choices
from flexray.ground.config import GroundCase
from flexray.ground.priors import get_parameter_conversion
from flexray.ground.waveforms.approximants import get_approximant
from flexray.ground.waveforms.domain import validate_installation

__all__ = ["build_generator"]

_SOURCE_MODELS = (
    "lal_binary_black_hole",
    "lal_binary_neutron_star",
    "lal_eccentric_binary_black_hole_no_spins",
    "gwsignal_binary_black_hole",
)
_BILBY_ARGUMENTS = (
    "pn_spin_order",
    "pn_tidal_order",
    "pn_phase_order",
    "pn_amplitude_order",
    "numerical_relativity_file",
)
_LAL_SETTER_PREFIX = "SimInspiralWaveformParamsInsert"  # LAL has one such function for each waveform option


def _is_implemented(approximant_number: int) -> bool:
    return bool(
        lalsimulation.SimInspiralImplementedFDApproximants(approximant_number)
        or lalsimulation.SimInspiralImplementedTDApproximants(approximant_number)
    )


def _resolve_approximant(name: str) -> str:
    """Return LAL's spelling of the approximant `name`, which is case-insensitive."""
    numbers = filter(_is_implemented, range(lalsimulation.NumApproximants))
    lal_names = [lalsimulation.GetStringFromApproximant(number) for number in numbers]
    names_by_lowercase = {lal_name.lower(): lal_name for lal_name in lal_names}
    if name.lower() not in names_by_lowercase:
        raise InputError(
            f"approximant {name!r} in [waveform] is not one of LAL's approximants. {suggest_choice(name, lal_names)}"
        )
    return names_by_lowercase[name.lower()]


def _validate_lal_arguments(arguments: dict[str, Any]) -> None:
    """Reject unknown `arguments`, of which bilby would only warn, at every call."""
    setters = [name for name in dir(lalsimulation) if name.startswith(_LAL_SETTER_PREFIX)]
    lal_options = [name.removeprefix(_LAL_SETTER_PREFIX) for name in setters]
    validate_choices(arguments, [*_BILBY_ARGUMENTS, *lal_options], "a waveform argument that LAL takes")


def _get_frequency_range(case: GroundCase, approximant: str) -> tuple[float, float]:
    """Return the waveform's minimum and maximum frequency in Hz, which must enclose every detector's band."""
    bands = [case.data.get_band(detector) for detector in case.detectors.values()]
    data_minimum = min(band[0] for band in bands)
    data_maximum = max(band[1] for band in bands)
    minimum = data_minimum if case.waveform.minimum_frequency is None else case.waveform.minimum_frequency
    maximum = data_maximum if case.waveform.maximum_frequency is None else case.waveform.maximum_frequency
    uses_full_length = get_approximant(approximant).duration and minimum == 0
    if not (uses_full_length or 0 < minimum <= data_minimum):
        raise InputError(
            f"minimum_frequency in [waveform] must be above 0 and at most the data's, {data_minimum:g} Hz, "
            f"but it is {minimum:g} Hz."
        )
    if maximum < data_maximum:
        raise InputError(
            f"maximum_frequency in [waveform] must be at least the data's, {data_maximum:g} Hz, "
            f"but it is {maximum:g} Hz."
        )
    return minimum, maximum


def build_generator(case: GroundCase, tidal: bool) -> WaveformGenerator:
    """Build the generator that the table [waveform] describes.

    Parameters
    ----------
    case : GroundCase
    tidal : bool
        Whether the default source model is that for neutron stars, instead of that for black holes.

    Returns
    -------
    WaveformGenerator

    Raises
    ------
    InputError
        For an unknown source model, approximant or argument, or a frequency range that does not cover the data's.
    """
    waveform = case.waveform
    default_model = "lal_binary_neutron_star" if tidal else "lal_binary_black_hole"
    model_name = (waveform.source_model or default_model).removeprefix("bilby.gw.source.")
    validate_choices([model_name], _SOURCE_MODELS, "a source model that a case file can name")
    approximant = waveform.approximant
    properties = get_approximant(approximant)
    uses_gwsignal = properties.needs_pyseobnr and model_name == "lal_binary_black_hole"
    if properties.needs_pyseobnr:
        validate_installation(properties)
    if uses_gwsignal:
        approximant = properties.name
    elif model_name.startswith("lal_"):
        approximant = _resolve_approximant(approximant)
        _validate_lal_arguments(waveform.arguments)
    minimum_frequency, maximum_frequency = _get_frequency_range(case, approximant)
    arguments: dict[str, Any] = {
        "waveform_approximant": approximant,
        "reference_frequency": waveform.reference_frequency,
        "minimum_frequency": minimum_frequency,
        "maximum_frequency": maximum_frequency,
    }
    if waveform.modes:
        arguments["mode_array"] = [list(mode) for mode in waveform.modes]
    model = {} if uses_gwsignal else {"frequency_domain_source_model": getattr(source, model_name)}
    return (GWSignalWaveformGenerator if uses_gwsignal else WaveformGenerator)(
        duration=case.data.duration,
        sampling_frequency=case.data.sampling_frequency,
        start_time=case.data.start_time,
        parameter_conversion=get_parameter_conversion(case, tidal=model_name == "lal_binary_neutron_star"),
        waveform_arguments=arguments | waveform.arguments,
        **model,
    )
