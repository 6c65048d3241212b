"""Simulate a case's day of data, and the days around it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from flexray.errors import InputError, validate_choices
from flexray.models.priors.transform import PriorTransform, split_rows
from flexray.space.config import SYNTHETIC, SpaceCase, SpaceData
from flexray.space.data.catalog import generate_synthetic_galaxy, read_catalog
from flexray.space.data.foreground import Foreground
from flexray.space.data.noise import read_psds
from flexray.space.data.observation import Observation, to_spectra
from flexray.space.detector.constants import DAY, FREQUENCIES, NEARBY_DAY_OFFSETS
from flexray.space.detector.constellation import Constellation
from flexray.space.detector.signal import Epoch
from flexray.space.priors import build_case_priors, build_default_priors, format_quantity

__all__ = ["draw_injection_cases", "simulate_observation"]

# What can be simulated. These ranges are wider than the trained range.
_INJECTION_RANGES = {
    "chirp_mass": (1e4, 1e8),
    "mass_ratio": (0.01, 1),
    "spin_1": (-1, 1),
    "spin_2": (-1, 1),
    "coalescence_time": (-0.8, 0.08),
    "luminosity_distance": (1, 1e9),
    "inclination": (0, np.pi),
    "latitude": (-np.pi / 2, np.pi / 2),
    "coalescence_phase": (-1e6, 1e6),
    "longitude": (-1e6, 1e6),
    "psi": (-1e6, 1e6),
}


@lru_cache(maxsize=2)  # the injections of a P-P test share one foreground
def _build_foreground(catalog_path: Path | None, constellation: Constellation, years: float) -> Foreground:
    if catalog_path:
        return Foreground(partial(read_catalog, catalog_path), constellation, years)
    binaries = generate_synthetic_galaxy()
    return Foreground(lambda: [binaries], constellation, years)


def _validate_injection(parameters: dict[str, float]) -> None:
    names = list(build_default_priors())
    validate_choices(parameters, names, "a parameter of [injection]")
    if missing_names := [name for name in names if name not in parameters]:
        raise InputError(f"[injection] lacks {', '.join(missing_names)}. Give all {len(names)} parameters.")
    for name, (minimum, maximum) in _INJECTION_RANGES.items():
        if not minimum <= parameters[name] <= maximum:
            raise InputError(
                f"{name} in [injection] must be from {minimum:g} to {format_quantity(name, maximum)}, "
                f"not {parameters[name]:g}."
            )


def _compute_injected_signal(epoch: Epoch, parameters: dict[str, float]) -> np.ndarray:
    """Return A and E, shape (2, bins). They are zero if `parameters` is empty."""
    if not parameters:
        return np.zeros((2, len(FREQUENCIES)))
    _validate_injection(parameters)
    return epoch.compute_signals({name: np.array([value]) for name, value in parameters.items()}, FREQUENCIES)[0]


def _draw_gaussian_noise(config: SpaceData, day_count: int, seed: int) -> np.ndarray:
    """Return spectra of shape (day_count, 2, bins). They include confusion noise unless a galaxy provides it."""
    if config.psd:
        psds = read_psds(config.psd)
    else:
        psds = config.constellation.compute_psd(FREQUENCIES, 0 if config.galaxy else config.confusion_years)
    white_noise = np.random.default_rng(seed).standard_normal((day_count, 2, len(FREQUENCIES), 2)) @ [1, 1j]
    return white_noise * np.sqrt(np.nan_to_num(psds, posinf=0) * DAY / 4)


def simulate_observation(case: SpaceCase) -> Observation:
    """Simulate the data of a case.

    Parameters
    ----------
    case : SpaceCase
        With an [injection]. Confusion noise comes from its galaxy if it has one, and is otherwise Gaussian.

    Returns
    -------
    Observation
        It includes nearby days if the case has a galaxy or asks for an estimate of the covariance.
    """
    config = case.data
    injection = case.injection
    if not injection or config.reference_day is None:
        raise InputError("The case has a file in [data]. To simulate, replace it with an [injection] table.")
    epoch = Epoch(config.constellation, DAY * config.reference_day)
    signal = _compute_injected_signal(epoch, injection.parameters)
    day_offsets = [0, *NEARBY_DAY_OFFSETS] if config.galaxy or config.covariance == "estimate" else [0]
    noise = _draw_gaussian_noise(config, len(day_offsets), injection.seed)
    if config.galaxy:
        catalog_path = None if config.galaxy == SYNTHETIC else case.base_directory / Path(config.galaxy).expanduser()
        foreground = _build_foreground(catalog_path, config.constellation, config.confusion_years)
        reference_times = [epoch.reference_time + DAY * offset for offset in day_offsets]
        noise += to_spectra(foreground.compute_time_series(reference_times), apply_taper=False)
    if injection.noise == "zero":
        noise[0] = 0
    return Observation(
        epoch=epoch,
        spectra=signal + noise[0],
        nearby_spectra=noise[1:],
        is_periodic=True,
        injection_parameters=injection.parameters,
    )


def draw_injection_cases(case: SpaceCase) -> Iterator[tuple[SpaceCase, float]]:
    """Yield, without end, copies of a case with a signal from its prior, on a random day from 1 to 365.

    Parameters
    ----------
    case : SpaceCase
        With an [injection].

    Yields
    ------
    injection_case : SpaceCase
    snr : float
        The optimal SNR of its signal against the analytic PSD.
    """
    if case.data.file:
        raise InputError(
            f"A P-P test needs simulated data, but [data] has the file {case.data.file}. "
            "Replace it with an [injection] table."
        )
    prior_transform = PriorTransform(build_case_priors(case))
    rng = np.random.default_rng(case.options.seed or 0)
    constellation = case.data.constellation
    psd = constellation.compute_psd(FREQUENCIES, case.data.confusion_years)
    while True:
        (parameters,) = split_rows(prior_transform.to_physical(rng.random((1, len(prior_transform.names)))))
        reference_day = float(rng.integers(1, 366))
        signal = _compute_injected_signal(Epoch(constellation, DAY * reference_day), parameters)
        snr = np.sqrt(4 / DAY * (np.abs(signal) ** 2 / psd).sum())
        table = case.table | {"data": case.table["data"] | {"reference_day": reference_day}}
        dated_case = replace(case, data=replace(case.data, reference_day=reference_day), table=table)
        yield dated_case.with_injection(parameters, int(rng.integers(2**31))), float(snr)
