"""Read and write TDI A and E in HDF5. docs/taiji.md describes the format, whose keys are all spelled out here."""

import io
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from flexray.errors import InputError
from flexray.space.config import MAX_REFERENCE_DAY, SpaceData
from flexray.space.data.observation import Observation, to_time_series
from flexray.space.data.segments import CHANNEL_NAMES, read_frequency_series, read_time_series
from flexray.space.detector.constants import DAY, FREQUENCIES, SEGMENT_START
from flexray.space.detector.constellation import Constellation
from flexray.space.detector.orbit import DEFAULT_ORBIT, ORBIT_REMEDY, AnalyticOrbit, parse_orbit
from flexray.space.detector.signal import Epoch
from flexray.storage.files import translate_read_errors
from flexray.storage.migrations import FORMAT_VERSION, validate_format_version
from flexray.storage.output_files import write_output_file

__all__ = ["read_observation", "write_observation"]


def _encode_attributes(epoch: Epoch) -> dict[str, object]:
    return {
        "arm_length": epoch.constellation.arm_length,
        "displacement_noise": epoch.constellation.displacement_noise,
        "acceleration_noise": epoch.constellation.acceleration_noise,
        **epoch.orbit.to_entries(),
        "flexray_format_version": FORMAT_VERSION,
        "reference_day": epoch.reference_time / DAY,
        "periodic": True,
    }


def write_observation(path: Path, observation: Observation, *, as_time_series: bool) -> None:
    """Write a simulated observation.

    Parameters
    ----------
    path : Path
    observation : Observation
        It must be periodic.
    as_time_series : bool
        Whether to write a time series instead of a frequency series.
    """
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file.attrs.update(_encode_attributes(observation.epoch))
        if as_time_series:
            channels = to_time_series(observation.spectra)
            sample_count = channels.shape[1]
            start_time = observation.epoch.reference_time + SEGMENT_START
            file["time"] = start_time + DAY * np.arange(sample_count) / sample_count
        else:
            channels = observation.spectra
            file["frequency"] = FREQUENCIES
        for name, values in zip(CHANNEL_NAMES, channels, strict=True):
            file[name] = values
        file["nearby"] = observation.nearby_spectra
        file.create_group("truth").attrs.update(observation.injection_parameters)
    write_output_file(path, buffer.getbuffer())


def _read_orbit(file: h5py.File, config: SpaceData) -> AnalyticOrbit:
    """Return the orbit that the file or the case states. A wrong orbit fits equally well, at a wrong sky position."""
    file_orbit = parse_orbit(file.attrs, f"the attributes of {file.filename}")
    if file_orbit is None and "flexray_format_version" in file.attrs:
        file_orbit = DEFAULT_ORBIT  # in a file from `flexray taiji simulate`, the orbit attributes are optional
    case_orbit = config.stated_orbit
    if file_orbit and case_orbit and not file_orbit.is_close(case_orbit):
        raise InputError(
            f"{file.filename} is from the orbit with {file_orbit}, but [data] has {case_orbit} (in radians). "
            "Remove orbit, initial_longitude and initial_rotation from [data], or correct them."
        )
    if orbit := file_orbit or case_orbit:
        return orbit
    raise InputError(
        f"Neither [data] nor the attributes of {file.filename} state the orbit, on which the sky position depends. "
        + ORBIT_REMEDY
    )


def _read_constellation(file: h5py.File, config: SpaceData) -> Constellation:
    """Return the constellation of the case, on the orbit of the data."""
    constellation = config.constellation
    arm_length = float(file.attrs.get("arm_length", constellation.arm_length))
    if arm_length != constellation.arm_length:
        raise InputError(
            f"{file.filename} has arm_length = {arm_length:g} m, but the case has {constellation.arm_length:g} m. "
            "Change detector or arm_length in [data]."
        )
    return replace(constellation, orbit=_read_orbit(file, config))


def _read_reference_days(file: h5py.File, config: SpaceData) -> tuple[float, float]:
    """Return the reference days of the file and of the analysis. Each defaults to the other."""
    file_day = file.attrs.get("reference_day", config.reference_day)
    if file_day is None:
        raise InputError(
            f"Neither [data] nor {file.filename} has a reference_day. Give the day of the merger, to 0.01 days."
        )
    if not abs(file_day) <= MAX_REFERENCE_DAY:
        raise InputError(
            f"{file.filename} has reference_day = {file_day}, beyond the limit of {MAX_REFERENCE_DAY:,} days. "
            "Set that attribute in days from the mission's start."
        )
    return file_day, file_day if config.reference_day is None else config.reference_day


def read_observation(path: Path, config: SpaceData) -> Observation:
    """Read and validate a data file.

    Parameters
    ----------
    path : Path
    config : SpaceData
        The case's [data] table.

    Returns
    -------
    Observation
        Its phases and its true `coalescence_time` refer to the case's reference day, or else to the file's.
    """
    with translate_read_errors(path, "Give an HDF5 file with A, E, and frequency or time."), h5py.File(path) as file:
        validate_format_version(int(file.attrs.get("flexray_format_version", FORMAT_VERSION)), path)
        constellation = _read_constellation(file, config)
        file_day, reference_day = _read_reference_days(file, config)
        if "time" in file:
            is_periodic = bool(file.attrs.get("periodic", False))
            spectra, nearby_spectra = read_time_series(file, DAY * reference_day, is_periodic=is_periodic)
        else:
            is_periodic = True
            time_shift = DAY * (reference_day - file_day)
            spectra = read_frequency_series(file) * np.exp(2j * np.pi * FREQUENCIES * time_shift)
            nearby_spectra = np.empty((0, *spectra.shape))
        if "nearby" in file:
            nearby_spectra = file["nearby"][()].reshape(-1, *spectra.shape)
            nearby_spectra = nearby_spectra[np.isfinite(nearby_spectra).all(axis=(1, 2))]
        stored_parameters = file["truth"].attrs if "truth" in file else {}
        injection_parameters = {name: float(value) for name, value in stored_parameters.items()}
    if "coalescence_time" in injection_parameters:
        injection_parameters["coalescence_time"] += file_day - reference_day
    return Observation(
        epoch=Epoch(constellation, DAY * float(reference_day)),
        spectra=spectra,
        nearby_spectra=nearby_spectra,
        is_periodic=is_periodic,
        injection_parameters=injection_parameters,
    )
