"""The standard normal and logistic distributions on an interval. All arguments are arrays of shape (n,)."""

import numpy as np
from scipy.special import log_expit, log_ndtr

__all__ = ["compute_logistic_log_mass", "compute_truncated_normal_moments"]

_MIN_VARIANCE = 1e-4  # far in a tail, the variance is a difference of large terms, and may round below zero


def compute_truncated_normal_moments(lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the log-mass, mean and variance of the standard normal between `lower` and `upper`."""
    # Reflect the interval to the negative side, where log_ndtr is accurate.
    sign = np.where(lower + upper > 0, -1, 1)
    lower, upper = np.sort([sign * lower, sign * upper], axis=0)
    log_mass = log_ndtr(upper) + np.log(-np.expm1(log_ndtr(lower) - log_ndtr(upper)) + 1e-300)
    lower_density, upper_density = np.exp(-np.square([lower, upper]) / 2 - log_mass) / np.sqrt(2 * np.pi)
    mean = lower_density - upper_density
    variance = 1 + lower * lower_density - upper * upper_density - mean**2
    return log_mass, sign * np.clip(mean, lower, upper), variance.clip(_MIN_VARIANCE, 1)


def compute_logistic_log_mass(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return the log-mass of the standard logistic between `lower` and `upper`, without cancellation."""
    with np.errstate(divide="ignore"):
        return log_expit(upper) + log_expit(-lower) + np.log(-np.expm1(np.minimum(lower - upper, 0)))
