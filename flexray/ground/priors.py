"""Build the prior of a ground-based case, and the parameter conversion for its cosmology."""

from collections.abc import Iterable, Mapping

from bilby.core.prior import JointPrior, Prior, PriorDict, Uniform
from bilby.gw import conversion
from bilby.gw.prior import BBHPriorDict, BNSPriorDict

from flexray.errors import InputError
from flexray.ground.calibration_priors import get_calibration_priors
from flexray.ground.config import GroundCase
from flexray.models.cosmology import (
    DEFAULT_COSMOLOGY,
    DISTANCE_NAMES,
    CosmologicalConversion,
    RedshiftTable,
    get_redshift_table,
    load_cosmology,
)
from flexray.models.priors.parser import read_case_priors

__all__ = ["TIME_PRIOR_HALF_WIDTH", "build_priors", "get_parameter_conversion", "is_tidal"]

TIME_PRIOR_HALF_WIDTH = 0.1  # seconds on each side of the trigger, in the default prior on geocent_time


def is_tidal(names: Iterable[str]) -> bool:
    """Return whether the parameters `names` include a tidal deformability."""
    return any("lambda" in name for name in names)


def _get_case_redshift_table(case: GroundCase, entries: Mapping[str, Prior | float]) -> RedshiftTable:
    """Return the table for the case's cosmology, which does not depend on bilby's process-wide default."""
    table = get_redshift_table(entries, default=case.cosmology or DEFAULT_COSMOLOGY)
    if case.cosmology and not table.is_equivalent(load_cosmology(case.cosmology)):
        raise InputError(
            f"cosmology in [prior] is {case.cosmology}, but the distance prior uses "
            f"{table.cosmology.name or table.cosmology}. Make them the same, or remove one."
        )
    return table


def get_parameter_conversion(case: GroundCase, tidal: bool) -> CosmologicalConversion:
    """Return a picklable `parameter_conversion` for a waveform generator, in the cosmology of `case`.

    Pass parameters through it, or through its `table.add_redshift`, before any other of bilby's conversions, such as
    that in `compute_chirp_time`.

    Parameters
    ----------
    case : GroundCase
    tidal : bool
        Whether to wrap bilby's conversion for neutron stars, instead of that for black holes.

    Returns
    -------
    CosmologicalConversion
    """
    table = _get_case_redshift_table(case, read_case_priors(case, DISTANCE_NAMES))
    if tidal:
        return CosmologicalConversion(conversion.convert_to_lal_binary_neutron_star_parameters, table)
    return CosmologicalConversion(conversion.convert_to_lal_binary_black_hole_parameters, table)


def build_priors(case: GroundCase) -> PriorDict:
    """Build the priors of a case.

    Parameters
    ----------
    case : GroundCase

    Returns
    -------
    PriorDict
        The case's entries, the priors on the calibration nodes and, if the case has no time prior, a uniform one on
        `geocent_time`.

    Raises
    ------
    InputError
        For calibration priors without a calibration model, a joint prior on time, or conflicting cosmologies.
    """
    entries = read_case_priors(case)
    calibration_priors = get_calibration_priors(case)
    for detector in case.detectors:
        prefix = f"recalib_{detector}_"
        is_calibrated = any(name.startswith(prefix) for name in calibration_priors)
        if not is_calibrated and any(name.startswith(prefix) for name in entries):
            raise InputError(f"The prior has {prefix} parameters. Give calibration in [data.{detector}] instead.")
    entries |= calibration_priors
    time_names = [name for name in entries if name.endswith("_time")]
    if joint_names := [name for name in time_names if isinstance(entries[name], JointPrior)]:
        raise InputError(f"In a case, {joint_names[0]} cannot have a joint prior. Give it a prior of its own.")
    if not time_names:
        trigger_time = case.data.trigger_time
        entries["geocent_time"] = Uniform(
            trigger_time - TIME_PRIOR_HALF_WIDTH, trigger_time + TIME_PRIOR_HALF_WIDTH, "geocent_time"
        )
    priors = BNSPriorDict(entries) if is_tidal(entries) else BBHPriorDict(entries)
    table = _get_case_redshift_table(case, entries)
    priors.conversion_function = CosmologicalConversion(priors.conversion_function, table)
    return priors
