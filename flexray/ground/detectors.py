"""A case's detectors, as bilby's interferometers with data and noise."""

import zlib
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
from bilby.gw import WaveformGenerator
from bilby.gw.detector import (
    Interferometer,
    InterferometerList,
    PowerSpectralDensity,
    get_empty_interferometer,
    inject_signal_into_gwpy_timeseries,
)
from bilby.gw.detector.calibration import CubicSpline, Recalibrate

from flexray.errors import InputError
from flexray.ground.config import GroundCase
from flexray.ground.data.conditioning import (
    compute_spectrum,
    compute_welch_psd,
    cut_series,
    draw_white_noise,
    get_psd_margin,
)
from flexray.ground.data.noise_checks import check_whitening
from flexray.ground.data.noise_curves import find_named_curve, read_curve
from flexray.ground.data.psd_estimate import estimate_psd
from flexray.ground.data.strain import read_strain
from flexray.ground.data.tables import Detector
from flexray.storage.text_files import read_numbers

__all__ = ["Signal", "build_detectors"]

type Signal = tuple[WaveformGenerator, dict[str, float]]

_MIN_FREQUENCY_COUNT = 8
# Of the Nyquist frequency. Above it, the anti-aliasing filter makes the PSD differ from that of the original strain.
_RESAMPLING_PASSBAND = 0.75


def _get_noise_curve(settings: Detector) -> tuple[Path, str] | None:
    """Return the path of the detector's noise curve, and "asd" or "psd"."""
    if settings.curve:
        return find_named_curve(settings.curve)
    if settings.asd:
        return settings.asd, "asd"
    return (settings.psd, "psd") if settings.psd else None


def _read_psd(
    case: GroundCase, detector: Interferometer, curve: tuple[Path, str], frequencies: np.ndarray
) -> np.ndarray:
    """Return the PSD at `frequencies`. Under bilby_pipe's conditioning, it is infinite outside the file's range."""
    is_covered = np.ones(len(frequencies), bool)
    if case.data.conditioning == "bilby_pipe":
        _, table = read_numbers(curve[0], f"noise curve of {detector.name}")
        is_covered = (frequencies >= table[:, 0].min()) & (frequencies <= table[:, 0].max())
    in_band = detector.frequency_mask & is_covered
    if not in_band.any():
        raise InputError(f"The noise curve {curve[0]} has no frequency in the band of {detector.name}. Check the file.")
    return np.where(is_covered, read_curve(*curve, detector.name, frequencies, in_band), np.inf)


def _simulate_noise(case: GroundCase, name: str, psd: np.ndarray) -> np.ndarray:
    """Return the spectrum of the noise, in 1/Hz. Only under bilby_pipe's conditioning do other detectors affect it."""
    assert case.injection
    if case.injection.noise == "zero":
        white_noise = np.zeros(len(psd), complex)
    elif case.data.conditioning == "bilby_pipe":
        white_noise = draw_white_noise(case.injection.seed, case.detectors, len(psd))[name]
    else:
        rng = np.random.default_rng([case.injection.seed, zlib.crc32(name.encode())])
        white_noise = rng.standard_normal((len(psd), 2)) @ [1, 1j]
    return white_noise * np.sqrt(np.nan_to_num(psd, posinf=0) * case.data.duration / 4)


def _load_data(
    case: GroundCase, detector: Interferometer, frequencies: np.ndarray, signal: Signal | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the spectrum of the detector's strain files, with `signal` added in the time domain, and the PSD."""
    name = detector.name
    settings = case.detectors[name]
    data = replace(case.data, trigger_time=case.data.trigger_time + settings.time_slide)
    curve = _get_noise_curve(settings)
    strain = read_strain(name, settings, data, margin=None if curve else get_psd_margin(data))
    if curve:
        psd = _read_psd(case, detector, curve, frequencies)
    elif data.psd_duration:
        psd = compute_welch_psd(strain, settings)
    else:
        psd = estimate_psd(strain, name)

    if data.conditioning != "bilby_pipe":
        check_whitening(strain, psd, frequencies, detector.frequency_mask, name)
        # bilby needs one start time for all detectors, but their samples may fall at different times.
        shift = np.exp(-2j * np.pi * frequencies * (strain.start_time - data.start_time))
        return strain.compute_spectrum(strain.start_index) * shift, psd

    is_checked = detector.frequency_mask & np.isfinite(psd)
    if strain.rate > data.sampling_frequency:
        is_checked &= frequencies <= _RESAMPLING_PASSBAND * data.sampling_frequency / 2
    check_whitening(strain, psd, frequencies, is_checked, name)
    series = cut_series(strain, settings, data.start_time, data.duration)
    series.shift(-settings.time_slide)
    if signal:
        generator, parameters = signal
        series, _ = inject_signal_into_gwpy_timeseries(series, generator, dict(parameters), name)
    return compute_spectrum(series, data, case.data.start_time), psd


def _set_spectrum(detector: Interferometer, spectrum: np.ndarray, case: GroundCase) -> None:
    data = case.data
    detector.set_strain_data_from_frequency_domain_strain(
        spectrum, sampling_frequency=data.sampling_frequency, duration=data.duration, start_time=data.start_time
    )


def _inject_signal(detector: Interferometer, signal: Signal) -> None:
    """Add the response to `signal` to the data, with exact calibration."""
    generator, parameters = signal
    uncalibrated = copy(detector)
    uncalibrated.calibration_model = Recalibrate()
    response = uncalibrated.get_detector_response(generator.frequency_domain_strain(parameters), parameters)
    detector.strain_data.frequency_domain_strain += response


def _build_detector(case: GroundCase, name: str, signal: Signal | None) -> Interferometer:
    settings = case.detectors[name]
    data = case.data
    detector = get_empty_interferometer(name)
    frequencies = np.arange(round(data.duration * data.sampling_frequency) // 2 + 1) / data.duration
    _set_spectrum(detector, np.zeros(len(frequencies), complex), case)
    detector.minimum_frequency, detector.maximum_frequency = data.get_band(settings)
    detector.strain_data.notch_list = settings.notches
    if detector.frequency_mask.sum() < _MIN_FREQUENCY_COUNT:
        raise InputError(
            f"The band and notches of {name} leave {detector.frequency_mask.sum()} frequency bins, and at least "
            f"{_MIN_FREQUENCY_COUNT} are needed. Widen the band, or remove notches."
        )

    injects_in_time_domain = bool(settings.strain) and data.conditioning == "bilby_pipe"
    if settings.strain:
        spectrum, psd = _load_data(case, detector, frequencies, signal if injects_in_time_domain else None)
    else:
        default = detector.power_spectral_density
        curve = _get_noise_curve(settings) or find_named_curve(Path(default.asd_file or default.psd_file).name)
        psd = _read_psd(case, detector, curve, frequencies)
        spectrum = _simulate_noise(case, name, psd)
    _set_spectrum(detector, spectrum, case)
    detector.power_spectral_density = PowerSpectralDensity(frequency_array=frequencies, psd_array=np.minimum(psd, 1.0))
    if settings.calibration_nodes:
        detector.calibration_model = CubicSpline(
            f"recalib_{name}_", *data.get_band(settings), settings.calibration_nodes
        )
    if signal and not injects_in_time_domain:
        _inject_signal(detector, signal)
    return detector


def build_detectors(case: GroundCase, signal: Signal | None = None) -> InterferometerList:
    """Load or simulate the data of each detector, and check them against the PSD.

    Parameters
    ----------
    case : GroundCase
    signal : tuple of WaveformGenerator and dict, optional
        The generator and parameters of a signal to add to the data.

    Returns
    -------
    InterferometerList
        In the order of `case.detectors`.
    """
    return InterferometerList([_build_detector(case, name, signal) for name in case.detectors])
