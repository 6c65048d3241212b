"""Read and validate the datasets `A` and `E` of an open HDF5 file, as the spectra of one-day segments."""

import bisect
from contextlib import suppress

import h5py
import numpy as np

from flexray.errors import InputError
from flexray.space.data.observation import WINDOW_POWER, to_spectra
from flexray.space.detector.constants import DAY, FREQUENCIES, NEARBY_DAY_OFFSETS, SAMPLES_PER_DAY, SEGMENT_START

__all__ = ["CHANNEL_NAMES", "read_frequency_series", "read_time_series"]

CHANNEL_NAMES = ("A", "E")

_MAX_SAMPLE_COUNT = 10**9
_LEADING_FREQUENCY_COUNT = 16  # FREQUENCIES[0] must be among this many first entries of `frequency`
_LEADING_INTERVAL_COUNT = 100  # the sampling interval is the median of this many first ones
_DURATION_TOLERANCE = 0.1  # s by which a whole number of sampling intervals may differ from a day
_INTERVAL_TOLERANCE = 1e-3  # the relative error that one sampling interval may have
_FILLED_GAP_LENGTH = 8  # this many consecutive repeats of a value are taken for a filled gap
_GAP_REMEDY = "Gaps cannot be analyzed. Give data without one."


def _read_channels(file: h5py.File, selection: slice) -> np.ndarray:
    return np.array([file[name][selection] for name in CHANNEL_NAMES])


def _validate_finite(values: np.ndarray, coordinates: np.ndarray, unit: str, filename: str) -> None:
    is_invalid = ~np.isfinite(values).all(axis=0)
    if is_invalid.any():
        raise InputError(
            f"{filename} has NaN or infinite values, first at {coordinates[is_invalid][0]:.10g} {unit}. {_GAP_REMEDY}"
        )


def read_frequency_series(file: h5py.File) -> np.ndarray:
    """Return A and E on `FREQUENCIES`, with shape (2, bins), from a `file` that has the dataset `frequency`."""
    is_in_band = file["frequency"][:_LEADING_FREQUENCY_COUNT] > FREQUENCIES[0] - 0.1 / DAY
    first_index = int(np.argmax(is_in_band))
    selection = slice(first_index, first_index + len(FREQUENCIES))
    frequencies = file["frequency"][selection]
    if frequencies.shape != FREQUENCIES.shape or not np.allclose(frequencies, FREQUENCIES, rtol=1e-6, atol=0):
        raise InputError(
            f"The frequencies in {file.filename} must include k / 86400 Hz for k = 4 to 2880, and none between. "
            "Transform exactly one day, or give a time series."
        )
    spectra = _read_channels(file, selection)
    _validate_finite(spectra, frequencies, "Hz", file.filename)
    if not np.iscomplexobj(spectra):
        raise InputError(
            f"A and E in {file.filename} are real. A frequency series must be complex; a time series needs `time`."
        )
    return spectra.astype(complex)


def _count_samples_per_day(file: h5py.File) -> int:
    times = file["time"]
    if not _LEADING_INTERVAL_COUNT < len(times) <= _MAX_SAMPLE_COUNT:
        raise InputError(
            f"{file.filename} has {len(times):,} samples. "
            f"Give at least one day, and at most {_MAX_SAMPLE_COUNT:,} samples."
        )
    interval = float(np.median(np.diff(times[: _LEADING_INTERVAL_COUNT + 1])))
    sample_count = round(DAY / interval) if interval > 0 else 0
    if sample_count < SAMPLES_PER_DAY or abs(sample_count * interval - DAY) > _DURATION_TOLERANCE:
        raise InputError(
            f"{file.filename} has a sample every {interval:g} s. "
            f"Resample it at an interval that divides a day and is at most {DAY / SAMPLES_PER_DAY:g} s."
        )
    return sample_count


def _validate_no_filled_gap(series: np.ndarray, times: np.ndarray, filename: str) -> None:
    repeat_counts = np.convolve(np.diff(series) == 0, np.ones(_FILLED_GAP_LENGTH), "same")
    is_filled = repeat_counts == _FILLED_GAP_LENGTH
    if is_filled.any():
        raise InputError(
            f"{filename} has a gap filled with one value, at {times[:-1][is_filled][0]:.10g} s. {_GAP_REMEDY}"
        )


def _read_segment(file: h5py.File, reference_time: float, sample_count: int, is_periodic: bool) -> np.ndarray:
    """Return the spectra, shape (2, bins), of the one-day segment that belongs to `reference_time`."""
    interval = DAY / sample_count
    start_time = reference_time + SEGMENT_START
    # A periodic series is one day long, and only its phases depend on the reference time.
    first_index = 0 if is_periodic else bisect.bisect_left(file["time"], start_time - interval / 2)
    start_tolerance = DAY if is_periodic else interval
    selection = slice(first_index, first_index + sample_count)
    times = file["time"][selection]
    if len(times) < sample_count or abs(times[0] - start_time) > start_tolerance:
        raise InputError(
            f"{file.filename} does not cover days {start_time / DAY:.3f} to {start_time / DAY + 1:.3f} of the "
            "mission. Check the reference_day, and that `time` is in seconds from the mission's start."
        )
    is_uneven = np.abs(np.diff(times) - interval) > _INTERVAL_TOLERANCE * interval
    if is_uneven.any():
        raise InputError(
            f"{file.filename} has a gap or uneven sampling at {times[:-1][is_uneven][0]:.10g} s. {_GAP_REMEDY}"
        )
    series = _read_channels(file, selection).astype(float)
    _validate_finite(series, times, "s", file.filename)
    if not is_periodic:
        _validate_no_filled_gap(series[0], times, file.filename)
    return to_spectra(
        series - series.mean(axis=1, keepdims=True),
        apply_taper=not is_periodic,
        start_time=times[0] - start_time + SEGMENT_START,
    )


def read_time_series(file: h5py.File, reference_time: float, *, is_periodic: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the spectra of the event's segment, and of the segments around it.

    Parameters
    ----------
    file : h5py.File
        With the datasets `time`, `A` and `E`.
    reference_time : float
        In s from the mission's start.
    is_periodic : bool
        Whether the series is the exact inverse of a frequency series, and so needs no taper.

    Returns
    -------
    spectra : ndarray of complex, shape (2, bins)
    nearby_spectra : ndarray of complex, shape (days, 2, bins)
        Corrected for the power that the taper removes. Days that are absent or have gaps are omitted.
    """
    sample_count = _count_samples_per_day(file)
    spectra = _read_segment(file, reference_time, sample_count, is_periodic)
    nearby_spectra = []
    if not is_periodic:
        for offset in NEARBY_DAY_OFFSETS:
            with suppress(InputError):
                segment = _read_segment(file, reference_time + DAY * offset, sample_count, is_periodic)
                nearby_spectra.append(segment / np.sqrt(WINDOW_POWER))
    return spectra, np.reshape(nearby_spectra, (-1, *spectra.shape))
