"""Interferometers from strain and noise files in the formats that users have."""

import gzip

import numpy as np
import pytest
from gwpy.timeseries import TimeSeries

from flexray.errors import InputError
from flexray.ground.case_model import build_case_likelihood
from flexray.ground.detectors import build_detectors
from flexray.workflows.cases import parse_case, read_case
from tests.helpers import SHARED, build_demo_case, merge_tables, needs_shared

TRIGGER = 1126259462.4
EPOCH = 1126259446.25
RATE = 2048
FREQUENCIES = np.arange(10, 1025.0)
ASD = 1e-23 * (1 + 40 / FREQUENCIES)


def draw_colored_noise(seed=1):
    frequencies = np.fft.rfftfreq(32 * RATE, 1 / RATE)
    white = np.fft.rfft(np.random.default_rng(seed).normal(0, np.sqrt(RATE / 2), 32 * RATE))
    return np.fft.irfft(white * np.interp(frequencies, FREQUENCIES, ASD))


def write_strain(path, samples, name="H1:STRAIN", epoch=EPOCH):
    TimeSeries(samples, t0=epoch, sample_rate=RATE, name=name, channel=name).write(path, overwrite=True)
    return str(path)


@pytest.fixture
def build_detector(tmp_path):
    """Return a function that builds H1 from valid files, with changes to its table or to [data]."""
    np.savetxt(tmp_path / "asd.txt", np.column_stack([FREQUENCIES, ASD]))
    valid_keys = {
        "strain": write_strain(tmp_path / "good.hdf5", draw_colored_noise()),
        "asd": str(tmp_path / "asd.txt"),
        "curve": None,
    }

    def build(data=None, **keys):
        data_table = {"L1": None, "H1": valid_keys | keys} | (data or {})
        return build_detectors(build_demo_case(data=data_table, injection=None))[0]

    return build


def test_whitened_strain_has_unit_variance(build_detector):
    for detector in (
        build_detector(),
        build_detector(asd=None),
        build_detectors(build_demo_case(injection={"luminosity_distance": 1e6}))[0],
    ):
        power = (
            abs(detector.frequency_domain_strain) ** 2 / detector.power_spectral_density_array * 2 / detector.duration
        )
        assert 0.8 < power[detector.frequency_mask].mean() < 1.05  # the window takes an eighth


def test_formats_and_split_files_give_the_same_data(build_detector, tmp_path):
    samples = draw_colored_noise()
    header = f"Gravitational wave strain for H1\nThis file has {RATE} samples per second\nstarting GPS {EPOCH}"
    with gzip.open(tmp_path / "strain.txt.gz", "wt") as file:
        np.savetxt(file, samples, header=header)
    halves = [
        write_strain(tmp_path / f"{i}.hdf5", half, epoch=EPOCH + 16 * i) for i, half in enumerate(np.split(samples, 2))
    ]
    for strain in write_strain(tmp_path / "a.gwf", samples), str(tmp_path / "strain.txt.gz"), halves[::-1]:
        assert np.array_equal(
            build_detector(strain=strain).frequency_domain_strain, build_detector().frequency_domain_strain
        )


@pytest.mark.parametrize(
    "style",
    [
        {"delimiter": ",", "header": "frequency,asd", "comments": ""},
        {"delimiter": "\t", "newline": "\r\n", "encoding": "utf-8-sig"},
        {"delimiter": ";", "newline": "\n\n", "header": "made by hand"},
    ],
)
def test_delimiters_and_headers_do_not_change_a_noise_curve(build_detector, tmp_path, style):
    np.savetxt(tmp_path / "variant.csv", np.column_stack([FREQUENCIES, ASD]), **style)
    psd = build_detector(asd=str(tmp_path / "variant.csv")).power_spectral_density_array
    assert np.array_equal(psd, build_detector().power_spectral_density_array)


@pytest.mark.parametrize(
    ("columns", "key", "message"),
    [
        ([FREQUENCIES, ASD**2], "asd", "It holds the PSD: use the key psd"),
        ([FREQUENCIES, ASD], "psd", "It holds the ASD: use the key asd"),
        ([FREQUENCIES[30:], ASD[30:]], "asd", "covers 40 to 1024 Hz"),
        ([FREQUENCIES, 3 * ASD], "asd", "times the power of its noise curve"),
        ([FREQUENCIES, ASD, ASD], "asd", "no header that shows which is H1's"),
    ],
)
def test_invalid_noise_curve_is_rejected(build_detector, tmp_path, columns, key, message):
    np.savetxt(tmp_path / "bad.txt", np.column_stack(columns))
    with pytest.raises(InputError, match=message):
        build_detector(**{"asd": None} | {key: str(tmp_path / "bad.txt")})


def test_invalid_strain_is_rejected(build_detector, tmp_path):
    for fill_value in np.nan, 0:
        samples = draw_colored_noise()
        samples[16 * RATE : 17 * RATE] = fill_value
        with pytest.raises(InputError, match="NaNs" if np.isnan(fill_value) else "gap of zeros"):
            build_detector(strain=write_strain(tmp_path / "gap.hdf5", samples))
    with pytest.raises(InputError, match="holds data from L1"):
        build_detector(strain=write_strain(tmp_path / "other.hdf5", draw_colored_noise(), "L1:STRAIN"))
    with pytest.raises(InputError, match="Check trigger_time"):
        build_detector(data={"trigger_time": TRIGGER + 100})
    with pytest.raises(InputError, match="Did you mean 'H1:STRAIN'"):
        build_detector(channel="H1:STRAN")


def test_line_is_rejected_unless_notched(build_detector, tmp_path):
    strain = write_strain(
        tmp_path / "line.hdf5", draw_colored_noise() + 4e-22 * np.sin(2 * np.pi * 331 * np.arange(32 * RATE) / RATE)
    )
    with pytest.raises(InputError, match="H1 has a line at 331 Hz"):
        build_detector(strain=strain)
    assert not build_detector(strain=strain, notches=[[326, 336]]).frequency_mask[331 * 4]


def test_gaussian_noise_passes_with_or_without_a_loud_signal(build_detector, tmp_path):
    times = np.arange(32 * RATE) / RATE - (TRIGGER - EPOCH)
    chirp = 2e-20 * np.exp(-((times / 0.1) ** 2)) * np.sin(2 * np.pi * (100 * times + 250 * times**2))
    for seed in range(100):
        detector = build_detector(
            strain=write_strain(tmp_path / "noise.hdf5", draw_colored_noise(seed) + chirp * (seed % 4 == 0))
        )
        if seed == 0:
            assert detector.optimal_snr_squared(detector.frequency_domain_strain).real > 300**2


@needs_shared
def test_real_strain_with_the_wrong_noise_curve_is_rejected():
    with pytest.raises(InputError, match=r"H1 has a line at 3[56]"):
        build_case_likelihood(read_case(SHARED / "cases/GW170104-wrong-noise.toml"))


@needs_shared
def test_real_frames_and_gwtc_psds_match_hdf5_and_asd_files():
    case = read_case(SHARED / "cases/GW150914-aligned.toml")
    directory = SHARED / "data/other-formats"
    noise = {"asd": None, "psd": str(directory / "GWTC1_GW150914_PSDs.dat")}
    tables = {
        name: {
            "strain": str(directory / f"{name[0]}-{name}_LOSC_4_V2-1126259446-32.gwf"),
            "channel": f"{name}:LOSC-STRAIN",
        }
        | noise
        for name in ("H1", "L1")
    }
    variant = parse_case(merge_tables(case.table, {"data": tables}), case.base_directory, "variant")
    for first, second in zip(build_detectors(case), build_detectors(variant), strict=True):
        assert np.array_equal(first.frequency_domain_strain, second.frequency_domain_strain)
        ratios = (first.power_spectral_density_array / second.power_spectral_density_array)[first.frequency_mask]
        assert ratios == pytest.approx(1, abs=1e-5)
