"""Convert bilby_pipe's injection and simulated-noise options to the table [injection]."""

import io
import json
from typing import Any

import pandas as pd

from flexray.ground.bilby_pipe.configuration import Configuration, translate_setting_errors
from flexray.storage.text_files import read_text

__all__ = ["convert_injection"]


def _read_injection_file(configuration: Configuration) -> dict[str, Any]:
    """Return the selected row. bilby_pipe's own JSON reader is avoided: it imports modules that the file names."""
    paths = configuration.find_files("injection_file", configuration.options.injection_file)
    if len(paths) != 1 or paths[0].suffix not in (".json", ".dat"):
        configuration.reject_setting("injection_file", "it must be the path of an existing .json or .dat file")
    text = read_text(paths[0], "injection file")
    if paths[0].suffix == ".json":
        columns = json.loads(text)["injections"]
        columns = columns.get("content", columns)
        table = pd.DataFrame({name: pd.Series(values) for name, values in columns.items()})
    else:
        table = pd.read_csv(io.StringIO(text), sep=r"\s+")
    indices = configuration.inputs.injection_numbers
    if indices is not None:
        table = table.iloc[indices]
    if len(table) != 1:
        configuration.reject_setting(
            "injection_file", f"it gives {len(table)} injections, and a case has one. Select one by injection-numbers"
        )
    return table.iloc[0].to_dict()


def _read_parameters(configuration: Configuration) -> dict[str, float]:
    options = configuration.options
    if options.injection_file is None and options.injection_dict is None:
        if options.injection:
            configuration.reject_setting(
                "injection", "signals would be drawn from the prior. Give injection-dict, or use `flexray pp`"
            )
        return {}
    name = "injection_dict" if options.injection_file is None else "injection_file"
    with translate_setting_errors(name):
        values = _read_injection_file(configuration) if options.injection_file else configuration.parse_dictionary(name)
        parameters = {key: float(value) for key, value in values.items()}
    if "geocent_time" not in parameters:
        configuration.reject_setting(name, "it lacks geocent_time. Give a GPS time")
    if any(key.startswith("recalib_") and "frequency" not in key and value for key, value in parameters.items()):
        configuration.reject_setting(name, "a case injects with exact calibration. Remove the recalib_ parameters")
    return {key: value for key, value in parameters.items() if not key.startswith("recalib_")}


def convert_injection(configuration: Configuration) -> dict[str, Any] | None:
    """Return the table [injection] for `configuration`, or None for detector data with no injected signal."""
    options = configuration.options
    if options.n_simulation > 1 and (configuration.is_simulated or options.injection):
        configuration.reject_setting("n_simulation", "a case is one analysis. Set it to 1, or use `flexray pp`")
    parameters = _read_parameters(configuration)
    if not configuration.is_simulated:
        return parameters or None
    if options.zero_noise:
        return {"noise": "zero"} | parameters
    if options.generation_seed is None:
        configuration.notes.append(
            "generation-seed is unset, so bilby_pipe would draw new noise for each run. The case uses seed 0."
        )
    return {"noise": "gaussian", "seed": options.generation_seed or 0} | parameters
