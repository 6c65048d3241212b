"""Estimate a detector's PSD from its off-source strain."""

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from flexray.errors import InputError
from flexray.ground.data.strain import Strain
from flexray.ground.data.whitening import check_noise_present

__all__ = ["estimate_psd"]

_MIN_SEGMENT_COUNT = 4
_SMOOTHING_SAMPLE_COUNT = 150  # periodogram values on each side of a bin that its smoothed median pools


def estimate_psd(strain: Strain, name: str) -> np.ndarray:
    """Return Welch's median PSD of the off-source strain, in 1/Hz, up to half the case's sampling frequency.

    It uses the analysis window, so that lines leak as they do in the segment. The scatter of a few segments would bias
    the likelihood, so everything except the lines is smoothed.

    Parameters
    ----------
    strain : Strain
    name : str
        The detector, such as "H1", for error messages.

    Returns
    -------
    ndarray of shape (frequency_count,)
    """
    starts = strain.find_off_source_starts()
    if len(starts) < _MIN_SEGMENT_COUNT:
        check_noise_present(strain, name)
        raise InputError(
            f"{name} has no asd or psd, and its strain has too little data outside the segment to estimate one: "
            f"{len(starts)} segments without NaNs or gaps, of the {_MIN_SEGMENT_COUNT} needed. Give a noise curve, or "
            f"{(_MIN_SEGMENT_COUNT + 1) / 2 * strain.data.duration:g} s of valid strain on one side of the segment."
        )
    power = strain.compute_median_psd(starts)
    smoothed = median_filter(power, 2 * (_SMOOTHING_SAMPLE_COUNT // len(starts)) + 1, mode="nearest")
    line_threshold = 1.5 + 6 / np.sqrt(len(starts))  # about four standard deviations of the median's scatter
    is_line = maximum_filter1d(power > line_threshold * smoothed, 3)
    return np.where(is_line, np.maximum(power, smoothed), smoothed)
