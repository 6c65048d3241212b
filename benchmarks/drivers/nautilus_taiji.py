"""Run nautilus on flexray's heterodyned Taiji likelihood in all 11 parameters, within a box.

The box holds one of the four images in phase and polarization angle. The others are added to the result.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

from flexray.space.detector.constants import DAY
from flexray.space.detector.signal import get_sky_positions
from flexray.space.inference.event import Event
from flexray.space.inference.frequency_data import whiten
from flexray.workflows.cases import read_space_case

_IMAGE_COUNT = 4


def get_arrival_delays(event: Event, samples: Any) -> np.ndarray:
    """Return the days from `coalescence_time` to arrival at the detector of `event`, for the columns `samples`."""
    return event.data.epoch.compute_delays(get_sky_positions(samples)) / DAY


def to_parameters(
    event: Event, names: list[str], points: np.ndarray, image_indices: np.ndarray | int = 0
) -> dict[str, np.ndarray]:
    """Convert points of the box to physical parameters.

    Parameters
    ----------
    event : Event
    names : list of str
        The parameter of each axis.
    points : ndarray, shape (n, 11)
        Their time is that of arrival at the detector.
    image_indices : ndarray of shape (n,), or int
        The image, from 0 to 3, to which each point is moved.
    """
    parameters = dict(zip(names, points.T, strict=True))
    shifts = image_indices * np.pi / 2
    return parameters | {
        "coalescence_time": parameters["coalescence_time"] - get_arrival_delays(event, parameters),
        "coalescence_phase": (parameters["coalescence_phase"] + shifts) % (2 * np.pi),
        "psi": (parameters["psi"] + shifts) % np.pi,
    }


def compute_log_posterior(event: Event, parameters: dict[str, np.ndarray]) -> np.ndarray:
    """Return ln prior minus half the squared whitened residual of `event`, for `parameters` of shape (n,)."""
    likelihood = event.fit.linearized.heterodyned
    signals = whiten(
        likelihood.whitening_matrices, likelihood.epoch.compute_signals(parameters, likelihood.frequencies)
    )
    squared_residuals = np.square(np.abs(likelihood.whitened_data - signals)).sum(axis=(1, 2))
    return event.priors.ln_prob(parameters, axis=0) - squared_residuals / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path)
    parser.add_argument("box", type=Path, help="a JSON file with the lower and upper limit of each parameter")
    parser.add_argument("effective_samples", type=int)
    parser.add_argument("samples", type=Path, help="the .npz file to write")
    arguments = parser.parse_args()
    import nautilus  # late, because taiji_comparison.py imports this module without the peers

    event = Event.from_case(read_space_case(arguments.case))
    box = json.loads(arguments.box.read_text())
    names = list(box)
    lower_limits, upper_limits = np.transpose(list(box.values()))
    widths = upper_limits - lower_limits
    sampler = nautilus.Sampler(
        lambda unit_points: lower_limits + widths * unit_points,
        lambda points: compute_log_posterior(event, to_parameters(event, names, points)),
        n_dim=len(names),
        n_live=600,
        n_networks=2,
        vectorized=True,
        seed=1,
    )
    sampler.run(n_eff=arguments.effective_samples, discard_exploration=True)
    points, log_weights, _ = sampler.posterior()
    image_indices = np.random.default_rng(1).integers(_IMAGE_COUNT, size=len(points))
    # nautilus averages over one box. The offset turns the residual's ln L into a ratio to the noise evidence.
    log_volume = np.log(_IMAGE_COUNT * np.prod(widths))
    arrays = {
        "log_weight": log_weights,
        "log_bayes_factor": sampler.log_z + event.fit.linearized.heterodyned.log_likelihood_offset + log_volume,
        "calls": sampler.n_like,
        **to_parameters(event, names, points, image_indices),
    }
    np.savez(arguments.samples, **arrays)


if __name__ == "__main__":
    main()
