"""Derive the standard parameters of a compact binary from the sampled ones."""

import numpy as np
from bilby.gw import WaveformGenerator, conversion

from flexray.models.cosmology import bind_cosmology
from flexray.models.priors.transform import Parameters

__all__ = ["PLOT_PARAMETERS", "derive_parameters"]

PLOT_PARAMETERS = (
    "chirp_mass",
    "mass_ratio",
    "chi_eff",
    "chi_p",
    "lambda_tilde",
    "eccentricity",
    "luminosity_distance",
    "theta_jn",
    "ra",
    "dec",
    "geocent_time",
)
_CHI_P_DECIMALS = 12  # removes the rounding error that aligned spins leave in chi_p


def derive_parameters(samples: Parameters, generator: WaveformGenerator) -> Parameters:
    """Add mass, spin, tidal and source-frame parameters and the network SNRs, with bilby's names and conventions.

    Parameters
    ----------
    samples : dict of ndarray, shape (n,)
    generator : WaveformGenerator
        Provides the parameter conversion, the cosmology and the reference frequency.

    Returns
    -------
    dict of ndarray, shape (n,)
        A copy of `samples` with the new columns. Existing columns are unchanged.
    """
    sample_count = len(next(iter(samples.values())))
    convert = bind_cosmology(generator.parameter_conversion, {})
    columns, _ = convert(dict(samples))
    columns = conversion.generate_mass_parameters(columns)
    columns["reference_frequency"] = generator.waveform_arguments["reference_frequency"]
    if "a_1" in columns:
        columns = conversion.generate_spin_parameters(columns)
        columns["chi_p"] = np.round(columns["chi_p"], _CHI_P_DECIMALS)
    if "lambda_1" in columns:
        columns = conversion.generate_tidal_parameters(columns)
    if "redshift" not in columns:
        columns["redshift"] = convert.table.convert(columns["luminosity_distance"], "luminosity_distance", "redshift")
    columns["comoving_distance"] = columns["luminosity_distance"] / (1 + columns["redshift"])
    for name in ("mass_1", "mass_2", "chirp_mass", "total_mass"):
        columns[f"{name}_source"] = columns[name] / (1 + columns["redshift"])
    for suffix in ("_optimal_snr", "_matched_filter_snr"):
        detector_snrs = [column for name, column in samples.items() if name.endswith(suffix)]
        if detector_snrs:
            columns[f"network{suffix}"] = np.linalg.norm(detector_snrs, axis=0)
    return {name: np.broadcast_to(column, sample_count).copy() for name, column in columns.items()} | samples
