"""Detect posteriors that are truncated by a prior limit that the user could widen."""

import numpy as np
from bilby.core.prior import Constraint, Prior, PriorDict

from flexray.models.cosmology import DISTANCE_NAMES
from flexray.models.priors.transform import Parameters

__all__ = ["get_prior_edge_notes"]

_BIN_COUNT = 20
_MASS_NAMES = ("chirp_mass", "total_mass", "mass_1", "mass_2")
_SOURCE_MASS_NAMES = tuple(f"{name}_source" for name in _MASS_NAMES)
_TIME_NAMES = ("geocent_time", "coalescence_time")
# Physical limits, such as a mass ratio of 1 or a tidal deformability of 0, cannot be widened and are not listed.
_ADJUSTABLE_LIMITS = {
    **dict.fromkeys((*_MASS_NAMES, *_SOURCE_MASS_NAMES, *DISTANCE_NAMES, *_TIME_NAMES), ("minimum", "maximum")),
    "mass_ratio": ("minimum",),
    "lambda_1": ("maximum",),
    "lambda_2": ("maximum",),
}


def _get_limit(prior: Prior, limit_name: str) -> float:
    """Return the "minimum" or "maximum" with which `prior` was constructed.

    The attributes of a conditional prior hold the limits of its last evaluation instead, and may be arrays.
    """
    reference_parameters = getattr(prior, "reference_params", {})
    return reference_parameters.get(limit_name, np.max(getattr(prior, limit_name)))


def get_prior_edge_notes(samples: Parameters, priors: PriorDict) -> list[str]:
    """Return a note for each adjustable prior limit at which the marginal posterior exceeds half of its maximum.

    Parameters
    ----------
    samples : dict of ndarray, shape (n,)
        Equal-weight posterior samples.
    priors : PriorDict
        The priors and constraints of the run.

    Returns
    -------
    list of str
        Entries for the `notes` of the summary.
    """
    notes = []
    for name, limit_names in _ADJUSTABLE_LIMITS.items():
        if name not in priors or name not in samples:
            continue
        prior = priors[name]
        if prior.is_fixed and not isinstance(prior, Constraint):  # bilby marks constraints as fixed too
            continue
        counts, edges = np.histogram(samples[name], _BIN_COUNT)
        bin_width = edges[1] - edges[0]
        for limit_name in limit_names:
            limit = _get_limit(prior, limit_name)
            index = 0 if limit_name == "minimum" else -1
            reaches_limit = abs(edges[index] - limit) < bin_width
            if reaches_limit and counts[index] > counts.max() / 2:
                notes.append(
                    f"the posterior of {name} is piled against its prior's {limit_name}, {limit:.10g}; widen the prior"
                )
    return notes
