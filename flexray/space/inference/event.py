"""A case's validated data, noise model and prior, with the best fit from which all inference starts."""

from dataclasses import dataclass, replace
from typing import Self

import lal
import numpy as np
from bilby.core.prior import PriorDict, Uniform

from flexray.errors import InputError
from flexray.space.config import SpaceCase
from flexray.space.data.io import read_observation
from flexray.space.data.noise import build_whitening_matrices
from flexray.space.data.observation import Observation
from flexray.space.data.simulation import simulate_observation
from flexray.space.detector.constants import DAY, FREQUENCIES
from flexray.space.inference.fit import BestFit
from flexray.space.inference.frequency_data import FrequencyData
from flexray.space.inference.residual import validate_residual
from flexray.space.inference.search import generate_triggers
from flexray.space.inference.sky import find_best_sky_position
from flexray.space.priors import build_case_priors, build_default_priors

__all__ = ["Event", "load_observation"]

_RECORDED_INSPIRAL_DURATION = 0.75 * DAY  # s before the merger; the taper ends 0.85 days before it
_TAPER_LEAKAGE = 2e-4  # Hz by which the taper spreads the frequencies that it attenuates
_DECISIVE_LOG_RATIO = 10.0  # nats by which a merger time outside the prior must be favored to reject the data


def load_observation(case: SpaceCase) -> Observation:
    """Read the data file of `case`, or simulate its injection."""
    return read_observation(case.data.file, case.data) if case.data.file else simulate_observation(case)


def _mask_unrecorded_frequencies(data: FrequencyData) -> FrequencyData:
    """Exclude the frequencies that the binary emitted before the segment, which the model has and the data lack."""
    log_chirp_mass = next(generate_triggers(data)).intrinsic_parameters[3]
    chirp_mass_seconds = np.exp(log_chirp_mass) * lal.MTSUN_SI
    # The Newtonian frequency at that time before the merger.
    start_frequency = (5 / (256 * _RECORDED_INSPIRAL_DURATION)) ** (3 / 8) * chirp_mass_seconds ** (-5 / 8) / np.pi
    is_recorded = start_frequency + _TAPER_LEAKAGE <= FREQUENCIES
    return replace(data, whitening_matrices=data.whitening_matrices * is_recorded[:, None, None])


def _validate_merger_time(fit: BestFit, priors: PriorDict) -> None:
    """Raise an `InputError` if the merger is outside the trained range of `coalescence_time`.

    One of its sky images may have a time inside the range. That fits worse, but would pass for the solution.
    """
    linearized = fit.linearized
    unrestricted_priors = PriorDict(dict(priors) | {"coalescence_time": Uniform(-1, 1)})
    sky_positions = np.vstack([fit.sky_map.best_position, find_best_sky_position(linearized, unrestricted_priors)])
    conditional = linearized.condition_on_sky(sky_positions)
    restricted_log_integral, unrestricted_log_integral = conditional.log_integrals
    _, time = linearized.compute_merger_times(sky_positions, conditional.transform) / DAY
    trained_prior = build_default_priors()["coalescence_time"]
    is_favored = unrestricted_log_integral > restricted_log_integral + _DECISIVE_LOG_RATIO
    if is_favored and not trained_prior.minimum < time < trained_prior.maximum:
        merger_day = linearized.heterodyned.epoch.reference_time / DAY + time
        raise InputError(
            f"The merger's coalescence_time, near {time:.4f} days, is outside the trained range, "
            f"±{trained_prior.maximum:g} days. Set reference_day = {merger_day:.3f}."
        )


@dataclass(frozen=True, kw_only=True)
class Event:
    """A merger that has been found and fitted.

    Attributes
    ----------
    data : FrequencyData
    priors : PriorDict
    fit : BestFit
    injection_parameters : dict of float or None
        The true parameters, if they are known.
    description : str
        The SNR, the frequency range and the noise model, for the user.
    """

    data: FrequencyData
    priors: PriorDict
    fit: BestFit
    injection_parameters: dict[str, float] | None
    description: str

    @classmethod
    def from_case(cls, case: SpaceCase) -> Self:
        """Load the data of `case` and fit them. Raise an `InputError` unless a binary of the trained range fits."""
        return cls.from_observation(load_observation(case), case)

    @classmethod
    def from_observation(cls, observation: Observation, case: SpaceCase) -> Self:
        """Like `from_case`, for an `observation` that is already loaded. `case` gives the prior and the noise model."""
        priors = build_case_priors(case)
        whitening_matrices, noise_source = build_whitening_matrices(case.data, observation)
        data = FrequencyData(observation.epoch, observation.spectra, whitening_matrices)
        if not observation.is_periodic:
            data = _mask_unrecorded_frequencies(data)
        fit = BestFit.from_data(data, priors)
        validate_residual(data, fit.signal)
        _validate_merger_time(fit, priors)
        min_frequency = FREQUENCIES[data.frequency_mask][0]
        snr = fit.linearized.heterodyned.reference_snr
        return cls(
            data=data,
            priors=priors,
            fit=fit,
            injection_parameters=observation.injection_parameters or None,
            description=f"a merger of SNR {snr:,.0f} above {1e3 * min_frequency:.2g} mHz; its noise is {noise_source}",
        )
