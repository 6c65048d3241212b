"""Divide the posterior into modes, attribute the starts to them, and estimate the mass of modes not yet found."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from flexray.sampler.coordinates import Coordinates
from flexray.sampler.kde import fit_gaussian
from flexray.sampler.problem import Space, wrap
from flexray.sampler.proposal import Predictor
from flexray.sampler.weights import resample

__all__ = ["Mode", "estimate_unseen_mass", "find_modes"]

_NODE_COUNT = 400  # sets the resolution of the modes' masses
_NEIGHBOR_COUNT = 6
_MAX_PEAK_COUNT = 32  # to which each endpoint is compared
_PATH_FRACTIONS = np.array([0.2, 0.35, 0.5, 0.65, 0.8])
_CONTOUR_QUANTILE = 0.01  # the modes are the connected parts of the region that holds the rest of the posterior
_VALLEY_NATS = 1.5  # allows for the error of the network
_ENDPOINT_MARGIN_NATS = 3.0
_IGNORED_MASS = 0.02  # the smallest modes up to this total may be fragments of a tail


@dataclass(frozen=True)
class Mode:
    """A part of the posterior that a valley in the likelihood separates from the rest.

    Attributes
    ----------
    mass : float
        Its fraction of the posterior.
    start_count : int
        The starts of the mode search that reached it.
    point : ndarray, shape (dimensions,)
        Its sample of highest likelihood.
    log_l : float
        The log-likelihood there.
    """

    mass: float
    start_count: int
    point: np.ndarray
    log_l: float


def _find_open_paths(
    origins: np.ndarray,
    ends: np.ndarray,
    *,
    predict: Predictor,
    threshold: float,
    coordinates: Coordinates,
    space: Space,
) -> np.ndarray:
    """Return which straight paths, in `coordinates`, from `origins` to `ends` cross no valley of `predict`.

    A valley lies below both ends, and below `threshold`.
    """
    first = coordinates.transform(origins)
    offsets = wrap(coordinates.transform(ends) - first, space.periodic)
    path = (first + _PATH_FRACTIONS[:, None, None] * offsets).reshape(-1, space.dimensions)
    points = space.wrap_points(coordinates.inverse_transform(path))
    is_inside = space.contains(points)
    predicted = predict(np.concatenate([origins, ends, points[is_inside]]))
    path_log_l = np.full(len(points), -np.inf)
    path_log_l[is_inside] = predicted[2 * len(origins) :]
    limits = predicted[: 2 * len(origins)].reshape(2, len(origins)).min(axis=0, initial=threshold) - _VALLEY_NATS
    return path_log_l.reshape(len(_PATH_FRACTIONS), len(origins)).min(axis=0) > limits


def _compute_distances(points: np.ndarray, nodes: np.ndarray, coordinates: Coordinates, space: Space) -> np.ndarray:
    """Return the distances from `points` to `nodes`, in units of the spread of `nodes`."""
    transformed_nodes = coordinates.transform(nodes)
    _, covariance = fit_gaussian(transformed_nodes, np.zeros(len(nodes)), space.periodic)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
    return np.array(
        [
            np.linalg.norm(wrap(transformed_nodes - point, space.periodic) @ whitening, axis=1)
            for point in coordinates.transform(points)
        ]
    )


def _label_components(sources: np.ndarray, targets: np.ndarray, node_count: int) -> np.ndarray:
    graph = coo_array((np.ones(len(sources)), (sources, targets)), shape=(node_count, node_count))
    return connected_components(graph, directed=False)[1]


def _find_peaks(labels: np.ndarray, log_l: np.ndarray) -> np.ndarray:
    """Return the index of the highest `log_l` for each of the consecutive `labels`."""
    return np.array([np.where(labels == label, log_l, -np.inf).argmax() for label in range(labels.max() + 1)])


def find_modes(
    points: np.ndarray,
    log_l: np.ndarray,
    log_w: np.ndarray,
    *,
    endpoints: np.ndarray,
    endpoint_log_l: np.ndarray,
    endpoint_counts: np.ndarray,
    predict: Predictor,
    coordinates: Coordinates,
    space: Space,
    rng: np.random.Generator,
) -> list[Mode]:
    """Cluster posterior samples by the connected components of their neighbor graph, without edges across valleys.

    Parameters
    ----------
    points : ndarray, shape (n, dimensions)
    log_l, log_w : ndarray, shape (n,)
        The weighted posterior sample.
    endpoints : ndarray, shape (m, dimensions)
    endpoint_log_l, endpoint_counts : ndarray, shape (m,)
        Where starts ended, and how many. One reaches a mode if it is connected to it, at a similar or higher ln L.
    predict : callable
        An approximation of ln L, up to a constant.
    coordinates : Coordinates
    space : Space
    rng : Generator

    Returns
    -------
    list of Mode
        In order of falling mass.
    """
    indices, copies = np.unique(resample(log_w, _NODE_COUNT, rng), return_counts=True)
    nodes = points[indices]
    node_log_l = log_l[indices]
    threshold = np.quantile(predict(nodes), _CONTOUR_QUANTILE)
    find_open_paths = partial(
        _find_open_paths, predict=predict, threshold=threshold, coordinates=coordinates, space=space
    )
    neighbor_count = min(_NEIGHBOR_COUNT, len(nodes))
    distances = _compute_distances(nodes, nodes, coordinates, space)
    tree = minimum_spanning_tree(distances).tocoo()  # joins clusters that lack neighbors in each other
    sources = np.append(np.repeat(np.arange(len(nodes)), neighbor_count), tree.row)
    targets = np.append(np.argsort(distances, axis=1)[:, :neighbor_count], tree.col)
    is_open = find_open_paths(nodes[sources], nodes[targets])
    labels = _label_components(sources[is_open], targets[is_open], len(nodes))
    # In many dimensions, the nearest neighbors of a node can all lie in another mode.
    peaks = _find_peaks(labels, node_log_l)
    sources, targets = np.triu_indices(len(peaks), 1)
    is_open = find_open_paths(nodes[peaks[sources]], nodes[peaks[targets]])
    labels = _label_components(sources[is_open], targets[is_open], len(peaks))[labels]
    peaks = _find_peaks(labels, node_log_l)
    mode_count = len(peaks)

    start_counts = np.zeros(mode_count, int)
    min_log_l = np.array([node_log_l[labels == label].min() for label in range(mode_count)]) - _ENDPOINT_MARGIN_NATS
    relevant = np.flatnonzero((endpoint_log_l > min_log_l.min()) & (endpoint_counts > 0))
    if len(relevant):
        neighbors = np.argsort(_compute_distances(endpoints[relevant], nodes, coordinates, space))[:, :neighbor_count]
        neighbors = np.column_stack([neighbors, np.tile(peaks[:_MAX_PEAK_COUNT], (len(relevant), 1))])
        origins = np.repeat(endpoints[relevant], neighbors.shape[1], axis=0)
        is_open = find_open_paths(origins, nodes[neighbors.ravel()])
        is_reached = is_open.reshape(neighbors.shape) & (endpoint_log_l[relevant, None] > min_log_l[labels[neighbors]])
        nearest = neighbors[np.arange(len(relevant)), is_reached.argmax(axis=1)]
        np.add.at(start_counts, labels[nearest], endpoint_counts[relevant] * is_reached.any(axis=1))

    modes = []
    for label, best in enumerate(peaks):
        mass = float(copies[labels == label].sum() / _NODE_COUNT)
        modes.append(Mode(mass, int(start_counts[label]), nodes[best], float(node_log_l[best])))
    return sorted(modes, key=lambda mode: -mode.mass)


def estimate_unseen_mass(modes: list[Mode]) -> float:
    """Return a Good-Turing estimate of the posterior mass in modes that no start has reached.

    If h of H successful starts reached a mode, another of the same mass and basin volume was missed with the
    probability (H / (H + h))^H. The estimate is the sum of those expected masses over `modes`, which must be in order
    of falling mass.
    """
    masses = np.array([mode.mass for mode in modes])
    start_counts = np.array([mode.start_count for mode in modes])
    total_count = max(start_counts.sum(), 1)
    is_counted = np.cumsum(masses[::-1])[::-1] > _IGNORED_MASS
    return float((masses * (total_count / (total_count + start_counts)) ** total_count)[is_counted].sum())
