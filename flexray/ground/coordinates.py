"""Tabulate a binary's physical parameters along the axes of the unit cube, for the sampler's coordinates."""

import numpy as np
from bilby.gw.conversion import convert_to_lal_binary_black_hole_parameters

from flexray.models.binary_features import BinaryFeatures
from flexray.models.phase_coordinates import PhaseCoordinates, get_table_nodes
from flexray.models.priors.transform import Parameters, PriorTransform

__all__ = ["build_binary_features", "build_phase_coordinates"]

_NODE_COUNT = 65  # odd, so that the middle node is the center of the cube
_EDGE_MARGIN = 1e-6  # an unbounded prior is infinite at 0 and 1


def _compute_coordinates(parameters: Parameters) -> np.ndarray:
    """Return the coordinates that `BinaryFeatures.tables` lists, with shape (n, coordinates)."""
    source, _ = convert_to_lal_binary_black_hole_parameters(parameters)
    log_masses = np.log([source["mass_1"] + source["mass_2"], source["mass_2"] / source["mass_1"]])
    columns = [
        *log_masses,
        source.get("a_1", 0.0),
        source.get("a_2", 0.0),
        np.cos(source.get("tilt_1", 0.0)),
        np.cos(source.get("tilt_2", 0.0)),
        source.get("phi_12", 0.0),
        source.get("phi_jl", 0.0),
        np.cos(source.get("theta_jn", np.pi / 2)),
        source.get("merger_phase", source.get("phase", 0.0)),
        *([source["phi_1"]] if "phi_1" in source else []),
    ]
    return np.column_stack(np.broadcast_arrays(*columns))


def build_phase_coordinates(prior_transform: PriorTransform) -> PhaseCoordinates | None:
    """Return post-Newtonian coordinates for `prior_transform`.

    They need `chirp_mass` and `mass_ratio` or else both component masses, with `chi_1` and `chi_2` or else both spins'
    magnitudes and tilts. The result is None if any of those is not sampled, or if its prior is periodic or not strictly
    monotonic.
    """
    has_component_masses = "chirp_mass" not in prior_transform.names
    names = ["mass_1", "mass_2"] if has_component_masses else ["chirp_mass", "mass_ratio"]
    if "chi_1" in prior_transform.names:
        names += ["chi_1", "chi_2"]
    else:
        names += ["a_1", "a_2"]
        names += [name if name in prior_transform.names else f"cos_{name}" for name in ("tilt_1", "tilt_2")]
    if not set(names) <= set(prior_transform.names):
        return None
    axes = np.array([prior_transform.names.index(name) for name in names])
    nodes = get_table_nodes().clip(_EDGE_MARGIN, 1 - _EDGE_MARGIN)
    rows = []
    for name, axis in zip(names, axes, strict=True):
        points = np.full((len(nodes), len(prior_transform.names)), 0.5)
        points[:, axis] = nodes
        values = prior_transform.to_physical(points)[name]
        rows.append(np.cos(values) if name.startswith("tilt_") else values)
    tables = np.array(rows)
    if prior_transform.build_space().periodic[axes].any() or not (tables[:2] > 0).all():
        return None
    tables[:2] = np.log(tables[:2])
    is_monotonic = (np.diff(tables) * np.diff(tables[:, [0, -1]]) > 0).all()
    has_signed_magnitude = "a_1" in names and (tables[2:4] < 0).any()
    return PhaseCoordinates(axes, tables, has_component_masses) if is_monotonic and not has_signed_magnitude else None


def build_binary_features(prior_transform: PriorTransform) -> BinaryFeatures | None:
    """Tabulate the coordinates along each line that passes through the cube's center parallel to an axis.

    Parameters
    ----------
    prior_transform : PriorTransform

    Returns
    -------
    BinaryFeatures or None
        None if the parameters are not those of a binary under bilby's names. Also None if no azimuthal angle is
        sampled, since the features then add little.
    """
    if not {"phase", "merger_phase", "phi_jl", "phi_1"} & set(prior_transform.names):
        return None
    dimensions = len(prior_transform.names)
    axis_tables = []
    for axis in range(dimensions):
        points = np.full((_NODE_COUNT, dimensions), 0.5)
        points[:, axis] = np.linspace(0, 1, _NODE_COUNT).clip(_EDGE_MARGIN, 1 - _EDGE_MARGIN)
        try:
            parameters = prior_transform.redshift_table.add_redshift(prior_transform.to_physical(points))
            axis_tables.append(_compute_coordinates(parameters))
        except KeyError:
            return None
    tables = np.array(axis_tables)
    tables[1:] -= tables[0, _NODE_COUNT // 2]  # the sum over the axes must include the center's value only once
    if not np.isfinite(tables).all():
        return None
    return BinaryFeatures(tables.astype(np.float32), has_view_features="phi_jl" in prior_transform.names)
