"""The example cases of `flexray init`, and the formatting of a case as commented TOML."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import tomlkit
from tomlkit.exceptions import ConvertError
from tomlkit.items import Table

from flexray.errors import InputError

__all__ = ["build_benchmark_table", "build_example_table", "build_space_table", "format_case"]

_NOTE_WIDTH = 116  # characters
_EFFECTIVE_SAMPLES = 5000

# The comment that follows each of these keys.
_COMMENTS = {
    "event": "the time and strain come from GWOSC, and the noise is estimated from the strain",
    "trigger_time": "GPS seconds",
    "duration": "seconds; the lightest binary of the prior must fit",
    "conditioning": "the strain is cut and resampled, and noise is simulated, as bilby_pipe does it",
    "psd_duration": "seconds of strain for Welch's estimate of the PSD",
    "curve": 'one of bilby\'s curves; or asd = "FILE", or psd = "FILE"',
    "noise": 'or "zero"',
    "detector": 'or "LISA". For your own data add file = "FILE", and remove [injection]',
    "reference_day": "of the mission; the merger must be within 0.01 days of it",
    "confusion_years": '0, 0.5, 1, 2 or 4. Add galaxy = "synthetic" for noise that changes through the year',
    "coalescence_time": "days after reference_day, at the barycenter",
    "approximant": "any of LAL's",
    "effective_samples": "the run ends at this effective sample size",
}
_GROUND_PRIOR = {
    "chirp_mass": "UniformInComponentsChirpMass(20, 60)",
    "mass_ratio": "UniformInComponentsMassRatio(0.125, 1)",
    "chi_1": "Uniform(-0.9, 0.9)",
    "chi_2": "Uniform(-0.9, 0.9)",
    "luminosity_distance": "PowerLaw(2, 10, 5000)",
    "theta_jn": "Sine()",
    "psi": "Uniform(0, pi, boundary='periodic')",
    "phase": "Uniform(0, 2 * pi, boundary='periodic')",
    "ra": "Uniform(0, 2 * pi, boundary='periodic')",
    "dec": "Cosine()",
}
_GROUND_SIGNAL = {
    "chirp_mass": 31.0,
    "mass_ratio": 0.85,
    "chi_1": 0.1,
    "chi_2": -0.2,
    "luminosity_distance": 1500.0,
    "theta_jn": 2.6,
    "psi": 1.0,
    "phase": 1.3,
    "ra": 1.7,
    "dec": -1.2,
}
_TILTED_SPIN_PRIOR = {
    **dict.fromkeys(("a_1", "a_2"), "Uniform(0, 0.99)"),
    **dict.fromkeys(("tilt_1", "tilt_2"), "Sine()"),
    **dict.fromkeys(("phi_12", "phi_jl"), "Uniform(0, 2 * pi, boundary='periodic')"),
}
_TILTED_SPINS = {"a_1": 0.4, "a_2": 0.3, "tilt_1": 1.3, "tilt_2": 2.0, "phi_12": 1.7, "phi_jl": 0.3}
_SPACE_SIGNAL = {
    "chirp_mass": 531067.4,
    "mass_ratio": 0.6355,
    "spin_1": 0.2930,
    "spin_2": 0.2726,
    "coalescence_time": 0.00028,
    "coalescence_phase": 0.5412,
    "luminosity_distance": 47054.1,
    "inclination": 0.8207,
    "latitude": 0.0459,
    "longitude": 3.3544,
    "psi": 1.5634,
}


def build_example_table(event: str | None) -> dict[str, Any]:
    """Return a ground-based case for the GWOSC `event`, or for an injection if it is None.

    The prior suits heavy binary black holes.
    """
    table: dict[str, Any]
    if event:
        table = {"label": event, "data": {"event": event, "duration": 4}}
    else:
        detector_tables = {name: {"curve": "aLIGO_O4_high"} for name in ("H1", "L1")}
        table = {
            "label": "injection",
            "data": {"trigger_time": 1126259462.4, "duration": 4} | detector_tables,
            "injection": {"noise": "gaussian", "seed": 0} | _GROUND_SIGNAL,
        }
    return table | {
        "waveform": {"approximant": "IMRPhenomXAS"},
        "prior": dict(_GROUND_PRIOR),
        "sampler": {"effective_samples": _EFFECTIVE_SAMPLES},
    }


def build_benchmark_table() -> dict[str, Any]:
    """Return the example injection with precession and higher modes."""
    table = build_example_table(None)
    for name, tilted_spins in ("prior", _TILTED_SPIN_PRIOR), ("injection", _TILTED_SPINS):
        table[name] = {key: value for key, value in table[name].items() if not key.startswith("chi_")} | tilted_spins
    return table | {"label": "IMRPhenomXPHM injection", "waveform": {"approximant": "IMRPhenomXPHM"}}


def build_space_table() -> dict[str, Any]:
    """Return a case for the Taiji paper's test event, in Gaussian noise."""
    return {
        "label": "taiji",
        "data": {"detector": "Taiji", "reference_day": 30, "confusion_years": 1},
        "injection": {"noise": "gaussian", "seed": 0} | _SPACE_SIGNAL,
        "sampler": {"effective_samples": _EFFECTIVE_SAMPLES},
    }


def _add_entries(target: tomlkit.TOMLDocument | Table, table: Mapping[str, Any]) -> None:
    """Add the values of `table` to `target` with their comments, and then its nested tables, as TOML requires."""
    nested_tables = {key: value for key, value in table.items() if isinstance(value, dict)}
    for key, value in table.items():
        if key in nested_tables:
            continue
        try:
            item = tomlkit.item(value)
        except ConvertError as error:
            raise InputError(f"{key} = {value!r} cannot be written as TOML. Change or remove the value.") from error
        if key in _COMMENTS:
            item.comment(_COMMENTS[key])
            item.trivia.comment_ws = "  "
        target.add(key, item)
    for key, nested_table in nested_tables.items():
        section = tomlkit.table(is_super_table=False)
        _add_entries(section, nested_table)
        target.add(key, section)


def format_case(table: Mapping[str, Any], notes: Sequence[str] = ()) -> str:
    """Return the text of a case file, with comments on its main keys.

    Parameters
    ----------
    table : mapping
        The case, as nested tables. Its keys and strings are escaped, so they may contain any character.
    notes : sequence of str, optional
        Paragraphs to write as comments at the top. Control characters, which a comment cannot hold, become spaces.
    """
    document = tomlkit.document()
    for note in notes:
        printable_note = "".join(character if character.isprintable() else " " for character in note)
        for line in textwrap.wrap(printable_note, _NOTE_WIDTH):
            document.add(tomlkit.comment(line))
    _add_entries(document, table)
    return tomlkit.dumps(document)
