"""The signal that a binary's 11 parameters make in TDI A and E."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from flexray.models.polarization import compute_circular_amplitudes
from flexray.space.detector.constants import DAY, SPEED_OF_LIGHT
from flexray.space.detector.constellation import Constellation
from flexray.space.detector.orbit import AnalyticOrbit
from flexray.space.detector.positions import compute_center_positions
from flexray.space.detector.response import compute_propagation_directions, compute_response_products, compute_responses
from flexray.space.detector.waveform import compute_waveforms_and_times, to_intrinsic_parameters

__all__ = ["Epoch", "get_sky_positions"]


def get_sky_positions(parameters: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the longitudes and latitudes in `parameters` as an array of shape (n, 2)."""
    return np.column_stack([parameters["longitude"], parameters["latitude"]])


@dataclass(frozen=True)
class Epoch:
    """A constellation at a reference time, which is the zero of all other times and phases.

    A binary's arrival time is when its peak passes `center_position`, in s after the reference time. Its
    `coalescence_time` is when the peak passes the barycenter, in days after the reference time.

    Attributes
    ----------
    constellation : Constellation
    reference_time : float
        In s from the mission's start.
    """

    constellation: Constellation
    reference_time: float

    @property
    def light_travel_time(self) -> float:
        """The arm length in light seconds."""
        return self.constellation.arm_length / SPEED_OF_LIGHT

    @property
    def orbit(self) -> AnalyticOrbit:
        """The orbit of the constellation."""
        return self.constellation.orbit

    @property
    def center_position(self) -> np.ndarray:
        """The barycentric position of the center at the reference time, in light seconds, with shape (3,)."""
        return compute_center_positions(self.orbit, self.reference_time)

    def compute_delays(self, sky_positions: np.ndarray) -> np.ndarray:
        """Return the delays in s from the barycenter to `center_position`, for `sky_positions` of shape (n, 2)."""
        return compute_propagation_directions(sky_positions) @ self.center_position

    def compute_signals(self, parameters: Mapping[str, np.ndarray], frequencies: np.ndarray) -> np.ndarray:
        """Return the signals of n binaries.

        Parameters
        ----------
        parameters : mapping of ndarray, shape (n,)
            The 11 parameters, in the units of docs/taiji.md.
        frequencies : ndarray, shape (m,)
            In Hz.

        Returns
        -------
        ndarray of complex, shape (n, 2, m)
            A and E, in fractional frequency per Hz.
        """
        waveforms, emission_times = compute_waveforms_and_times(to_intrinsic_parameters(parameters), frequencies)
        merger_times = DAY * parameters["coalescence_time"][:, None]
        sky_positions = get_sky_positions(parameters)
        amplitudes = np.stack(
            compute_circular_amplitudes(np.cos(parameters["inclination"]), parameters["psi"]), axis=-1
        )
        amplitudes *= (np.exp(-2j * parameters["coalescence_phase"]) / parameters["luminosity_distance"])[:, None]
        responses = compute_responses(
            arm_length=self.light_travel_time,
            orbit=self.orbit,
            origin=np.zeros(3),
            sky_positions=sky_positions,
            frequencies=np.tile(frequencies, (len(sky_positions), 1)),
            times=self.reference_time + merger_times + emission_times,
        )
        waveforms = waveforms * np.exp(-2j * np.pi * frequencies * merger_times)
        return np.einsum("np,npcf->ncf", amplitudes, responses) * waveforms[:, None]

    def compute_inner_products(
        self,
        *,
        sky_positions: np.ndarray,
        frequencies: np.ndarray,
        waveforms: np.ndarray,
        emission_times: np.ndarray,
        arrival_times: np.ndarray,
        whitening_matrices: np.ndarray,
        vectors: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the inner products of each whitened polarization with the other and with `vectors`.

        Parameters
        ----------
        sky_positions, frequencies, whitening_matrices, vectors
            As in `compute_response_products`, for n sources, m frequencies and k vectors.
        waveforms, emission_times : ndarray, shape (n, m) or (1, m)
            From `compute_waveforms_and_times`.
        arrival_times : ndarray, shape (n,) or (1,)
            In s.

        Returns
        -------
        gram_matrices : ndarray of complex, shape (n, 2, 2)
        products : ndarray of complex, shape (n, 2, k)
        """
        waveforms = waveforms * np.exp(-2j * np.pi * frequencies * arrival_times[:, None])
        # numba would compile the function again for each memory layout.
        return compute_response_products(
            arm_length=self.light_travel_time,
            orbit=self.orbit,
            origin=self.center_position,
            sky_positions=np.ascontiguousarray(sky_positions),
            frequencies=np.ascontiguousarray(frequencies),
            times=np.ascontiguousarray(self.reference_time + arrival_times[:, None] + emission_times),
            waveforms=np.ascontiguousarray(waveforms),
            whitening_matrices=np.ascontiguousarray(whitening_matrices),
            vectors=np.ascontiguousarray(vectors),
        )
