"""Confusion noise from a catalog of Galactic binaries."""

import h5py
import numpy as np
import pytest

from flexray.space.data.catalog import CATALOG_DTYPE, generate_synthetic_galaxy, read_catalog, write_catalog
from flexray.space.data.foreground import Foreground
from flexray.space.data.observation import to_spectra
from flexray.space.detector.constants import DAY, FREQUENCIES, SPEED_OF_LIGHT, YEAR
from flexray.space.detector.orbit import DEFAULT_ORBIT
from flexray.space.detector.positions import compute_center_positions, compute_spacecraft_offsets
from tests.space.helpers import ROTATED_ORBITS, TAIJI, build_epoch, compute_time_offset

LATITUDE = 0.4
LONGITUDE = 2.0
INCLINATION = 1.0
INITIAL_PHASE = 0.3
PSI = 0.7


def build_binary(frequency, amplitude, longitude=LONGITUDE, initial_phase=INITIAL_PHASE):
    row = amplitude, LATITUDE, longitude, frequency, 0, INCLINATION, initial_phase, PSI
    return np.array([row], CATALOG_DTYPE)


def compute_time_domain_a(frequency, amplitude, reference_time):
    """Return TDI A from delayed single-link responses, with the spacecraft fixed at the segment's middle."""
    arm_length = TAIJI.arm_length / SPEED_OF_LIGHT
    times = reference_time - 0.9 * DAY + 15 * np.arange(5760)
    middle_time = reference_time - 0.4 * DAY
    (offsets,) = compute_spacecraft_offsets(arm_length, TAIJI.orbit, np.array([middle_time]))
    positions = offsets + compute_center_positions(TAIJI.orbit, middle_time)
    direction = -np.array(
        [np.cos(LATITUDE) * np.cos(LONGITUDE), np.cos(LATITUDE) * np.sin(LONGITUDE), np.sin(LATITUDE)]
    )
    u_axis = np.array([np.sin(LONGITUDE), -np.cos(LONGITUDE), 0])
    p_axis = u_axis * np.cos(PSI) + np.cross(direction, u_axis) * np.sin(PSI)
    q_axis = np.cross(direction, p_axis)

    def compute_projected_strain(link_direction, barycentric_times):
        p = link_direction @ p_axis
        q = link_direction @ q_axis
        phases = 2 * np.pi * frequency * barycentric_times - INITIAL_PHASE
        h_plus = amplitude * (1 + np.cos(INCLINATION) ** 2) * np.cos(phases)
        h_cross = amplitude * 2 * np.cos(INCLINATION) * np.sin(phases)
        return h_plus * (p * p - q * q) + h_cross * 2 * p * q

    def compute_link(receiver, sender, delay_count):
        link_direction = (positions[receiver] - positions[sender]) / arm_length
        reception_times = times - delay_count * arm_length
        sent = compute_projected_strain(link_direction, reception_times - arm_length - direction @ positions[sender])
        received = compute_projected_strain(link_direction, reception_times - direction @ positions[receiver])
        return (sent - received) / (2 * (1 - direction @ link_direction))

    def compute_round_trip(start, end, delay_count):
        return compute_link(start, end, delay_count) + compute_link(end, start, delay_count + 1)

    def compute_michelson(i, j, k):
        undelayed = compute_round_trip(i, k, 0) - compute_round_trip(i, j, 0)
        delayed = compute_round_trip(i, k, 2) - compute_round_trip(i, j, 2)
        return undelayed - delayed

    return (compute_michelson(2, 0, 1) - compute_michelson(0, 1, 2)) / np.sqrt(2)


def test_single_binary_matches_the_time_domain_response():
    frequency = 1385 / (16 * DAY)  # near 1 mHz, on the grid to which the foreground rounds frequencies
    foreground = Foreground(lambda: [build_binary(frequency, 1e-25)], TAIJI, years=1)
    actual = foreground.compute_time_series([100 * DAY])[0, 0]
    expected = compute_time_domain_a(frequency, 1e-25, 100 * DAY)
    assert np.abs(actual - expected).max() < 1e-4 * np.abs(expected).max()


@pytest.mark.parametrize("orbit", ROTATED_ORBITS)
def test_foreground_follows_the_orbit(orbit):
    frequency = 2e-3
    offset = compute_time_offset(orbit)

    def compute_series(epoch, longitude, initial_phase):
        binary = build_binary(frequency, 1e-25, longitude, initial_phase)
        return Foreground(lambda: [binary], epoch.constellation, years=1).compute_time_series([epoch.reference_time])

    expected = compute_series(build_epoch(DEFAULT_ORBIT, offset), LONGITUDE, 2 * np.pi * frequency * offset)
    actual = compute_series(build_epoch(orbit, 0.0), LONGITUDE + orbit.initial_rotation, 0.0)
    assert np.abs(actual - expected).max() < 1e-6 * np.abs(expected).max()


def write_challenge_catalog(path, binaries):
    """Write two datasets with a name field, another field order and some float32, as the Data Challenge does."""
    fields = [(name, "f4" if name.startswith("Ecliptic") else "f8") for name in reversed(CATALOG_DTYPE.names)]
    table = np.zeros((len(binaries), 1), [("Name", "S8"), *fields])
    for name in CATALOG_DTYPE.names:
        table[name][:, 0] = binaries[name]
    with h5py.File(path, "w") as file:
        file["sky/dgb/cat"] = table[:2]
        file["sky/igb/cat"] = table[2:]


def test_binaries_above_snr_7_are_removed(tmp_path):
    faint_foreground = Foreground(lambda: [build_binary(5e-3, 1e-26)], TAIJI, years=1)
    faint_series = faint_foreground.compute_time_series(list(np.arange(12) * YEAR / 12))
    mean_square = np.square(faint_series).mean(axis=(0, 2)).sum()
    faint_snr = np.sqrt(2 * YEAR * mean_square / TAIJI.compute_psd(np.array(5e-3)))
    binaries = [build_binary(5e-3 + 1e-6 * index, 1e-26 * snr / faint_snr) for index, snr in enumerate((6, 8, 500))]
    write_challenge_catalog(tmp_path / "galaxy.h5", np.concatenate(binaries))

    foreground = Foreground(lambda: read_catalog(tmp_path / "galaxy.h5"), TAIJI, years=1)
    assert foreground.is_resolved.tolist() == [False, True, True]
    actual = foreground.compute_time_series([0.0])
    assert actual == pytest.approx(faint_series[:1] * 6 / faint_snr, rel=0, abs=1e-3 * np.abs(actual).max())


def test_synthetic_galaxy_matches_the_fitted_psd_and_varies_over_the_year(tmp_path):
    write_catalog(tmp_path / "galaxy.h5", generate_synthetic_galaxy())
    foreground = Foreground(lambda: read_catalog(tmp_path / "galaxy.h5"), TAIJI, years=1)
    band = (FREQUENCIES > 7e-4) & (FREQUENCIES < 2e-3)
    fitted_psd = TAIJI.compute_psd(FREQUENCIES, confusion_years=1) - TAIJI.compute_psd(FREQUENCIES)
    spectra = to_spectra(foreground.compute_time_series(list(np.arange(8) * YEAR / 8)), apply_taper=False)
    relative_powers = (2 / DAY * np.abs(spectra[..., band]) ** 2 / fitted_psd[band]).mean(axis=(1, 2))
    assert 0.7 < relative_powers.mean() < 1.4
    assert relative_powers.max() > 2 * relative_powers.min()
