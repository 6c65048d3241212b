"""Convert bilby_pipe's prior options to the table [prior]. Priors stay text, which flexray's own parser reads."""

from pathlib import Path

from bilby.core.prior import Constraint, Cosine, PriorDict, Uniform
from bilby.gw.cosmology import get_available_cosmologies
from bilby.gw.prior import DEFAULT_PRIOR_DIR
from numpy import pi

from flexray.ground.bilby_pipe.configuration import Configuration
from flexray.storage.text_files import read_text

__all__ = ["check_constraints", "convert_sky_prior", "read_prior_table"]

_DEFAULT_FILES = {"BBHPriorDict": "precessing_spins_bbh.prior", "BNSPriorDict": "aligned_spins_bns_tides_on.prior"}
_PRIOR_CLASSES = {
    f"{module}{name}": name
    for package, names in (("gw", _DEFAULT_FILES), ("core", ["PriorDict", "ConditionalPriorDict"]))
    for module in ("", f"bilby.{package}.prior.")
    for name in names
}
_RESERVED_KEYS = ("file", "cosmology")


def _get_prior_class(configuration: Configuration) -> str:
    if configuration.options.default_prior not in _PRIOR_CLASSES:
        configuration.reject_setting("default_prior", "a case supports BBHPriorDict, BNSPriorDict and PriorDict")
    return _PRIOR_CLASSES[configuration.options.default_prior]


def _find_prior_file(configuration: Configuration) -> Path:
    name = configuration.options.prior_file
    if name is None:
        prior_class = _get_prior_class(configuration)
        if prior_class not in _DEFAULT_FILES:
            configuration.reject_setting("default_prior", "it has no default priors. Give prior-file or prior-dict")
        return Path(DEFAULT_PRIOR_DIR) / _DEFAULT_FILES[prior_class]
    if paths := configuration.find_files("prior_file", name):
        return paths[0]
    built_in = configuration.inputs.get_default_prior_files()
    if name not in built_in:
        configuration.reject_setting(
            "prior_file", f"it is neither a file nor a built-in prior ({', '.join(sorted(built_in))})"
        )
    return Path(built_in[name])


def _read_prior_file(path: Path) -> dict[str, str]:
    """Return each prior's text. As in bilby, a line is one entry, and the last of duplicate entries applies."""
    lines = (line.strip() for line in read_text(path, "prior file").splitlines())
    entries = (line.partition("=") for line in lines if line and not line.startswith("#"))
    return {name.strip(): text.strip() for name, _, text in entries}


def read_prior_table(configuration: Configuration) -> dict[str, str]:
    """Return the table [prior] for `configuration`: prior-dict or the prior file, and the cosmology."""
    options = configuration.options
    entries = configuration.inputs.prior_dict
    if entries is None:
        entries = _read_prior_file(_find_prior_file(configuration))
    if reserved := [name for name in _RESERVED_KEYS if name in entries]:
        raise ValueError(f"{reserved[0]} is not a parameter. Remove it.")
    # bilby_pipe replaces these by the calibration model's priors, and they have no effect without a model.
    table = {name: text for name, text in entries.items() if not name.startswith("recalib_")}
    if len(table) < len(entries):
        configuration.notes.append("The recalib_ priors were dropped: the calibration options define the calibration.")
    if options.cosmology != "Planck15":
        cosmologies = {name.lower(): name for name in get_available_cosmologies()}
        if options.cosmology.lower() not in cosmologies:
            configuration.reject_setting("cosmology", f"choose from {', '.join(cosmologies.values())}")
        table["cosmology"] = cosmologies[options.cosmology.lower()]
    return table


def check_constraints(configuration: Configuration, priors: PriorDict) -> None:
    """Reject constraints among `priors` that a case would apply, but the default-prior of `configuration` ignores."""
    prior_class = _get_prior_class(configuration)
    for name, prior in priors.items():
        required_classes = ["BNSPriorDict"] if "lambda" in name else list(_DEFAULT_FILES)
        if isinstance(prior, Constraint) and prior_class not in required_classes:
            configuration.reject_setting(
                "default_prior", f"it does not apply the constraint on {name}. Set it to {required_classes[0]}"
            )


def convert_sky_prior(configuration: Configuration, table: dict[str, str], priors: PriorDict) -> list[str]:
    """Apply the option reference-frame to the prior.

    bilby_pipe replaces the priors on ra and dec by priors on zenith and azimuth only if they equal its defaults.

    Parameters
    ----------
    configuration : Configuration
    table : dict of str to str
        The table [prior], which is changed in place.
    priors : PriorDict
        The priors that `table` defines.

    Returns
    -------
    list of str
        The detectors, beginning with the two that define the frame.
    """
    frame = configuration.options.reference_frame
    detectors = configuration.inputs.detectors
    if frame == "sky":
        if "zenith" in table:
            configuration.reject_setting("reference_frame", "the prior has zenith. Name two detectors, such as H1L1")
        return detectors
    default_priors = {"dec": Cosine(name="dec"), "ra": Uniform(0, 2 * pi, name="ra", boundary="periodic")}
    if all(prior == priors.get(name) for name, prior in default_priors.items()):
        del table["ra"], table["dec"]
        table.setdefault("azimuth", "Uniform(0, 2 * pi, boundary='periodic')")
        table.setdefault("zenith", "Sine()")
    if "zenith" not in table:
        return detectors
    frame_detectors = [frame[:2], frame[2:4]]
    if len(set(frame_detectors) & set(detectors)) != 2 or "ra" in table or "dec" in table:
        configuration.reject_setting(
            "reference_frame", "it must be sky, or two of the analyzed detectors with no custom prior on ra or dec"
        )
    return frame_detectors + [name for name in detectors if name not in frame_detectors]
