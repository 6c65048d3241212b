"""Find the merger in a day of data with a template bank, and fit it approximately.

The response is that of a stationary detector with short arms: in each channel, a free complex amplitude times
w sin w, with w = 2 pi f L / c. The spins are equal, so chi_a = 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from scipy import fft
from scipy.optimize import least_squares

from flexray.errors import InputError
from flexray.space.detector.constants import DAY, FIRST_BIN, FREQUENCIES, SEGMENT_START
from flexray.space.detector.waveform import compute_waveforms
from flexray.space.inference.frequency_data import FrequencyData, compute_squared_snrs

__all__ = ["Trigger", "generate_triggers"]

_MIN_SNR = 12.0
_MAX_BIN_SNR = 1e10  # far above any merger's; beyond it the single-precision filter can overflow
_MAX_ARRIVAL_TIME = 1500.0  # s from the reference time: the prior's 864 s, and the delay from the barycenter
_SEARCH_BIN_COUNT = 2040  # to 24 mHz, above which no binary of the prior has much power
_SEARCH_FREQUENCIES = FREQUENCIES[:_SEARCH_BIN_COUNT]
_FFT_LENGTH = 4096  # samples of the SNR time series in a day

# The template bank is the product of these axes.
_BANK_DELTAS = 0.25, 0.55, 0.72
_BANK_CHI_EFFS = -0.7, -0.2, 0.25, 0.6, 0.85
_BANK_LOG_CHIRP_MASSES = np.log(np.geomspace(2.2e5, 1.4e6, 14))

# The least-squares fit varies (delta, chi_eff, ln chirp mass, arrival time in s), divided by _FIT_SCALES.
_FIT_SCALES = np.array([0.1, 0.1, 0.03, 10.0])
_FIT_BOUNDS = np.array(
    [[0.02, -0.98, np.log(1e5), -2 * _MAX_ARRIVAL_TIME], [0.8, 0.98, np.log(4e6), 2 * _MAX_ARRIVAL_TIME]]
)
_STAGE_CUTOFFS = np.geomspace(1200, 60, 8)  # each stage's lowest frequency times the chirp mass, in Hz solar masses
_FIXED_RATIO_STAGE_COUNT = 4
_SATURATION_SNR = 30.0  # per e-fold of frequency. Louder bands are down-weighted: the model's error dominates there
_MIN_RELATIVE_POWER = 1e-3  # the fit ends at the last frequency with this fraction of the peak power

_FREE_START_COUNT = 3
_FIXED_RATIO_START_COUNT = 4
_FIXED_RATIO_ETAS = np.geomspace(0.098, 0.245, 32)  # about the prior's range


@dataclass(frozen=True, kw_only=True)
class Trigger:
    """An approximate fit to the merger.

    Attributes
    ----------
    intrinsic_parameters : ndarray, shape (4,)
    arrival_time : float
        In s after the reference time.
    waveform : ndarray of complex, shape (bins,)
        The strain, shifted to the time at which TDI shows the merger.
    signal : ndarray of complex, shape (2, bins)
        A and E.
    """

    intrinsic_parameters: np.ndarray
    arrival_time: float
    waveform: np.ndarray
    signal: np.ndarray


@cache
def _build_template_bank() -> tuple[np.ndarray, np.ndarray]:
    """Return the intrinsic parameters, shape (210, 4), and the waveforms, scaled to fit single precision."""
    parameters = np.array(list(product(_BANK_DELTAS, _BANK_CHI_EFFS, [0.0], _BANK_LOG_CHIRP_MASSES)))
    waveforms = compute_waveforms(parameters, _SEARCH_FREQUENCIES)
    return parameters, (waveforms / np.abs(waveforms).max(axis=1, keepdims=True)).astype(np.complex64)


def _apply_matched_filter(whitened_data: np.ndarray, whitened_response: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Return the best template of each (delta, chi_eff), loudest first; and the loudest one's arrival time and SNR."""
    parameters, waveforms = _build_template_bank()
    squared_norms = np.abs(waveforms) ** 2 @ np.square(whitened_response).T
    pad_widths = (0, 0), (FIRST_BIN, 0)
    weighted_data = np.pad(whitened_data * whitened_response, pad_widths).astype(np.complex64)
    overlaps = fft.ifft(np.pad(waveforms.conj(), pad_widths)[:, None] * weighted_data, _FFT_LENGTH, norm="forward")
    squared_snrs = np.einsum("nct,nc->nt", np.abs(overlaps) ** 2, (1 / squared_norms).astype(np.float32))
    peaks = squared_snrs.max(axis=1)
    mass_count = len(_BANK_LOG_CHIRP_MASSES)
    best_indices = peaks.reshape(-1, mass_count).argmax(axis=1) + np.arange(0, len(peaks), mass_count)
    best_indices = best_indices[np.argsort(-peaks[best_indices], kind="stable")]
    periodic_time = squared_snrs[best_indices[0]].argmax() * DAY / _FFT_LENGTH
    arrival_time = (periodic_time - SEGMENT_START) % DAY + SEGMENT_START
    return parameters[best_indices], arrival_time, np.sqrt(peaks.max())


def _compute_shifted_waveform(intrinsic_parameters: np.ndarray, time: float, frequencies: np.ndarray) -> np.ndarray:
    return compute_waveforms(intrinsic_parameters[None], frequencies)[0] * np.exp(-2j * np.pi * frequencies * time)


def _fit_channel_amplitudes(templates: np.ndarray, whitened_data: np.ndarray) -> np.ndarray:
    """Return the least-squares complex amplitude of each channel, with shape (2, 1)."""
    return (np.vecdot(templates, whitened_data) / np.vecdot(templates, templates))[:, None]


def _unpack_fit_point(point: np.ndarray) -> tuple[np.ndarray, float]:
    delta, chi_eff, log_chirp_mass, time = point * _FIT_SCALES
    return np.array([delta, chi_eff, 0.0, log_chirp_mass]), float(time)


def _fit_in_stages(
    start_parameters: np.ndarray,
    start_time: float,
    whitened_data: np.ndarray,
    whitened_response: np.ndarray,
    *,
    fix_mass_ratio: bool,
) -> tuple[np.ndarray, float]:
    """Return the fitted intrinsic parameters and time.

    The first stage fits the merger. Each later one adds a few cycles of inspiral, so that the phase stays locked. With
    `fix_mass_ratio`, the mass ratio is fixed until the band includes enough inspiral to measure it.
    """

    def compute_residuals(point: np.ndarray, band: slice, weights: np.ndarray) -> np.ndarray:
        parameters, time = _unpack_fit_point(point)
        data = whitened_data[:, band] * weights
        templates = (
            whitened_response[:, band] * weights * _compute_shifted_waveform(parameters, time, FREQUENCIES[band])
        )
        return (data - _fit_channel_amplitudes(templates, data) * templates).view(float).ravel()

    frequencies = _SEARCH_FREQUENCIES
    start_templates = whitened_response * _compute_shifted_waveform(start_parameters, start_time, frequencies)
    start_signal = _fit_channel_amplitudes(start_templates, whitened_data) * start_templates
    power = compute_squared_snrs(start_signal) * frequencies * DAY  # squared SNR per e-fold of frequency
    stop_index = np.flatnonzero(power > _MIN_RELATIVE_POWER * power.max())[-1]

    delta, chi_eff, _, log_chirp_mass = start_parameters
    point = np.array([delta, chi_eff, log_chirp_mass, start_time]) / _FIT_SCALES
    for stage, min_frequency in enumerate(_STAGE_CUTOFFS / np.exp(log_chirp_mass)):
        bounds = _FIT_BOUNDS / _FIT_SCALES
        if fix_mass_ratio and stage < _FIXED_RATIO_STAGE_COUNT:
            bounds[:, 0] = point[0] + np.array([-1e-3, 1e-3])  # least_squares rejects equal bounds
        band = slice(np.searchsorted(frequencies, min_frequency), stop_index)
        taper = 1 - np.exp(-2 * (frequencies[band] / min_frequency - 1))
        weights = (1 + power[band] / _SATURATION_SNR**2) ** -0.5 * taper
        point = least_squares(
            compute_residuals, point, bounds=bounds, ftol=0.02, diff_step=1e-8, max_nfev=6, args=(band, weights)
        ).x
    return _unpack_fit_point(point)


def _generate_mass_ratio_starts(templates: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a grid of mass ratios, each with the total mass and spin of the best of the nearest `templates`."""
    for eta in _FIXED_RATIO_ETAS:
        delta = np.sqrt(1 - 4 * eta)
        nearest_delta, chi_eff, _, log_chirp_mass = templates[np.abs(templates[:, 0] - delta).argmin()]
        yield np.array([delta, chi_eff, 0, log_chirp_mass + 0.6 * np.log(4 * eta / (1 - nearest_delta**2))])


def _validate_bin_snrs(bin_snrs: np.ndarray) -> None:
    index = np.argmax(bin_snrs)
    if not bin_snrs[index] < _MAX_BIN_SNR:
        raise InputError(
            f"At {FREQUENCIES[index]:.4g} Hz the data are {bin_snrs[index]:.1e} times the noise, and the limit is "
            f"{_MAX_BIN_SNR:.0e}. Check the PSD there, and that A and E are in fractional frequency."
        )


def _validate_detection(snr: float, arrival_time: float, reference_time: float) -> None:
    if snr < _MIN_SNR:
        raise InputError(
            f"The data hold no massive binary: the best template has SNR {snr:.1f}, and {_MIN_SNR:g} is needed. "
            "Check the file, the reference_day and the noise."
        )
    if abs(arrival_time) > _MAX_ARRIVAL_TIME:
        raise InputError(
            f"The loudest merger, of SNR {snr:,.0f}, is {arrival_time:+,.0f} s from the reference time, which is "
            f"outside the trained range. Set reference_day = {(reference_time + arrival_time) / DAY:.3f}."
        )


def generate_triggers(data: FrequencyData) -> Iterator[Trigger]:
    """Search the data, and lazily fit the loudest merger from several starting points.

    Parameters
    ----------
    data : FrequencyData

    Yields
    ------
    Trigger
        The most promising first.

    Raises
    ------
    InputError
        If there is no merger near the reference time.
    """
    light_travel_time = data.epoch.light_travel_time
    arm_phases = 2 * np.pi * FREQUENCIES * light_travel_time
    response = arm_phases * np.sin(arm_phases)
    channel_weights = np.linalg.norm(data.whitening_matrices, axis=1).T  # ignores the correlation of A with E
    normalization = (channel_weights * response).max()
    whitened_data = (channel_weights * data.spectra)[:, :_SEARCH_BIN_COUNT]
    whitened_response = (channel_weights * response / normalization)[:, :_SEARCH_BIN_COUNT]
    _validate_bin_snrs(np.abs(channel_weights * data.spectra).max(axis=0))
    templates, peak_time, snr = _apply_matched_filter(whitened_data, whitened_response)
    _validate_detection(snr, peak_time, data.epoch.reference_time)

    def fit_trigger(start: np.ndarray, fix_mass_ratio: bool) -> Trigger:
        parameters, time = _fit_in_stages(
            start, peak_time, whitened_data, whitened_response, fix_mass_ratio=fix_mass_ratio
        )
        waveform = _compute_shifted_waveform(parameters, time, FREQUENCIES)
        amplitudes = _fit_channel_amplitudes(whitened_response * waveform[:_SEARCH_BIN_COUNT], whitened_data)
        return Trigger(
            intrinsic_parameters=parameters,
            arrival_time=time - 2 * light_travel_time,  # TDI delays the signal by about two arm lengths
            waveform=waveform,
            signal=amplitudes * waveform * response / normalization,
        )

    for template in templates[:_FREE_START_COUNT]:
        yield fit_trigger(template, fix_mass_ratio=False)
    # A faint merger barely constrains the mass ratio, so a free fit can drift before it reaches the inspiral.
    triggers = [fit_trigger(start, fix_mass_ratio=True) for start in _generate_mass_ratio_starts(templates)]
    triggers.sort(key=lambda trigger: -data.compute_log_likelihood(trigger.signal))
    yield from triggers[:_FIXED_RATIO_START_COUNT]
