"""The marginalized likelihood for a mode basis."""

from dataclasses import replace
from typing import Any

import numpy as np
from bilby.core.prior import PriorDict, Sine, Uniform
from bilby.gw import GravitationalWaveTransient

from flexray.errors import InputError
from flexray.ground.errors import NotSeparableError
from flexray.ground.likelihood.bilby_likelihood import has_uniform_angle_prior
from flexray.ground.likelihood.detector_products import DetectorProducts
from flexray.ground.likelihood.extrinsic import prior_table
from flexray.ground.likelihood.extrinsic.integral import compute_detector_products
from flexray.ground.likelihood.extrinsic.mode_integral import integrate_modes
from flexray.ground.likelihood.extrinsic.mode_series import ModeSeries, combine_modes, compute_coefficients
from flexray.ground.likelihood.frames import ANGLE_TOLERANCE
from flexray.ground.likelihood.frequency_grid import FrequencyGrid
from flexray.ground.likelihood.marginalized import TARGET_ESS, Estimate, MarginalizedLikelihood
from flexray.ground.waveforms.approximants import get_approximant
from flexray.ground.waveforms.basis import ModeBasis, ModeWaveforms
from flexray.ground.waveforms.time_modes import TimeModeBasis
from flexray.models.priors.transform import Parameters
from flexray.sampler.problem import Values
from flexray.sampler.weights import logsumexp, resample

__all__ = ["ModeLikelihood", "PrecessingModeLikelihood"]

_MIN_RELATIVE_NORM = 1e-6  # an approximate basis omits weaker waveforms
_MIN_PSI_WIDTH = 3.14  # just below one period, over which the integral's score maximizes
_INTEGRAL_MILLISECONDS = 7.0  # roughly; the integrals of one call take about as long as its solve
_MAX_REPEAT_COUNT = 4
_REPEAT_STREAM = 1  # keeps these random numbers apart from the calibration's


class ModeLikelihood[BasisType: ModeBasis](MarginalizedLikelihood[BasisType]):
    """A `MarginalizedLikelihood` that integrates the phase, and usually the inclination, over several modes.

    If the modes only approximate the model's own h+ and h×, they serve as a proposal. The estimate is then multiplied
    by the ratio of the exact to the approximate likelihood at its sample, which keeps it unbiased.
    For an expensive model several estimates are averaged, since less noise saves solves.
    """

    def __init__(
        self, transient: GravitationalWaveTransient, *, basis: BasisType, priors: PriorDict, grid: FrequencyGrid
    ) -> None:
        super().__init__(transient, basis=basis, priors=priors, grid=grid)
        if np.ptp(self.extrinsic_priors.table[prior_table.PSI, : prior_table.MAXIMUM + 1]) < _MIN_PSI_WIDTH:
            raise NotSeparableError("the prior on psi covers less than its period")
        self._mean_weights = self.matched_filter.weights.mean(axis=0)
        solve_milliseconds = get_approximant(transient.waveform_generator).call_milliseconds
        self._repeat_count = min(max(round(solve_milliseconds / _INTEGRAL_MILLISECONDS), 1), _MAX_REPEAT_COUNT)

    def generate_modes(self, intrinsic_parameters: dict[str, float]) -> tuple[ModeWaveforms, int]:
        """Return the modes at `intrinsic_parameters`, and the index of the strongest."""
        modes = self.basis.generate(self.source, intrinsic_parameters)
        norms = np.vecdot(modes.waveforms, modes.waveforms * self._mean_weights).real
        if modes.compute_polarizations is None:
            return modes, int(norms.argmax())
        is_kept = ~(norms < _MIN_RELATIVE_NORM * norms.max())  # NaN is kept, and reported by the filter
        pruned = replace(
            modes,
            waveforms=modes.waveforms[is_kept],
            orders=modes.orders[is_kept],
            inclination_series=np.ascontiguousarray(modes.inclination_series[:, :, is_kept]),
        )
        return pruned, int(norms[is_kept].argmax())

    def correlate(self, modes: ModeWaveforms, calibration_factors: np.ndarray | None = None) -> ModeSeries:
        """Filter the data with `modes`, which `calibration_factors` multiply."""
        overlaps, gram_matrices = self.matched_filter.correlate_modes(modes.waveforms, calibration_factors)
        return ModeSeries(overlaps, gram_matrices, modes.orders, modes.inclination_series)

    def integrate(self, series: ModeSeries, seed: int, target_ess: float = TARGET_ESS) -> tuple[float, np.ndarray]:
        """Return what `WaveformLikelihood.integrate` does, with its parameters, for the `series` of a mode basis."""
        log_likelihood, _, sample = integrate_modes(
            series, self.geometry, self.extrinsic_priors.table, self.direction_numbers, target_ess, seed
        )
        return log_likelihood, sample

    def _combine_products(self, series: ModeSeries, sample: np.ndarray) -> DetectorProducts:
        orientation = sample[[prior_table.COS_INCLINATION, prior_table.PHASE], None]
        coefficients = compute_coefficients(series, *orientation).repeat(len(series.gram_matrices), axis=0)
        return DetectorProducts(*compute_detector_products(combine_modes(series, coefficients), self.geometry, sample))

    def _compute_exact_products(
        self, modes: ModeWaveforms, sample: np.ndarray, calibration_factors: np.ndarray | None
    ) -> DetectorProducts:
        assert modes.compute_polarizations
        inclination = np.arccos(sample[prior_table.COS_INCLINATION])
        polarizations = modes.compute_polarizations(inclination, sample[prior_table.PHASE])
        series = self.matched_filter.correlate(np.ascontiguousarray(polarizations), calibration_factors)
        return DetectorProducts(*compute_detector_products(series, self.geometry, sample))

    def compute_sample_products(
        self, intrinsic_parameters: dict[str, float], sample: np.ndarray, node_values: np.ndarray
    ) -> DetectorProducts:
        modes, _ = self.generate_modes(intrinsic_parameters)
        calibration_factors = self.get_calibration_factors(node_values)
        if modes.compute_polarizations:
            return self._compute_exact_products(modes, sample, calibration_factors)
        return self._combine_products(self.correlate(modes, calibration_factors), sample)

    def _integrate_exactly(
        self, modes: ModeWaveforms, series: ModeSeries, calibration_factors: np.ndarray | None, seed: int
    ) -> tuple[float, np.ndarray, Any]:
        """Return one estimate of ln L for the model's own h+ and h×, its sample, and the products there or None."""
        log_likelihood, sample = self.integrate(series, seed)
        if log_likelihood == -np.inf:
            return log_likelihood, sample, None
        products = self._combine_products(series, sample)
        if modes.compute_polarizations:
            log_likelihood -= float(products.log_likelihood)
            products = self._compute_exact_products(modes, sample, calibration_factors)
            log_likelihood += float(products.log_likelihood)
        return log_likelihood, sample, products

    def estimate_likelihood(self, intrinsic_parameters: dict[str, float], seed: int) -> Estimate | None:
        modes, strongest = self.generate_modes(intrinsic_parameters)
        node_values, log_weight = self.draw_calibration(modes.waveforms[strongest : strongest + 1], seed)
        calibration_factors = self.get_calibration_factors(node_values)
        series = self.correlate(modes, calibration_factors)
        rng = np.random.default_rng([seed, _REPEAT_STREAM])
        seeds = [seed, *rng.integers(2**32, size=self._repeat_count - 1).tolist()]
        estimates = [self._integrate_exactly(modes, series, calibration_factors, value) for value in seeds]
        log_likelihoods = np.array([estimate[0] for estimate in estimates])
        if log_likelihoods.max() == -np.inf:
            return None
        _, sample, products = estimates[resample(log_likelihoods, 1, rng)[0]]
        log_mean = float(logsumexp(log_likelihoods)) - np.log(self._repeat_count)
        return Estimate(log_mean + log_weight, sample, products, node_values)


def _has_isotropic_orientation(priors: PriorDict) -> bool:
    name, prior_class, limits = ("theta_jn", Sine, [0, np.pi])
    if "cos_theta_jn" in priors:
        name, prior_class, limits = ("cos_theta_jn", Uniform, [-1, 1])
    prior = priors[name]
    return (
        type(prior) is prior_class
        and np.allclose([prior.minimum, prior.maximum], limits, atol=ANGLE_TOLERANCE)
        and all(has_uniform_angle_prior(priors, name) for name in ("phi_jl", "phase"))
    )


class PrecessingModeLikelihood(ModeLikelihood[TimeModeBasis]):
    """A `ModeLikelihood` that samples the spins in the orbit's frame, and converts its samples to bilby's angles.

    `theta_jn`, `phi_jl` and `phase` are Euler angles of a rotation, and so are the orbit's inclination, `phi_1` and
    `phase`. An isotropic prior is the same in both, and no other is supported.
    """

    def __init__(
        self, transient: GravitationalWaveTransient, *, basis: TimeModeBasis, priors: PriorDict, grid: FrequencyGrid
    ) -> None:
        super().__init__(transient, basis=basis, priors=priors, grid=grid)
        if not _has_isotropic_orientation(priors):
            raise NotSeparableError("the prior on theta_jn, phi_jl and phase is not isotropic")
        prior = Uniform(0, 2 * np.pi, "phi_1", boundary="periodic")
        try:
            self.prior_transform = self.prior_transform.replace_parameter("phi_jl", prior)
        except InputError as error:
            raise NotSeparableError("a constraint or a conditional prior depends on phi_jl") from error

    def compute_products(self, parameters: dict[str, float]) -> DetectorProducts:
        return super().compute_products(self.basis.to_model_frame(parameters))

    def to_samples(self, points: np.ndarray, values: Values, rng: np.random.Generator) -> Parameters:
        return self.basis.to_bilby_frame(super().to_samples(points, values, rng))
