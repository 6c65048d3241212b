"""A case file for ground-based detectors: which data and waveform to analyze."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from flexray.config.case import BaseCase, CaseFile, parse_base_fields
from flexray.config.field_types import Integer, Number, Pair
from flexray.config.table import Table
from flexray.errors import InputError
from flexray.ground.data.gwosc.by_time import OPEN_DATA_CHANNEL, fetch_strain_by_time
from flexray.ground.data.gwosc.events import OFF_SOURCE_SEGMENTS, resolve_event
from flexray.ground.data.tables import Data, Detector, parse_data_table

__all__ = ["GroundCase", "Waveform", "format_time_prior", "parse_ground_case"]

_Mode = Annotated[tuple[Annotated[int, Integer()], Annotated[int, Integer()]], Pair("a pair of integers [l, m]")]


@dataclass(frozen=True, kw_only=True)
class _GroundCaseFile(CaseFile):
    prior: dict[str, Any] = field()  # required here
    waveform: dict[str, Any]


@dataclass(frozen=True)
class Waveform(Table):
    """The table [waveform]. Frequencies are in Hz.

    Attributes
    ----------
    approximant : str
        LAL's name for the waveform model.
    reference_frequency : float
        The frequency at which the spins and the phase are defined.
    minimum_frequency, maximum_frequency : float or None
        Where the waveform starts and ends. They default to the band of the data.
    modes : list of tuple of int, or None
        The spherical harmonics (l, m) to include. None selects all that the model has.
    source_model : str or None
        The name of a function in `bilby.gw.source`. By default it follows from the prior.
    arguments : dict
        Further arguments of the waveform model.
    """

    approximant: str
    reference_frequency: Annotated[float, Number(unit="Hz")] = 20.0
    minimum_frequency: Annotated[float, Number(unit="Hz")] | None = None
    maximum_frequency: Annotated[float, Number(unit="Hz")] | None = None
    modes: list[_Mode] | None = None
    source_model: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class GroundCase(BaseCase):
    """A validated case for ground-based detectors. It has the attributes of `BaseCase`, and these.

    Attributes
    ----------
    data : Data
    detectors : dict of str to Detector
        By name, such as "H1". Open data have been fetched, and are listed as strain files.
    waveform : Waveform
    """

    data: Data
    detectors: dict[str, Detector]
    waveform: Waveform


def format_time_prior(trigger_time: float, width: float) -> str:
    """Return the text of a uniform prior of `width` seconds, centered on the GPS time `trigger_time`."""
    return f"Uniform({trigger_time - width / 2!r}, {trigger_time + width / 2!r})"


def _validate_detector(name: str, detector: Detector, data: Data, *, has_injection: bool) -> None:
    """Apply the rules that relate a detector's table to the rest of the case."""
    minimum, maximum = data.get_band(detector)
    if not minimum < maximum <= data.sampling_frequency / 2:
        raise InputError(
            f"The band of {name}, {minimum:g} to {maximum:g} Hz, is empty or exceeds half the sampling_frequency of "
            f"{data.sampling_frequency:g} Hz. Correct minimum_frequency or maximum_frequency."
        )
    has_strain = bool(detector.strain) or detector.channel == OPEN_DATA_CHANNEL
    if detector.time_slide and not has_strain:
        raise InputError(
            f"In [data.{name}], time_slide = {detector.time_slide:g} s needs strain. Remove it for simulated noise."
        )
    if not has_strain and not has_injection:
        raise InputError(f"[data.{name}] needs strain, the path of its data; or add an [injection] to simulate it.")


def _add_open_data(name: str, detector: Detector, data: Data) -> Detector:
    """Return `detector` with GWOSC's files for the segment and the PSD estimate, if its channel selects them."""
    if detector.strain or detector.channel != OPEN_DATA_CHANNEL:
        return detector
    offsets = [0.0, data.duration]
    if not detector.has_noise_curve:
        offsets += data.psd_interval if data.psd_duration else [-OFF_SOURCE_SEGMENTS * data.duration]
    start_time = data.start_time + detector.time_slide
    paths = fetch_strain_by_time(name, start_time + min(offsets), start_time + max(offsets))
    return replace(detector, strain=paths, channel=None)


def parse_ground_case(table: dict[str, Any], base_directory: Path, default_label: str) -> GroundCase:
    """Validate a ground-based case, and fetch the open data that it selects.

    Parameters
    ----------
    table : dict
        The parsed TOML.
    base_directory : Path
        The directory against which relative paths are resolved.
    default_label : str
        The label of a case that has none.

    Returns
    -------
    GroundCase
    """
    case_file = _GroundCaseFile.from_mapping(table)
    base_fields = parse_base_fields(case_file, base_directory, default_label)
    waveform = Waveform.from_mapping(case_file.waveform, "waveform")
    data_table = resolve_event(case_file.data) if "event" in case_file.data else case_file.data
    data, detectors = parse_data_table(data_table, base_directory)
    if not detectors:
        raise InputError("The case has no detector. Add one table for each detector, such as [data.H1].")
    for name, detector in detectors.items():
        _validate_detector(name, detector, data, has_injection=case_file.injection is not None)
    if data.time_prior_width:
        time_prior = format_time_prior(data.trigger_time, data.time_prior_width)
        base_fields["priors"] = {f"{data.time_reference}_time": time_prior} | base_fields["priors"]
    return GroundCase(
        **base_fields,
        table=table,
        data=data,
        detectors={name: _add_open_data(name, detector, data) for name, detector in detectors.items()},
        waveform=waveform,
    )
