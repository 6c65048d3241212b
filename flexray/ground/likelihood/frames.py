"""bilby's reference frames: an equatorial or detector-based sky position, and a geocenter or detector time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from bilby.core.prior import Cosine, PriorDict, Sine, Uniform
from bilby.gw import GravitationalWaveTransient
from bilby.gw.utils import zenith_azimuth_to_theta_phi
from bilby_cython.time import greenwich_mean_sidereal_time
from scipy.constants import speed_of_light

from flexray.ground.errors import NotSeparableError
from flexray.models.priors.transform import Parameters, copy_priors

__all__ = ["ANGLE_TOLERANCE", "ReferenceFrame", "compute_sidereal_time", "has_isotropic_prior"]

ANGLE_TOLERANCE = 1e-4  # radians; accepts limits such as 6.2832


def _to_unit_vectors(polar: np.ndarray, azimuth: np.ndarray) -> np.ndarray:
    """Return vectors of shape (3, n)."""
    return np.array([np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)])


def _to_spherical_angles(unit_vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Invert `_to_unit_vectors`."""
    x, y, z = unit_vectors
    return np.arccos(z.clip(-1, 1)), np.arctan2(y, x) % (2 * np.pi)


def compute_sidereal_time(gps_times: np.ndarray | float) -> np.ndarray:
    """Return Greenwich mean sidereal time at `gps_times`, in radians from 0 to 2 pi."""
    return np.vectorize(greenwich_mean_sidereal_time, otypes=[float])(gps_times) % (2 * np.pi)


def has_isotropic_prior(priors: PriorDict, polar_name: str, azimuth_name: str) -> bool:
    """Return whether `priors` is uniform over the whole sky in the angles `polar_name` and `azimuth_name`."""
    if type(priors.get(polar_name)) not in (Sine, Cosine) or type(priors.get(azimuth_name)) is not Uniform:
        return False
    widths = [priors[polar_name].width, priors[azimuth_name].width]
    return bool(np.allclose(widths, [np.pi, 2 * np.pi], atol=ANGLE_TOLERANCE))


@dataclass(frozen=True)
class ReferenceFrame:
    """The frame in which a prior gives sky position and time.

    Attributes
    ----------
    time_name : str
        The time parameter, such as "geocent_time" or "H1_time".
    origin : ndarray, shape (3,)
        The Earth-fixed position at which that time is defined, in light seconds.
    rotation : ndarray, shape (3, 3), or None
        Rotates from the frame of `zenith` and `azimuth` to the Earth-fixed frame. None for `ra` and `dec`.
    """

    time_name: str
    origin: np.ndarray
    rotation: np.ndarray | None

    @classmethod
    def from_likelihood(cls, likelihood: GravitationalWaveTransient, priors: PriorDict) -> Self:
        """Return the frame of `likelihood`. As in bilby, the default applies where `priors` lacks its parameters."""
        time_name = f"{likelihood.time_reference}_time"
        origin = np.zeros(3)
        if time_name not in priors:
            time_name = "geocent_time"
        elif likelihood.reference_ifo is not None:
            origin = likelihood.reference_ifo.vertex / speed_of_light
        rotation = None
        if likelihood.reference_frame != "sky" and "zenith" in priors:
            axes = [(np.pi / 2, 0.0), (np.pi / 2, np.pi / 2), (0.0, 0.0)]  # x, y and z, as (zenith, azimuth)
            rotated_axes = [zenith_azimuth_to_theta_phi(*axis, likelihood.reference_frame) for axis in axes]
            rotation = _to_unit_vectors(*np.transpose(rotated_axes))
        return cls(time_name=time_name, origin=origin, rotation=rotation)

    def to_equatorial_priors(self, priors: PriorDict) -> PriorDict:
        """Return `priors` with the sky position in `ra` and `dec`, or raise `NotSeparableError` if that is inexact."""
        if self.rotation is None:
            return priors
        if not has_isotropic_prior(priors, "zenith", "azimuth"):
            raise NotSeparableError("the prior on zenith and azimuth is not isotropic")
        equatorial_priors = copy_priors(priors)
        del equatorial_priors["zenith"], equatorial_priors["azimuth"]
        equatorial_priors.update(ra=Uniform(0, 2 * np.pi, "ra", boundary="periodic"), dec=Cosine(name="dec"))
        return equatorial_priors

    def add_sky_parameters(self, samples: Parameters) -> Parameters:
        """Give the sky position and time both in this frame and in bilby's default frame.

        Parameters
        ----------
        samples : dict of ndarray, shape (n,)
            Has `time_name`, and either `ra` and `dec` or `zenith` and `azimuth`.

        Returns
        -------
        dict of ndarray, shape (n,)
            A copy with `ra`, `dec`, `geocent_time` and, for a detector-based frame, `zenith` and `azimuth`.
        """
        samples = dict(samples)
        times = samples[self.time_name]
        sidereal_times = compute_sidereal_time(times)
        if "ra" in samples:
            directions = _to_unit_vectors(np.pi / 2 - samples["dec"], samples["ra"] - sidereal_times)
            if self.rotation is not None:
                samples["zenith"], samples["azimuth"] = _to_spherical_angles(self.rotation.T @ directions)
        else:
            directions = self.rotation @ _to_unit_vectors(samples["zenith"], samples["azimuth"])
            colatitudes, longitudes = _to_spherical_angles(directions)
            samples["ra"] = (longitudes + sidereal_times) % (2 * np.pi)
            samples["dec"] = np.pi / 2 - colatitudes
        samples["geocent_time"] = times + self.origin @ directions
        return samples
