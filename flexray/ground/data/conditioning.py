"""Condition data as bilby_pipe does, for `conditioning = "bilby_pipe"`. bilby_pipe itself is not needed."""

import math
from collections.abc import Iterable

import lal
import numpy as np
from gwpy.timeseries import TimeSeries
from scipy.signal.windows import tukey

from flexray.errors import InputError
from flexray.ground.data.strain import Strain
from flexray.ground.data.tables import Data, Detector

__all__ = [
    "compute_spectrum",
    "compute_welch_psd",
    "cut_series",
    "draw_white_noise",
    "get_psd_margin",
    "has_psd_interval",
]


def get_psd_margin(data: Data) -> float | None:
    """Return the seconds to load on each side of the segment to cover `data.psd_interval`, if that is set."""
    if data.psd_duration is None:
        return None
    start, end = data.psd_interval
    return max(-start, end - data.duration, data.duration) + 1


def has_psd_interval(strain: Strain) -> bool:
    """Return whether `strain`, loaded with `get_psd_margin`, has every sample of `strain.data.psd_interval`."""
    start, end = (strain.start_index + round(offset * strain.rate) for offset in strain.data.psd_interval)
    return bool(np.isfinite(strain.samples[start:end]).all())


def cut_series(strain: Strain, detector: Detector, start_time: float, duration: float) -> TimeSeries:
    """Cut an interval from the strain, and resample it to the case's sampling frequency.

    As in gwpy's `crop`, the first sample is the last one at or before `start_time`; but for text files, which store
    the time of each sample, it is the first one at or after it.

    Parameters
    ----------
    strain : Strain
    detector : Detector
        The table that names the files of `strain`.
    start_time : float
        A GPS time.
    duration : float
        In seconds.
    """
    round_index = math.ceil if detector.strain[0].suffix == ".txt" else math.floor
    start_index = round_index((start_time - strain.epoch) * strain.rate)
    samples = strain.samples[start_index : start_index + round(duration * strain.rate)]
    if not np.isfinite(samples).all():
        raise InputError(
            f"{detector.strain[0].name} lacks strain between GPS {start_time:.3f} and {start_time + duration:.3f}. "
            "Add the missing files. For the PSD, change psd_duration or psd_start_time, or give a noise curve."
        )
    series = TimeSeries(samples, t0=strain.epoch + start_index / strain.rate, sample_rate=strain.rate)
    return _resample_series(series, strain.data)


def _resample_series(series: TimeSeries, data: Data) -> TimeSeries:
    ratio = series.sample_rate.value / data.sampling_frequency
    if ratio == 1:
        return series
    if data.resampling_method == "gwpy":
        return series.resample(data.sampling_frequency)
    if not math.log2(ratio).is_integer():
        raise InputError(
            f'resampling_method = "lal" needs a power of 2 as the ratio of the strain\'s rate, {series.sample_rate}, '
            f'to the sampling_frequency, {data.sampling_frequency:g} Hz. Use resampling_method = "gwpy".'
        )
    resampled = series.to_lal()
    lal.ResampleREAL8TimeSeries(resampled, 1 / data.sampling_frequency)
    return TimeSeries(resampled.data.data.copy(), t0=series.t0, sample_rate=data.sampling_frequency)


def compute_spectrum(series: TimeSeries, data: Data, start_time: float) -> np.ndarray:
    """Return the one-sided Fourier transform of the analysis segment, after applying the Tukey window.

    Parameters
    ----------
    series : TimeSeries
        The segment, at the sampling frequency of `data`.
    data : Data
    start_time : float
        The GPS time to which the phases refer.

    Returns
    -------
    complex ndarray of shape (frequency_count,)
        In 1/Hz.
    """
    window = tukey(len(series), 2 * data.roll_off / data.duration)
    spectrum = np.fft.rfft(series.value * window) / data.sampling_frequency
    frequencies = np.arange(len(spectrum)) / data.duration
    return spectrum * np.exp(-2j * np.pi * frequencies * (series.t0.value - start_time))


def compute_welch_psd(strain: Strain, detector: Detector) -> np.ndarray:
    """Return gwpy's one-sided PSD estimate over `strain.data.psd_interval`.

    Parameters
    ----------
    strain : Strain
    detector : Detector
        The table that names the files of `strain`.

    Returns
    -------
    ndarray of shape (frequency_count,)
        In 1/Hz, at the frequencies of the analysis segment.
    """
    data = strain.data
    start, end = data.psd_interval
    series = cut_series(strain, detector, data.start_time + start, end - start)
    return series.psd(
        fftlength=data.duration,
        overlap=data.psd_fractional_overlap * data.duration,
        window=("tukey", 2 * data.roll_off / data.duration),
        method=data.psd_method,
    ).value


def draw_white_noise(seed: int, names: Iterable[str], frequency_count: int) -> dict[str, np.ndarray]:
    """Return bilby_pipe's realization of white noise in the frequency domain.

    Parameters
    ----------
    seed : int
        bilby_pipe's generation-seed.
    names : iterable of str
        All detectors of the case, which share one random stream.
    frequency_count : int

    Returns
    -------
    dict of str to complex ndarray of shape (frequency_count,)
        By detector. The real and imaginary parts are standard normal, but 0 at the zero and Nyquist frequencies.
    """
    rng = np.random.default_rng(seed)
    noise = {}
    for name in sorted(names):
        real, imaginary = rng.standard_normal((2, frequency_count))
        noise[name] = real + 1j * imaginary
        noise[name][[0, -1]] = 0
    return noise
