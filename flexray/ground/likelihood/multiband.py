"""Multibanding: evaluate a long signal at fewer frequencies (Vinciguerra et al. 2017, Morisaki 2021).

The time from a frequency to the merger falls as the frequency rises. Higher frequency bands therefore need only a
shorter segment of the data, which has coarser frequency bins.
"""

from dataclasses import replace

import numpy as np
from scipy.signal.windows import tukey

from flexray.ground.likelihood.extrinsic.decimation import Band
from flexray.ground.likelihood.extrinsic.matched_filter import MatchedFilter
from flexray.ground.waveforms.chirp_time import ChirpTimeBound

__all__ = ["build_multiband_filter"]

_TAPER_FRACTION = 0.2  # of a shortened segment, at each end
_PADDING_BIN_COUNT = 60  # at each end of a band, because shortening the segment leaks power to neighboring bins
_RINGDOWN_DURATION = 0.05  # seconds
_MIN_STRIDE = 4
_MIN_FREQUENCY = 1e-3  # Hz; keeps the chirp time finite


def _resample_data(full_filter: MatchedFilter, is_in_band: np.ndarray, band: Band) -> np.ndarray:
    """Return the data of the bins `is_in_band` on the grid of `band`, by windowing them in the time domain."""
    (full_band,) = full_filter.bands
    period = full_filter.period
    samples_per_period = 2 ** int(np.ceil(np.log2(2 * full_filter.frequencies[-1] * period)))
    spectra = np.zeros((len(full_filter.data), full_band.stride * samples_per_period), complex)
    spectra[:, full_band.first_bin + np.flatnonzero(is_in_band)] = full_filter.data[:, is_in_band]
    # The shortened segment ends one taper after the latest ringdown. Negative indices are before the reference time.
    sample_count = band.stride * samples_per_period
    latest_time = full_filter.max_time + _RINGDOWN_DURATION
    end_index = int(_TAPER_FRACTION * sample_count + latest_time / period * samples_per_period)
    window = tukey(sample_count, 2 * _TAPER_FRACTION)
    segments = np.fft.fft(spectra)[:, np.arange(end_index - sample_count, end_index)] * window
    shortened_spectra = np.fft.ifft(np.roll(segments, end_index, axis=1))
    return shortened_spectra[:, band.first_bin : band.first_bin + band.bin_count]


def _resample_weights(full_filter: MatchedFilter, is_in_band: np.ndarray, band: Band) -> np.ndarray:
    """Return the weights of the bins `is_in_band` on the grid of `band`, for linear interpolation of |h|^2."""
    positions = full_filter.frequencies[is_in_band] * band.stride * full_filter.period - band.first_bin
    lower_bins, fractions = np.divmod(positions, 1)
    bins = np.concatenate([lower_bins, lower_bins + 1]).astype(int)
    coefficients = np.append(1 - fractions, fractions)
    return np.array(
        [np.bincount(bins, coefficients * np.tile(row[is_in_band], 2), band.bin_count) for row in full_filter.weights]
    )


def _choose_bands(full_filter: MatchedFilter, chirp_time_bound: ChirpTimeBound) -> tuple[list[int], list[float]]:
    """Return each band's stride and start frequency in Hz. The stride halves wherever the rest of the signal fits."""
    (full_band,) = full_filter.bands
    frequencies = full_filter.frequencies
    strides = [full_band.stride]
    start_frequencies = [frequencies[0]]
    stride = full_band.stride // 2
    while stride >= _MIN_STRIDE:
        duration = stride * full_filter.period
        padded_starts = np.maximum(frequencies - _PADDING_BIN_COUNT / duration, _MIN_FREQUENCY)
        signal_durations = chirp_time_bound(padded_starts) + 2 * full_filter.max_time + _RINGDOWN_DURATION
        untapered_duration = (1 - 2 * _TAPER_FRACTION) * duration
        is_valid_start = (padded_starts > frequencies[0]) & (signal_durations < untapered_duration)
        start_frequency = frequencies[is_valid_start.argmax()]
        if is_valid_start[:-1].any() and start_frequency > start_frequencies[-1]:
            strides.append(stride)
            start_frequencies.append(start_frequency)
        stride //= 2
    return strides, start_frequencies


def build_multiband_filter(full_filter: MatchedFilter, chirp_time_bound: ChirpTimeBound) -> MatchedFilter:
    """Build an equivalent matched filter with coarser bins at higher frequencies.

    Parameters
    ----------
    full_filter : MatchedFilter
        With one band, at the segment's full frequency resolution.
    chirp_time_bound : callable
        Maps frequencies in Hz to the longest time, in seconds, that a signal of the prior takes from each to merger.

    Returns
    -------
    MatchedFilter
        Its bands overlap, so its frequencies are neither sorted nor unique.
    """
    (full_band,) = full_filter.bands
    frequencies = full_filter.frequencies
    strides, start_frequencies = _choose_bands(full_filter, chirp_time_bound)
    end_frequencies = [*start_frequencies[1:], np.inf]

    is_in_first_band = frequencies < end_frequencies[0]
    bands = [full_band._replace(bin_count=int(is_in_first_band.sum()))]
    data = [full_filter.data[:, is_in_first_band]]
    weights = [full_filter.weights[:, is_in_first_band]]
    for stride, start, end in zip(strides[1:], start_frequencies[1:], end_frequencies[1:], strict=True):
        is_in_band = (frequencies >= start) & (frequencies < end)
        first_bin, last_bin = (frequencies[is_in_band][[0, -1]] * stride * full_filter.period).astype(int).tolist()
        band = Band(
            first_bin=first_bin - _PADDING_BIN_COUNT,
            bin_count=last_bin - first_bin + 2 * _PADDING_BIN_COUNT,
            stride=stride,
        )
        bands.append(band)
        data.append(_resample_data(full_filter, is_in_band, band))
        weights.append(_resample_weights(full_filter, is_in_band, band))
    return replace(full_filter, data=np.concatenate(data, axis=1), weights=np.concatenate(weights, axis=1), bands=bands)
