"""Cases, binaries and data files that several tests of `flexray.space` use."""

import tomllib
from dataclasses import replace

import h5py
import numpy as np

from flexray.models.priors.transform import PriorTransform
from flexray.space.data.io import write_observation
from flexray.space.data.simulation import simulate_observation
from flexray.space.detector.constants import DAY, FREQUENCIES, YEAR
from flexray.space.detector.constellation import DETECTORS
from flexray.space.detector.orbit import DEFAULT_ORBIT, AnalyticOrbit
from flexray.space.detector.signal import Epoch
from flexray.space.priors import build_default_priors
from flexray.workflows.cases import parse_case
from tests.helpers import EXAMPLES, SHARED, merge_tables

TAIJI = DETECTORS["Taiji"]
PARAMETER_NAMES = list(build_default_priors())
CHALLENGE_ORBIT = AnalyticOrbit(initial_longitude=1.4, initial_rotation=-1.74)
ROTATED_ORBITS = [CHALLENGE_ORBIT, AnalyticOrbit(-2.5, 0.0), AnalyticOrbit(0.0, 4.0)]
ALL_ORBITS = [DEFAULT_ORBIT, *ROTATED_ORBITS]
# The test event of Du et al. (2024), Table 2, without noise.
CASE_TABLE = merge_tables(
    tomllib.loads((EXAMPLES / "taiji.toml").read_text()),
    {
        "data": {"galaxy": None, "confusion_years": 0},
        "injection": {"noise": "zero"},
        "sampler": {"effective_samples": 2000, "seed": 1},
    },
)


def build_case(**changes):
    return parse_case(merge_tables(CASE_TABLE, changes), EXAMPLES, "taiji")


def build_file_case(path, **data_entries):
    return build_case(data={"file": str(path)} | data_entries, injection=None)


def build_epoch(orbit, reference_time):
    return Epoch(replace(TAIJI, orbit=orbit), reference_time)


def draw_binaries(count):
    return PriorTransform(build_default_priors()).to_physical(np.random.default_rng(1).random((count, 11)))


def compute_snr(spectra):
    return np.sqrt(4 / DAY * (np.abs(spectra) ** 2 / TAIJI.compute_psd(FREQUENCIES)).sum(axis=(-2, -1)))


def compute_time_offset(orbit):
    """`orbit` at time t is the default orbit at t + offset, rotated about the ecliptic pole by initial_rotation."""
    return (orbit.initial_longitude - orbit.initial_rotation) / (2 * np.pi) * YEAR


def read_lisabeta_reference(orbit, row):
    """Return lisabeta's arrays, and the parameters and epoch that reproduce its binary `row` on `orbit`."""
    reference = np.load(SHARED / "data/taiji/response.npz")
    *values, time = reference["parameters"][row]
    parameters = {name: np.array([value]) for name, value in zip(PARAMETER_NAMES, values, strict=True)}
    parameters["coalescence_time"] /= DAY
    parameters["longitude"] += orbit.initial_rotation
    return reference, parameters, build_epoch(orbit, time - compute_time_offset(orbit))


def write_data_file(path, orbit, attributes=None):
    """Write the test event on `orbit`. `attributes`, if given, replace all those that `write_observation` stores."""
    write_observation(path, simulate_observation(build_case(data=orbit.to_entries())), as_time_series=False)
    if attributes is not None:
        with h5py.File(path, "r+") as file:
            file.attrs.clear()
            file.attrs.update(attributes)
    return path


def write_long_time_series(path, *, add_noise):
    """Write days 15 to 31, sampled every 10 s. The test event's inspiral starts within them, so it does not wrap."""
    start_time = 15 * DAY
    interval = 10.0
    sample_count = 16 * 8640
    observation = simulate_observation(build_case())
    parameters = {name: np.array([value]) for name, value in observation.injection_parameters.items()}
    frequencies = np.fft.rfftfreq(sample_count, interval)
    band = (frequencies > 1.5e-4) & (frequencies < 0.045)
    onset = np.clip((frequencies[band] - 2.3e-4) / 5e-5, 0, 1)
    spectra = np.zeros((2, len(frequencies)), complex)
    spectra[:, band] = observation.epoch.compute_signals(parameters, frequencies[band])[0] * onset
    if add_noise:
        white_noise = np.random.default_rng(1).standard_normal((2, band.sum(), 2)) @ [1, 1j]
        spectra[:, band] += white_noise * np.sqrt(4 * DAY * TAIJI.compute_psd(frequencies[band]))
    with h5py.File(path, "w") as file:
        file.attrs.update(observation.epoch.orbit.to_entries())
        file["time"] = start_time + interval * np.arange(sample_count)
        file["A"], file["E"] = np.fft.irfft(spectra * np.exp(-2j * np.pi * frequencies * start_time)) / interval
    return path
