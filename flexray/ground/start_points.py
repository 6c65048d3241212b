"""Convert another run's posterior of a binary to this run's parameters, as start points for annealing."""

import numpy as np
from bilby.gw import conversion

from flexray.models.priors.transform import Parameters, PriorTransform

__all__ = ["convert_binary_samples"]

_MAX_SAMPLE_COUNT = 4000
# Models define these in different ways, so they are always drawn from the prior.
_PHASE_NAMES = ("phase", "merger_phase", "phi_1")


def _add_other_parameterizations(samples: Parameters) -> Parameters:
    """Return `samples` with each of bilby's names for the masses, the spins and the inclination."""
    columns, _ = conversion.convert_to_lal_binary_black_hole_parameters(dict(samples))
    columns = conversion.generate_mass_parameters(columns)
    for body in 1, 2:
        cos_tilt = np.cos(columns.get(f"tilt_{body}", 0.0))
        columns |= {f"cos_tilt_{body}": cos_tilt, f"chi_{body}": columns.get(f"a_{body}", 0.0) * cos_tilt}
    return columns | {"cos_theta_jn": np.cos(columns.get("theta_jn", 0.0))}


def _add_in_plane_spins(columns: Parameters, prior_columns: Parameters) -> Parameters:
    """Return `columns` with the in-plane spins of `prior_columns`, for each spin that is aligned."""
    columns = dict(columns)
    for body in 1, 2:
        if np.allclose(np.abs(columns[f"cos_tilt_{body}"]), 1):
            aligned = columns[f"chi_{body}"]
            in_plane = prior_columns.get(f"a_{body}", 0.0) * np.sin(prior_columns.get(f"tilt_{body}", 0.0))
            tilt = np.arctan2(in_plane, aligned)
            columns |= {
                f"a_{body}": np.hypot(aligned, in_plane),
                f"tilt_{body}": tilt,
                f"cos_tilt_{body}": np.cos(tilt),
            }
    return columns


def convert_binary_samples(
    samples: Parameters, prior_transform: PriorTransform, rng: np.random.Generator
) -> np.ndarray | None:
    """Map posterior samples to a unit cube that has other parameters.

    Parameters
    ----------
    samples : dict of ndarray, shape (n,)
        Of equal weight, under bilby's names.
    prior_transform : PriorTransform
        Gives the cube, and the prior of each parameter that `samples` lack or fix.
    rng : Generator

    Returns
    -------
    ndarray, shape (m, dimensions), or None
        The points that the prior allows. None if `samples` or the prior have no masses.
    """
    samples = {name: column[:_MAX_SAMPLE_COUNT] for name, column in samples.items()}
    sample_count = len(next(iter(samples.values())))
    prior_draws = prior_transform.to_physical(rng.random((sample_count, len(prior_transform.names))))
    try:
        columns = _add_other_parameterizations(samples)
        columns = _add_in_plane_spins(columns, _add_other_parameterizations(prior_draws))
    except KeyError:
        return None
    known_names = [
        name for name in prior_transform.names if np.ptp(columns.get(name, 0.0)) and name not in _PHASE_NAMES
    ]
    with np.errstate(all="ignore"):  # samples outside the prior have no image
        points = prior_transform.to_unit_cube(prior_draws | {name: columns[name] for name in known_names})
    return points[prior_transform.build_space().contains(points)]
