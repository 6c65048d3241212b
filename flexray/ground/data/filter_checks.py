"""Detect high-pass and low-pass filters, which remove part of the signal from the strain but not from the templates."""

import logging

import numpy as np
from scipy.ndimage import median_filter

from flexray.errors import InputError

__all__ = ["check_psd_stopband", "find_passband"]

logger = logging.getLogger("flexray")

_SMOOTHING_BINS = 17  # the median of this many noise bins falls below _STOPBAND_RATIO with probability 1e-9
_STOPBAND_RATIO = 0.05
_PASSBAND_RATIO = 0.5
_MIN_STOPBAND_WIDTH = 1.05  # frequency ratio; a narrower deficit is usually a line in the curve at the band's edge
_MAX_FILTERED_WEIGHT = 0.01  # of an inspiral's squared SNR; changes the inferred distance by about 1%
_REFERENCE_BAND = (100.0, 300.0)  # Hz; no detector is much more sensitive elsewhere, except those below
_KILOHERTZ_DETECTORS = ("GEO600", "NEMO")


def _compute_inspiral_weights(psd: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Return the fraction of a leading-order inspiral's squared SNR in each frequency bin."""
    weights = frequencies ** (-7 / 3) / psd
    return weights / weights.sum()


def check_psd_stopband(psd: np.ndarray, frequencies: np.ndarray, name: str) -> None:
    """Raise `InputError` if `psd` was measured from filtered strain, which gives the stopband a huge weight.

    Parameters
    ----------
    psd : ndarray of shape (in_band_count,)
        In 1/Hz.
    frequencies : ndarray of shape (in_band_count,)
        In Hz.
    name : str
        The detector, such as "H1".
    """
    reference = psd[(frequencies >= _REFERENCE_BAND[0]) & (frequencies <= _REFERENCE_BAND[1])]
    if name in _KILOHERTZ_DETECTORS or not len(reference):
        return
    is_attenuated = psd < _STOPBAND_RATIO * np.quantile(reference, 0.25)
    weights = np.where(is_attenuated, _compute_inspiral_weights(psd, frequencies), 0)
    if not weights.sum() > _MAX_FILTERED_WEIGHT:
        return
    is_below_reference = frequencies < _REFERENCE_BAND[0]
    if is_below_reference[weights.argmax()]:
        stopband = f"below {frequencies[is_attenuated & is_below_reference][-1]:g} Hz"
        filter_kind = "high-pass"
        remedy = "raise minimum_frequency"
    else:
        stopband = f"above {frequencies[is_attenuated & ~is_below_reference][0]:g} Hz"
        filter_kind = "low-pass or anti-aliasing"
        remedy = "lower maximum_frequency"
    raise InputError(
        f"The PSD of {name} {stopband} is under {_STOPBAND_RATIO:g} times its level at {_REFERENCE_BAND[0]:g} to "
        f"{_REFERENCE_BAND[1]:g} Hz, so it was measured from strain with a {filter_kind} filter. Use unfiltered "
        f"strain, or {remedy} to the filter's passband."
    )


def find_passband(ratio: np.ndarray, psd: np.ndarray, frequencies: np.ndarray, name: str) -> np.ndarray:
    """Return a mask that excludes filtered band edges, or raise `InputError` if they hold much of a signal.

    Parameters
    ----------
    ratio : ndarray of shape (in_band_count,)
        The periodogram of the analysis segment, divided by `psd`.
    psd : ndarray of shape (in_band_count,)
        In 1/Hz.
    frequencies : ndarray of shape (in_band_count,)
        In Hz.
    name : str
        The detector, such as "H1".

    Returns
    -------
    bool ndarray of shape (in_band_count,)
    """
    smoothed = median_filter(ratio, _SMOOTHING_BINS)
    has_full_power = smoothed > _PASSBAND_RATIO
    # The passband runs from the first to the last bin with full power.
    passband = np.logical_or.accumulate(has_full_power) & np.logical_or.accumulate(has_full_power[::-1])[::-1]
    is_attenuated = (smoothed < _STOPBAND_RATIO) & ~passband
    if not (passband.any() and is_attenuated.any() and np.median(ratio[passband]) > _PASSBAND_RATIO):
        return np.ones(len(ratio), bool)
    low, high = frequencies[passband][[0, -1]]
    causes = []
    remedies = []
    if frequencies[is_attenuated][0] < low:
        causes.append(f"high-pass filtered below {low:g} Hz")
        remedies.append(f"minimum_frequency = {np.ceil(low):g}")
    if frequencies[is_attenuated][-1] > high:
        causes.append(f"low-pass filtered above {high:g} Hz")
        remedies.append(f"maximum_frequency = {np.floor(high):g}")
    message = (
        f"The strain of {name} is {' and '.join(causes)}: its power falls to {smoothed[is_attenuated].min():.1g} times "
        f"its noise curve. Use unfiltered strain, or set {' and '.join(remedies)} in [data.{name}]."
    )
    lost_weight = (_compute_inspiral_weights(psd, frequencies) * (1 - smoothed))[~passband].sum()
    if lost_weight > _MAX_FILTERED_WEIGHT or passband.mean() < 0.5:
        raise InputError(message)
    if frequencies[0] < low / _MIN_STOPBAND_WIDTH or frequencies[-1] > high * _MIN_STOPBAND_WIDTH:
        logger.warning(message)
    return passband
