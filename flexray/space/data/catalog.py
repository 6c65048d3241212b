"""Catalogs of Galactic binaries in the layout of the LISA Data Challenge, and a synthetic one.

A catalog is a structured array of shape (n,). Frequencies are in Hz, their derivatives in Hz/s, and angles in radians.
"""

import io
from collections.abc import Iterator
from pathlib import Path

import h5py
import lal
import numpy as np

from flexray.errors import InputError
from flexray.space.detector.constants import SPEED_OF_LIGHT
from flexray.storage.files import translate_read_errors
from flexray.storage.migrations import FORMAT_VERSION
from flexray.storage.output_files import write_output_file

__all__ = ["CATALOG_DTYPE", "generate_synthetic_galaxy", "read_catalog", "write_catalog"]

_FIELDS = (
    "Amplitude",
    "EclipticLatitude",
    "EclipticLongitude",
    "Frequency",
    "FrequencyDerivative",
    "Inclination",
    "InitialPhase",
    "Polarization",
)
CATALOG_DTYPE = np.dtype([(name, float) for name in _FIELDS])
_DATASETS = ("sky/dgb/cat", "sky/igb/cat", "sky/vgb/cat")  # detached, interacting and verification binaries
_CHUNK_SIZE = 2**17  # rows: 8 MiB
_MAX_BINARY_COUNT = 10**8

# The synthetic Galaxy.
_FREQUENCY_EDGES = np.geomspace(1e-4, 2e-2, 2001)  # Hz
_COUNT_ABOVE_1_MHZ = 1e5  # binaries; this gives about the fitted confusion noise at 1 mHz
_MAX_BINARIES_PER_HZ = 1e8  # over a thousand in each frequency bin of a day
_MEDIAN_CHIRP_MASS = 0.35  # solar masses
_LOG_CHIRP_MASS_STD = 0.3
_CHIRP_MASS_RANGE = 0.15, 1  # solar masses
_DISK_SCALE_LENGTH = 2.5  # kpc
_DISK_SCALE_HEIGHT = 0.2  # kpc
_BULGE_STD = 0.5  # kpc
_BULGE_FRACTION = 0.25
_GALACTIC_CENTER_DISTANCE = 8.2  # kpc


def read_catalog(path: Path) -> Iterator[np.ndarray]:
    """Yield the binaries of the HDF5 catalog at `path` in chunks, as arrays of `CATALOG_DTYPE`."""
    remedy = f"Give an HDF5 catalog with {_DATASETS[0]}, and the fields {', '.join(_FIELDS)}."
    with translate_read_errors(path, remedy), h5py.File(path) as file:
        # A file with none of the datasets raises KeyError for the first.
        names = [name for name in _DATASETS if name in file] or [_DATASETS[0]]
        tables = [file[name] for name in names]
        binary_count = sum(map(len, tables))
        if binary_count > _MAX_BINARY_COUNT:
            raise InputError(
                f"{path} has {binary_count:,} binaries, and the limit is {_MAX_BINARY_COUNT:,}. Remove the faintest."
            )
        for table in tables:
            for start in range(0, len(table), _CHUNK_SIZE):
                chunk = table.fields(list(_FIELDS))[start : start + _CHUNK_SIZE].ravel().astype(CATALOG_DTYPE)
                if not np.isfinite(chunk.view(float)).all():
                    raise InputError(f"{table.name} in {path} has a value that is not finite. Remove that binary.")
                yield chunk


def write_catalog(path: Path, binaries: np.ndarray) -> None:
    """Write `binaries`, an array of `CATALOG_DTYPE` with shape (n,), to the HDF5 file at `path`."""
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file[_DATASETS[0]] = binaries[:, None]
        file.attrs["flexray_format_version"] = FORMAT_VERSION
    write_output_file(path, buffer.getbuffer())


def _draw_positions(count: int, rng: np.random.Generator) -> np.ndarray:
    """Return heliocentric ecliptic positions in kpc, shape (count, 3), in an exponential disk and a Gaussian bulge."""
    from astropy.coordinates import SkyCoord  # slow to import

    radii = rng.gamma(2, _DISK_SCALE_LENGTH, count)
    in_plane = radii * np.exp(2j * np.pi * rng.random(count))
    heights = rng.logistic(0, _DISK_SCALE_HEIGHT / 2, count)
    disk_positions = np.column_stack([in_plane.real, in_plane.imag, heights])
    is_in_bulge = rng.random((count, 1)) < _BULGE_FRACTION
    bulge_positions = rng.normal(0, _BULGE_STD, (count, 3))
    positions = np.where(is_in_bulge, bulge_positions, disk_positions) + np.array([_GALACTIC_CENTER_DISTANCE, 0, 0])
    galactic_axes = SkyCoord([0, 90, 0], [0, 0, 90], unit="deg", frame="galactic")
    return positions @ galactic_axes.barycentricmeanecliptic.cartesian.xyz.value.T


def generate_synthetic_galaxy(seed: int = 0) -> np.ndarray:
    """Draw a population of detached white-dwarf binaries that evolve by gravitational radiation alone.

    In a steady state, the number above frequency f is proportional to f^(-8/3). Where that exceeds
    `_MAX_BINARIES_PER_HZ`, fewer binaries are drawn, with their amplitudes raised to conserve the power.

    Parameters
    ----------
    seed : int

    Returns
    -------
    ndarray of CATALOG_DTYPE, shape (n,)
    """
    rng = np.random.default_rng(seed)
    physical_counts = -_COUNT_ABOVE_1_MHZ * np.diff((_FREQUENCY_EDGES / 1e-3) ** (-8 / 3))
    simulated_counts = np.minimum(physical_counts, _MAX_BINARIES_PER_HZ * np.diff(_FREQUENCY_EDGES))
    bands = np.repeat(np.arange(len(simulated_counts)), rng.poisson(simulated_counts))
    count = len(bands)
    frequencies = rng.uniform(_FREQUENCY_EDGES[bands], _FREQUENCY_EDGES[bands + 1])
    chirp_masses = rng.lognormal(np.log(_MEDIAN_CHIRP_MASS), _LOG_CHIRP_MASS_STD, count).clip(*_CHIRP_MASS_RANGE)
    mass_factors = (lal.MTSUN_SI * chirp_masses) ** (5 / 3)
    positions = _draw_positions(count, rng)
    distances = np.linalg.norm(positions, axis=1)
    amplitudes = 2 * mass_factors * (np.pi * frequencies) ** (2 / 3) * SPEED_OF_LIGHT / (1e3 * lal.PC_SI * distances)

    binaries = np.empty(count, CATALOG_DTYPE)
    binaries["Amplitude"] = amplitudes * np.sqrt(physical_counts / simulated_counts)[bands]
    binaries["EclipticLatitude"] = np.arcsin(positions[:, 2] / distances)
    binaries["EclipticLongitude"] = np.arctan2(positions[:, 1], positions[:, 0]) % (2 * np.pi)
    binaries["Frequency"] = frequencies
    binaries["FrequencyDerivative"] = 96 / 5 * np.pi ** (8 / 3) * mass_factors * frequencies ** (11 / 3)
    binaries["Inclination"] = np.arccos(rng.uniform(-1, 1, count))
    binaries["InitialPhase"] = rng.uniform(0, 2 * np.pi, count)
    binaries["Polarization"] = rng.uniform(0, np.pi, count)
    return binaries
