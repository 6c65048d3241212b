"""Check that a PSD describes a detector's strain, and diagnose the cause if it does not."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import median_filter

from flexray.errors import InputError
from flexray.ground.data.filter_checks import check_psd_stopband, find_passband
from flexray.ground.data.noise_curves import PLAUSIBLE_RANGES, find_detector_names
from flexray.ground.data.strain import Strain, has_dropout
from flexray.ground.data.whitening import check_noise_present, compute_whitened_power

__all__ = ["check_whitening"]

logger = logging.getLogger("flexray")

# Limits on the strain's power divided by the PSD.
_MAX_OVERALL_RATIO = 2.0
_MAX_BAND_RATIO = 5.0
_MAX_LINE_RATIO = 300.0  # the lines of good data reach about 60
_MAX_ON_SOURCE_LINE_RATIO = 3000.0  # with no off-source data, a single periodogram that includes the signal is tested
_MAX_SIGNAL_RESIDUE = 0.05  # up to this fraction of a loud signal's power is mistaken for noise, because it rings
_MIN_PERSISTENT_FRACTION = 0.5  # a broad peak is noise if noise accounts for most of its power
_MIN_LINE_CONTRAST = 10.0  # over the median within _LINE_HALF_WIDTH
_LINE_HALF_WIDTH = 8.0  # Hz; several times the width to which the default taper broadens a line

_WIDEST_ROLL_OFF = 0.49  # of the duration; almost a Hann window, which leaks very little

_BAND_FREQUENCY_RATIO = 1.5  # ratio of a band's upper to lower frequency
_MIN_BAND_BINS = 16  # the median of fewer bins scatters too much
_MAX_UNIFORM_SPREAD = 2.0  # levels whose bands differ by less than this factor count as constant


@dataclass(frozen=True)
class _Mismatch:
    """A power ratio beyond `limit` at the frequencies of `mask`. `kind` is "overall", "line" or "band"."""

    kind: str
    mask: np.ndarray
    ratio: float
    limit: float

    def describe(self, frequencies: np.ndarray) -> str:
        """Return text that completes "The strain has ...". `mask` applies to `frequencies`, in Hz."""
        low, high = frequencies[self.mask][[0, -1]]
        if self.kind == "line":
            return f"a line at {low:g} Hz, with {self.ratio:,.0f} times the power of its noise curve"
        return f"{self.ratio:.2g} times the power of its noise curve from {low:g} to {high:g} Hz"


def _is_near_unity(ratio: float) -> bool:
    return 1 / _MAX_OVERALL_RATIO < ratio < _MAX_OVERALL_RATIO


def _split_bands(frequencies: np.ndarray) -> list[np.ndarray]:
    """Return a mask over `frequencies` for each logarithmic band that has enough bins."""
    indices = np.log(frequencies / frequencies[0]) // np.log(_BAND_FREQUENCY_RATIO)
    masks = (indices == index for index in np.unique(indices))
    return [mask for mask in masks if mask.sum() >= _MIN_BAND_BINS]


def _is_constant(values: np.ndarray, frequencies: np.ndarray) -> bool:
    levels = [np.median(values[mask]) for mask in _split_bands(frequencies)]
    return len(levels) > 2 and np.quantile(levels, 0.9) < _MAX_UNIFORM_SPREAD * np.quantile(levels, 0.1)


def _check_dropout(strain: Strain, name: str) -> None:
    segment = strain.get_segment(strain.start_index)
    if has_dropout(segment):
        raise InputError(
            f"The strain of {name} has a gate or a gap of zeros in the segment, from "
            f"{strain.format_interval(segment == 0)}. Give ungated or glitch-subtracted strain, shorten the segment, "
            "or remove that detector."
        )


def _check_units(power: np.ndarray, frequencies: np.ndarray, name: str) -> None:
    low, high = PLAUSIBLE_RANGES["psd"]
    median = np.median(power)
    if median > high or power.max() < low:  # a filter can lower the median, but leaves the maximum
        is_whitened = median > high and _is_constant(power, frequencies)
        cause = "has a flat spectrum, so it has been whitened" if is_whitened else "is rescaled or in other units"
        raise InputError(
            f"The strain of {name} {cause}: its ASD is near {np.sqrt(median):.0e}/sqrt(Hz), and a detector's is near "
            "1e-23. Give the calibrated, dimensionless strain."
        )


def _find_lines(ratio: np.ndarray, level: np.ndarray, duration: float) -> np.ndarray:
    """Return where the segment's power `ratio` has a peak that is narrow, or persistent according to `level`.

    The peak of a signal or a glitch is neither.
    """
    is_peak = ratio > np.sqrt(_MAX_LINE_RATIO)
    if not is_peak.any():
        return is_peak
    continuum = median_filter(ratio, 2 * round(_LINE_HALF_WIDTH * duration) + 1)
    return is_peak & ((ratio > _MIN_LINE_CONTRAST * continuum) | (level > _MIN_PERSISTENT_FRACTION * ratio))


def _find_mismatches(
    level: np.ndarray, periodogram: np.ndarray, frequencies: np.ndarray, line_limit: float
) -> Iterator[_Mismatch]:
    """Yield the mismatches of the power ratios `level`, for broad features, and `periodogram`, for lines."""
    overall = float(np.median(level))
    if not _is_near_unity(overall):
        yield _Mismatch("overall", np.ones(len(level), bool), overall, _MAX_OVERALL_RATIO)
    if periodogram.max() > line_limit:
        yield _Mismatch("line", periodogram == periodogram.max(), periodogram.max(), line_limit)
    for mask in _split_bands(frequencies):
        ratio = float(np.median(level[mask]))
        if ratio > _MAX_BAND_RATIO:
            yield _Mismatch("band", mask, ratio, _MAX_BAND_RATIO)


def _is_persistent(mismatch: _Mismatch, level: np.ndarray) -> bool:
    """Return whether the segment's noise `level` shows `mismatch` too, to at least the square root of its limit."""
    ratio = np.median(level[mismatch.mask])
    threshold = np.sqrt(mismatch.limit)
    return bool(ratio > threshold if mismatch.ratio > 1 else ratio < 1 / threshold)


def _explain_mismatch(
    mismatch: _Mismatch, strain: Strain, level: np.ndarray, frequencies: np.ndarray, name: str
) -> str:
    """Return the cause and remedy of a persistent mismatch that is not due to leakage."""
    curve = strain.detector.asd or strain.detector.psd
    if not strain.detector.has_noise_curve:
        return "That curve was estimated from off-source strain. Give asd or psd for the segment's own noise."
    remedy = "Give the curve for this detector and time, or remove the curve so that it is estimated from the strain"
    if curve and (names := find_detector_names(curve.name)) and name not in names:
        return f"The file name {curve.name} suggests that the curve is {names[0]}'s. {remedy}."
    if mismatch.kind == "line":
        return f"{remedy}, or add notches."
    if mismatch.kind == "overall" and _is_constant(level, frequencies):
        return (
            f"The ratio is the same in every band, so the strain or the curve is scaled by {mismatch.ratio**0.5:.2g} "
            f"in amplitude (a two-sided PSD gives 1.4). Check both normalizations. {remedy}."
        )
    return f"{remedy}."


def check_whitening(strain: Strain, psd: np.ndarray, frequencies: np.ndarray, in_band: np.ndarray, name: str) -> None:
    """Raise `InputError`, naming the cause, unless `psd` describes the strain's noise or the strain has none.

    The off-source strain is tested, and a mismatch counts only if the noise of the analysis segment shows it too. With
    no off-source strain, the segment's noise is tested directly.

    Parameters
    ----------
    strain : Strain
    psd : ndarray of shape (frequency_count,)
        In 1/Hz.
    frequencies : ndarray of shape (frequency_count,)
        In Hz, from 0 to half the case's sampling frequency.
    in_band : bool ndarray of shape (frequency_count,)
    name : str
        The detector, such as "H1".
    """
    if not strain.detector.has_noise_curve:
        check_noise_present(strain, name)
    whitened = compute_whitened_power(strain, psd, in_band)
    on_source_power = strain.compute_median_psd([strain.start_index])
    if not whitened.is_noise_free:
        _check_dropout(strain, name)
        _check_units(on_source_power[in_band], frequencies[in_band], name)
    check_psd_stopband(psd[in_band], frequencies[in_band], name)
    if whitened.is_noise_free:
        logger.warning(f"The strain of {name} has a signal and no noise, so this is a zero-noise analysis.")
        return

    passband = find_passband((on_source_power / psd)[in_band], psd[in_band], frequencies[in_band], name)
    indices = np.flatnonzero(in_band)[passband]
    band = frequencies[indices]
    stationary = whitened.stationary[passband]
    # Stationary noise and leakage affect the likelihood, but a signal must not count as a mismatch.
    segment_level = np.maximum(stationary, whitened.boundary[passband])
    segment_ratio = (on_source_power / psd)[indices]
    starts = strain.find_off_source_starts()
    if not starts:
        is_signal_residue = segment_level < _MAX_SIGNAL_RESIDUE * whitened.mean[passband]
        segment_level[is_signal_residue & (segment_level > 1)] = 1

    def find_mismatches(candidate: Strain, level: np.ndarray) -> list[_Mismatch]:
        ratio = (candidate.compute_median_psd(starts or [strain.start_index]) / psd)[indices]
        line_ratio = np.where(_find_lines(segment_ratio, level, strain.data.duration), ratio, 0)
        if starts:
            return list(_find_mismatches(ratio, line_ratio, band, line_limit=_MAX_LINE_RATIO))
        return list(_find_mismatches(level, line_ratio, band, line_limit=_MAX_ON_SOURCE_LINE_RATIO))

    mismatches = find_mismatches(strain, segment_level)
    persistent = [
        mismatch for mismatch in mismatches if mismatch.kind == "line" or _is_persistent(mismatch, segment_level)
    ]
    if not persistent:
        if mismatches:
            logger.warning(
                f"The off-source strain of {name} has {mismatches[0].describe(band)}. The analysis segment does not, "
                "so this is a glitch or a change in the noise outside the segment."
            )
        elif not _is_near_unity(float(np.median(stationary))):
            logger.warning(
                f"The noise of {name} is not stationary: the curve matches the off-source strain, but the analysis "
                f"segment has {np.median(stationary):.2g} times its power."
            )
        return

    mismatch = persistent[0]
    duration = strain.data.duration
    centered_data = replace(strain.data, post_trigger_duration=duration / 2, roll_off=_WIDEST_ROLL_OFF * duration)
    tapered_strain = replace(strain, data=centered_data)
    tapered_level = compute_whitened_power(tapered_strain, psd, in_band).stationary[passband]
    if mismatch.ratio > 1 and not find_mismatches(tapered_strain, tapered_level):
        explanation = (
            f"The excess vanishes with a wider taper, so it is spectral leakage from stronger noise at other "
            f"frequencies. Increase roll_off from {strain.data.roll_off:g} s, or high-pass the strain below the band."
        )
    else:
        explanation = _explain_mismatch(mismatch, strain, stationary, band, name)
    raise InputError(f"The strain of {name} has {mismatch.describe(band)}. {explanation}")
