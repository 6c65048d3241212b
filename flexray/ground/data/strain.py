"""Assemble one detector's strain around the trigger, and compute spectra of its segments."""

import logging
import math
from dataclasses import dataclass

import numpy as np
from scipy.signal.windows import tukey

from flexray.errors import InputError
from flexray.ground.data.gwosc.cache import HIGH_RATE, LOW_RATE
from flexray.ground.data.gwosc.events import OFF_SOURCE_SEGMENTS, get_low_rate_limit
from flexray.ground.data.quality_flags import check_flags
from flexray.ground.data.strain_files import StrainFile, read_strain_file
from flexray.ground.data.tables import Data, Detector

__all__ = ["Strain", "has_dropout", "read_strain"]

logger = logging.getLogger("flexray")

_MAX_MARGIN_SAMPLES = 2**25  # on each side; 256 MB
_MAX_ZERO_FRACTION = 0.01  # noise is almost never exactly 0


@dataclass(frozen=True)
class Strain:
    """One detector's strain around the trigger.

    Attributes
    ----------
    samples : ndarray of shape (sample_count,)
        NaN where the files have no data.
    epoch : float
        GPS time of `samples[0]`.
    rate : float
        Sampling rate of `samples`, in Hz.
    start_index : int
        Index at which the analysis segment starts.
    data : Data
    detector : Detector
    """

    samples: np.ndarray
    epoch: float
    rate: float
    start_index: int
    data: Data
    detector: Detector

    @property
    def segment_size(self) -> int:
        """The number of samples in a segment."""
        return round(self.data.duration * self.rate)

    @property
    def start_time(self) -> float:
        """The GPS time of the analysis segment's first sample, within half a sample of `data.start_time`."""
        return self.epoch + self.start_index / self.rate

    @property
    def window(self) -> np.ndarray:
        """The Tukey window, of shape (segment_size,)."""
        return tukey(self.segment_size, 2 * self.data.roll_off / self.data.duration)

    def get_segment(self, start_index: int) -> np.ndarray:
        """Return the samples of the segment that starts at `start_index`."""
        return self.samples[start_index : start_index + self.segment_size]

    def compute_spectrum(self, start_index: int) -> np.ndarray:
        """Return the Fourier transform, in 1/Hz, of the windowed segment that starts at `start_index`.

        Its frequencies run from 0 to half the case's sampling frequency, in steps of 1 / duration.
        """
        bin_count = round(self.data.duration * self.data.sampling_frequency) // 2 + 1
        return np.fft.rfft(self.get_segment(start_index) * self.window)[:bin_count] / self.rate

    def compute_median_psd(self, starts: list[int]) -> np.ndarray:
        """Return Welch's median PSD, in 1/Hz, of the segments that start at the indices `starts`."""
        scale = 2 / (self.data.duration * np.mean(self.window**2))
        periodograms = [scale * np.abs(self.compute_spectrum(start_index)) ** 2 for start_index in starts]
        return np.median(periodograms, axis=0) / np.log(2)  # an exponential variate's median is ln 2 times its mean

    def find_off_source_starts(self) -> list[int]:
        """Return the start indices of gap-free, half-overlapping segments outside the analysis segment."""
        before = range(self.start_index - self.segment_size, -1, -(self.segment_size // 2))
        after = range(
            self.start_index + self.segment_size, len(self.samples) - self.segment_size + 1, self.segment_size // 2
        )
        segments = {index: self.get_segment(index) for index in (*before, *after)}
        return [index for index, samples in segments.items() if np.isfinite(samples).all() and not has_dropout(samples)]

    def format_interval(self, mask: np.ndarray) -> str:
        """Return the GPS interval that spans the true entries of `mask`, an array over the analysis segment."""
        times = self.start_time + np.flatnonzero(mask) / self.rate
        return f"GPS {times[0]:.3f} to {times[-1]:.3f}"


def has_dropout(samples: np.ndarray) -> bool:
    """Return whether `samples` include zeros from a gate or a filled gap."""
    return bool((samples == 0).mean() > _MAX_ZERO_FRACTION)


def _get_rate(files: list[StrainFile], name: str, data: Data) -> float:
    rate = round(1 / float(files[0].series.dt.value), 6)
    if any(abs(float(file.series.dt.value) * rate - 1) > 1e-9 for file in files):
        raise InputError(f"The strain files of {name} have different sampling rates. Give files of one rate.")
    if rate < data.sampling_frequency or (data.duration * rate) % 1:
        raise InputError(
            f"The strain of {name} is sampled at {rate:g} Hz. That must be at least the sampling_frequency of "
            f"{data.sampling_frequency:g} Hz, and give an integer number of samples in {data.duration:g} s. Correct "
            "sampling_frequency or duration."
        )
    return rate


def _check_segment(strain: Strain, name: str) -> None:
    segment = strain.get_segment(strain.start_index)
    is_finite = np.isfinite(segment)
    if not is_finite.all():
        raise InputError(
            f"The strain of {name} has NaNs or infinities in the segment, from {strain.format_interval(~is_finite)}, "
            "so the detector has no valid data then. Remove that detector, or shorten the segment."
        )
    if not segment.any():
        raise InputError(
            f"The strain of {name} is 0 throughout the segment. Check the channel and trigger_time. For a zero-noise "
            'injection, remove strain and set noise = "zero" in [injection].'
        )


def read_strain(name: str, detector: Detector, data: Data, *, margin: float | None = None) -> Strain:
    """Read and join a detector's strain files, and check the analysis segment and its data-quality flags.

    Parameters
    ----------
    name : str
        The detector, such as "H1".
    detector : Detector
    data : Data
    margin : float, optional
        Seconds to load on each side of the segment. The default suits `estimate_psd`.

    Returns
    -------
    Strain
    """
    end_time = data.start_time + data.duration
    files = [
        read_strain_file(path, name, channel=detector.channel, segment=(data.start_time, end_time))
        for path in detector.strain
    ]
    rate = _get_rate(files, name, data)
    segment_size = round(data.duration * rate)
    default_padding = max(2, min(OFF_SOURCE_SEGMENTS, _MAX_MARGIN_SAMPLES // segment_size)) * segment_size
    padding = default_padding if margin is None else math.ceil(margin * rate)

    origin = float(files[0].series.t0.value)
    skipped_count = round((data.start_time - origin) * rate) - padding
    samples = np.full(segment_size + 2 * padding, np.nan)
    is_covered = np.zeros(len(samples), bool)
    for series in (file.series for file in files):
        offset = round((float(series.t0.value) - origin) * rate) - skipped_count
        start, stop = np.clip([offset, offset + len(series)], 0, len(samples))
        if start < stop:
            samples[start:stop] = series.value[start - offset : stop - offset]
            is_covered[start:stop] = True
    if not is_covered[padding : padding + segment_size].all():
        spans = ", ".join(f"{float(file.series.span[0]):.3f} to {float(file.series.span[1]):.3f}" for file in files)
        raise InputError(
            f"The segment around the trigger, GPS {data.start_time:.3f} to {end_time:.3f}, is not all in the strain "
            f"of {name}, which covers {spans}. Check trigger_time, or add the files that are missing."
        )

    epoch = origin + skipped_count / rate
    strain = Strain(samples, epoch=epoch, rate=rate, start_index=padding, data=data, detector=detector)
    _check_segment(strain, name)
    check_flags([flag for file in files for flag in file.flags], detector.accept, name)
    limit = get_low_rate_limit(name)
    if rate == LOW_RATE and files[0].is_gwosc and data.get_band(detector)[1] > limit:
        logger.warning(
            f"GWOSC's {LOW_RATE} Hz strain of {name} is attenuated above {limit:g} Hz. If the signal reaches that "
            f"frequency, use the {HIGH_RATE} Hz files."
        )
    return strain
