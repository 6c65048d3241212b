"""Write the sky map of a posterior as a HEALPix FITS file."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from flexray.errors import InputError
from flexray.models.priors.transform import Parameters
from flexray.results.diagnostics import get_sky_samples
from flexray.storage.files import write_atomic
from flexray.storage.migrations import FORMAT_VERSION

__all__ = ["SKY_MAP_SIGNATURE", "write_sky_map"]

SKY_MAP_SIGNATURE = rb"SIMPLE  =.*FLEXRAYV="  # ligo.skymap's default output is also named skymap.fits

_NEIGHBOR_RANK = 20  # a kernel's width is half the distance to this nearest neighbor
_KERNEL_DRAW_COUNT = 2_000_000
_MIN_NSIDE = 16
_MAX_NSIDE = 1024  # 12.6 million pixels, or a file of 50 MB


def _estimate_pixel_probabilities(sky_samples: np.ndarray) -> np.ndarray:
    """Return the probability of each pixel in nested order, by histogramming draws from the kernels."""
    import healpy

    longitudes, latitudes = sky_samples.T
    vectors = healpy.ang2vec(np.pi / 2 - latitudes, longitudes)
    distances, _ = KDTree(vectors).query(vectors, [min(_NEIGHBOR_RANK, len(vectors))])
    bandwidths = distances / 2
    # A pixel is about 1 / nside radians wide, so this resolves the median kernel.
    resolution_order = np.ceil(-np.log2(np.median(bandwidths) + 1e-9))
    nside = int(np.clip(2**resolution_order, _MIN_NSIDE, _MAX_NSIDE))
    kernel_indices = np.arange(_KERNEL_DRAW_COUNT) % len(vectors)
    noise = np.random.default_rng(0).standard_normal((_KERNEL_DRAW_COUNT, 3))
    draws = vectors[kernel_indices] + bandwidths[kernel_indices] * noise
    pixels = healpy.vec2pix(nside, *draws.T, nest=True)
    return np.bincount(pixels, minlength=healpy.nside2npix(nside)) / _KERNEL_DRAW_COUNT


def write_sky_map(path: Path, posterior: Parameters) -> None:
    """Write a kernel density estimate of the sky position.

    Each sample has a Gaussian kernel whose width is proportional to the distance to its neighbors, so that narrow
    modes are not oversmoothed.

    Parameters
    ----------
    path : Path
        The FITS file to write.
    posterior : dict of ndarray, shape (n,)
        Equal-weight samples with `ra` and `dec`, or ecliptic `longitude` and `latitude`, in radians.

    Raises
    ------
    InputError
        If healpy is not installed, or the posterior has no sky position.
    """
    try:
        import healpy
    except ImportError as error:
        raise InputError("A sky map needs healpy. Install it with `pip install healpy`.") from error
    names, sky_samples = get_sky_samples(posterior)
    if not names:
        raise InputError(
            f"Cannot write {path}: the posterior has no sky position (ra and dec, or longitude and latitude). "
            "Run the command without --sky-map."
        )
    with tempfile.TemporaryDirectory() as temporary_directory:
        temporary_path = Path(temporary_directory) / "map.fits"
        healpy.write_map(
            temporary_path,
            _estimate_pixel_probabilities(sky_samples),
            nest=True,
            dtype=np.float32,
            coord="C" if names[0] == "ra" else "E",
            column_names=["PROB"],
            column_units="pix-1",
            extra_header=[("FLEXRAYV", FORMAT_VERSION)],
        )
        write_atomic(path, temporary_path.read_bytes())
