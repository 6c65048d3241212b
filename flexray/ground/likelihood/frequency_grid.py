"""The frequencies at which the data are filtered, and how a waveform model is evaluated at them."""

from dataclasses import dataclass

import numpy as np
from bilby.gw import WaveformGenerator
from bilby.gw.detector import InterferometerList

from flexray.ground.likelihood.extrinsic.matched_filter import MatchedFilter
from flexray.ground.likelihood.multiband import build_multiband_filter
from flexray.ground.waveforms.chirp_time import ChirpTimeBound
from flexray.ground.waveforms.interpolation import InterpolatedSource
from flexray.ground.waveforms.sources import GridSource, WaveformSource, build_sequence_generator

__all__ = ["FrequencyGrid", "estimate_snr"]

_FREQUENCY_DECIMALS = 9  # frequencies of overlapping bands that agree to this precision share one waveform value


def estimate_snr(detectors: InterferometerList) -> float:
    """Estimate the network SNR in `detectors` from their excess power. Noise adds about 2 N^(1/4) for N bins."""
    squared_snr = 0.0
    for detector in detectors:
        powers = np.abs(detector.whitened_frequency_domain_strain[detector.frequency_mask]) ** 2
        # The median measures the noise, which simulated data may lack.
        squared_snr += powers.sum() - len(powers) * np.median(powers) / np.log(2)
    return float(np.sqrt(max(squared_snr, 0)))


def _build_matched_filter(
    detectors: InterferometerList, *, reference_time: float, max_time: float
) -> tuple[MatchedFilter, slice]:
    """Return a full-resolution filter, and the range of the detectors' frequency bins that it covers."""
    is_in_band = np.array([detector.frequency_mask for detector in detectors])
    bins = np.flatnonzero(is_in_band.any(axis=0))
    bin_range = slice(bins[0], bins[-1] + 1)
    psds = np.array([detector.power_spectral_density_array for detector in detectors])
    weights = np.divide(4 / detectors.duration, psds, out=np.zeros_like(psds), where=is_in_band)
    data = np.array([detector.frequency_domain_strain for detector in detectors]).conj() * weights
    start_times = np.array([[detector.strain_data.start_time] for detector in detectors])
    data *= np.exp(-2j * np.pi * detectors.frequency_array * (reference_time - start_times))
    matched_filter = MatchedFilter.from_segment(
        data=data[:, bin_range].copy(),
        weights=weights[:, bin_range].copy(),
        first_bin=int(bins[0]),
        duration=float(detectors.duration),
        max_time=max_time,
    )
    return matched_filter, bin_range


@dataclass(frozen=True)
class FrequencyGrid:
    """A way to save waveform evaluations. The default saves none.

    Attributes
    ----------
    chirp_time_bound : callable or None
        Enables multibanding; see `build_multiband_filter`. It is for the dominant mode.
    is_interpolated : bool
        Whether the waveform is interpolated from still fewer frequencies.
    """

    chirp_time_bound: ChirpTimeBound | None = None
    is_interpolated: bool = False

    def describe(self) -> str:
        """Return the names of the methods in use, or "" for none."""
        return " and ".join(["multibanding"] * bool(self.chirp_time_bound) + ["interpolation"] * self.is_interpolated)

    def build(
        self,
        detectors: InterferometerList,
        generator: WaveformGenerator,
        *,
        reference_time: float,
        max_time: float,
        max_order: int,
    ) -> tuple[MatchedFilter, WaveformSource]:
        """Return the filter, and the source of waveforms at its frequencies.

        Parameters
        ----------
        detectors : InterferometerList
        generator : WaveformGenerator
        reference_time : float
            The GPS time that the filter takes as zero.
        max_time : float
            The seconds on each side of it within which signals may arrive.
        max_order : int
            The highest m of the waveform's modes.

        Raises
        ------
        NotSeparableError
            If the source model cannot be evaluated at arbitrary frequencies, and this grid needs that.
        """
        matched_filter, bin_range = _build_matched_filter(detectors, reference_time=reference_time, max_time=max_time)
        if not (self.chirp_time_bound or self.is_interpolated):
            return matched_filter, GridSource(generator, bin_range)
        frequencies = matched_filter.frequencies
        indices: slice | np.ndarray = slice(None)
        if bound := self.chirp_time_bound:
            matched_filter = build_multiband_filter(matched_filter, lambda values: bound(values * 2 / max_order))
            frequencies, indices = np.unique(matched_filter.frequencies.round(_FREQUENCY_DECIMALS), return_inverse=True)
        source_class = InterpolatedSource if self.is_interpolated else GridSource
        return matched_filter, source_class(build_sequence_generator(generator, frequencies), indices)
