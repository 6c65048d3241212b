"""Transformations between the barycentric frame and the constellation's, and between dates.

The constellation's z axis is normal to its plane, and its x axis points from spacecraft 1 to the center. Only the sky
position, `psi` and `coalescence_time` differ between the frames. Each parameter is an array of shape (n,).
"""

import numpy as np

from flexray.models.priors.transform import Parameters
from flexray.space.detector.constants import DAY
from flexray.space.detector.orbit import AnalyticOrbit
from flexray.space.detector.positions import compute_center_positions, compute_spacecraft_offsets
from flexray.space.detector.response import compute_propagation_directions
from flexray.space.detector.signal import Epoch, get_sky_positions

__all__ = ["map_to_epoch", "to_barycentric_frame", "to_detector_frame"]

_DELAY_ITERATIONS = 2  # each gains four digits, since the orbital speed is 1e-4 c


def _compute_detector_axes(orbit: AnalyticOrbit, times: np.ndarray) -> np.ndarray:
    """Return matrices of shape (n, 3, 3), whose rows are the constellation's axes in ecliptic coordinates."""
    offsets = compute_spacecraft_offsets(1.0, orbit, times)
    x_axes = -np.sqrt(3) * offsets[:, 0]
    z_axes = np.cross(offsets[:, 1] - offsets[:, 0], offsets[:, 2] - offsets[:, 0])
    z_axes *= 2 / np.sqrt(3)
    return np.stack([x_axes, np.cross(z_axes, x_axes), z_axes], axis=1)


def _compute_wave_frames(sky_positions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the directions of propagation, and the axes u and v. `psi` is measured from u toward v."""
    directions = compute_propagation_directions(sky_positions)
    longitudes = sky_positions[:, 0]
    u_axes = np.column_stack([np.sin(longitudes), -np.cos(longitudes), np.zeros(len(longitudes))])
    return directions, u_axes, np.cross(directions, u_axes)


def _rotate_angles(parameters: Parameters, rotations: np.ndarray) -> Parameters:
    """Return `parameters` with the sky position and `psi` transformed by `rotations`, shape (n, 3, 3)."""
    directions, u_axes, v_axes = _compute_wave_frames(get_sky_positions(parameters))
    principal_axes = u_axes * np.cos(parameters["psi"])[:, None] + v_axes * np.sin(parameters["psi"])[:, None]
    directions = np.einsum("nij,nj->ni", rotations, directions)
    principal_axes = np.einsum("nij,nj->ni", rotations, principal_axes)
    sky_angles = {
        "longitude": np.arctan2(-directions[:, 1], -directions[:, 0]) % (2 * np.pi),
        "latitude": np.arcsin(-directions[:, 2].clip(-1, 1)),
    }
    _, u_axes, v_axes = _compute_wave_frames(get_sky_positions(sky_angles))
    psi = np.arctan2(np.vecdot(principal_axes, v_axes), np.vecdot(principal_axes, u_axes)) % np.pi
    return parameters | sky_angles | {"psi": psi}


def to_detector_frame(parameters: Parameters, epoch: Epoch) -> Parameters:
    """Return barycentric `parameters` in the frame that the constellation of `epoch` has at each coalescence."""
    mission_times = epoch.reference_time + DAY * parameters["coalescence_time"]
    directions = compute_propagation_directions(get_sky_positions(parameters))
    delays = np.vecdot(directions, compute_center_positions(epoch.orbit, mission_times))
    rotated = _rotate_angles(parameters, _compute_detector_axes(epoch.orbit, mission_times))
    return rotated | {"coalescence_time": parameters["coalescence_time"] + delays / DAY}


def to_barycentric_frame(parameters: Parameters, epoch: Epoch) -> Parameters:
    """Return detector-frame `parameters` in the barycentric frame. It inverts `to_detector_frame` for `epoch`."""
    directions = compute_propagation_directions(get_sky_positions(parameters))
    orbit_radius = np.linalg.norm(compute_center_positions(epoch.orbit, 0.0))
    detector_times = DAY * parameters["coalescence_time"]
    merger_times = detector_times
    for _ in range(_DELAY_ITERATIONS):
        # In the constellation's frame, the direction from the Sun rotates about the z axis once a year.
        centers = compute_center_positions(epoch.orbit, epoch.reference_time + merger_times)
        azimuths = np.arctan2(centers[:, 1], centers[:, 0]) - epoch.orbit.initial_rotation
        heights = np.full(len(azimuths), -np.sqrt(3) / 2)
        from_sun = np.column_stack([np.cos(azimuths) / 2, np.sin(azimuths) / 2, heights])
        merger_times = detector_times - orbit_radius * np.vecdot(directions, from_sun)
    rotations = _compute_detector_axes(epoch.orbit, epoch.reference_time + merger_times).mT
    return _rotate_angles(parameters, rotations) | {"coalescence_time": merger_times / DAY}


def map_to_epoch(parameters: Parameters, source_epoch: Epoch, target_epoch: Epoch) -> Parameters:
    """Return the binaries that make, at one epoch, the signals that `parameters` make at another.

    These are steps 2 and 3 of the mapping of Du et al. (2024). Step 1 refers the data's phases to their own reference
    time, as all of flexray's are. The mapping is approximate: it ignores the orbital motion during the signal.

    Parameters
    ----------
    parameters : dict of ndarray, shape (n,)
        Barycentric, at `source_epoch`.
    source_epoch, target_epoch : Epoch

    Returns
    -------
    dict of ndarray, shape (n,)
        Barycentric, at `target_epoch`.
    """
    return to_barycentric_frame(to_detector_frame(parameters, source_epoch), target_epoch)
