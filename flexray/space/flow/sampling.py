"""Draw unweighted samples of all 11 parameters from a flow, without another pass over the data."""

from functools import lru_cache
from itertools import combinations_with_replacement
from pathlib import Path
from typing import NamedTuple

import numpy as np
from bilby.core.prior import Prior
from scipy.special import expit

from flexray.errors import InputError
from flexray.models.priors.transform import Parameters, PriorTransform
from flexray.space.detector.constants import DAY
from flexray.space.detector.frames import map_to_epoch
from flexray.space.detector.waveform import compute_waveforms
from flexray.space.flow.latent_examples import compute_flow_inputs
from flexray.space.flow.network import Flow
from flexray.space.flow.raw_examples import TRAINING_EPOCH, build_raw_priors
from flexray.space.flow.raw_inputs import compute_raw_inputs
from flexray.space.flow.schemas import read_flow
from flexray.space.inference.amplitudes import AMPLITUDE_VARIATE_COUNT, draw_amplitudes
from flexray.space.inference.event import Event
from flexray.space.inference.fisher import to_linear_coordinates
from flexray.space.inference.linearized import LinearizedLikelihood
from flexray.space.inference.sky import SKY_VARIATE_COUNT
from flexray.space.priors import PARAMETER_COUNT, format_quantity

__all__ = ["FlowDraws", "draw_flow_samples", "load_flow"]

_PRETRAINED_FLOW_PATH = Path(__file__).with_name("flow.npz")

_EXACT_WAVEFORM_COUNT = 160  # in each batch; the nonlinear corrections of the other samples are interpolated
_MAX_STANDARDIZED_OFFSET = 4  # the interpolating polynomial is not extrapolated beyond this
_MIN_BATCH_SIZE = 2 * _EXACT_WAVEFORM_COUNT
_MAX_BATCH_SIZE = 20_000
_BATCH_SIZE_MARGIN = 1.02  # so that one more batch usually suffices
_MIN_ACCEPTANCE_RATE = 0.003  # below it, the merger is taken to be outside the prior
_MAX_PSD = 1e-30  # 1/Hz; it replaces the infinite PSD of the bins that are not analyzed


class FlowDraws(NamedTuple):
    """Unweighted samples.

    Attributes
    ----------
    samples : dict of ndarray, shape (n,)
        The 11 parameters; and `network_optimal_snr`, unless the flow uses raw data.
    latents : ndarray, shape (n, dimensions)
        The same samples in the coordinates that the flow models.
    """

    samples: Parameters
    latents: np.ndarray


@lru_cache(maxsize=2)  # the cases of a batch share one flow
def load_flow(path: Path | None = None) -> Flow:
    """Return the flow at `path`, or by default the pretrained one."""
    return read_flow(path or _PRETRAINED_FLOW_PATH)


def _interpolate_nonlinear_corrections(
    linearized: LinearizedLikelihood, intrinsic_parameters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Approximate `linearized.compute_nonlinear_corrections` by a cubic polynomial, fitted to the first samples."""
    exact_parameters = intrinsic_parameters[:_EXACT_WAVEFORM_COUNT]
    waveforms = compute_waveforms(exact_parameters, linearized.heterodyned.frequencies)
    exact_corrections = np.column_stack(linearized.compute_nonlinear_corrections(exact_parameters, waveforms))

    cholesky_factor = np.linalg.cholesky(np.cov(exact_parameters.T))
    standardized = np.linalg.solve(cholesky_factor, (intrinsic_parameters - exact_parameters.mean(axis=0)).T)
    standardized = standardized.clip(-_MAX_STANDARDIZED_OFFSET, _MAX_STANDARDIZED_OFFSET)
    # With a row of ones, the products of three rows are all monomials up to the third degree.
    factors = np.vstack([standardized, np.ones(len(intrinsic_parameters))])
    monomials = np.array(list(combinations_with_replacement(range(len(factors)), 3)))
    design_matrix = factors[monomials].prod(axis=1).T
    coefficients, *_ = np.linalg.lstsq(design_matrix[:_EXACT_WAVEFORM_COUNT], exact_corrections)
    time_corrections, log_gains = (design_matrix @ coefficients).T
    return time_corrections.real, log_gains


def _draw_latent_batch(event: Event, flow: Flow | None, count: int, rng: np.random.Generator) -> FlowDraws:
    """Draw the sky position, the intrinsic parameters, the arrival time and the amplitudes, each given the former."""
    linearized = event.fit.linearized
    sky_positions, _ = event.fit.sky_map.draw_positions(rng.random((count, SKY_VARIATE_COUNT)), tempered=False)
    conditional = linearized.condition_on_sky(sky_positions)
    transform = conditional.transform
    latents = rng.logistic(size=(count, 4))
    if flow is not None:
        latents = flow.transform_base_samples(compute_flow_inputs(transform), latents)
    intrinsic_parameters, _, arrival_offsets = transform.to_intrinsic(latents)
    arrival_offsets += transform.conditional_arrival_stds * rng.standard_normal(count)

    intrinsic_offsets = to_linear_coordinates(intrinsic_parameters) - to_linear_coordinates(linearized.expansion_point)
    offsets = np.column_stack([intrinsic_offsets, arrival_offsets])
    time_corrections, log_gains = _interpolate_nonlinear_corrections(linearized, intrinsic_parameters)
    # Restore the overall complex factor that the linearization absorbs in the amplitudes.
    gains = np.exp(offsets @ linearized.mean_log_derivatives + log_gains)
    log_integrals, amplitude_samples = draw_amplitudes(
        gram_matrices=conditional.gram_matrices * np.abs(gains[:, None, None]) ** 2,
        overlaps=conditional.compute_overlaps(offsets) * gains.conj()[:, None],
        priors=event.priors,
        uniform_variates=rng.random((count, AMPLITUDE_VARIATE_COUNT)),
    )
    del amplitude_samples["log_likelihood"]  # it is only that of the linearized signal
    # NaN rejects a sample that has no amplitudes within the prior.
    amplitude_samples["luminosity_distance"][np.isinf(log_integrals)] = np.nan
    arrival_times = linearized.arrival_time + arrival_offsets + time_corrections
    parameters = event.fit.to_parameters(intrinsic_parameters, sky_positions, arrival_times)
    return FlowDraws(parameters | amplitude_samples, latents)


def _draw_raw_batch(event: Event, flow: Flow, count: int, rng: np.random.Generator) -> FlowDraws:
    """Draw as if the data were from the training epoch, and map the samples to the data's, as in Du et al. (2024)."""
    data = event.data
    with np.errstate(divide="ignore"):
        psds = np.minimum(4 / DAY / np.square(np.abs(data.whitening_matrices)).sum(axis=1).T, _MAX_PSD)
    inputs = compute_raw_inputs(data.whiten(data.spectra)[None], psds)
    latents = flow.transform_base_samples(inputs, rng.logistic(size=(count, PARAMETER_COUNT)))
    parameters = PriorTransform(build_raw_priors()).to_physical(expit(latents))
    return FlowDraws(map_to_epoch(parameters, TRAINING_EPOCH, data.epoch), latents)


def _describe_prior_conflict(name: str, values: np.ndarray, prior: Prior) -> str:
    estimate = f"near {format_quantity(name, np.median(values))}" if np.isfinite(values).all() else "or its orientation"
    return (
        f"The merger's {name}, {estimate}, is outside its prior, {prior.minimum:.6g} to "
        f"{format_quantity(name, prior.maximum)}. Widen the prior if it is narrower than the trained range. "
        "For coalescence_time, change the reference_day."
    )


def draw_flow_samples(event: Event, flow: Flow | None, count: int, rng: np.random.Generator) -> FlowDraws:
    """Draw approximate posterior samples, and reject those outside the ranges of the event's prior.

    Parameters
    ----------
    event : Event
    flow : Flow or None
        With None, the latent coordinates are drawn from the base distribution.
    count : int
        The number of accepted samples.
    rng : numpy.random.Generator

    Returns
    -------
    FlowDraws

    Raises
    ------
    InputError
        If nearly all samples are rejected.
    """
    batches: list[FlowDraws] = []
    drawn_count = 0
    accepted_count = 0
    while accepted_count < count:
        needed_count = _BATCH_SIZE_MARGIN * (count - accepted_count) * (drawn_count + 1) / (accepted_count + 1)
        batch_size = int(np.clip(needed_count, _MIN_BATCH_SIZE, _MAX_BATCH_SIZE))
        if flow is not None and flow.architecture.uses_raw_data:
            samples, latents = _draw_raw_batch(event, flow, batch_size, rng)
        else:
            samples, latents = _draw_latent_batch(event, flow, batch_size, rng)
        is_in_range = {name: prior.is_in_prior_range(samples[name]) for name, prior in event.priors.items()}
        is_accepted = np.all(list(is_in_range.values()), axis=0)
        batches.append(FlowDraws({name: values[is_accepted] for name, values in samples.items()}, latents[is_accepted]))
        drawn_count += batch_size
        accepted_count += int(is_accepted.sum())
        if accepted_count < _MIN_ACCEPTANCE_RATE * drawn_count:
            name = min(is_in_range, key=lambda name: is_in_range[name].mean())
            raise InputError(_describe_prior_conflict(name, samples[name], event.priors[name]))
    return FlowDraws(
        samples={name: np.concatenate([batch.samples[name] for batch in batches])[:count] for name in samples},
        latents=np.concatenate([batch.latents for batch in batches])[:count],
    )
