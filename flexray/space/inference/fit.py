"""The best fit to a day of data, with the linearized likelihood and the sky map about it."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from bilby.core.prior import PriorDict

from flexray.models.priors.transform import Parameters
from flexray.space.detector.constants import DAY, FREQUENCIES
from flexray.space.detector.response import compute_responses
from flexray.space.detector.waveform import compute_waveforms_and_times, from_intrinsic_parameters
from flexray.space.inference.amplitudes import compute_amplitude_covariances
from flexray.space.inference.frequency_data import FrequencyData, compute_squared_snrs, mask_early_inspiral
from flexray.space.inference.heterodyne import HeterodynedLikelihood
from flexray.space.inference.linearized import LinearizedLikelihood
from flexray.space.inference.residual import passes_chi_squared_test
from flexray.space.inference.search import Trigger, generate_triggers
from flexray.space.inference.sky import SkyMap, find_best_sky_position

__all__ = ["BestFit"]

_MAX_ITERATIONS = 8
_MAX_NEWTON_STEPS = 8  # in each iteration
_LOG_LIKELIHOOD_TOLERANCE = 3.0  # the iterations end when ln L rises by less
_SKY_RESOLUTION = 250
_NODE_REFINEMENT = 3


class _Candidate(NamedTuple):
    """The fit from one trigger. `log_likelihood` excludes the early inspiral."""

    log_likelihood: float
    linearized: LinearizedLikelihood
    signal: np.ndarray


def _compute_best_signal(linearized: LinearizedLikelihood, sky_position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the expansion point's waveform, shape (bins,), and its signal at the best amplitudes, shape (2, bins)."""
    epoch = linearized.heterodyned.epoch
    waveforms, emission_times = compute_waveforms_and_times(linearized.expansion_point[None], FREQUENCIES)
    waveform = waveforms[0] * np.exp(-2j * np.pi * FREQUENCIES * linearized.arrival_time)
    (responses,) = compute_responses(
        arm_length=epoch.light_travel_time,
        orbit=epoch.orbit,
        origin=epoch.center_position,
        sky_positions=sky_position,
        frequencies=FREQUENCIES[None],
        times=epoch.reference_time + linearized.arrival_time + emission_times,
    )
    conditional = linearized.condition_on_sky(sky_position)
    amplitudes = compute_amplitude_covariances(conditional.gram_matrices)[0] @ conditional.products[0, :, 0]
    return waveform, np.tensordot(amplitudes, responses, axes=1) * waveform


def _refine_trigger(data: FrequencyData, trigger: Trigger, priors: PriorDict) -> _Candidate:
    """Alternate between a search of the whole sky, a fit at the best position, and heterodyning against that fit."""
    heterodyned = HeterodynedLikelihood.from_reference(data, trigger.waveform, trigger.signal)
    linearized = LinearizedLikelihood(heterodyned, trigger.intrinsic_parameters, trigger.arrival_time)
    candidate = _Candidate(-np.inf, linearized, trigger.signal)
    for _ in range(_MAX_ITERATIONS):
        sky_position = find_best_sky_position(linearized, priors)
        linearized = linearized.optimize(sky_position, _MAX_NEWTON_STEPS)
        waveform, signal = _compute_best_signal(linearized, sky_position)
        bin_mask = mask_early_inspiral(compute_squared_snrs(data.whiten(signal)))
        log_likelihood = float(data.compute_log_likelihood(signal * bin_mask))
        improvement = log_likelihood - candidate.log_likelihood
        if not improvement > -_LOG_LIKELIHOOD_TOLERANCE:  # worse, or NaN
            break
        heterodyned = HeterodynedLikelihood.from_reference(data, waveform, signal)
        linearized = LinearizedLikelihood(heterodyned, linearized.expansion_point, linearized.arrival_time)
        candidate = _Candidate(log_likelihood, linearized, signal)
        if improvement < _LOG_LIKELIHOOD_TOLERANCE:
            break
    return candidate


@dataclass(frozen=True)
class BestFit:
    """The approximations about the best-fitting binary.

    Attributes
    ----------
    linearized : LinearizedLikelihood
    sky_map : SkyMap
    signal : ndarray of complex, shape (2, bins)
        The best fit in A and E.
    """

    linearized: LinearizedLikelihood
    sky_map: SkyMap
    signal: np.ndarray

    @classmethod
    def from_data(cls, data: FrequencyData, priors: PriorDict) -> Self:
        """Fit `data` under `priors`, from one trigger after another until the best passes the chi-squared test."""
        candidates = []
        for trigger in generate_triggers(data):
            candidates.append(_refine_trigger(data, trigger, priors))
            best = max(candidates, key=lambda candidate: candidate.log_likelihood)
            if passes_chi_squared_test(data, best.signal):
                break
        return cls(best.linearized, SkyMap.from_likelihood(best.linearized, priors, _SKY_RESOLUTION), best.signal)

    def refine_nodes(self, data: FrequencyData) -> Self:
        """Return a copy that heterodynes `data` on three times as many frequencies."""
        waveform, signal = _compute_best_signal(self.linearized, self.sky_map.best_position)
        heterodyned = HeterodynedLikelihood.from_reference(data, waveform, signal, _NODE_REFINEMENT)
        linearized = LinearizedLikelihood(heterodyned, self.linearized.expansion_point, self.linearized.arrival_time)
        return replace(self, linearized=linearized)

    def to_parameters(
        self, intrinsic_parameters: np.ndarray, sky_positions: np.ndarray, arrival_times: np.ndarray
    ) -> Parameters:
        """Return the seven barycentric parameters that do not enter through the amplitudes.

        Parameters
        ----------
        intrinsic_parameters : ndarray, shape (n, 4)
        sky_positions : ndarray, shape (n, 2)
        arrival_times : ndarray, shape (n,)
            In s after the reference time.

        Returns
        -------
        dict of ndarray, shape (n,)
        """
        delays = self.linearized.heterodyned.epoch.compute_delays(sky_positions)
        return from_intrinsic_parameters(intrinsic_parameters) | {
            "coalescence_time": (arrival_times - delays) / DAY,
            "longitude": sky_positions[:, 0],
            "latitude": sky_positions[:, 1],
        }
