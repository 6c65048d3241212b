"""Read what a new run can reuse of an earlier one."""

from pathlib import Path

import numpy as np

from flexray.models.model import SamplingModel
from flexray.results.bilby_io import read_any_result
from flexray.results.run_directory import RunDirectory
from flexray.results.stored_network import StoredNetwork
from flexray.sampler.state import WarmStart

__all__ = ["read_earlier_run"]

_MIN_POINTS_PER_DIMENSION = 20  # that a KDE needs


def read_earlier_run(
    model: SamplingModel, directory: Path | None, seed: int
) -> tuple[WarmStart | None, np.ndarray | None]:
    """Return the network and points of a run with the same parameters, or else draws like its posterior.

    Parameters
    ----------
    model : SamplingModel
        Of the new run.
    directory : Path or None
        The output directory of the earlier run.
    seed : int

    Returns
    -------
    warm_start, start_points
        As for `State`. Both are None if the new prior contains too little of the earlier run.

    Raises
    ------
    InputError
        If the earlier run has no network, or its parameters are unrelated to those of `model`.
    """
    if directory is None:
        return None, None
    earlier = RunDirectory(directory)
    network = StoredNetwork.read(earlier.network)
    prior_transform = model.target.likelihood.prior_transform
    if set(network.names) != set(prior_transform.names):
        posterior = read_any_result(earlier.result).posterior
        points = model.convert_posterior(
            {name: posterior[name].to_numpy() for name in posterior}, np.random.default_rng(seed)
        )
        if points is not None:
            return None, points if len(points) >= _MIN_POINTS_PER_DIMENSION * points.shape[1] else None
    return network.build_warm_start(prior_transform), None
