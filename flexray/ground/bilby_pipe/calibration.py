"""Convert bilby_pipe's calibration options to keys of the detector tables."""

from typing import Any

from flexray.ground.bilby_pipe.configuration import Configuration
from flexray.ground.data.tables import CALIBRATION_NODE_COUNTS

__all__ = ["convert_calibration"]


def _get_correction_type(configuration: Configuration, detector: str) -> str:
    from bilby_pipe.utils import CALIBRATION_CORRECTION_TYPE_LOOKUP

    correction_type = configuration.options.calibration_correction_type
    if correction_type is None:
        correction_type = CALIBRATION_CORRECTION_TYPE_LOOKUP.get(detector)
    elif correction_type not in ("data", "template"):
        correction_type = str(configuration.parse_dictionary("calibration_correction_type").get(detector)).lower()
    if correction_type not in ("data", "template"):
        configuration.reject_setting("calibration_correction_type", f"it must give data or template for {detector}")
    return correction_type


def convert_calibration(configuration: Configuration, detector: str) -> dict[str, Any]:
    """Return the calibration keys of `detector`, or none if `configuration` does not set calibration-model."""
    options = configuration.options
    if options.calibration_model is None:
        return {}
    if options.calibration_model != "CubicSpline":
        configuration.reject_setting("calibration_model", "a case supports only CubicSpline")
    if options.spline_calibration_nodes not in CALIBRATION_NODE_COUNTS:
        configuration.reject_setting("spline_calibration_nodes", "a case supports 4 to 20 nodes")
    if configuration.inputs.maximum_frequency_dict[detector] > options.sampling_frequency / 2:
        configuration.reject_setting(
            "maximum_frequency",
            "above the Nyquist frequency, bilby_pipe's calibration priors and spline have different nodes. Lower it",
        )
    keys = {"calibration_nodes": options.spline_calibration_nodes}
    envelopes = configuration.parse_dictionary("spline_calibration_envelope_dict")
    if detector in envelopes:
        path = configuration.resolve_paths("spline_calibration_envelope_dict", str(envelopes[detector]))[0]
        return keys | {"calibration": path, "calibration_corrects": _get_correction_type(configuration, detector)}
    for kind in ("amplitude", "phase"):
        sigmas = configuration.parse_dictionary(f"spline_calibration_{kind}_uncertainty_dict")
        if detector not in sigmas:
            configuration.reject_setting(
                "calibration_model",
                f"{detector} is in neither spline-calibration-envelope-dict nor "
                f"spline-calibration-{kind}-uncertainty-dict. Add it to one",
            )
        keys[f"calibration_{kind}_sigma"] = sigmas[detector]
    return keys
