"""The Newtonian time to merger, and what its range over a prior implies for the analysis."""

from collections.abc import Callable

import lal
import numpy as np
from bilby.gw import conversion

from flexray.models.priors.transform import Parameters, PriorTransform

__all__ = ["ChirpTimeBound", "build_chirp_time_bound", "compute_chirp_time", "estimate_survey_size"]

# Maps frequencies in Hz to an upper bound on the seconds from each to the merger.
type ChirpTimeBound = Callable[[np.ndarray], np.ndarray]

_PRIOR_DRAW_COUNT = 2048
_CHIRP_TIME_MARGIN = 1.15  # for spins and post-Newtonian corrections

_SURVEY_FREQUENCY = 60.0  # Hz
_SURVEY_DRAWS_PER_SECOND = 300  # of chirp time
_MAX_SURVEY_SIZE = 40_000
_TAIL_FRACTION = 0.02  # of the prior, at the longest chirp times, where its density in chirp time is measured


def compute_chirp_time(parameters: Parameters, frequency: float) -> np.ndarray:
    """Compute the Newtonian time to merger, (5 / 256) M^(-5/3) (pi f)^(-8/3), for chirp mass M.

    Parameters
    ----------
    parameters : dict of ndarray, shape (n,)
        Has the masses in any of bilby's parameterizations. Source-frame masses need a `redshift` too.
    frequency : float
        The gravitational-wave frequency f, in Hz.

    Returns
    -------
    ndarray, shape (n,)
        In seconds.
    """
    converted, _ = conversion.convert_to_lal_binary_black_hole_parameters(parameters)
    chirp_mass = conversion.component_masses_to_chirp_mass(converted["mass_1"], converted["mass_2"]) * lal.MTSUN_SI
    return 5 / 256 * chirp_mass ** (-5 / 3) * np.float64(np.pi * frequency) ** (-8 / 3)


def _draw_chirp_times(prior_transform: PriorTransform, frequency: float) -> np.ndarray | None:
    """Return the chirp times of prior draws, or None if the prior lacks bilby's mass parameters."""
    try:
        draws = prior_transform.redshift_table.add_redshift(prior_transform.get_test_samples(_PRIOR_DRAW_COUNT))
        return compute_chirp_time(draws, frequency)
    except KeyError:
        return None


def build_chirp_time_bound(prior_transform: PriorTransform) -> ChirpTimeBound | None:
    """Return a bound on the chirp time over `prior_transform`, or None if it lacks bilby's mass parameters."""
    times_from_1_hz = _draw_chirp_times(prior_transform, 1.0)
    if times_from_1_hz is None:
        return None
    max_time_from_1_hz = _CHIRP_TIME_MARGIN * times_from_1_hz.max()
    return lambda frequencies: max_time_from_1_hz * frequencies ** (-8 / 3)


def estimate_survey_size(prior_transform: PriorTransform) -> int | None:
    """Estimate how many prior draws are needed to find the likelihood's peak.

    The peak is narrow in chirp time, so the draws must be dense in chirp time even for the lightest binaries, where
    the prior is sparsest.

    Parameters
    ----------
    prior_transform : PriorTransform

    Returns
    -------
    int or None
        None if the prior lacks bilby's mass parameters.
    """
    times = _draw_chirp_times(prior_transform, _SURVEY_FREQUENCY)
    if times is None:
        return None
    times = np.sort(times)
    tail_width = times[-1] - times[-round(_TAIL_FRACTION * _PRIOR_DRAW_COUNT)]
    return int(min(_SURVEY_DRAWS_PER_SECOND * tail_width / _TAIL_FRACTION, _MAX_SURVEY_SIZE))
