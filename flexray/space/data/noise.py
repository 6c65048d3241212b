"""The 2 × 2 noise covariance of A and E: the analytic PSD, the user's PSD, or an estimate from nearby days."""

from pathlib import Path

import numpy as np

from flexray.errors import InputError
from flexray.space.config import SpaceData
from flexray.space.data.observation import Observation
from flexray.space.detector.constants import DAY, FIRST_BIN, FREQUENCIES
from flexray.space.detector.constellation import DETECTORS
from flexray.storage.text_files import read_numbers

__all__ = ["build_whitening_matrices", "estimate_covariances", "read_psds"]

_MIN_NEARBY_DAYS = 4
_TARGET_SAMPLE_COUNT = 240  # bins, over all days, that one estimate averages: a scatter of 6%
# The half-width of the smoothing window, as a fraction of the frequency.
_MIN_HALF_WIDTH = 0.05
_MAX_HALF_WIDTH = 0.3
_MAX_RELATIVE_POWER = 1.5  # a day with more than this times the median power may hold a merger or a glitch

_REQUIRED_BAND = 2e-4, 2e-2  # Hz that a PSD file must cover
# Limits on the median ratio of a PSD file to Taiji's PSD, which detect wrong units.
_PSD_RATIO_RANGE = 1e-5, 1e5
_MIN_ASD_RATIO = 1e12


def _read_psd_table(path: Path) -> np.ndarray:
    """Return the validated rows with positive frequency, in order of frequency."""
    _, table = read_numbers(path, "PSD")
    table = table[table[:, 0] > 0]
    table = table[np.argsort(table[:, 0], kind="stable")]
    if table.shape[1] not in (2, 3) or not (np.isfinite(table) & (table > 0)).all():
        raise InputError(
            f"{path} must hold frequency in Hz, then a positive PSD: one for both A and E, or one for each."
        )
    min_frequency, max_frequency = _REQUIRED_BAND
    if not len(table) or table[0, 0] > min_frequency or table[-1, 0] < max_frequency:
        coverage = f"{table[0, 0]:g} to {table[-1, 0]:g} Hz" if len(table) else "no positive frequency"
        raise InputError(
            f"The PSD in {path} must cover {min_frequency:g} to {max_frequency:g} Hz at least, but covers "
            f"{coverage}. Give a wider one."
        )
    return table


def read_psds(path: Path) -> np.ndarray:
    """Read a PSD table, and interpolate it log-linearly onto `FREQUENCIES`.

    Parameters
    ----------
    path : Path
        A text file with the frequency in Hz, and one PSD column for both channels or one for each.

    Returns
    -------
    ndarray, shape (2, bins)
        The PSDs of A and E in 1/Hz. They are infinite outside the table's range.
    """
    table = _read_psd_table(path)
    # The range is widened slightly, so that rounding does not exclude its first or last bin.
    table[:, 0] *= 1 - 1e-9
    log_table = np.log(table)
    log_table[-1, 0] += 1e-6
    log_psds = [
        np.interp(np.log(FREQUENCIES), log_table[:, 0], log_table[:, column], left=np.inf, right=np.inf)
        for column in (1, -1)
    ]
    psds = np.exp(log_psds)
    ratio = np.median(psds / DETECTORS["Taiji"].compute_psd(FREQUENCIES))
    if not _PSD_RATIO_RANGE[0] < ratio < _PSD_RATIO_RANGE[1]:
        remedy = "It may be an ASD: square it" if ratio > _MIN_ASD_RATIO else "Check its units"
        raise InputError(f"{path} is {ratio:.0e} times Taiji's PSD of TDI A, in fractional frequency. {remedy}.")
    return psds


def estimate_covariances(nearby_spectra: np.ndarray, model_psd: np.ndarray) -> np.ndarray:
    """Estimate the cross-spectral density of A and E, by averaging periodograms over days and neighboring bins.

    Parameters
    ----------
    nearby_spectra : ndarray of complex, shape (days, 2, bins)
        Days with outlying power are ignored.
    model_psd : ndarray, shape (bins,)
        An approximate PSD in 1/Hz. The ratio to it is what is smoothed, so that its slope causes no bias.

    Returns
    -------
    ndarray of complex, shape (bins, 2, 2)
        One-sided, in 1/Hz, and normalized so that its inverse is unbiased.
    """
    normalized = nearby_spectra * np.sqrt(2 / DAY / model_psd)
    daily_powers = np.square(np.abs(normalized)).mean(axis=(1, 2))
    normalized = normalized[daily_powers < _MAX_RELATIVE_POWER * np.median(daily_powers)]
    day_count = len(normalized)
    periodograms = np.einsum("nif,njf->fij", normalized, normalized.conj())
    cumulative_sums = np.cumsum(np.pad(periodograms, ((1, 0), (0, 0), (0, 0))), axis=0)

    indices = np.arange(len(FREQUENCIES))
    bin_numbers = indices + FIRST_BIN
    half_widths = np.clip(
        _TARGET_SAMPLE_COUNT / (2 * day_count), _MIN_HALF_WIDTH * bin_numbers, _MAX_HALF_WIDTH * bin_numbers
    )
    half_widths = np.ceil(half_widths).astype(int)
    starts = np.maximum(indices - half_widths, 0)
    stops = np.minimum(indices + half_widths + 1, len(indices))
    # The inverse of a complex 2 × 2 Wishart matrix with n degrees of freedom has the mean C⁻¹ / (n - 2).
    divisors = day_count * (stops - starts) - 2
    return (cumulative_sums[stops] - cumulative_sums[starts]) * (model_psd / divisors)[:, None, None]


def _estimate_inverse_cholesky_factors(nearby_spectra: np.ndarray, model_psd: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.inv(np.linalg.cholesky(estimate_covariances(nearby_spectra, model_psd)))
    except (np.linalg.LinAlgError, ZeroDivisionError) as error:  # ZeroDivisionError: no day has finite, nonzero power
        raise InputError(
            f"The {len(nearby_spectra)} days around the event give a singular noise covariance: they hold no noise, "
            'the same noise in A and E, or extreme values. Give a psd, or covariance = "fit".'
        ) from error


def build_whitening_matrices(config: SpaceData, observation: Observation) -> tuple[np.ndarray, str]:
    """Choose the noise model, and return the matrices that whiten A and E under it.

    Parameters
    ----------
    config : SpaceData
        The case's [data] table.
    observation : Observation

    Returns
    -------
    whitening_matrices : ndarray of complex, shape (bins, 2, 2)
        sqrt(4 / DAY) L⁻¹, where L L† is the cross-spectral density. They are zero at bins that are not analyzed.
    noise_source : str
        Completes the sentence "The noise is ...".
    """
    model_psd = config.constellation.compute_psd(FREQUENCIES, config.confusion_years)
    day_count = len(observation.nearby_spectra)
    if config.covariance == "estimate" and day_count < _MIN_NEARBY_DAYS:
        raise InputError(
            f'covariance = "estimate" needs {_MIN_NEARBY_DAYS} complete days around the event, but the data have '
            f'{day_count}. Give more days, a psd, or covariance = "fit".'
        )
    if day_count >= _MIN_NEARBY_DAYS and not config.psd and config.covariance != "fit":
        inverse_factors = _estimate_inverse_cholesky_factors(observation.nearby_spectra, model_psd)
        noise_source = f"estimated from {day_count} days"
    else:
        psds = read_psds(config.psd) if config.psd else np.tile(model_psd, (2, 1))
        inverse_factors = psds.T[:, :, None] ** -0.5 * np.eye(2, dtype=complex)
        noise_source = "the given PSD" if config.psd else "the analytic PSD"
    whitening_matrices = inverse_factors * np.sqrt(4 / DAY)
    whitening_matrices[config.minimum_frequency > FREQUENCIES] = 0
    return whitening_matrices, noise_source
