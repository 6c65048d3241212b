"""Convert bilby_pipe's data options to the table [data]."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from flexray.errors import InputError
from flexray.ground.bilby_pipe.calibration import convert_calibration
from flexray.ground.bilby_pipe.configuration import Configuration, translate_setting_errors
from flexray.ground.config import GroundCase
from flexray.ground.data.conditioning import get_psd_margin, has_psd_interval
from flexray.ground.data.gwosc.by_time import OPEN_DATA_CHANNEL
from flexray.ground.data.strain import read_strain

__all__ = ["convert_data", "drop_unavailable_psd_estimate"]

_PSD_OPTIONS = ("psd_start_time", "psd_fractional_overlap", "psd_method")  # these have the same names in a case


def _convert_trigger(configuration: Configuration) -> dict[str, Any]:
    trigger = configuration.options.trigger_time
    if trigger is None:
        if not configuration.is_simulated:
            configuration.reject_setting("trigger_time", "give a GPS time or an event's name")
        return {"trigger_time": 0.0}
    with translate_setting_errors("trigger_time"):
        return {"event": trigger} if "GW" in trigger else {"trigger_time": float(trigger)}


def _convert_strain(configuration: Configuration, detector: str, has_event: bool) -> dict[str, Any]:
    """Return the strain keys of `detector`. As in bilby_pipe, simulated noise takes precedence, then GWOSC."""
    if configuration.is_simulated:
        if has_event:
            configuration.reject_setting("trigger_time", "for simulated noise, give a GPS time")
        return {}
    keys: dict[str, Any] = {}
    if slides := configuration.parse_dictionary("timeslide_dict"):
        if detector not in slides:
            configuration.reject_setting("timeslide_dict", "it must give a shift in seconds for every detector")
        keys["time_slide"] = slides[detector]
    channel = configuration.parse_dictionary("channel_dict").get(detector)
    if channel == OPEN_DATA_CHANNEL:
        return keys if has_event else keys | {"channel": channel}
    patterns = configuration.parse_dictionary("data_dict").get(detector)
    if patterns is None:
        configuration.reject_setting(
            "channel_dict",
            f"data-dict has no file for {detector}, and a case cannot query a data server. List the files in "
            "data-dict, or use open data with the channel GWOSC",
        )
    patterns = patterns if isinstance(patterns, list) else [patterns]
    keys["strain"] = [path for pattern in patterns for path in configuration.resolve_paths("data_dict", str(pattern))]
    if channel and Path(keys["strain"][0]).suffix not in (".hdf5", ".txt"):  # bilby_pipe ignores it for these
        keys["channel"] = f"{detector}:{channel}"
    return keys


def _convert_psd(configuration: Configuration, detector: str) -> dict[str, str]:
    from bilby_pipe.utils import check_if_psd_is_from_built_in

    name = str(configuration.parse_dictionary("psd_dict").get(detector))
    if name == "None":
        return {}
    if Path(name).name != name or configuration.find_files("psd_dict", name) or not check_if_psd_is_from_built_in(name):
        return {"psd": configuration.resolve_paths("psd_dict", name)[0]}
    if not name.endswith("_psd.txt"):
        configuration.reject_setting("psd_dict", f"bilby_pipe reads {name} as a PSD, which it is not. Give a PSD")
    return {"curve": name.removesuffix("_psd.txt")}


def _convert_psd_estimate(configuration: Configuration) -> dict[str, Any]:
    options = configuration.options
    keys = {"psd_duration": min(options.psd_length * options.duration, options.psd_maximum_duration)}
    return keys | {name: getattr(options, name) for name in _PSD_OPTIONS if getattr(options, name) is not None}


def convert_data(configuration: Configuration) -> dict[str, Any]:
    """Return the table [data] for `configuration`, with one nested table per detector."""
    options = configuration.options
    inputs = configuration.inputs
    data = _convert_trigger(configuration)
    data |= {name: getattr(options, name) for name in ("duration", "post_trigger_duration", "sampling_frequency")}
    data["roll_off"] = options.tukey_roll_off
    data["conditioning"] = "bilby_pipe"
    detectors = {
        name: _convert_strain(configuration, name, "event" in data)
        | _convert_psd(configuration, name)
        | convert_calibration(configuration, name)
        for name in inputs.detectors
    }
    for key in ("minimum_frequency", "maximum_frequency"):
        edges = {name: min(getattr(inputs, f"{key}_dict")[name], options.sampling_frequency / 2) for name in detectors}
        if len(set(edges.values())) == 1:
            data[key] = edges[inputs.detectors[0]]
        else:
            detectors = {name: keys | {key: edges[name]} for name, keys in detectors.items()}
    if "event" in data and not all("strain" in keys for keys in detectors.values()):
        configuration.notes.append(
            f"The case reads the files released with {data['event']}. bilby_pipe asks GWOSC for 16 kHz strain by GPS "
            "time, which may be another release. Give a GPS time as trigger-time for the same query."
        )
    if not configuration.is_simulated:
        data["resampling_method"] = options.resampling_method
        if not all(keys.keys() & {"psd", "curve"} for keys in detectors.values()):
            data |= _convert_psd_estimate(configuration)
    return data | detectors


def drop_unavailable_psd_estimate(configuration: Configuration, case: GroundCase, data: dict[str, Any]) -> None:
    """Remove bilby_pipe's PSD estimate from a case, with a note, if the strain files are too short for it.

    bilby_pipe fails on such files, so there is no analysis to reproduce. The case then uses flexray's own estimate.

    Parameters
    ----------
    configuration : Configuration
        Receives the note.
    case : GroundCase
        The converted case.
    data : dict
        The table [data] of `case`, which is changed in place.
    """
    for name, detector in case.detectors.items():
        if detector.psd or detector.curve or not detector.strain or not case.data.psd_duration:
            continue
        shifted_data = replace(case.data, trigger_time=case.data.trigger_time + detector.time_slide)
        try:
            strain = read_strain(name, detector, shifted_data, margin=get_psd_margin(shifted_data))
        except InputError:
            continue  # `flexray check` reports unreadable strain, which may be on another machine
        if not has_psd_interval(strain):
            start, end = (shifted_data.start_time + offset for offset in shifted_data.psd_interval)
            configuration.notes.append(
                f"bilby_pipe would fail here: it estimates the PSD from GPS {start:.1f} to {end:.1f} (psd-length), "
                f"which the strain of {name} does not cover. The case uses flexray's own estimate from the strain "
                "around the segment instead. Give psd-dict or longer strain files to reproduce a bilby_pipe run."
            )
            for key in ("psd_duration", *_PSD_OPTIONS):
                data.pop(key, None)
            return
