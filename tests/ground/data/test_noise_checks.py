"""Each cause of a mismatch between strain and noise curve is named, and good data pass."""

import logging

import numpy as np
import pytest
from scipy.signal import butter, decimate, sosfiltfilt

from flexray.errors import InputError
from flexray.ground.data.noise_checks import check_whitening
from flexray.ground.data.psd_estimate import estimate_psd
from flexray.ground.data.strain import Strain
from flexray.ground.data.tables import Data, Detector
from flexray.ground.detectors import build_detectors
from flexray.workflows.cases import read_case
from tests.helpers import SHARED, needs_shared

RATE = 2048
TRIGGER_TIME = 1e9
CURVE = Detector(curve="aLIGO_O4_high")  # only marks that the case gives a curve; the tests pass the PSD itself


def compute_psd(frequencies):
    clipped = np.maximum(frequencies, 10)
    return 2e-47 * ((50 / clipped) ** 4 + 1 + (clipped / 300) ** 2)


def draw_noise(seconds=32, seed=0, rate=RATE):
    white = np.random.default_rng(seed).normal(0, np.sqrt(rate / 2), seconds * rate)
    return np.fft.irfft(np.fft.rfft(white) * np.sqrt(compute_psd(np.fft.rfftfreq(len(white), 1 / rate))))


def generate_chirp(seconds, snr, chirp_time, max_frequency=300):
    """Return a leading-order inspiral that takes `chirp_time` seconds from 20 Hz, and merges at the midpoint + 1 s."""
    frequencies = np.fft.rfftfreq(seconds * RATE, 1 / RATE)
    clipped = np.maximum(frequencies, 1)
    amplitude = clipped ** (-7 / 6) / (1 + (19 / clipped) ** 40) / (1 + (clipped / max_frequency) ** 12)
    amplitude *= snr / np.sqrt(4 / seconds * np.sum(amplitude**2 / compute_psd(frequencies)))
    phase = 2 * np.pi * (frequencies * (seconds / 2 + 1) + 0.6 * 20 * chirp_time * (clipped / 20) ** (-5 / 3))
    return np.fft.irfft(amplitude * np.exp(-1j * phase)) * RATE


def generate_glitch(center, amplitude, seconds=32):
    offsets = np.arange(seconds * RATE) / RATE - center
    return amplitude * np.exp(-((offsets / 0.02) ** 2)) * np.sin(2 * np.pi * 40 * offsets)


def apply_filter(samples, cutoff, kind):
    return sosfiltfilt(butter(8, cutoff, kind, fs=RATE, output="sos"), samples)


def check_strain(samples, psd=compute_psd, *, detector=CURVE, duration=4, off_source=True, **keys):
    """Check a segment that ends 2 s after the midpoint of `samples`. With `psd=None`, the PSD is estimated."""
    data = Data(trigger_time=TRIGGER_TIME, duration=duration, **keys)
    start_index = len(samples) // 2 + (2 - duration) * RATE
    if not off_source:
        samples = samples[start_index : start_index + duration * RATE]
        start_index = 0
    strain = Strain(
        samples, data.start_time - start_index / RATE, RATE, start_index, data, detector if psd else Detector()
    )
    frequencies = np.fft.rfftfreq(duration * RATE, 1 / RATE)
    low, high = data.get_band(detector)
    in_band = (frequencies >= low) & (frequencies <= high)
    check_whitening(strain, psd(frequencies) if psd else estimate_psd(strain, "H1"), frequencies, in_band, "H1")


@pytest.fixture(autouse=True)
def capture_warnings(caplog):
    caplog.set_level(logging.WARNING, "flexray")


@pytest.mark.parametrize("off_source", [True, False])
@pytest.mark.parametrize("snr", [0, 30, 2000])
def test_gaussian_noise_passes_without_a_warning(caplog, off_source, snr):
    for seed in range(12):
        samples = draw_noise(seed=seed) + generate_chirp(
            32, snr, chirp_time=0.2 * (1 + seed), max_frequency=100 + 80 * seed
        )
        check_strain(samples, off_source=off_source)
        check_strain(samples, psd=None)
    assert not caplog.text


@pytest.mark.parametrize("snr", [5, 30, 1000])
@pytest.mark.parametrize(("duration", "chirp_time", "max_frequency"), [(4, 0.2, 80), (4, 2, 400), (32, 28, 1000)])
def test_noise_free_strain_needs_only_a_curve(caplog, snr, duration, chirp_time, max_frequency):
    samples = generate_chirp(4 * duration, snr, chirp_time, max_frequency)
    check_strain(samples, duration=duration)
    assert "zero-noise analysis" in caplog.text
    with pytest.raises(InputError, match="no noise, so no PSD can be estimated"):
        check_strain(samples, psd=None, duration=duration)


def test_zero_padded_signal_is_not_a_gap(caplog):
    samples = generate_chirp(32, 30, chirp_time=1)
    samples[: 15 * RATE] = 0
    samples[round(17.2 * RATE) :] = 0
    check_strain(samples)
    assert "zero-noise analysis" in caplog.text
    with pytest.raises(InputError, match="no noise"):
        check_strain(samples, psd=None)


@pytest.mark.parametrize("snr", [0, 200])
@pytest.mark.parametrize("amplitude", [1e-20, 1e-18])
def test_off_source_glitch_passes(caplog, amplitude, snr):
    samples = draw_noise() + generate_glitch(12, amplitude) + generate_chirp(32, snr, chirp_time=0.5)
    samples[: 10 * RATE] = np.nan  # leaves one off-source segment
    samples[19 * RATE :] = np.nan
    check_strain(samples)
    assert "glitch or a change in the noise outside the segment" in caplog.text


@pytest.mark.parametrize("off_source", [True, False])
@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda samples: apply_filter(samples, 45, "highpass"), r"high-pass filtered below [45]\d"),
        (lambda samples: apply_filter(samples, 200, "lowpass"), r"low-pass filtered above [12]\d\d"),
        (lambda samples: apply_filter(samples, [35, 350], "bandpass"), "high-pass filtered .* and low-pass filtered"),
        (lambda samples: samples * 3, r"scaled by (2\.9|3|3\.1) in amplitude"),
        (lambda samples: samples / 100, r"scaled by 0\.0(09\d|1)"),
        (lambda samples: samples * 1e21, "rescaled or in other units"),
        (lambda samples: samples * 1e-21, "rescaled or in other units"),
        (lambda samples: np.random.default_rng(0).normal(size=len(samples)), "has been whitened"),
        (
            lambda samples: samples * (abs(np.arange(len(samples)) / RATE - 15) > 0.25),
            r"gate or a gap of zeros in the segment, from GPS 999999998\.750 to 999999999\.250",
        ),
        (lambda samples: samples + 1e-21 * np.sin(2 * np.pi * 331 * np.arange(len(samples)) / RATE), "line at 331 Hz"),
    ],
)
def test_processed_strain_is_diagnosed(transform, message, off_source):
    with pytest.raises(InputError, match=message):
        check_strain(transform(draw_noise()), off_source=off_source)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda samples: apply_filter(samples, 45, "highpass"), "high-pass filter.*raise minimum_frequency"),
        (lambda samples: apply_filter(samples, 500, "lowpass"), "low-pass or anti-aliasing.*lower maximum_frequency"),
        (lambda samples: samples * 1e21, "rescaled or in other units"),
        (lambda samples: np.random.default_rng(0).normal(size=len(samples)), "has been whitened"),
    ],
)
def test_processed_strain_without_a_curve_is_diagnosed(transform, message):
    with pytest.raises(InputError, match=message):
        check_strain(transform(draw_noise()), psd=None)


def test_narrowing_the_band_resolves_a_filter(caplog):
    samples = apply_filter(draw_noise(), [35, 350], "bandpass")
    for psd in compute_psd, None:
        check_strain(samples, psd, minimum_frequency=40, maximum_frequency=300)
    assert not caplog.text


def test_anti_aliasing_filter_is_a_warning(caplog):
    check_strain(decimate(draw_noise(rate=2 * RATE), 2), maximum_frequency=RATE / 2)
    assert "low-pass filtered above 8" in caplog.text


@pytest.mark.parametrize("off_source", [True, False])
def test_leakage_is_diagnosed(off_source):
    samples = draw_noise() + 1e-19 * np.sin(2 * np.pi * 7.1 * np.arange(32 * RATE) / RATE)
    with pytest.raises(InputError, match=r"spectral leakage.*Increase roll_off from 0\.01 s"):
        check_strain(samples, roll_off=0.01, off_source=off_source)
    check_strain(samples, roll_off=1, off_source=off_source)


@pytest.mark.parametrize("off_source", [True, False])
def test_wrong_curve_is_diagnosed(tmp_path, off_source):
    def compute_wrong_psd(frequencies):
        return compute_psd(frequencies) / np.where(frequencies < 70, 10, 1)

    for file_name, message in ("psd.txt", r"Hz\. Give the curve"), ("L1_PSD.txt", "suggests that the curve is L1's"):
        with pytest.raises(InputError, match=message):
            check_strain(
                draw_noise(), compute_wrong_psd, detector=Detector(psd=tmp_path / file_name), off_source=off_source
            )


@pytest.mark.parametrize("frequency", [20, 20.5, 60, 895.75])
def test_line_is_found_anywhere_in_the_band(frequency):
    amplitude = np.sqrt(1000 * 2 * compute_psd(frequency) / 4)  # about 1,000 times the PSD in a 4 s periodogram
    samples = draw_noise() + amplitude * np.sin(2 * np.pi * frequency * np.arange(32 * RATE) / RATE)
    with pytest.raises(InputError, match=f"line at {frequency:g} Hz.*add notches"):
        check_strain(samples)


def test_broad_line_is_found():
    samples = draw_noise() + 40 * apply_filter(draw_noise(seed=1), [490, 510], "bandpass")
    with pytest.raises(InputError, match=r"line at (49|50)\d"):
        check_strain(samples)


def test_noise_change_in_the_segment_is_reported(caplog):
    samples = draw_noise()
    samples[14 * RATE : 18 * RATE] *= 2
    check_strain(samples)
    assert "not stationary" in caplog.text


@needs_shared
def test_catalog_events_pass(caplog):
    paths = sorted(SHARED.glob("catalog/*/aligned.toml"))
    warnings = {}
    for path in paths:
        caplog.clear()
        build_detectors(read_case(path))
        if caplog.text:
            warnings[path.parent.name] = caplog.text
    assert len(paths) >= 66
    assert "off-source strain of H1" in warnings.pop("GW191109_010717")
    assert not warnings
