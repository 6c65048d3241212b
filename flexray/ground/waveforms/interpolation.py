"""Evaluate a frequency-domain model at a few hundred frequencies, and interpolate it to the others.

As in relative binning, a mode is smooth once it is divided by a similar waveform. Here that *carrier* is the 2PN
stationary phase of the same binary, so no fiducial point is needed, and the method holds over the whole prior. What
remains oscillates with the carrier's error in the time to merger, and with the precession. Each binary's nodes are
spaced to follow both, and the interpolant is a local polynomial.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import lal
import numpy as np
from bilby.gw import WaveformGenerator

from flexray.compilation import compiled, inlined
from flexray.ground.waveforms.sources import ModeGroup, get_model_inputs, has_in_plane_spin, stack_polarizations

__all__ = ["InterpolatedSource"]

_STENCIL_SIZE = 6

# The number of nodes below the frequency f is a sum of three terms in x = G M f / c^3, for the total mass M. They keep
# the relative error of the waveform below about 3e-4.
_MERGER_NODES = 30.0  # times ln(1 + x / _MERGER_FREQUENCY), for the merger and the ringdown
_MERGER_FREQUENCY = 0.05
_INSPIRAL_NODES = 5.0  # times ln(x) / eta, for the omitted post-Newtonian terms
_PRECESSION_NODES = 0.03  # times -(4 + 3 / q) / x, which is proportional to the precession angle


@inlined
def _compute_carriers(inverse_cube_root: float, coefficients: np.ndarray, carriers: np.ndarray) -> None:
    """Fill `carriers` with exp(-i Psi), where the rows of `coefficients` multiply f^(-k/3) for k = 1, 2, 3 and 5."""
    u = inverse_cube_root
    for group in range(len(coefficients)):
        leading_terms = coefficients[group, 2] + u * u * coefficients[group, 3]
        phase = u * (coefficients[group, 0] + u * (coefficients[group, 1] + u * leading_terms))
        carriers[group] = complex(np.cos(phase), -np.sin(phase))


@compiled
def _interpolate(
    frequencies: np.ndarray,
    inverse_cube_roots: np.ndarray,
    node_indices: np.ndarray,
    node_values: np.ndarray,
    carrier_coefficients: np.ndarray,
) -> np.ndarray:
    """Interpolate `node_values`, of shape (groups, 2, nodes), from `node_indices` to all `frequencies`."""
    group_count, _, node_count = node_values.shape
    nodes = frequencies[node_indices]
    carriers = np.empty(group_count, np.complex128)
    envelopes = np.empty_like(node_values)
    waveforms = np.empty((group_count, 2, len(frequencies)), np.complex128)
    for node, index in enumerate(node_indices):
        _compute_carriers(inverse_cube_roots[index], carrier_coefficients, carriers)
        for group in range(group_count):
            for polarization in range(2):
                envelopes[group, polarization, node] = node_values[group, polarization, node] / carriers[group]
                waveforms[group, polarization, index] = node_values[group, polarization, node]

    barycentric_weights = np.empty(_STENCIL_SIZE)
    weights = np.empty(_STENCIL_SIZE)
    for interval in range(node_count - 1):
        first = min(max(interval + 1 - _STENCIL_SIZE // 2, 0), node_count - _STENCIL_SIZE)
        for tap in range(_STENCIL_SIZE):
            product = 1.0
            for other in range(_STENCIL_SIZE):
                if other != tap:
                    product *= nodes[first + tap] - nodes[first + other]
            barycentric_weights[tap] = 1 / product
        for index in range(node_indices[interval] + 1, node_indices[interval + 1]):
            scale = 1.0
            for tap in range(_STENCIL_SIZE):
                offset = frequencies[index] - nodes[first + tap]
                weights[tap] = barycentric_weights[tap] / offset
                scale *= offset
            _compute_carriers(inverse_cube_roots[index], carrier_coefficients, carriers)
            for group in range(group_count):
                for polarization in range(2):
                    real_part = imaginary_part = 0.0
                    for tap in range(_STENCIL_SIZE):
                        envelope = envelopes[group, polarization, first + tap]
                        real_part += weights[tap] * envelope.real
                        imaginary_part += weights[tap] * envelope.imag
                    value = complex(scale * real_part, scale * imaginary_part)
                    waveforms[group, polarization, index] = value * carriers[group]
    return waveforms


@compiled
def _find_nodes(scaled_frequencies: np.ndarray, inspiral_factor: float, precession_factor: float) -> np.ndarray:
    """Return the indices of `scaled_frequencies`, which are x, that are equally spaced in the number of nodes."""

    def count_nodes(index: int) -> float:
        x = scaled_frequencies[index]
        return _MERGER_NODES * np.log1p(x / _MERGER_FREQUENCY) + inspiral_factor * np.log(x) - precession_factor / x

    last = len(scaled_frequencies) - 1
    span = count_nodes(last) - count_nodes(0)
    indices = [0]
    step = 1
    for target in np.linspace(count_nodes(0), count_nodes(last), int(span) + 2 * _STENCIL_SIZE)[1:]:
        # The spacing changes slowly, so the previous one is a close guess.
        index = min(indices[-1] + step, last)
        while index < last and count_nodes(index) < target:
            index += 1
        while index > indices[-1] and count_nodes(index - 1) >= target:
            index -= 1
        if index > indices[-1]:
            step = index - indices[-1]
            indices.append(index)
    return np.array(indices)


def _compute_carrier_coefficients(inputs: dict[str, float], orders: list[int]) -> np.ndarray:
    """Return the rows of `_compute_carriers` for modes of `orders`, from TaylorF2 for the model's `inputs`."""
    mass_1 = float(inputs["mass_1"])
    mass_2 = float(inputs["mass_2"])
    chi_1, chi_2 = (float(inputs[f"a_{body}"]) * math.cos(inputs[f"tilt_{body}"]) for body in (1, 2))
    total_mass = mass_1 + mass_2
    eta = mass_1 * mass_2 / total_mass**2
    chi_eff = (mass_1 * chi_1 + mass_2 * chi_2) / total_mass
    terms_by_power = {
        1: 15293365 / 508032 + 27145 / 504 * eta + 3085 / 72 * eta**2 - 50 * chi_eff**2,
        2: (113 * chi_eff - 38 * eta * (chi_1 + chi_2)) / 3 - 16 * math.pi,
        3: 3715 / 756 + 55 / 9 * eta,
        5: 1.0,
    }
    rows = []
    for order in orders:
        inverse_velocity = math.cbrt(order / (math.tau * total_mass * lal.MTSUN_SI))  # at 1 Hz
        rows.append(
            [order * 3 / (256 * eta) * inverse_velocity**power * term for power, term in terms_by_power.items()]
        )
    return np.array(rows)


@dataclass(frozen=True)
class InterpolatedSource:
    """A `WaveformSource` that interpolates a model.

    Attributes
    ----------
    generator : WaveformGenerator
        From `build_sequence_generator`.
    frequency_indices : slice or ndarray of int
        Selects from its frequencies, some of which are the nodes.
    """

    generator: WaveformGenerator
    frequency_indices: slice | np.ndarray

    @cached_property
    def _frequencies(self) -> np.ndarray:
        return self.generator.waveform_arguments["frequencies"]

    @cached_property
    def _inverse_cube_roots(self) -> np.ndarray:
        return 1 / np.cbrt(self._frequencies)

    def choose_nodes(self, inputs: dict[str, float]) -> np.ndarray:
        """Return the indices of the frequencies at which to evaluate the model for its `inputs`."""
        minor_mass, major_mass = sorted([inputs["mass_1"], inputs["mass_2"]])
        total_mass = major_mass + minor_mass
        indices = _find_nodes(
            total_mass * lal.MTSUN_SI * self._frequencies,
            _INSPIRAL_NODES * total_mass**2 / (major_mass * minor_mass),
            _PRECESSION_NODES * (4 + 3 * major_mass / minor_mass) * has_in_plane_spin(inputs),
        )
        return indices if len(indices) >= _STENCIL_SIZE else np.arange(len(self._frequencies))

    def generate(self, parameters: dict[str, float], groups: Sequence[ModeGroup]) -> np.ndarray:
        """Evaluate each of `groups` at the nodes of `parameters`, and interpolate it."""
        inputs = get_model_inputs(self.generator, parameters)
        node_indices = self.choose_nodes(inputs)
        arguments = inputs | self.generator.waveform_arguments | {"frequencies": self._frequencies[node_indices]}
        strains = [
            self.generator.frequency_domain_source_model(None, **arguments | group.arguments) for group in groups
        ]
        waveforms = np.array([stack_polarizations(strain, slice(None)) for strain in strains])
        if len(node_indices) < len(self._frequencies):
            carriers = _compute_carrier_coefficients(inputs, [group.order for group in groups])
            waveforms = _interpolate(self._frequencies, self._inverse_cube_roots, node_indices, waveforms, carriers)
        return waveforms[:, :, self.frequency_indices]
