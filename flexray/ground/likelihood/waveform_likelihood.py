"""The marginalized likelihood for a basis of one face-on waveform, or of h+ and h×."""

import numpy as np
from bilby.core.prior import Uniform

from flexray.errors import InputError
from flexray.ground.likelihood.detector_products import DetectorProducts
from flexray.ground.likelihood.extrinsic.integral import compute_detector_products, integrate_extrinsic
from flexray.ground.likelihood.extrinsic.overlap_series import OverlapSeries
from flexray.ground.likelihood.marginalized import TARGET_ESS, Estimate, MarginalizedLikelihood
from flexray.ground.likelihood.merger_phase import MergerPhaseTransform
from flexray.ground.waveforms.basis import WaveformBasis
from flexray.models.priors.transform import Parameters

__all__ = ["WaveformLikelihood"]


class WaveformLikelihood(MarginalizedLikelihood[WaveformBasis]):
    """A `MarginalizedLikelihood` that needs one call of the source model for each point.

    Attributes
    ----------
    merger_phase_transform : MergerPhaseTransform or None
        Set by `use_merger_phase`.
    """

    merger_phase_transform: MergerPhaseTransform | None = None

    def use_merger_phase(self, transform: MergerPhaseTransform) -> None:
        """Sample `merger_phase` and convert it to `phase` with `transform`, unless the prior needs `phase` itself."""
        prior = Uniform(0, 2 * np.pi, "merger_phase", boundary="periodic")
        try:
            self.prior_transform = self.prior_transform.replace_parameter("phase", prior)
        except InputError:
            return  # a constraint or a conditional prior depends on the phase
        self.merger_phase_transform = transform

    def to_intrinsic_parameters(self, points: np.ndarray) -> Parameters:
        parameters = super().to_intrinsic_parameters(points)
        if self.merger_phase_transform is None:
            return parameters
        return self.merger_phase_transform.to_reference_phase(parameters)

    def generate_waveforms(self, intrinsic_parameters: dict[str, float]) -> np.ndarray:
        """Return the basis waveforms of `intrinsic_parameters` at 1 Mpc, at the frequencies of `matched_filter`."""
        return self.basis.generate(self.source, intrinsic_parameters)

    def correlate(self, waveforms: np.ndarray, node_values: np.ndarray | None = None) -> OverlapSeries:
        """Filter the data with `waveforms`. `node_values` gives the calibration curve, if `calibration` is set."""
        return self.matched_filter.correlate(waveforms, self.get_calibration_factors(node_values))

    def integrate(self, series: OverlapSeries, seed: int, target_ess: float = TARGET_ESS) -> tuple[float, np.ndarray]:
        """Marginalize over the extrinsic parameters.

        Parameters
        ----------
        series : OverlapSeries
            From `correlate`.
        seed : int
        target_ess : float
            The intended effective sample size of the Monte Carlo estimate.

        Returns
        -------
        log_likelihood : float
            The logarithm of an unbiased estimate of the likelihood ratio.
        sample : ndarray, shape (SAMPLE_SIZE,)
            A posterior sample of the extrinsic parameters.
        """
        log_likelihood, _, sample = integrate_extrinsic(
            series, self.geometry, self.extrinsic_priors.table, self.direction_numbers, target_ess, seed
        )
        return log_likelihood, sample

    def compute_sample_products(
        self, intrinsic_parameters: dict[str, float], sample: np.ndarray, node_values: np.ndarray
    ) -> DetectorProducts:
        series = self.correlate(self.generate_waveforms(intrinsic_parameters), node_values)
        return DetectorProducts(*compute_detector_products(series, self.geometry, sample))

    def estimate_likelihood(self, intrinsic_parameters: dict[str, float], seed: int) -> Estimate | None:
        waveforms = self.generate_waveforms(intrinsic_parameters)
        node_values, log_calibration_weight = self.draw_calibration(waveforms, seed)
        series = self.correlate(waveforms, node_values)
        log_likelihood, sample = self.integrate(series, seed)
        if log_likelihood == -np.inf:
            return None
        products = DetectorProducts(*compute_detector_products(series, self.geometry, sample))
        return Estimate(log_likelihood + log_calibration_weight, sample, products, node_values)
