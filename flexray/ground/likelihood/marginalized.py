"""The likelihood of the intrinsic parameters, which needs one waveform call for each point."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from bilby.core.prior import PriorDict
from bilby.gw import GravitationalWaveTransient
from scipy.constants import speed_of_light

from flexray.errors import InputError
from flexray.ground.errors import NotSeparableError
from flexray.ground.likelihood.calibration import CalibrationMarginalizer
from flexray.ground.likelihood.detector_products import VALUES_PER_DETECTOR, DetectorProducts
from flexray.ground.likelihood.extrinsic import prior_table
from flexray.ground.likelihood.extrinsic.geometry import Geometry
from flexray.ground.likelihood.extrinsic.integral import SAMPLE_SIZE
from flexray.ground.likelihood.extrinsic.sobol import get_direction_numbers
from flexray.ground.likelihood.extrinsic_priors import ExtrinsicPriors
from flexray.ground.likelihood.frames import ReferenceFrame, compute_sidereal_time
from flexray.ground.likelihood.frequency_grid import FrequencyGrid
from flexray.ground.waveforms.basis import Basis
from flexray.models.calls import call_each
from flexray.models.priors.transform import Parameters, PriorTransform, split_rows
from flexray.sampler.problem import Values

__all__ = ["TARGET_ESS", "Estimate", "MarginalizedLikelihood"]

TARGET_ESS = 20.0  # of the extrinsic integral; gives a typical scatter of 0.1 to 0.2 in ln L
_TIME_MARGIN = 1e-3  # seconds, beyond the arrival times that the prior allows


class Estimate(NamedTuple):
    """The logarithm of an unbiased estimate, with a posterior `sample`, its `products` and its `node_values`."""

    log_likelihood: float
    sample: np.ndarray
    products: DetectorProducts
    node_values: np.ndarray


class MarginalizedLikelihood[BasisType: Basis](ABC):
    """The likelihood ratio to noise, marginalized over sky position, time, polarization, distance and calibration.

    The basis determines whether it is also marginalized over inclination and phase. The payload of a call is an
    extrinsic sample, then the `DetectorProducts` at that sample, then the values of the calibration nodes.

    Parameters
    ----------
    transient : GravitationalWaveTransient
        Gives the detectors and the waveform model.
    basis : Basis
    priors : PriorDict
        On all parameters.
    grid : FrequencyGrid

    Attributes
    ----------
    prior_transform : PriorTransform
        For the parameters that remain to be sampled.
    extrinsic_priors : ExtrinsicPriors
    geometry : Geometry
    matched_filter : MatchedFilter
    source : WaveformSource
        At the frequencies of `matched_filter`.
    calibration : CalibrationMarginalizer or None
    payload_size : int

    Raises
    ------
    NotSeparableError
        If the prior, the calibration model or the source model does not allow this marginalization.
    """

    def __init__(
        self, transient: GravitationalWaveTransient, *, basis: BasisType, priors: PriorDict, grid: FrequencyGrid
    ) -> None:
        detectors = transient.interferometers
        frame = ReferenceFrame.from_likelihood(transient, priors)
        priors = frame.to_equatorial_priors(priors)
        self.basis = basis
        self.frame = frame
        self.extrinsic_priors = ExtrinsicPriors(priors, frame.time_name, basis)
        calibration_names = tuple(name for name in priors if name.startswith("recalib_"))
        try:
            self.prior_transform = PriorTransform(
                priors, excluded_names=self.extrinsic_priors.names + calibration_names
            )
        except InputError as error:
            raise NotSeparableError("a constraint needs the extrinsic parameters, or no others are sampled") from error
        self._detector_names = [detector.name for detector in detectors]
        self.direction_numbers = get_direction_numbers()

        reference_time = self.extrinsic_priors.reference_time
        self.geometry = Geometry(
            positions=np.array([detector.vertex for detector in detectors]) / speed_of_light - frame.origin,
            tensors=np.array([detector.detector_tensor for detector in detectors]),
            sidereal_time=float(compute_sidereal_time(reference_time)),
        )
        max_prior_time = self.extrinsic_priors.table[prior_table.TIME, prior_table.MAXIMUM]
        max_delay = np.linalg.norm(self.geometry.positions, axis=1).max()
        self.matched_filter, self.source = grid.build(
            detectors,
            transient.waveform_generator,
            reference_time=reference_time,
            max_time=max_prior_time + max_delay + _TIME_MARGIN,
            max_order=basis.max_order,
        )

        self.calibration = None
        self._node_names: list[str] = []
        if calibration_names:
            self.calibration = CalibrationMarginalizer(detectors, priors, self.matched_filter)
            self._node_names = self.calibration.names
        unused_names = [name for name in calibration_names if name not in self._node_names]
        for name in unused_names:
            if not priors[name].is_fixed:
                raise NotSeparableError(f"{name} is not a node of a calibration spline")
        self._fixed_calibration_values = {name: priors[name].peak for name in unused_names}
        self.payload_size = SAMPLE_SIZE + VALUES_PER_DETECTOR * len(detectors) + len(self._node_names)

    def to_intrinsic_parameters(self, points: np.ndarray) -> Parameters:
        """Return the parameters of the basis at `points` of the unit cube, of shape (n, dimensions)."""
        return self.prior_transform.to_physical(points)

    def get_calibration_factors(self, node_values: np.ndarray | None) -> np.ndarray | None:
        """Return the calibration curve of `node_values` at the filter's frequencies, or None if there is none."""
        if self.calibration is None or node_values is None:
            return None
        return self.calibration.compute_factors(node_values)

    def draw_calibration(self, waveforms: np.ndarray, seed: int) -> tuple[np.ndarray, float]:
        """Return what `CalibrationMarginalizer.draw_nodes` does for `waveforms` and `seed`, also with no nodes."""
        return self.calibration.draw_nodes(waveforms, seed) if self.calibration else (np.empty(0), 0.0)

    @abstractmethod
    def compute_sample_products(
        self, intrinsic_parameters: dict[str, float], sample: np.ndarray, node_values: np.ndarray
    ) -> DetectorProducts:
        """Return the products at `intrinsic_parameters`, an extrinsic `sample` and the calibration `node_values`."""

    @abstractmethod
    def estimate_likelihood(self, intrinsic_parameters: dict[str, float], seed: int) -> Estimate | None:
        """Return the marginal likelihood at `intrinsic_parameters` for `seed`, or None if it is zero."""

    def compute_products(self, parameters: dict[str, float]) -> DetectorProducts:
        """Return each detector's (d|h) and (h|h) at `parameters`, which includes the marginalized ones."""
        extrinsic_names = self.extrinsic_priors.names
        intrinsic_parameters = {name: value for name, value in parameters.items() if name not in extrinsic_names}
        node_values = np.array([parameters[name] for name in self._node_names])
        sample = self.extrinsic_priors.to_sample(parameters)
        return self.compute_sample_products(intrinsic_parameters, sample, node_values)

    def _evaluate_point(self, intrinsic_parameters: dict[str, float], seed: int) -> tuple[float, np.ndarray]:
        estimate = self.estimate_likelihood(intrinsic_parameters, seed)
        if estimate is None:
            return -np.inf, np.full(self.payload_size, np.nan)
        payload = np.concatenate([estimate.sample, estimate.products.to_payload(), estimate.node_values])
        return estimate.log_likelihood, payload

    def __call__(self, points: np.ndarray, seeds: np.ndarray) -> Values:
        """Evaluate `points` of the unit cube, of shape (n, dimensions), each with one of the n `seeds`."""
        intrinsic_parameters = split_rows(self.to_intrinsic_parameters(points))
        return call_each(self._evaluate_point, intrinsic_parameters, seeds, self.payload_size)

    def to_samples(self, points: np.ndarray, values: Values, rng: np.random.Generator) -> Parameters:
        """Combine evaluated points with the marginalized parameters in their payloads.

        Parameters
        ----------
        points : ndarray, shape (n, dimensions)
        values : Values
            The result of calling this likelihood at `points`.
        rng : numpy.random.Generator
            Not used.

        Returns
        -------
        dict of ndarray, shape (n,)
            Every parameter, the unmarginalized `log_likelihood` ratio, and each detector's SNRs.
        """
        boundaries = [SAMPLE_SIZE, self.payload_size - len(self._node_names)]
        extrinsic_samples, product_values, node_values = np.split(values.payload, boundaries, axis=1)
        samples = self.to_intrinsic_parameters(points) | self.extrinsic_priors.to_parameters(extrinsic_samples)
        samples |= {name: np.full(len(points), value) for name, value in self._fixed_calibration_values.items()}
        samples |= dict(zip(self._node_names, node_values.T, strict=True))
        products = DetectorProducts.from_payload(product_values)
        return self.frame.add_sky_parameters(samples) | products.to_columns(self._detector_names)
