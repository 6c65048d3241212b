"""The frequency-domain response of first-generation TDI A and E to each circular polarization.

The response is of leading order: at each frequency, the constellation is held where it is when that frequency passes.
Lengths are in light seconds, and times in s from the mission's start. A sky position is an ecliptic (longitude,
latitude) in radians. Polarizations are ordered (right-handed, left-handed), and channels (A, E).
"""

import numpy as np

from flexray.compilation import compiled, inlined
from flexray.space.detector.constants import YEAR
from flexray.space.detector.orbit import AnalyticOrbit
from flexray.space.detector.positions import ORBIT_RADIUS, Phasors, Vector, compute_spacecraft_phasors, compute_triangle

__all__ = ["compute_propagation_directions", "compute_response_products", "compute_responses"]

type _WaveFrame = tuple[Vector, Vector, Vector]

_MIN_DENOMINATOR = 1e-14  # avoids 0 / 0 for a wave that travels along an arm


def compute_propagation_directions(sky_positions: np.ndarray) -> np.ndarray:
    """Return the unit vectors, shape (n, 3), along which waves from `sky_positions`, shape (n, 2), travel."""
    longitude, latitude = sky_positions.T
    return -np.stack([np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)], -1)


@inlined
def _dot(first: Vector, second: Vector) -> float:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@inlined
def _compute_wave_frame(longitude: float, latitude: float) -> _WaveFrame:
    """Return the direction of propagation k, and the transverse axes u and v."""
    cos_longitude = np.cos(longitude)
    sin_longitude = np.sin(longitude)
    cos_latitude = np.cos(latitude)
    sin_latitude = np.sin(latitude)
    return (
        (-cos_latitude * cos_longitude, -cos_latitude * sin_longitude, -sin_latitude),
        (sin_longitude, -cos_longitude, 0.0),
        (-sin_latitude * cos_longitude, -sin_latitude * sin_longitude, cos_latitude),
    )


@inlined
def _compute_delay_phasor(phase: float) -> complex:
    """Return exp(-i phase)."""
    return complex(np.cos(phase), -np.sin(phase))


@inlined
def _compute_arm_response(
    wave_frame: _WaveFrame,
    offsets: tuple[Vector, Vector],
    wave_phasors: tuple[complex, complex],
    arm_length: float,
    arm_delay: complex,
) -> tuple[complex, complex, complex]:
    """Return the round trips that end at an arm's first and second spacecraft, and its left-handed antenna pattern.

    `offsets` and `wave_phasors` are the position and the wave's phase at both spacecraft. For a link along the unit
    vector n, the transfer function is (arm_delay × sender's phasor - receiver's phasor) / (2 (1 - k·n)). The antenna
    pattern is (u·n + i v·n)².
    """
    first, second = offsets
    first_phasor, second_phasor = wave_phasors
    inverse_length = 1 / arm_length
    arm_direction = (
        (first[0] - second[0]) * inverse_length,
        (first[1] - second[1]) * inverse_length,
        (first[2] - second[2]) * inverse_length,
    )
    alignment = _dot(wave_frame[0], arm_direction)
    to_first = (arm_delay * second_phasor - first_phasor) * (0.5 / max(1 - alignment, _MIN_DENOMINATOR))
    to_second = (arm_delay * first_phasor - second_phasor) * (0.5 / max(1 + alignment, _MIN_DENOMINATOR))
    transverse = complex(_dot(wave_frame[1], arm_direction), _dot(wave_frame[2], arm_direction))
    return to_first + arm_delay * to_second, to_second + arm_delay * to_first, transverse * transverse


@inlined
def _compute_tdi_response(
    wave_frame: _WaveFrame,
    arm_length: float,
    orbit: AnalyticOrbit,
    spacecraft_phasors: Phasors,
    origin: np.ndarray,
    frequency: float,
    time: float,
    arm_delay: complex,
) -> tuple[complex, complex, complex, complex]:
    """Return A and E for the right-handed polarization, and then for the left-handed.

    `arm_delay` is exp(-2 pi i f L). From the Michelson variables, A = (Z - X) / √2 and E = (X - 2Y + Z) / √6.
    """
    direction = wave_frame[0]
    angular_frequency = 2 * np.pi * frequency
    origin_delay = _dot(direction, (origin[0], origin[1], origin[2]))
    alpha = 2 * np.pi / YEAR * (time - origin_delay) + orbit.initial_longitude
    cos_alpha = np.cos(alpha)
    sin_alpha = np.sin(alpha)
    offset_1, offset_2, offset_3 = compute_triangle(arm_length, spacecraft_phasors, cos_alpha, sin_alpha)
    center_delay = ORBIT_RADIUS * (direction[0] * cos_alpha + direction[1] * sin_alpha) - origin_delay
    phasor_1 = _compute_delay_phasor(angular_frequency * (center_delay + _dot(direction, offset_1)))
    phasor_2 = _compute_delay_phasor(angular_frequency * (center_delay + _dot(direction, offset_2)))
    phasor_3 = _compute_delay_phasor(angular_frequency * (center_delay + _dot(direction, offset_3)))

    # trip_ij is the round trip from spacecraft i to j and back. left_ij and right_ij are the arm's antenna patterns.
    trip_12, trip_21, left_12 = _compute_arm_response(
        wave_frame, (offset_1, offset_2), (phasor_1, phasor_2), arm_length, arm_delay
    )
    trip_23, trip_32, left_23 = _compute_arm_response(
        wave_frame, (offset_2, offset_3), (phasor_2, phasor_3), arm_length, arm_delay
    )
    trip_13, trip_31, left_13 = _compute_arm_response(
        wave_frame, (offset_1, offset_3), (phasor_1, phasor_3), arm_length, arm_delay
    )
    right_12 = left_12.conjugate()
    right_23 = left_23.conjugate()
    right_13 = left_13.conjugate()

    # a_ij and e_ij are the coefficients of arm ij's antenna pattern in A and E.
    a_13 = trip_13 + trip_31
    e_12 = trip_12 + 2 * trip_21
    e_23 = 2 * trip_23 + trip_32
    e_13 = trip_13 - trip_31
    gain_a = (1 - arm_delay * arm_delay) * 0.5**0.5
    gain_e = (1 - arm_delay * arm_delay) * (1 / 6) ** 0.5
    return (
        gain_a * (trip_12 * right_12 + trip_32 * right_23 - a_13 * right_13),
        gain_e * (e_23 * right_23 + e_13 * right_13 - e_12 * right_12),
        gain_a * (trip_12 * left_12 + trip_32 * left_23 - a_13 * left_13),
        gain_e * (e_23 * left_23 + e_13 * left_13 - e_12 * left_12),
    )


@compiled
def compute_responses(
    arm_length: float,
    orbit: AnalyticOrbit,
    origin: np.ndarray,
    sky_positions: np.ndarray,
    frequencies: np.ndarray,
    times: np.ndarray,
) -> np.ndarray:
    """Return the transfer functions from each circular polarization to A and E.

    Parameters
    ----------
    arm_length : float
        In light seconds.
    orbit : AnalyticOrbit
    origin : ndarray, shape (3,)
        The barycentric position at which the wave's phase is defined.
    sky_positions : ndarray, shape (n, 2)
    frequencies : ndarray, shape (n, m)
        In Hz.
    times : ndarray, shape (n, m)
        When each frequency passes `origin`.

    Returns
    -------
    ndarray of complex, shape (n, 2, 2, m)
        By source, polarization, channel and frequency.
    """
    responses = np.empty((len(sky_positions), 2, 2, frequencies.shape[1]), np.complex128)
    phasors = compute_spacecraft_phasors(orbit)
    for source in range(len(sky_positions)):
        wave_frame = _compute_wave_frame(sky_positions[source, 0], sky_positions[source, 1])
        for node in range(frequencies.shape[1]):
            frequency = frequencies[source, node]
            arm_delay = _compute_delay_phasor(2 * np.pi * frequency * arm_length)
            response = _compute_tdi_response(
                wave_frame, arm_length, orbit, phasors, origin, frequency, times[source, node], arm_delay
            )
            for index in range(4):
                responses[source, index // 2, index % 2, node] = response[index]
    return responses


@compiled
def compute_response_products(
    arm_length: float,
    orbit: AnalyticOrbit,
    origin: np.ndarray,
    sky_positions: np.ndarray,
    frequencies: np.ndarray,
    times: np.ndarray,
    waveforms: np.ndarray,
    whitening_matrices: np.ndarray,
    vectors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return inner products of h_p, the whitened signal that polarization p makes with unit amplitude.

    The inner product <a|b> is the sum of conj(a) b over frequencies and channels.

    Parameters
    ----------
    arm_length, orbit, origin, sky_positions
        As in `compute_responses`, for n sources.
    frequencies : ndarray, shape (m,)
        In Hz.
    times : ndarray, shape (n, m) or (1, m)
        When each frequency passes `origin`. A single row applies to all sources.
    waveforms : ndarray of complex, with the shape of `times`
        The strain at `origin`.
    whitening_matrices : ndarray of complex, shape (m, 2, 2)
    vectors : ndarray of complex, shape (m, 2, k)
        Whitened, by frequency, channel and vector.

    Returns
    -------
    gram_matrices : ndarray of complex, shape (n, 2, 2)
        <h_p|h_q>.
    products : ndarray of complex, shape (n, 2, k)
        <h_p|vector>.
    """
    gram_matrices = np.zeros((len(sky_positions), 2, 2), np.complex128)
    products = np.zeros((len(sky_positions), 2, vectors.shape[2]), np.complex128)
    arm_delays = np.exp(-2j * np.pi * arm_length * frequencies)
    phasors = compute_spacecraft_phasors(orbit)
    for source in range(len(sky_positions)):
        wave_frame = _compute_wave_frame(sky_positions[source, 0], sky_positions[source, 1])
        row = min(source, len(waveforms) - 1)
        for node in range(len(frequencies)):
            right_a, right_e, left_a, left_e = _compute_tdi_response(
                wave_frame, arm_length, orbit, phasors, origin, frequencies[node], times[row, node], arm_delays[node]
            )
            for channel in range(2):
                weight_a = whitening_matrices[node, channel, 0]
                weight_e = whitening_matrices[node, channel, 1]
                conj_right = (waveforms[row, node] * (weight_a * right_a + weight_e * right_e)).conjugate()
                conj_left = (waveforms[row, node] * (weight_a * left_a + weight_e * left_e)).conjugate()
                gram_matrices[source, 0, 0] += conj_right.real**2 + conj_right.imag**2
                gram_matrices[source, 1, 1] += conj_left.real**2 + conj_left.imag**2
                gram_matrices[source, 0, 1] += conj_right * conj_left.conjugate()
                for index in range(vectors.shape[2]):
                    products[source, 0, index] += conj_right * vectors[node, channel, index]
                    products[source, 1, index] += conj_left * vectors[node, channel, index]
        gram_matrices[source, 1, 0] = gram_matrices[source, 0, 1].conjugate()
    return gram_matrices, products
