"""Draw injections from a case's prior, for a P-P test."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from bilby.gw import GravitationalWaveTransient

from flexray.config.case import Injection
from flexray.errors import InputError
from flexray.ground.case_model import build_case_likelihood
from flexray.ground.config import GroundCase
from flexray.models.priors.transform import PriorTransform, split_rows

__all__ = ["draw_injection_cases"]

_BATCH_SIZE = 64  # changing it changes the injections that a seed gives


def _compute_network_snr(likelihood: GravitationalWaveTransient, parameters: dict[str, float]) -> float:
    polarizations = likelihood.waveform_generator.frequency_domain_strain(parameters)
    squared_snrs = [
        detector.optimal_snr_squared(detector.get_detector_response(polarizations, parameters))
        for detector in likelihood.interferometers
    ]
    return float(np.sqrt(np.sum(squared_snrs).real))


def draw_injection_cases(case: GroundCase) -> Iterator[tuple[GroundCase, float]]:
    """Generate an infinite sequence of injections, which the case's seed determines.

    Parameters
    ----------
    case : GroundCase
        With simulated noise and no calibration uncertainty.

    Yields
    ------
    injection_case : GroundCase
        A copy of `case` with a signal drawn from its prior, in a new realization of Gaussian noise.
    snr : float
        The signal's optimal network SNR.

    Raises
    ------
    InputError
        If `case` has strain data or calibration, or a prior that is not in `ra`, `dec` and `geocent_time`.
    """
    for name, detector in case.detectors.items():
        if detector.strain or detector.calibration_nodes:
            raise InputError(
                "A P-P test needs simulated noise and exact calibration. Remove strain and calibration from "
                f"[data.{name}]."
            )
    likelihood, priors, _ = build_case_likelihood(replace(case, injection=Injection({})))
    if missing_names := sorted({"ra", "geocent_time"} - set(priors)):
        raise InputError(
            f"A P-P test needs a prior in ra, dec and geocent_time, but the prior lacks {' and '.join(missing_names)}."
        )
    prior_transform = PriorTransform(priors)
    space = prior_transform.build_space()
    rng = np.random.default_rng(case.options.seed or 0)
    while True:
        points = rng.random((_BATCH_SIZE, len(prior_transform.names)))
        for parameters in split_rows(prior_transform.to_physical(points[space.contains(points)])):
            noise_seed = int(rng.integers(2**31))
            yield case.with_injection(parameters, noise_seed), _compute_network_snr(likelihood, parameters)
