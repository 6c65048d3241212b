"""Assemble and validate the case for a bilby_pipe configuration."""

import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from bilby.core.prior import PriorDict

from flexray.config.templates import format_case
from flexray.errors import InputError
from flexray.ground.bilby_pipe.configuration import (
    Configuration,
    read_configuration,
    suppress_messages,
    translate_setting_errors,
)
from flexray.ground.bilby_pipe.data import convert_data, drop_unavailable_psd_estimate
from flexray.ground.bilby_pipe.injection import convert_injection
from flexray.ground.bilby_pipe.prior import check_constraints, convert_sky_prior, read_prior_table
from flexray.ground.bilby_pipe.waveform import convert_waveform
from flexray.ground.case_model import validate_signal_duration
from flexray.ground.config import GroundCase, format_time_prior, parse_ground_case
from flexray.ground.data.tables import Detector
from flexray.ground.priors import TIME_PRIOR_HALF_WIDTH, build_priors, is_tidal
from flexray.ground.waveforms.generator import build_generator
from flexray.models.priors.transform import PriorTransform

__all__ = ["convert_ini"]

_DURATION_DRAW_COUNT = 1024  # as many as `flexray check` draws


def _parse_offline(table: dict[str, Any], directory: Path) -> GroundCase:
    """Parse `table` from its TOML text. Open data are replaced by simulated data, so that nothing is fetched."""
    table = tomllib.loads(format_case(table))
    data = table["data"]
    if data.pop("event", None):
        data["trigger_time"] = 0.0
    for detector_table in data.values():
        if isinstance(detector_table, dict) and "strain" not in detector_table:
            detector_table.pop("channel", None)
            detector_table.pop("time_slide", None)
            table.setdefault("injection", {})
    return parse_ground_case(table, directory, "label")


def _build_source_priors(case: GroundCase) -> PriorDict:
    """Return the priors without those on calibration, whose files may be on another machine."""
    return build_priors(replace(case, detectors={name: Detector() for name in case.detectors}))


def _add_time_prior(configuration: Configuration, table: dict[str, Any]) -> None:
    """Add the time prior that deltaT and time-reference define to the case `table`, unless it has one."""
    options = configuration.options
    data = table["data"]
    if options.time_reference not in ("geocent", *configuration.inputs.detectors):
        configuration.reject_setting("time_reference", "it must be geocent or one of the analyzed detectors")
    parameter = f"{options.time_reference}_time"
    conflicting_names = [name for name in table["prior"] if name.endswith("_time") and name != parameter]
    if conflicting_names:
        configuration.reject_setting(
            "time_reference", f"it selects {parameter}, but the prior has {conflicting_names[0]}"
        )
    is_default = parameter == "geocent_time" and options.deltaT == 2 * TIME_PRIOR_HALF_WIDTH
    if parameter in table["prior"] or is_default:
        return
    if not options.deltaT > 0:
        configuration.reject_setting("deltaT", "it must be above 0 s")
    if "event" in data:
        data |= {"time_prior_width": options.deltaT, "time_reference": options.time_reference}
    else:
        table["prior"][parameter] = format_time_prior(data["trigger_time"], options.deltaT)


def _convert_configuration(configuration: Configuration) -> dict[str, Any]:
    options = configuration.options
    prior_option = "prior_file" if options.prior_dict is None else "prior_dict"
    table: dict[str, Any] = {"label": options.label}
    with translate_setting_errors("minimum_frequency", "maximum_frequency"):
        table["data"] = convert_data(configuration)
        table["waveform"] = convert_waveform(configuration)
    with translate_setting_errors(prior_option):
        table["prior"] = read_prior_table(configuration)
    injection = convert_injection(configuration)
    if injection is not None:
        table["injection"] = injection
    _add_time_prior(configuration, table)

    case = _parse_offline(table, configuration.directory)
    with translate_setting_errors(prior_option):
        priors = _build_source_priors(case)
    check_constraints(configuration, priors)
    with translate_setting_errors("waveform_approximant", "frequency_domain_source_model", "waveform_arguments_dict"):
        build_generator(case, is_tidal(priors))
    if not options.enforce_signal_duration:
        with translate_setting_errors("enforce_signal_duration"):
            validate_signal_duration(case, PriorTransform(priors).get_test_samples(_DURATION_DRAW_COUNT))
    for name in convert_sky_prior(configuration, table["prior"], priors):
        table["data"][name] = table["data"].pop(name)  # zenith and azimuth refer to the first two detector tables
    if "event" not in table["data"]:
        drop_unavailable_psd_estimate(configuration, case, table["data"])
    if options.phase_marginalization:
        configuration.notes.append(
            "phase-marginalization is approximate in bilby for waveforms with higher modes or precession. "
            "flexray integrates the unmarginalized likelihood, so the results may differ for those."
        )
    return table


def convert_ini(path: Path) -> tuple[dict[str, Any], list[str]]:
    """Convert a bilby_pipe configuration, with no network access, file output or execution of its text.

    Parameters
    ----------
    path : Path
        The .ini file.

    Returns
    -------
    table : dict
        The case, as nested tables for `format_case`.
    notes : list of str
        The differences from bilby_pipe's analysis, as sentences for the user.

    Raises
    ------
    InputError
        If bilby_pipe is missing, or a setting that changes the likelihood or prior cannot be carried over.
    """
    try:
        with suppress_messages():
            configuration = read_configuration(path)
            return _convert_configuration(configuration), configuration.notes
    except (InputError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path} cannot be converted.\n{error}") from error
