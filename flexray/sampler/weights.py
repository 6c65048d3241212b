"""Operations on importance weights, which are passed as natural logarithms."""

import numpy as np

__all__ = [
    "compute_ess",
    "fit_pareto_shape",
    "logsumexp",
    "normalize_log_weights",
    "resample",
    "solve_beta_for_ess",
    "temper_log_weights",
    "thin_points",
]

_MIN_FLOAT = np.finfo(float).min


def logsumexp(log_w: np.ndarray) -> np.ndarray:
    """Return ln(sum(exp(`log_w`))) along the first axis, without overflow. An empty sum gives -inf."""
    top = log_w.max(axis=0, initial=_MIN_FLOAT)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(log_w - top).sum(axis=0)) + top


def normalize_log_weights(log_w: np.ndarray) -> np.ndarray:
    """Return the weights exp(`log_w`), of shape (n,), scaled to sum to one."""
    return np.exp(log_w - logsumexp(log_w))


def compute_ess(log_w: np.ndarray) -> float:
    """Return Kish's effective sample size, sum(w)^2 / sum(w^2), for `log_w` of shape (n,). It is 0 if all w are."""
    return float(1 / np.square(normalize_log_weights(log_w)).sum()) if np.isfinite(log_w).any() else 0.0


def resample(log_w: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Select indices by systematic resampling.

    Parameters
    ----------
    log_w : ndarray, shape (n,)
        Log weights, which need not be normalized.
    count : int
    rng : Generator

    Returns
    -------
    ndarray of int, shape (count,)
        In ascending order.
    """
    cumulative = np.cumsum(normalize_log_weights(log_w))
    return np.searchsorted(cumulative, (rng.random() + np.arange(count)) / count * cumulative[-1], side="right")


def thin_points(
    points: np.ndarray, log_w: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Resample `points` by `log_w` with `rng`. Return at most `count` distinct points, and weights that sum to one."""
    indices, copies = np.unique(resample(log_w, count, rng), return_counts=True)
    return points[indices], copies / count


def solve_beta_for_ess(log_l: np.ndarray, log_q: np.ndarray, target_ess: float, min_beta: float = 1e-12) -> float:
    """Find the largest inverse temperature at which the weights L^beta / q have a given effective sample size.

    Parameters
    ----------
    log_l, log_q : ndarray, shape (n,)
        The log-likelihoods, and the log densities with which the points were drawn.
    target_ess : float
    min_beta : float
        The result if no larger beta reaches `target_ess`.

    Returns
    -------
    float
        In [`min_beta`, 1].
    """
    ladder = np.geomspace(1, min_beta, 2 + int(-np.log(min_beta)))
    colder = 1.0
    for beta in ladder:
        if compute_ess(beta * log_l - log_q) >= target_ess:
            break
        colder = beta
    for _ in range(8 if beta < colder else 0):
        middle = np.sqrt(beta * colder)
        beta, colder = (middle, colder) if compute_ess(middle * log_l - log_q) >= target_ess else (beta, middle)
    return float(beta)


def temper_log_weights(log_w: np.ndarray, min_ess: float) -> np.ndarray:
    """Raise the weights exp(`log_w`) to the largest power up to 1 at which their ESS reaches `min_ess`, if any."""
    return log_w * solve_beta_for_ess(log_w, np.zeros(len(log_w)), min(min_ess, np.isfinite(log_w).sum() / 2))


def fit_pareto_shape(log_w: np.ndarray) -> float:
    """Fit a generalized Pareto distribution to the largest weights, and return its shape k.

    The estimator is Zhang and Stephens's (2009), with the tail length and weak prior of Vehtari et al. (2024).

    Parameters
    ----------
    log_w : ndarray, shape (n,)

    Returns
    -------
    float
        Above 0.7, the mean of the weights is unreliable. It is infinite if too few weights are distinct for a fit,
        except that it is 0 if the largest weights are all equal.
    """
    length = int(min(len(log_w) / 5, 3 * np.sqrt(len(log_w))))
    if length < 5 or not np.isfinite(log_w).any():
        return np.inf
    tail = np.sort(normalize_log_weights(log_w))[-length - 1 :]
    excess = tail[1:] - tail[0]
    excess = excess[excess > 0]
    if len(excess) < 5:
        return 0.0 if len(excess) == 0 else np.inf
    nodes = 30 + int(np.sqrt(len(excess)))
    rates = 1 / excess[-1] + (1 - np.sqrt(nodes / (np.arange(nodes) + 0.5))) / (3 * excess[len(excess) // 4])
    shapes = np.log1p(-np.outer(rates, excess)).mean(axis=1)
    rate = rates @ normalize_log_weights(len(excess) * (np.log(-rates / shapes) - shapes - 1))
    return float((np.log1p(-rate * excess).sum() + 5) / (len(excess) + 10))
