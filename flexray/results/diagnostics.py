"""The data of the report's figures. It is stored, so that rendering a report needs neither network nor likelihood."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from flexray.models.model import Trace
from flexray.models.priors.transform import Parameters, PriorTransform
from flexray.sampler.state import Outcome
from flexray.storage.files import translate_read_errors
from flexray.storage.formats import read_arrays, write_arrays
from flexray.storage.schema import ARRAY, SCALAR, ListOf, Record

__all__ = ["MAX_SLICE_COUNT", "Diagnostics", "LikelihoodSlice", "compute_slices", "get_sky_samples"]

# These two limits bound the size of the report and the time to render it.
MAX_SLICE_COUNT = 12
_MAX_SCATTER_POINTS = 1500

_SLICE_BIN_COUNT = 24
_MAX_SLICE_DEPTH = 25.0  # nats below the maximum log-likelihood
_MAX_TEMPERATURE = 1e9  # replaces the infinite estimate of a round in which most points have zero likelihood
_SKY_COORDINATE_NAMES = (("ra", "dec"), ("longitude", "latitude"))


@dataclass(frozen=True)
class LikelihoodSlice:
    """An approximate profile likelihood: the highest-likelihood point in each bin of one parameter.

    Attributes
    ----------
    name : str
        The parameter.
    parameter_values : ndarray, shape (n,)
        Its physical value at each point.
    log_likelihoods, predictions : ndarray, shape (n,)
        The true log-likelihood, and the network's prediction of it.
    """

    name: str
    parameter_values: np.ndarray
    log_likelihoods: np.ndarray
    predictions: np.ndarray


def compute_slices(
    outcome: Outcome, prior_transform: PriorTransform, predict: Callable[[np.ndarray], np.ndarray]
) -> list[LikelihoodSlice]:
    """Compare the network with the likelihood at points that were evaluated after its last training.

    Parameters
    ----------
    outcome : Outcome
        Supplies the points and their log-likelihoods, so no further likelihood call is made.
    prior_transform : PriorTransform
        The map from those points to physical parameters.
    predict : callable
        The network: maps unit-cube points of shape (n, dimensions) to log-likelihoods of shape (n,).

    Returns
    -------
    list of LikelihoodSlice
        One for each of the first `MAX_SLICE_COUNT` sampled parameters, or none if no point has a nonzero likelihood.
    """
    evaluated = outcome.training_set
    held_out_start = min(outcome.state.trained_on[-1], len(evaluated.log_l) - 1)
    order = held_out_start + np.argsort(-evaluated.log_l[held_out_start:], kind="stable")
    log_likelihoods = evaluated.log_l[order]
    max_log_likelihood = log_likelihoods[0]
    if not np.isfinite(max_log_likelihood):
        return []
    points = evaluated.points[order][log_likelihoods >= max_log_likelihood - _MAX_SLICE_DEPTH]
    slices = []
    for axis, name in enumerate(prior_transform.names[:MAX_SLICE_COUNT]):
        coordinates = points[:, axis]
        # The padding puts the largest coordinate in the last bin, and avoids a division by zero.
        padded_range = 1.001 * np.ptp(coordinates) + 1e-300
        bin_indices = (coordinates - coordinates.min()) * _SLICE_BIN_COUNT // padded_range
        # The points are sorted by decreasing likelihood, so the first in each bin is its maximum.
        _, best_indices = np.unique(bin_indices, return_index=True)
        slices.append(
            LikelihoodSlice(
                name=name,
                parameter_values=prior_transform.to_physical(points[best_indices])[name],
                log_likelihoods=log_likelihoods[best_indices],
                predictions=predict(points[best_indices]),
            )
        )
    return slices


def get_sky_samples(posterior: Parameters) -> tuple[list[str], np.ndarray]:
    """Return the equatorial or ecliptic sky positions in `posterior`.

    Parameters
    ----------
    posterior : dict of ndarray, shape (n,)

    Returns
    -------
    names : list of str
        The names of the longitude and the latitude. The list is empty if the posterior has no sky position.
    samples : ndarray, shape (n, 2) or (0, 2)
        Their values in radians.
    """
    for names in _SKY_COORDINATE_NAMES:
        if all(name in posterior for name in names):
            return list(names), np.column_stack([posterior[name] for name in names])
    return [], np.empty((0, 2))


def _estimate_temperatures(outcome: Outcome, indices: np.ndarray) -> np.ndarray:
    """Estimate the temperature of the round in which each of the training points `indices` was drawn.

    At temperature T, draws from a Gaussian in d dimensions lie about d T / 2 nats below its maximum.
    """
    log_likelihoods = outcome.training_set.log_l
    dimensions = outcome.training_set.points.shape[1]
    depths = log_likelihoods.max() - log_likelihoods[indices]
    round_numbers = np.searchsorted(outcome.state.archive.starts, indices, side="right")
    temperatures = np.empty(len(indices))
    for round_number in np.unique(round_numbers):
        mask = round_numbers == round_number
        temperatures[mask] = 2 * np.median(depths[mask]) / dimensions
    return np.clip(temperatures, 1, _MAX_TEMPERATURE)


@dataclass(frozen=True)
class Diagnostics:
    """The content of diagnostics.npz.

    Attributes
    ----------
    training_names : list of str
        The first two sampled parameters. If there is only one, it is repeated.
    training_points : ndarray, shape (n, 3)
        For a subset of the training set, the values of those two parameters and the estimated temperature.
    slices : list of LikelihoodSlice
        Empty if the run trained no network.
    sky_names : list of str
    sky_samples : ndarray, shape (m, 2)
        The result of `get_sky_samples`, for a subset of the posterior.
    traces : list of Trace
        The whitened data and signal of each channel.
    """

    training_names: list[str]
    training_points: np.ndarray
    slices: list[LikelihoodSlice]
    sky_names: list[str]
    sky_samples: np.ndarray
    traces: list[Trace]

    @classmethod
    def from_outcome(
        cls,
        outcome: Outcome,
        prior_transform: PriorTransform,
        slices: list[LikelihoodSlice],
        posterior: Parameters,
        traces: list[Trace],
    ) -> Self:
        """Collect the diagnostics of a finished run.

        Parameters
        ----------
        outcome : Outcome
            The sampler's result.
        prior_transform : PriorTransform
            The map from its points to physical parameters.
        slices : list of LikelihoodSlice
            The result of `compute_slices`.
        posterior : dict of ndarray, shape (n,)
            Equal-weight samples in random order.
        traces : list of Trace

        Returns
        -------
        Diagnostics
        """
        training_size = len(outcome.training_set.log_l)
        if slices:
            training_size = min(training_size, outcome.state.trained_on[-1])
        indices = np.unique(np.linspace(0, training_size - 1, _MAX_SCATTER_POINTS).astype(int))
        parameters = prior_transform.to_physical(outcome.training_set.points[indices])
        names = prior_transform.names[:2] if len(prior_transform.names) > 1 else prior_transform.names * 2
        columns = [parameters[name] for name in names]
        sky_names, sky_samples = get_sky_samples(posterior)
        return cls(
            training_names=names,
            training_points=np.column_stack([*columns, _estimate_temperatures(outcome, indices)]),
            slices=slices,
            sky_names=sky_names,
            sky_samples=sky_samples[:_MAX_SCATTER_POINTS],
            traces=traces,
        )

    def write(self, path: Path) -> None:
        """Write the diagnostics to the .npz file `path`."""
        write_arrays(path, _DIAGNOSTICS_SCHEMA.encode(self, "diagnostics"))

    @classmethod
    def read(cls, path: Path) -> Diagnostics:
        """Return the diagnostics in the .npz file `path`."""
        with translate_read_errors(path):
            return _DIAGNOSTICS_SCHEMA.decode(read_arrays(path), "diagnostics")


# Each key on the left is part of the file format.
_SLICE_SCHEMA = Record(
    LikelihoodSlice,
    {
        "name": ("name", SCALAR),
        "places": ("parameter_values", ARRAY),
        "true": ("log_likelihoods", ARRAY),
        "neural": ("predictions", ARRAY),
    },
)
_TRACE_SCHEMA = Record(
    Trace,
    {
        "name": ("name", SCALAR),
        "times": ("times", ARRAY),
        "data": ("data", ARRAY),
        "signal": ("signal", ARRAY),
    },
)
_DIAGNOSTICS_SCHEMA = Record(
    Diagnostics,
    {
        "axes": ("training_names", ListOf(SCALAR)),
        "training": ("training_points", ARRAY),
        "sections": ("slices", ListOf(_SLICE_SCHEMA)),
        "sky_names": ("sky_names", ListOf(SCALAR)),
        "sky": ("sky_samples", ARRAY),
        "traces": ("traces", ListOf(_TRACE_SCHEMA)),
    },
)
