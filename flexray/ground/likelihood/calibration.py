"""Marginalize over calibration uncertainty by importance sampling, with no additional waveforms.

Each likelihood call draws one calibration curve from a Gaussian approximation of its posterior, and weights the
likelihood by prior over proposal. The estimate is unbiased, and the curve becomes part of the posterior sample.
"""

from typing import NamedTuple

import numpy as np
from bilby.core.prior import Gaussian, PriorDict
from bilby.gw.detector import Interferometer, InterferometerList
from bilby.gw.detector.calibration import CubicSpline

from flexray.compilation import vectorized
from flexray.ground.errors import NotSeparableError
from flexray.ground.likelihood.extrinsic.matched_filter import MatchedFilter
from flexray.ground.likelihood.extrinsic.numerics import TINY
from flexray.ground.likelihood.extrinsic.overlap_series import OverlapSeries

__all__ = ["CalibrationMarginalizer"]

_BIN_COUNT = 96  # logarithmic frequency bins, in each of which the proposal treats the curve as constant
_INVERSE_TEMPERATURE = 0.8  # below 1, so that the proposal is wider than the approximate posterior
_SPACING_TOLERANCE = 1e-9  # Hz; a larger change in frequency spacing starts a new band

# The proposal has two nuisance terms, which the extrinsic parameters absorb: a constant and a slope in frequency.
_NUISANCE_COUNT = 2
_NUISANCE_PRECISION = 1e-6  # of a practically flat prior
_SLOPE_FREQUENCY = 100  # Hz; scales the slope term to order one


@vectorized
def _compute_binned_products(
    waveform: np.ndarray,
    data: np.ndarray,
    weights: np.ndarray,
    frequencies: np.ndarray,
    bin_indices: np.ndarray,
    time: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each frequency bin's part of one detector's complex (d|h) at arrival `time`, and of its (h|h)."""
    overlaps = np.zeros(_BIN_COUNT, np.complex128)
    norms = np.zeros(_BIN_COUNT)
    time_shift = 1 + 0j  # exp(-2 pi i f time), by recurrence, to avoid an exponential at each frequency
    time_shift_step = 1 + 0j
    spacing = 0.0
    previous_frequency = 0.0
    for index, frequency in enumerate(frequencies):
        if abs(frequency - previous_frequency - spacing) > _SPACING_TOLERANCE:
            spacing = frequency - previous_frequency
            time_shift_step = np.exp(-2j * np.pi * spacing * time)
        time_shift = time_shift * time_shift_step
        previous_frequency = frequency
        strain = waveform[index]
        overlaps[bin_indices[index]] += data[index] * strain * time_shift
        norms[bin_indices[index]] += weights[index] * (strain.real**2 + strain.imag**2)
    return overlaps, norms


class _DetectorSpline(NamedTuple):
    """One detector's calibration model, which is linear in the node values.

    Attributes
    ----------
    detector_index : int
    parameters : slice
        Its amplitude nodes and then its phase nodes, as a range of `CalibrationMarginalizer.names`.
    basis : ndarray, shape (nodes, frequencies)
        The curve that a unit value at each node produces.
    binned_basis : ndarray, shape (nodes + 2, bins)
        The mean of `basis` in each frequency bin, followed by the two nuisance terms.
    """

    detector_index: int
    parameters: slice
    basis: np.ndarray
    binned_basis: np.ndarray


def _get_node_names(detector: Interferometer, priors: PriorDict) -> list[str]:
    """Return the detector's amplitude and then phase parameters, or none if its calibration is exact."""
    prefix = f"recalib_{detector.name}_"
    if not any(name.startswith(prefix) for name in priors):
        return []
    model = detector.calibration_model
    if type(model) is not CubicSpline:
        raise NotSeparableError(f"the calibration model of {detector.name} is not a cubic spline")
    names = [f"{prefix}{quantity}_{node}" for quantity in ("amplitude", "phase") for node in range(model.n_points)]
    if not all(type(priors.get(name)) is Gaussian for name in names):
        raise NotSeparableError(f"the calibration priors of {detector.name} are not all Gaussian")
    return names


def _compute_spline_basis(model: CubicSpline, names: list[str], frequencies: np.ndarray) -> np.ndarray:
    """Evaluate bilby's spline for a unit value at each amplitude node. The phase nodes have the same basis."""
    unit_vectors = [dict.fromkeys(names, 0.0) | {name: 1.0} for name in names[: model.n_points]]
    return np.array([model.get_calibration_factor(frequencies, **nodes).real - 1 for nodes in unit_vectors])


class CalibrationMarginalizer:
    """Draws and applies calibration curves, for bilby's `CubicSpline` model with Gaussian priors.

    Parameters
    ----------
    detectors : InterferometerList
    priors : PriorDict
        Has `recalib_` priors for at least one detector.
    matched_filter : MatchedFilter
        For exact calibration.

    Attributes
    ----------
    names : list of str
        The node parameters, ordered by detector, then amplitude before phase, then node.

    Raises
    ------
    NotSeparableError
        For any other calibration model or prior.
    """

    def __init__(self, detectors: InterferometerList, priors: PriorDict, matched_filter: MatchedFilter) -> None:
        frequencies = matched_filter.frequencies
        log_frequencies = np.log(frequencies / frequencies.min())
        # The offset keeps the highest frequency in the last bin.
        self._bin_indices = (log_frequencies / log_frequencies.max() * (_BIN_COUNT - 1e-6)).astype(np.int64)
        is_in_bin = self._bin_indices[:, None] == np.arange(_BIN_COUNT)
        bin_averaging = is_in_bin / np.maximum(is_in_bin.sum(axis=0), 1)
        nuisance_basis = [np.ones(len(frequencies)), frequencies / _SLOPE_FREQUENCY]

        self.names: list[str] = []
        self._splines: list[_DetectorSpline] = []
        for detector_index, detector in enumerate(detectors):
            names = _get_node_names(detector, priors)
            if not names:
                continue
            parameters = slice(len(self.names), len(self.names) + len(names))
            basis = _compute_spline_basis(detector.calibration_model, names, frequencies)
            binned_basis = np.vstack([basis, *nuisance_basis]) @ bin_averaging
            self._splines.append(_DetectorSpline(detector_index, parameters, basis, binned_basis))
            self.names += names

        self._data_shape = matched_filter.data.shape
        self._prior_means, self._prior_sigmas = np.array([(priors[key].mu, priors[key].sigma) for key in self.names]).T
        self._prior_mean_filter = matched_filter.apply_calibration(self.compute_factors(self._prior_means))

    def compute_factors(self, node_values: np.ndarray) -> np.ndarray:
        """Compute bilby's calibration factor, (1 + amplitude) (2 + i phase) / (2 - i phase).

        Parameters
        ----------
        node_values : ndarray, shape (len(names),)

        Returns
        -------
        ndarray, shape (detectors, frequencies)
            The complex factors that multiply the signal.
        """
        factors = np.ones(self._data_shape, complex)
        for spline in self._splines:
            amplitude, phase = node_values[spline.parameters].reshape(2, -1) @ spline.basis
            scale = (1 + amplitude) / (4 + phase * phase)
            factors[spline.detector_index].real = scale * (4 - phase * phase)
            factors[spline.detector_index].imag = scale * 4 * phase
        return factors

    def _fit_signal(self, detector: int, waveforms: np.ndarray, series: OverlapSeries) -> tuple[np.ndarray, np.ndarray]:
        """Return the tempered (d|h) and (h|h) in each bin, for the signal that best fits this detector alone."""
        norms_by_waveform = series.gram_matrices[detector].diagonal()[:, None]
        squared_snrs = np.abs(series.coefficients[detector]) ** 2 / (norms_by_waveform + TINY)
        waveform_index, node = np.unravel_index(squared_snrs.argmax(), squared_snrs.shape)
        matched_filter = self._prior_mean_filter
        overlaps, norms = _compute_binned_products(
            waveform=waveforms[waveform_index],
            data=matched_filter.data[detector],
            weights=matched_filter.weights[detector],
            frequencies=matched_filter.frequencies,
            bin_indices=self._bin_indices,
            time=series.start_time + node * series.time_step,
        )
        amplitude = overlaps.sum().conjugate() / (norms.sum() + TINY)
        return _INVERSE_TEMPERATURE * amplitude * overlaps, _INVERSE_TEMPERATURE * abs(amplitude) ** 2 * norms

    def _fit_proposal(
        self, spline: _DetectorSpline, overlaps: np.ndarray, norms: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the Gaussian proposal's means and Cholesky factors, for nodes standardized by their priors.

        Axis 0 separates amplitude from phase, which are independent. For small errors a and p in each bin,
        ln L = constant + sum(a (Re(d|h) - (h|h)) - p Im(d|h) - (a^2 + p^2) (h|h) / 2).
        """
        node_count = len(spline.basis)
        design = np.tile(spline.binned_basis, (2, 1, 1))
        design[:, :node_count] *= self._prior_sigmas[spline.parameters].reshape(2, -1, 1)
        design[0, -1] = 0  # a time shift adds a slope to the phase, but no parameter adds one to the amplitude
        gradients = design @ np.array([overlaps.real - norms, -overlaps.imag])[:, :, None]
        prior_precision = np.diag([1.0] * node_count + [_NUISANCE_PRECISION] * _NUISANCE_COUNT)
        covariances = np.linalg.inv((design * norms) @ design.mT + prior_precision)
        means = covariances[:, :node_count] @ gradients
        return means, np.linalg.cholesky(covariances[:, :node_count, :node_count])

    def draw_nodes(self, waveforms: np.ndarray, seed: int) -> tuple[np.ndarray, float]:
        """Draw a curve from the Laplace approximation in which each detector's amplitude, phase and time are free.

        Parameters
        ----------
        waveforms : ndarray, shape (waveforms, frequencies)
            The basis waveforms.
        seed : int

        Returns
        -------
        node_values : ndarray, shape (len(names),)
        log_weight : float
            The logarithm of prior over proposal.
        """
        series = self._prior_mean_filter.correlate(waveforms)
        normals = np.random.default_rng(seed).standard_normal(len(self.names))
        standardized = np.empty(len(self.names))
        log_determinant = 0.0
        for spline in self._splines:
            overlaps, norms = self._fit_signal(spline.detector_index, waveforms, series)
            means, cholesky_factors = self._fit_proposal(spline, overlaps, norms)
            offsets = cholesky_factors @ normals[spline.parameters].reshape(2, -1, 1)
            standardized[spline.parameters] = (means + offsets).ravel()
            log_determinant += np.log(cholesky_factors.diagonal(axis1=1, axis2=2)).sum()
        log_weight = log_determinant + (normals @ normals - standardized @ standardized) / 2
        return self._prior_means + self._prior_sigmas * standardized, float(log_weight)
