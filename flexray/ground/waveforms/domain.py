"""The requirements of surrogate and reduced-order models: their data files, and a prior within their domain."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import lal
import numpy as np
from bilby.gw import WaveformGenerator, conversion

from flexray.errors import InputError
from flexray.ground.waveforms.approximants import Approximant, Mode, get_approximant
from flexray.ground.waveforms.chirp_time import compute_chirp_time
from flexray.ground.waveforms.sources import BILBY_DEFAULT_FREQUENCIES
from flexray.models.cosmology import bind_cosmology
from flexray.models.priors.transform import Parameters

__all__ = ["build_data_file_check", "validate_domain", "validate_installation"]

_START_FREQUENCY_MARGIN = 1.1  # on the Newtonian estimate, for spins


def validate_installation(approximant: Approximant) -> None:
    """Raise `InputError` if this node lacks the package or the data file of `approximant`."""
    if approximant.needs_pyseobnr and not find_spec("pyseobnr"):
        raise InputError(
            f"{approximant.name} needs the package pyseobnr, which is not installed on {os.uname().nodename}. "
            "Install flexray's extra `seobnr` on every node, as docs/waveforms.md describes."
        )
    filename = approximant.data_file
    directories = os.environ.get("LAL_DATA_PATH", "").split(":")
    if filename and not any((Path(directory) / filename).is_file() for directory in directories):
        raise InputError(
            f"{approximant.name} needs the file {filename}, which is not in LAL_DATA_PATH on {os.uname().nodename}. "
            f"Download it from {approximant.data_source}, and add its directory to LAL_DATA_PATH on every node."
        )


def build_data_file_check(generator: WaveformGenerator) -> Callable[[], None]:
    """Return a picklable function that raises `InputError` on a node that cannot run `generator`."""
    return partial(validate_installation, get_approximant(generator))


def _validate_mode_pairs(approximant: Approximant, mode_array: Iterable[Mode]) -> None:
    modes = {(int(degree), int(order)) for degree, order in mode_array}
    if missing_modes := sorted({(degree, -order) for degree, order in modes} - modes):
        raise InputError(
            f"{approximant.name} does not add the mode (l, -m) for each mode (l, m). "
            f"Add {list(missing_modes[0])} to the modes."
        )


def _validate_masses_and_spins(approximant: Approximant, mass_ratios: np.ndarray, spins: np.ndarray) -> None:
    """Check m_2 / m_1 and the larger spin magnitude of each prior draw."""
    is_valid = np.any([(mass_ratios >= 1 / ratio) & (spins <= spin) for ratio, spin in approximant.domains], axis=0)
    if is_valid.all():
        return
    max_ratio, max_spin = approximant.domains[0]
    if spins[~is_valid].max() > max_spin:
        raise InputError(
            f"The prior reaches a spin of {spins.max():.3f}, but {approximant.name} ends at {max_spin:g}. "
            "Limit the magnitude of both spins to that."
        )
    raise InputError(
        f"The prior reaches a mass ratio of {mass_ratios.min():.3f}, but {approximant.name} ends at 1/{max_ratio:g}. "
        f"Raise the minimum of mass_ratio to {np.ceil(1000 / max_ratio) / 1000:g} or more."
    )


def _validate_frequencies(
    generator: WaveformGenerator, approximant: Approximant, prior_draws: Parameters, total_masses: np.ndarray
) -> None:
    """Check that the minimum and reference frequencies lie within a surrogate of limited duration."""
    assert approximant.duration
    durations = approximant.duration * total_masses * lal.MTSUN_SI
    # The chirp time is proportional to f^(-8/3), which gives the frequency at which each waveform starts.
    start_frequency = _START_FREQUENCY_MARGIN * (compute_chirp_time(prior_draws, 1.0) / durations).max() ** (3 / 8)
    max_total_mass = total_masses.max()
    max_frequency = approximant.max_orbital_frequency / (np.pi * max_total_mass * lal.MTSUN_SI)
    for key, default in BILBY_DEFAULT_FREQUENCIES.items():
        frequency = generator.waveform_arguments.get(key, default)
        if 0 < frequency < start_frequency:
            remedy = "set it to 0 for the model's full length" if key == "minimum_frequency" else "raise it"
            raise InputError(
                f"{approximant.name} starts near {start_frequency:.3g} Hz for the lightest binary of the prior, above "
                f"the waveform's {key} of {frequency:g} Hz. Multiply the minimum masses by "
                f"{start_frequency / frequency:.2f}, or {remedy}."
            )
        if frequency > max_frequency:
            raise InputError(
                f"{approximant.name} accepts a {key} of at most {max_frequency:.3g} Hz for the heaviest binary of the "
                f"prior, of {max_total_mass:.4g} solar masses, but it is {frequency:g} Hz. Lower it, or keep the "
                f"detector-frame total mass below {max_total_mass * max_frequency / frequency:.4g} solar masses."
            )


def validate_domain(generator: WaveformGenerator, prior_draws: Parameters) -> None:
    """Check that the prior is within the domain of a surrogate or reduced-order model. Others are not checked.

    LAL fails at each point outside the domain, which would remove that part of the prior from the evidence.

    Parameters
    ----------
    generator : WaveformGenerator
    prior_draws : dict of ndarray, shape (n,)

    Raises
    ------
    InputError
        If the modes, the mass ratio, a spin, the minimum frequency or the reference frequency is unsupported.
    """
    approximant = get_approximant(generator)
    if not approximant.data_file:
        return
    mode_array = generator.waveform_arguments.get("mode_array")
    if approximant.duration and mode_array is not None:
        _validate_mode_pairs(approximant, mode_array)
    prior_draws = bind_cosmology(generator.parameter_conversion, {}).table.add_redshift(prior_draws)
    converted, _ = conversion.convert_to_lal_binary_black_hole_parameters(prior_draws)
    secondary_masses, primary_masses = np.sort([converted["mass_1"], converted["mass_2"]], axis=0)
    spins = np.maximum(converted.get("a_1", 0.0), converted.get("a_2", 0.0)) + np.zeros_like(primary_masses)
    _validate_masses_and_spins(approximant, secondary_masses / primary_masses, spins)
    if approximant.duration:
        _validate_frequencies(generator, approximant, prior_draws, secondary_masses + primary_masses)
