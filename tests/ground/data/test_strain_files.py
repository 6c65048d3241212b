"""Strain as two columns of text."""

import numpy as np
import pytest
from gwpy.timeseries import TimeSeries

from flexray.errors import InputError
from flexray.ground.data.strain_files import read_strain_file

pytestmark = pytest.mark.fast

SAMPLES = np.random.default_rng(0).normal(0, 1e-21, 8192)
EPOCH = 1126259446.4
TABLE = np.column_stack([EPOCH + np.arange(len(SAMPLES)) / 4096, SAMPLES])


def read_series(path):
    return read_strain_file(path, "H1", channel=None, segment=(0, 0)).series


@pytest.mark.parametrize("rate", [4096, 16384])
@pytest.mark.parametrize(("name", "file_format"), [("a.txt", "txt"), ("a.csv", "csv"), ("a.txt.gz", "txt")])
def test_gwpy_text_round_trips(tmp_path, name, file_format, rate):
    TimeSeries(SAMPLES, t0=EPOCH, sample_rate=rate).write(tmp_path / name, format=file_format)
    series = read_series(tmp_path / name)
    assert series.t0.value == EPOCH
    assert series.dt.value == 1 / rate
    assert np.array_equal(series.value, SAMPLES)


@pytest.mark.parametrize(
    "style",
    [
        {"fmt": ["%.4f", "%.17e"]},
        {"fmt": ["%.6f", "%.17e"], "delimiter": ",", "header": "time,strain", "comments": ""},
        {"delimiter": ";", "newline": "\r\n", "encoding": "utf-8-sig"},
    ],
)
def test_rounded_times_and_headers_are_read(tmp_path, style):
    np.savetxt(tmp_path / "a.csv", TABLE, **style)
    series = read_series(tmp_path / "a.csv")
    assert series.t0.value == pytest.approx(EPOCH, abs=1e-6, rel=0)
    assert series.dt.value == 1 / 4096
    assert np.array_equal(series.value, SAMPLES)


@pytest.mark.parametrize(
    ("table", "style", "message"),
    [
        (np.delete(TABLE, 4096, axis=0), {}, r"GPS 1126259447\.399756 is followed by 1126259447\.400244"),
        (np.insert(TABLE, 10, TABLE[10], axis=0), {}, "missing or repeated"),
        (TABLE, {"fmt": "%.12g"}, "too few digits"),
        (TABLE, {"fmt": "%g"}, "all their digits"),
        (TABLE[::-1], {}, "times that increase"),
        (SAMPLES, {}, "two columns"),
        (TABLE[:0], {}, "two columns"),
    ],
)
def test_invalid_text_is_rejected(tmp_path, table, style, message):
    np.savetxt(tmp_path / "a.txt", table, **style)
    with pytest.raises(InputError, match=message):
        read_series(tmp_path / "a.txt")


def test_rate_that_is_not_a_power_of_two_needs_exact_times(tmp_path):
    np.savetxt(tmp_path / "exact.txt", np.column_stack([EPOCH + np.arange(len(SAMPLES)) / 20000, SAMPLES]))
    assert read_series(tmp_path / "exact.txt").dt.value == 1 / 20000
    rounded_step = (EPOCH + 1 / 20000) - EPOCH
    np.savetxt(tmp_path / "drift.txt", np.column_stack([EPOCH + np.arange(len(SAMPLES)) * rounded_step, SAMPLES]))
    with pytest.raises(InputError, match="save the strain as HDF5"):
        read_series(tmp_path / "drift.txt")


def test_file_name_of_another_detector_is_rejected(tmp_path):
    np.savetxt(tmp_path / "L1.txt", TABLE)
    with pytest.raises(InputError, match="holds data from L1"):
        read_series(tmp_path / "L1.txt")
