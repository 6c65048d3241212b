"""Convert a case to the input of `drivers/cogwheel_analysis.py`, and its output to bilby's parameters."""

from pathlib import Path

import numpy as np

from benchmarks.drivers.python_interface import build_flexray_likelihood
from flexray.ground.config import GroundCase
from flexray.sampler.weights import compute_ess, resample
from flexray.workflows.cases import read_case

_MAX_SPIN = 0.99  # the limit of the cases' prior
_SAMPLE_COUNT = 20_000


def write_event(event_path: Path, case_path: Path) -> None:
    """Write the strain, the whitening filters and the trigger of the case at `case_path` to the file `event_path`."""
    case = read_case(case_path)
    assert isinstance(case, GroundCase)
    likelihood, _ = build_flexray_likelihood(case_path)
    detectors = likelihood.interferometers
    np.savez(
        event_path,
        approximant=case.waveform.approximant,
        detectors="".join(detector.name[0] for detector in detectors),
        frequencies=detectors.frequency_array,
        strain=[detector.frequency_domain_strain for detector in detectors],
        whitening=[detector.frequency_mask / detector.amplitude_spectral_density_array for detector in detectors],
        trigger_time=case.data.trigger_time,
        trigger_offset=case.data.trigger_time - case.data.start_time,
    )


def read_precessing_samples(samples_path: Path) -> tuple[dict[str, np.ndarray], float]:
    """Read cogwheel's weighted samples from `samples_path`, and reweight them to the cases' prior.

    Returns
    -------
    samples : dict of ndarray, shape (20000,)
        Equal-weight samples of twelve parameters, under bilby's names.
    effective_samples : float
        The effective sample size after reweighting.
    """
    columns = np.load(samples_path)
    mass_ratio = columns["m2"] / columns["m1"]
    in_plane_spin_1 = columns["s1x_n"] + 1j * columns["s1y_n"]
    in_plane_spin_2 = columns["s2x_n"] + 1j * columns["s2y_n"]
    samples = {
        "ra": columns["ra"],
        "dec": columns["dec"],
        "iota": columns["iota"],
        "chirp_mass": columns["m1"] * mass_ratio**0.6 / (1 + mass_ratio) ** 0.2,
        "mass_ratio": mass_ratio,
        "luminosity_distance": columns["d_luminosity"],
        "psi": columns["psi"] % np.pi,
        "phi_12": np.angle(in_plane_spin_2 / in_plane_spin_1) % (2 * np.pi),
    }
    for body in (1, 2):
        magnitude = np.linalg.norm([columns[f"s{body}{axis}"] for axis in ("x_n", "y_n", "z")], axis=0)
        samples[f"a_{body}"] = magnitude
        samples[f"tilt_{body}"] = np.arccos(columns[f"s{body}z"] / magnitude)

    # cogwheel's prior is uniform in the component masses, and the cases' prior is uniform in the mass ratio.
    weights = columns["weights"] * mass_ratio**1.2 / (1 + mass_ratio) ** 0.4
    is_in_prior = np.maximum(samples["a_1"], samples["a_2"]) < _MAX_SPIN
    with np.errstate(divide="ignore"):
        log_weights = np.log(np.where(is_in_prior, weights, 0))
    indices = resample(log_weights, _SAMPLE_COUNT, np.random.default_rng(0))
    return {name: column[indices] for name, column in samples.items()}, compute_ess(log_weights)
