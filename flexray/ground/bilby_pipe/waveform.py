"""Convert bilby_pipe's waveform and likelihood options to the table [waveform]."""

from collections.abc import Sequence
from typing import Any

from flexray.ground.bilby_pipe.configuration import Configuration, translate_setting_errors

__all__ = ["convert_waveform"]

_SOURCE_PREFIX = "bilby.gw.source."
_GENERATORS = [
    f"{module}{name}"
    for module in ("", "bilby.gw.", "bilby.gw.waveform_generator.")
    for name in ("WaveformGenerator", "LALCBCWaveformGenerator")
]
_LIKELIHOODS = [
    f"{module}GravitationalWaveTransient"
    for module in ("", "bilby.gw.", "bilby.gw.likelihood.", "bilby.gw.likelihood.base.")
]
_BILBY_PN_ORDERS = {"pn_spin_order": -1, "pn_tidal_order": -1, "pn_phase_order": -1, "pn_amplitude_order": 0}


def _check_code_options(configuration: Configuration, source_model: str) -> None:
    """Reject unsupported classes and functions. Their names are compared as text, and never imported."""
    options = configuration.options
    if options.likelihood_type not in _LIKELIHOODS:
        configuration.reject_setting(
            "likelihood_type",
            "a case uses the exact GravitationalWaveTransient, which flexray accelerates itself. Remove the option",
        )
    system = "neutron_star" if "neutron_star" in source_model else "black_hole"
    conversion = f"bilby.gw.conversion.convert_to_lal_binary_{system}_parameters"
    supported_values: dict[str, Sequence[str | None]] = {
        "waveform_generator": _GENERATORS,
        "injection_waveform_generator": [None, *_GENERATORS],
        "conversion_function": [None, conversion],
    }
    for name, values in supported_values.items():
        if getattr(options, name) not in values:
            configuration.reject_setting(
                name, f"a case supports only {values[-1]}. Remove it, or run bilby_pipe with sampler = flexray"
            )


def _check_injection_waveform(configuration: Configuration, source_model: str, arguments: dict[str, Any]) -> None:
    options = configuration.options
    if not (options.injection or options.injection_dict or options.injection_file):
        return
    approximant = options.injection_waveform_approximant or options.waveform_approximant
    injected_model = options.injection_frequency_domain_source_model or source_model
    injected_arguments = configuration.parse_dictionary("injection_waveform_arguments")
    is_equal = {
        "injection_waveform_approximant": approximant == arguments["waveform_approximant"],
        "injection_frequency_domain_source_model": injected_model.removeprefix(_SOURCE_PREFIX) == source_model,
        "injection_waveform_arguments": arguments | injected_arguments == arguments,
    }
    for name, equal in is_equal.items():
        if not equal:
            configuration.reject_setting(
                name, "a case injects the waveform that it analyzes. Remove it, or give the data in data-dict"
            )


def convert_waveform(configuration: Configuration) -> dict[str, Any]:
    """Return the table [waveform] for `configuration`. As in bilby_pipe, waveform-arguments-dict takes precedence."""
    options = configuration.options
    inputs = configuration.inputs
    source_model = options.frequency_domain_source_model.removeprefix(_SOURCE_PREFIX)
    _check_code_options(configuration, source_model)
    arguments = {
        "waveform_approximant": options.waveform_approximant,
        "reference_frequency": options.reference_frequency,
        "minimum_frequency": inputs.minimum_frequency,
        "maximum_frequency": inputs.maximum_frequency,
        "mode_array": inputs.mode_array,
    }
    arguments |= {name: getattr(options, name) for name in _BILBY_PN_ORDERS}
    arguments |= configuration.parse_dictionary("waveform_arguments_dict")
    _check_injection_waveform(configuration, source_model, arguments)

    arguments.pop("catch_waveform_errors", None)
    table = {"approximant": arguments.pop("waveform_approximant"), "source_model": source_model}
    table["reference_frequency"] = arguments.pop("reference_frequency")
    for name, select_edge in (("minimum_frequency", min), ("maximum_frequency", max)):
        detector_edges = getattr(inputs, f"{name}_dict")
        data_edge = min(select_edge(detector_edges[key] for key in inputs.detectors), options.sampling_frequency / 2)
        waveform_edge = arguments.pop(name)
        if waveform_edge != data_edge:
            table[name] = waveform_edge
    modes = arguments.pop("mode_array")
    if modes is not None:
        with translate_setting_errors("mode_array"):
            table["modes"] = [[int(degree), int(order)] for degree, order in modes]
    extra_arguments = {name: value for name, value in arguments.items() if value != _BILBY_PN_ORDERS.get(name)}
    if extra_arguments:
        table["arguments"] = extra_arguments
    return table
