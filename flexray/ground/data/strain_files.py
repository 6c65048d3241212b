"""Read one strain file: GWOSC or gwpy HDF5, a frame file, or text."""

import gzip
import re
from dataclasses import dataclass, field
from itertools import chain, dropwhile
from pathlib import Path

import h5py
import numpy as np
from gwpy.io.gwf import get_channel_names
from gwpy.timeseries import TimeSeries

from flexray.errors import InputError, suggest_choice
from flexray.ground.data.gwosc.client import STRAIN_DATASET, get_detector_prefix
from flexray.ground.data.quality_flags import Flag, read_flags
from flexray.storage.text_files import is_numeric_row, replace_delimiters

__all__ = ["StrainFile", "read_strain_file"]

_MAX_FILE_SIZE = 2**32  # bytes

# In sampling intervals. This admits times that were rounded when printed, and rejects a missing or repeated row.
_MAX_TIME_ERROR = 0.45

_GWOSC_TEXT_HEADER = re.compile(r"for (\w\d)\b.*?(\d+) samples per second.*?starting GPS ([\d.]+)", re.DOTALL)
_DETECTOR_PREFIX = re.compile(r"^(?:[A-Z]-)?([A-Z]\d(?=[:_-])|[HLVK]1(?=\.))")


@dataclass(frozen=True)
class StrainFile:
    """The strain in a file, and the data-quality flags that it sets in the analysis segment."""

    series: TimeSeries
    flags: list[Flag] = field(default_factory=list)
    is_gwosc: bool = False


def _build_uniform_series(times: np.ndarray, samples: np.ndarray) -> TimeSeries:
    """Fit a uniform grid with an integer rate to `times`.

    Float64 resolves a GPS time to 2e-7 s, and text may keep fewer digits, so adjacent rows do not give the rate.
    """
    offsets = times - times[0]
    if not (np.isfinite(offsets).all() and offsets[-1] > 0):
        raise ValueError("the first column must be GPS times that increase, written with all their digits")
    steps = np.diff(times)
    if np.ptp(steps) == 0 and not (1 / steps[0]).is_integer():
        # gwpy rounds the step to the resolution of a GPS time and accumulates it, which only a power of 2 survives.
        raise ValueError(
            f"the time step gives a rate of {1 / steps[0]:.3f} Hz, which is not an integer. gwpy's text loses any rate "
            "that is not a power of 2, so save the strain as HDF5"
        )
    rate = max(1, round((len(times) - 1) / offsets[-1]))
    residuals = offsets - np.arange(len(times)) / rate
    if np.abs(residuals - residuals.mean()).max() * rate > _MAX_TIME_ERROR:
        index = np.abs(np.diff(residuals)).argmax()
        raise ValueError(
            f"the times are not evenly spaced at {rate} Hz: GPS {times[index]:.6f} is followed by "
            f"{times[index + 1]:.6f}. Rows are missing or repeated, or the times have too few digits"
        )
    return TimeSeries(samples, t0=times[0] + residuals.mean(), sample_rate=rate)


def _read_text(path: Path) -> TimeSeries:
    open_text = gzip.open if path.suffix.lower() == ".gz" else open
    with open_text(path, "rt", encoding="utf-8-sig") as file:
        header = _GWOSC_TEXT_HEADER.search(file.read(1000))
        file.seek(0)
        if header:
            samples = np.loadtxt(file)
            prefix, rate, start_time = header.groups()
            return TimeSeries(samples, t0=float(start_time), sample_rate=int(rate), name=f"{prefix}:Strain")
        rows = dropwhile(lambda line: not is_numeric_row(line), map(replace_delimiters, file))
        first_row = next(rows, "")
        column_count = len(first_row.partition("#")[0].split())
        if column_count != 2:
            raise ValueError(
                "text strain needs GWOSC's header, or two columns (GPS time and strain) with decimal points, "
                f"but this file has {column_count}"
            )
        table = np.loadtxt(chain([first_row], rows), ndmin=2)
    return _build_uniform_series(table[:, 0], table[:, 1])


def _select_channel(channel: str | None, available: list[str], path: Path) -> str:
    if channel is None and len(available) == 1:
        return available[0]
    if channel not in available:
        problem = f"has no channel {channel!r}" if channel else "has several channels, so the case must name one"
        raise InputError(f"{path} {problem}. {suggest_choice(channel or '', available[:200])}")
    return channel


def _read_by_format(path: Path, channel: str | None, segment: tuple[float, float]) -> StrainFile:
    if path.suffix.lower() == ".gwf":
        return StrainFile(TimeSeries.read(path, _select_channel(channel, get_channel_names(path), path), format="gwf"))
    if not h5py.is_hdf5(path):
        return StrainFile(_read_text(path))
    with h5py.File(path) as file:
        if STRAIN_DATASET in file:
            return StrainFile(TimeSeries.read(file, format="hdf5.gwosc"), read_flags(file, *segment), is_gwosc=True)
        return StrainFile(TimeSeries.read(file, _select_channel(channel, list(file), path), format="hdf5"))


def read_strain_file(path: Path, name: str, *, channel: str | None, segment: tuple[float, float]) -> StrainFile:
    """Read a strain file, and check that it belongs to the detector `name`.

    Parameters
    ----------
    path : Path
        An HDF5, frame or text file. Text may be gzipped.
    name : str
        The detector, such as "H1".
    channel : str or None
        Required if the file has several channels.
    segment : tuple of float
        GPS start and end of the interval in which to read data-quality flags.

    Returns
    -------
    StrainFile
    """
    try:
        if path.stat().st_size > _MAX_FILE_SIZE:
            raise InputError(
                f"{path} is over the limit of {_MAX_FILE_SIZE >> 30} GB. Cut out the time around the trigger."
            )
        file = _read_by_format(path, channel, segment)
        file.series.dt  # noqa: B018 - raises if the samples are unevenly spaced
    except InputError:
        raise
    except Exception as error:  # the frame and HDF5 libraries raise many types
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise InputError(
            f"Cannot read the strain of {name} from {path}: {cause}. Check the path and the file."
        ) from error
    prefix = _DETECTOR_PREFIX.match(str(file.series.name)) or _DETECTOR_PREFIX.match(path.name)
    # CE and NEMO have no channel prefix of their own, so their simulated data carry that of another detector.
    if prefix and prefix[1] != get_detector_prefix(name) and name not in ("CE", "NEMO"):
        raise InputError(f"{path} holds data from {prefix[1]}, but is given for {name}. Give {name}'s own file.")
    return file
