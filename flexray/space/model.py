"""The model of a case in space. The sampler starts from the flow's draws, and weights with the true likelihood."""

from dataclasses import dataclass

import numpy as np

from flexray.errors import InputError
from flexray.models.generic import GenericModel
from flexray.models.model import Target, Trace, ValidationResult
from flexray.models.priors.transform import Parameters
from flexray.results.prior_edges import get_prior_edge_notes
from flexray.space.config import SpaceCase
from flexray.space.data.observation import to_time_series
from flexray.space.data.segments import CHANNEL_NAMES
from flexray.space.detector.constants import DAY, FREQUENCIES, SEGMENT_START
from flexray.space.detector.frames import to_detector_frame
from flexray.space.detector.waveform import compute_component_masses, to_intrinsic_parameters
from flexray.space.digests import compute_data_digests
from flexray.space.flow.network import Flow
from flexray.space.flow.sampling import draw_flow_samples, load_flow
from flexray.space.inference.event import Event
from flexray.space.inference.likelihood import IntrinsicLikelihood, to_unit_cube

__all__ = ["SpaceModel", "build_event_model", "build_space_model"]

_INITIAL_POINT_COUNT = 3000
_TRACE_TIME_RANGE = -5000, 2000  # s from the merger
_FRAME_DEPENDENT_NAMES = ("coalescence_time", "latitude", "longitude", "psi")

# The heterodyned ln L is compared with that on all bins, before sampling and again in the posterior.
_COMPARISON_COUNT = 12
_TRIAL_POINT_COUNT = 120
_TRIAL_STRIDE = 6  # before sampling, every sixth trial point is compared, in order of falling ln L
_SETUP_TOLERANCE = 0.025
_POSTERIOR_TOLERANCE = 0.1


def _measure_heterodyne_error(event: Event, samples: Parameters) -> float:
    """Return the largest error in `log_likelihood` among the first `_COMPARISON_COUNT` of `samples`."""
    exact = event.data.compute_log_likelihood_at({name: samples[name][:_COMPARISON_COUNT] for name in event.priors})
    return float(np.abs(exact - samples["log_likelihood"][:_COMPARISON_COUNT]).max())


def _build_likelihood(event: Event, trial_points: np.ndarray, rng: np.random.Generator) -> IntrinsicLikelihood:
    """Return the likelihood, on more nodes if it is inaccurate at `trial_points`. High spins narrow the ringdown."""
    likelihood = IntrinsicLikelihood(event.fit, event.priors)
    values = likelihood(trial_points, np.arange(len(trial_points), dtype=np.uint32))
    samples = likelihood.to_samples(trial_points, values, rng)
    log_likelihoods = np.where(np.isfinite(values.log_l), samples["log_likelihood"], -np.inf)
    indices = np.argsort(-log_likelihoods)[::_TRIAL_STRIDE]
    if _measure_heterodyne_error(event, {name: column[indices] for name, column in samples.items()}) < _SETUP_TOLERANCE:
        return likelihood
    return IntrinsicLikelihood(event.fit.refine_nodes(event.data), event.priors)


@dataclass(frozen=True)
class SpaceModel(GenericModel):
    """Implements `Model` for one merger.

    Attributes
    ----------
    event : Event
    flow_samples : dict of ndarray, shape (n,)
        The flow's unweighted draws.
    initial_points : ndarray, shape (n, 4)
        The same draws in the unit cube.
    """

    event: Event
    flow_samples: Parameters
    initial_points: np.ndarray

    def get_initial_points(self) -> np.ndarray:
        """Return the flow's draws in the unit cube."""
        return self.initial_points

    def compute_input_digests(self) -> dict[str, str]:
        """Return the digests of the data, the noise model and the orbit."""
        return compute_data_digests(self.event.data)

    def validate_posterior(self, samples: Parameters) -> ValidationResult:
        """Check the heterodyned ln L of `samples` against all bins, and note posteriors at the prior's limits."""
        error = _measure_heterodyne_error(self.event, samples)
        failed_checks = []
        if not error < _POSTERIOR_TOLERANCE:
            failed_checks.append(
                f"in the posterior, the heterodyned ln L differs from that on all bins by {error:.2f}, "
                f"and the limit is {_POSTERIOR_TOLERANCE:g}"
            )
        notes = get_prior_edge_notes(samples, self.event.priors)
        return ValidationResult(failed_checks=failed_checks, notes=notes, call_count=_COMPARISON_COUNT)

    def add_derived_parameters(self, samples: Parameters) -> Parameters:
        """Return `samples` with the component masses, `chi_eff`, and the detector-frame time and angles."""
        intrinsic_parameters = to_intrinsic_parameters(samples)
        mass_1, mass_2 = compute_component_masses(intrinsic_parameters)
        detector_samples = to_detector_frame(samples, self.event.data.epoch)
        return (
            samples
            | {"mass_1": mass_1, "mass_2": mass_2, "chi_eff": intrinsic_parameters[:, 1]}
            | {f"detector_{name}": detector_samples[name] for name in _FRAME_DEPENDENT_NAMES}
        )

    def compute_traces(self, sample: dict[str, float]) -> list[Trace]:
        """Return the whitened data and the signal of `sample` around the merger, in A and E."""
        data = self.event.data
        parameters = {name: np.array([sample[name]]) for name in self.event.priors}
        (signal,) = data.epoch.compute_signals(parameters, FREQUENCIES)
        whitened_spectra = np.array([data.whiten(data.spectra), data.whiten(signal)])
        # This normalization gives the noise unit variance in each sample.
        data_series, signal_series = to_time_series(whitened_spectra) * DAY / np.sqrt(4 * len(FREQUENCIES))
        sample_count = data_series.shape[1]
        times = SEGMENT_START + DAY * (np.arange(sample_count) / sample_count - sample["coalescence_time"])
        is_plotted = (times > _TRACE_TIME_RANGE[0]) & (times < _TRACE_TIME_RANGE[1])
        return [
            Trace(name, times[is_plotted], data_series[channel, is_plotted], signal_series[channel, is_plotted])
            for channel, name in enumerate(CHANNEL_NAMES)
        ]

    def get_injection_parameters(self) -> dict[str, float] | None:
        """Return the true parameters, if the case or the data file has them."""
        return self.event.injection_parameters

    def get_flow_samples(self) -> Parameters:
        """Return the flow's unweighted draws."""
        return self.flow_samples


def build_event_model(event: Event, flow: Flow | None) -> SpaceModel:
    """Draw the initial points of a fitted event, and validate its likelihood at some of them.

    Parameters
    ----------
    event : Event
    flow : Flow or None
        It must not use raw data. With None, the initial points come from the Fisher approximation alone.

    Returns
    -------
    SpaceModel
    """
    rng = np.random.default_rng(0)
    flow_samples, latents = draw_flow_samples(event, flow, _INITIAL_POINT_COUNT, rng)
    initial_points = to_unit_cube(latents)
    whitened_data = event.data.whiten(event.data.spectra)
    target = Target(
        likelihood=_build_likelihood(event, initial_points[:_TRIAL_POINT_COUNT], rng),
        priors=event.priors,
        path="flow",
        reason=f"the data hold {event.description}",
        setup_call_count=_TRIAL_POINT_COUNT + _COMPARISON_COUNT,
        use_ratio=True,
        log_noise_evidence=-np.vdot(whitened_data, whitened_data).real / 2,
    )
    return SpaceModel(target=target, event=event, flow_samples=flow_samples, initial_points=initial_points)


def build_space_model(case: SpaceCase) -> SpaceModel:
    """Load and fit the data of `case`, run every input check, and return its model."""
    flow = load_flow(case.data.flow)
    if flow.architecture.uses_raw_data:
        raise InputError(
            f"{case.data.flow} is a flow on raw data, whose draws are too broad for importance sampling. "
            "Add --flow-only."
        )
    return build_event_model(Event.from_case(case), flow)
