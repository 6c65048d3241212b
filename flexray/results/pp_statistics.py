"""The P-P test: if posteriors are calibrated, the quantiles of the true values in them are uniformly distributed."""

from collections.abc import Mapping, Sequence

from scipy import stats

__all__ = ["Quantiles", "compute_p_values"]

type Quantiles = Mapping[str, Sequence[float]]


def compute_p_values(quantiles: Quantiles) -> tuple[dict[str, float], float]:
    """Test whether `quantiles` are uniformly distributed.

    Parameters
    ----------
    quantiles : mapping
        For each parameter, the posterior quantile of the true value in each injection.

    Returns
    -------
    p_values : dict
        The Kolmogorov-Smirnov p-value of each parameter.
    combined_p_value : float
        Their combination by Fisher's method.
    """
    p_values = {name: float(stats.kstest(values, "uniform").pvalue) for name, values in quantiles.items()}
    combined_p_value = float(stats.combine_pvalues(list(p_values.values())).pvalue)
    return p_values, combined_p_value
