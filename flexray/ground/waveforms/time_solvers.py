"""Get all modes of a time-domain model from one solve, by LAL or by pyseobnr."""

from typing import Any, NamedTuple

import lalsimulation
import numpy as np
from bilby.core import utils
from bilby.gw.source import set_waveform_dictionary

from flexray.ground.waveforms.approximants import Mode
from flexray.ground.waveforms.basis import MAX_DEGREE
from flexray.ground.waveforms.conditioning import Conditioning, TimeSeries, build_conditioning, build_high_pass_taper

__all__ = ["Binary", "TimeModes", "solve_with_lal", "solve_with_pyseobnr"]


class Binary(NamedTuple):
    """Two `masses` in kg, and the three components of the first of the `spins` and then those of the second."""

    masses: tuple[float, float]
    spins: list[float]

    @property
    def aligned_spins(self) -> tuple[float, float]:
        return self.spins[2], self.spins[5]


class TimeModes(NamedTuple):
    """The indices of the `modes`, their `series` at 1 Mpc, and the `conditioning` of the model's h+ and h×."""

    modes: tuple[Mode, ...]
    series: TimeSeries
    conditioning: Conditioning


def solve_with_lal(binary: Binary, time_step: float, arguments: dict[str, Any]) -> TimeModes:
    """Return the modes of `binary` at `time_step` seconds, for bilby's waveform `arguments`, defaults included."""
    approximant = lalsimulation.GetApproximantFromString(arguments["waveform_approximant"])
    minimum_frequency = float(arguments["minimum_frequency"])
    if amplitude_order := int(arguments["pn_amplitude_order"]):
        minimum_frequency = lalsimulation.SimInspiralfLow2fStart(minimum_frequency, amplitude_order, approximant)
    conditioning = build_conditioning(approximant, binary.masses, binary.aligned_spins, minimum_frequency)
    node = lalsimulation.SimInspiralChooseTDModes(
        0.0,
        time_step,
        *binary.masses,
        *binary.spins,
        conditioning.start_frequency,
        float(arguments["reference_frequency"]),
        1e6 * utils.parsec,
        set_waveform_dictionary(dict(arguments)),
        MAX_DEGREE,
        approximant,
    )
    nodes = [node]  # a linked list, whose first node owns the memory of all
    while nodes[-1].next:
        nodes.append(nodes[-1].next)
    series = TimeSeries(np.array([item.mode.data.data for item in nodes]), float(node.mode.epoch), node.mode.deltaT)
    return TimeModes(tuple((item.l, item.m) for item in nodes), series, conditioning)


def solve_with_pyseobnr(binary: Binary, time_step: float, arguments: dict[str, Any]) -> TimeModes:
    """Like `solve_with_lal`, with its parameters, for a model of pyseobnr as bilby's gwsignal interface calls it."""
    from pyseobnr.generate_waveform import GenerateWaveform

    minimum_frequency = arguments["minimum_frequency"] * 2 / (arguments["pn_amplitude_order"] + 2)
    conditioning = build_high_pass_taper(binary.masses, binary.aligned_spins, minimum_frequency)
    spin_names = [f"spin{body}{axis}" for body in (1, 2) for axis in "xyz"]
    parameters = dict(zip(spin_names, map(float, binary.spins), strict=True)) | {
        "approximant": arguments["waveform_approximant"],
        "mass1": binary.masses[0] / utils.solar_mass,
        "mass2": binary.masses[1] / utils.solar_mass,
        "distance": 1.0,
        "deltaT": time_step,
        "f22_start": conditioning.start_frequency,
        "f_ref": float(arguments["reference_frequency"]),
    }
    times, series_by_mode = GenerateWaveform(arguments | parameters).generate_td_modes()
    series = TimeSeries(np.array(list(series_by_mode.values())), float(times[0]), time_step)
    return TimeModes(tuple(series_by_mode), series, conditioning)
