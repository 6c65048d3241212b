"""Evaluate a waveform model, or groups of its modes, at the frequencies that a matched filter needs."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from bilby.gw import WaveformGenerator, source

from flexray.ground.errors import NotSeparableError
from flexray.ground.waveforms.approximants import Mode

__all__ = [
    "ALL_MODES",
    "BILBY_DEFAULT_FREQUENCIES",
    "GridSource",
    "ModeGroup",
    "WaveformSource",
    "build_sequence_generator",
    "get_in_plane_spin",
    "get_model_inputs",
    "has_in_plane_spin",
    "replace_arguments",
    "stack_polarizations",
]

BILBY_DEFAULT_FREQUENCIES = {"minimum_frequency": 20.0, "reference_frequency": 50.0}  # Hz

_MIN_IN_PLANE_SPIN = 1e-9  # sin(pi) is not exactly zero
_SEQUENCE_MODELS = {
    source.lal_binary_black_hole: source.binary_black_hole_frequency_sequence,
    source.lal_binary_neutron_star: source.binary_neutron_star_frequency_sequence,
}


class ModeGroup(NamedTuple):
    """The `modes` that one call of a model selects, or None for the user's own, and their `order`, which is |m|."""

    order: int
    modes: tuple[Mode, ...] | None

    @property
    def arguments(self) -> dict[str, Any]:
        """The waveform arguments that select the modes."""
        return {} if self.modes is None else {"mode_array": self.modes}


ALL_MODES = (ModeGroup(2, None),)


class WaveformSource(Protocol):
    """A waveform model at fixed frequencies."""

    def generate(self, parameters: dict[str, float], groups: Sequence[ModeGroup]) -> np.ndarray:
        """Return h+ and h× of each of `groups` at `parameters`, with shape (groups, 2, frequencies).

        Raises
        ------
        ValueError
            If the model returns no waveform for these parameters.
        NotSeparableError
            If the model has other polarizations than h+ and h×.
        """


def replace_arguments(generator: WaveformGenerator, arguments: dict[str, Any]) -> WaveformGenerator:
    """Return a copy of `generator` whose waveform arguments are updated with `arguments`."""
    copied = copy.copy(generator)
    copied.waveform_arguments = generator.waveform_arguments | arguments
    copied._cache = dict.fromkeys(generator._cache)  # do not share the original's cached waveform
    return copied


def get_model_inputs(generator: WaveformGenerator, parameters: dict[str, Any]) -> dict[str, float]:
    """Return the arguments that the source model of `generator` would receive for `parameters`."""
    converted, _ = generator.parameter_conversion(parameters)
    return {name: converted[name] for name in generator.source_parameter_keys if name in converted}


def get_in_plane_spin(inputs: dict[str, float], body: int) -> float:
    """Return the spin of `body`, 1 or 2, in the orbital plane. It is exactly zero for aligned `inputs`."""
    spin = inputs.get(f"a_{body}", 0.0) * np.sin(inputs.get(f"tilt_{body}", 0.0))
    return spin if abs(spin) > _MIN_IN_PLANE_SPIN else 0.0


def has_in_plane_spin(inputs: dict[str, float]) -> bool:
    """Return whether the binary of the model's `inputs` precesses."""
    return bool(get_in_plane_spin(inputs, 1) or get_in_plane_spin(inputs, 2))


def stack_polarizations(strain: Any, frequency_indices: slice | np.ndarray) -> np.ndarray:
    """Return h+ and h× of a source model's result `strain` at `frequency_indices`, or raise as `generate` does."""
    if strain is None:
        raise ValueError("the waveform model returned None")
    if not isinstance(strain, dict) or strain.keys() != {"plus", "cross"}:
        raise NotSeparableError("the source model does not return exactly h+ and h×")
    return np.array([strain["plus"][frequency_indices], strain["cross"][frequency_indices]])


def build_sequence_generator(generator: WaveformGenerator, frequencies: np.ndarray) -> WaveformGenerator:
    """Return a generator of the waveforms of `generator` at the increasing `frequencies`, in Hz.

    Raises
    ------
    NotSeparableError
        If bilby has no frequency-sequence version of the source model.
    """
    if generator.frequency_domain_source_model not in _SEQUENCE_MODELS:
        raise NotSeparableError("the source model cannot be evaluated at arbitrary frequencies")
    sequence_generator = replace_arguments(generator, {"frequencies": frequencies})
    sequence_generator.frequency_domain_source_model = _SEQUENCE_MODELS[generator.frequency_domain_source_model]
    for name in "minimum_frequency", "maximum_frequency":
        sequence_generator.waveform_arguments.pop(name, None)
    return sequence_generator


@dataclass(frozen=True)
class GridSource:
    """A `WaveformSource` that selects `frequency_indices` from the frequencies of `generator`."""

    generator: WaveformGenerator
    frequency_indices: slice | np.ndarray

    def generate(self, parameters: dict[str, float], groups: Sequence[ModeGroup]) -> np.ndarray:
        """Call the generator at `parameters` once for each of `groups`."""
        generators = [
            replace_arguments(self.generator, group.arguments) if group.modes else self.generator for group in groups
        ]
        strains = [generator.frequency_domain_strain(parameters) for generator in generators]
        return np.array([stack_polarizations(strain, self.frequency_indices) for strain in strains])
