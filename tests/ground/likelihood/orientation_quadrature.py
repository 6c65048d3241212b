"""The integral over inclination and phase by brute force: bilby's own h+ and h× at each node of a grid."""

from dataclasses import replace

import numpy as np
from scipy import ndimage, special

from flexray.ground.case_model import build_case_model
from flexray.models.priors.transform import split_rows

COARSE_SIZE = 24  # cells along each axis
REFINED_DEPTH = 7.0  # nats; cells within this of the best, and their neighbors, are integrated again


def integrate_on_grid(case, parameters, node_count, to_bilby_frame=dict):
    """Return the logarithm of the integral, and its standard error.

    `parameters` are the intrinsic ones. If they include `theta_jn`, only the phase is integrated. About `node_count`
    nodes divide the cells that matter, and two seeds at each give the error.
    """
    likelihood = build_case_model(replace(case, options=replace(case.options, path="polarisations"))).target.likelihood
    shape = np.array([1, 4 * COARSE_SIZE] if "theta_jn" in parameters else [COARSE_SIZE, COARSE_SIZE])

    def evaluate(positions, seed_count, target_ess):
        fractions = positions / shape
        columns = {"theta_jn": np.arccos(2 * fractions[:, 0] - 1), "phase": 2 * np.pi * fractions[:, 1]}
        columns |= {name: np.full(len(positions), value) for name, value in parameters.items()}
        values = []
        for index, point in enumerate(split_rows(to_bilby_frame(columns | {"luminosity_distance": columns["phase"]}))):
            series = likelihood.correlate(likelihood.generate_waveforms(point))
            seeds = range(seed_count * index, seed_count * (index + 1))
            values.append([likelihood.integrate(series, seed, target_ess)[0] for seed in seeds])
        return np.array(values)

    cells = np.argwhere(np.ones(shape))
    coarse = evaluate(cells + 0.5, 1, 10.0).reshape(shape)
    is_refined = ndimage.maximum_filter(coarse, 3, mode="wrap") > coarse.max() - REFINED_DEPTH
    axis_count = (shape > 1).sum()
    division = np.where(shape > 1, np.ceil((node_count / is_refined.sum()) ** (1 / axis_count)), 1).astype(int)
    offsets = (np.argwhere(np.ones(division)) + 0.5) / division
    fine = evaluate((cells[is_refined.ravel(), None] + offsets).reshape(-1, 2), 2, 60.0) - np.log(2 * len(offsets))
    log_sum = special.logsumexp(np.append(fine, coarse[~is_refined]))
    error = np.linalg.norm(np.diff(np.exp(fine - log_sum)))
    return log_sum - np.log(shape.prod()), error
