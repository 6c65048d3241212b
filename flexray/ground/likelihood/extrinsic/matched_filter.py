"""Correlate each detector's data with a waveform, over a short window of arrival times."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from flexray.compilation import vectorized
from flexray.ground.likelihood.extrinsic.decimation import Band, add_decimated_products, build_kernel, compute_taper
from flexray.ground.likelihood.extrinsic.numerics import TINY
from flexray.ground.likelihood.extrinsic.overlap_series import OverlapSeries

__all__ = ["MatchedFilter"]

_INTERPOLATION_TOLERANCE = 0.005  # in ln L
_INITIAL_SNR = 25.0  # sets the first time step; a signal that needs a finer one is filtered again
_SIGNAL_ERROR_MARGIN = 1.5
_WINDOWS_PER_PERIOD = 2  # the rest of the period is the taper's transition band
_PADDING_NODE_COUNT = 3  # beyond each end of the window, for the spline's support


@vectorized
def _compute_gram_matrices_and_moments(
    waveforms: np.ndarray, weights: np.ndarray, frequencies: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each detector's Re(h_i|h_j), and its means of f, f^2, f^4 and f^8 weighted by |h|^2 / PSD."""
    waveform_count = len(waveforms)
    gram_matrices = np.zeros((len(weights), waveform_count, waveform_count))
    moments = np.zeros((len(weights), 4))
    for detector in range(len(weights)):
        trace = TINY
        for row in range(waveform_count):
            for column in range(row + 1):
                total = moment_1 = moment_2 = moment_4 = moment_8 = 0.0
                for index in range(len(frequencies)):
                    h_i = waveforms[row, index]
                    h_j = waveforms[column, index]
                    frequency = frequencies[index]
                    power = weights[detector, index] * (h_i.real * h_j.real + h_i.imag * h_j.imag)
                    total += power
                    moment_1 += power * frequency
                    moment_2 += power * frequency**2
                    moment_4 += power * frequency**4
                    moment_8 += power * frequency**8
                gram_matrices[detector, row, column] = gram_matrices[detector, column, row] = total
                if row == column:
                    trace += total
                    for order, moment in enumerate((moment_1, moment_2, moment_4, moment_8)):
                        moments[detector, order] += moment
        for order in range(4):
            moments[detector, order] /= trace
    return gram_matrices, moments


@vectorized
def _extract_window(
    periodic_series: np.ndarray, taper_corrections: np.ndarray, norms: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the untapered nodes around time zero, and the network's maximum squared SNR for the typical `norms`."""
    detector_count, waveform_count, fft_size = periodic_series.shape
    node_count = len(taper_corrections)
    coefficients = np.empty((detector_count, waveform_count, node_count), np.complex128)
    squared_snr = 0.0
    for detector in range(detector_count):
        max_power = 0.0
        for waveform in range(waveform_count):
            for node in range(node_count):
                wrapped_index = (node - node_count // 2) & (fft_size - 1)  # fft_size is a power of two
                value = periodic_series[detector, waveform, wrapped_index] * taper_corrections[node]
                coefficients[detector, waveform, node] = value
                max_power = max(max_power, value.real**2 + value.imag**2)
        squared_snr += max_power / (norms[detector] + TINY)
    return coefficients, squared_snr


@dataclass
class MatchedFilter:
    """Computes (d|h) against arrival time, at a time step that follows from each waveform's SNR and bandwidth.

    Attributes
    ----------
    data : ndarray, shape (detectors, frequencies)
        The conjugate strain times `weights`, shifted so that the reference time is zero.
    weights : ndarray, shape (detectors, frequencies)
        4 df / PSD, and zero outside a detector's band.
    bands : list of Band
        The columns of `data` and `weights` are the bins of these bands, concatenated.
    period : float
        The duration of the FFT's output, in seconds.
    max_time : float
        The window covers arrival times within this many seconds of zero.
    oversampling : int
        A power of two that divides the time step, to check convergence.
    frequencies : ndarray, shape (frequencies,)
        In Hz; derived from `bands`.
    """

    data: np.ndarray
    weights: np.ndarray
    bands: list[Band]
    period: float
    max_time: float
    oversampling: int = 1
    _corrections_by_fft_size: dict[int, tuple[np.ndarray, np.ndarray]] = field(
        default_factory=dict, init=False, repr=False
    )

    def __post_init__(self) -> None:
        self.frequencies = np.concatenate(
            [(band.first_bin + np.arange(band.bin_count)) / (band.stride * self.period) for band in self.bands]
        )
        self._kernels = [build_kernel(band.stride) for band in self.bands]

    @classmethod
    def from_segment(
        cls, *, data: np.ndarray, weights: np.ndarray, first_bin: int, duration: float, max_time: float
    ) -> Self:
        """Build a filter with one band, at the segment's full frequency resolution.

        Parameters
        ----------
        data, weights, max_time
            As for the class.
        first_bin : int
            The segment's frequency bin that is the first column of `data`.
        duration : float
            Of the segment, in seconds.

        Returns
        -------
        MatchedFilter
        """
        stride = max(1, int(duration / (_WINDOWS_PER_PERIOD * 2 * max_time)))
        band = Band(first_bin=first_bin, bin_count=data.shape[1], stride=stride)
        return cls(data=data, weights=weights, bands=[band], period=duration / stride, max_time=max_time)

    def apply_calibration(self, factors: np.ndarray) -> Self:
        """Return a filter for signals multiplied by the complex `factors`, of shape (detectors, frequencies)."""
        return replace(self, data=self.data * factors, weights=self.weights * np.abs(factors) ** 2)

    def _get_corrections(self, fft_size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the data divided by the cubic B-spline's frequency response, and the inverse taper at each node."""
        if fft_size not in self._corrections_by_fft_size:
            time_step = self.period / fft_size
            stride = self.bands[0].stride
            max_node = int(self.max_time / time_step) + _PADDING_NODE_COUNT
            taper = compute_taper(self._kernels[0], np.arange(-max_node, max_node + 1) / (fft_size * stride))
            spline_response = np.sinc(self.frequencies * time_step) ** 4
            self._corrections_by_fft_size[fft_size] = (self.data / spline_response, stride / taper)
        return self._corrections_by_fft_size[fft_size]

    def _choose_fft_size(self, squared_snr: float, moments: np.ndarray) -> int:
        """Return the smallest power of two whose sampling rate meets the interpolation tolerance.

        A cubic spline's relative error at frequency f is (f / (rate - f))^4. It adds coherently over the signal, and in
        quadrature over the noise, where a weak tail of high frequencies matters.
        """
        _, _, moment_4, moment_8 = moments.max(axis=0)
        max_frequency = self.frequencies[-1]
        signal_rate = (_SIGNAL_ERROR_MARGIN * squared_snr * moment_4 / _INTERPOLATION_TOLERANCE) ** 0.25
        noise_rate = (np.sqrt(squared_snr * moment_8) / _INTERPOLATION_TOLERANCE) ** 0.25 + max_frequency
        rate = max(signal_rate, noise_rate, 2 * max_frequency)
        return self.oversampling * 2 ** int(np.ceil(np.log2(rate * self.period)))

    def correlate(self, waveforms: np.ndarray, calibration_factors: np.ndarray | None = None) -> OverlapSeries:
        """Correlate the data with the basis waveforms.

        Parameters
        ----------
        waveforms : ndarray, shape (waveforms, frequencies)
            At 1 Mpc.
        calibration_factors : ndarray, shape (detectors, frequencies), optional
            Complex factors that multiply each detector's signal.

        Returns
        -------
        OverlapSeries

        Raises
        ------
        ValueError
            If the waveforms are zero or not finite.
        """
        weights = self._get_weights(calibration_factors)
        gram_matrices, moments = _compute_gram_matrices_and_moments(waveforms, weights, self.frequencies)
        norms = np.trace(gram_matrices, axis1=1, axis2=2) / len(waveforms)
        return self._build_series(waveforms, calibration_factors, gram_matrices, moments, norms)

    def correlate_modes(
        self, waveforms: np.ndarray, calibration_factors: np.ndarray | None = None
    ) -> tuple[OverlapSeries, np.ndarray]:
        """Return what `correlate` does for many `waveforms`, and `ModeSeries.gram_matrices`."""
        weights = self._get_weights(calibration_factors)
        conjugates = waveforms.conj()
        gram_matrices = np.array([(waveforms * row) @ conjugates.T for row in weights])
        amplitude = np.sqrt(np.einsum("kf,kf->f", waveforms, conjugates).real).astype(complex)
        _, moments = _compute_gram_matrices_and_moments(amplitude[None], weights, self.frequencies)
        real_parts = gram_matrices.real.copy()
        series = self._build_series(waveforms, calibration_factors, real_parts, moments, real_parts.max(axis=(1, 2)))
        return series, gram_matrices

    def _get_weights(self, calibration_factors: np.ndarray | None) -> np.ndarray:
        if calibration_factors is None:
            return self.weights
        return self.weights * (calibration_factors.real**2 + calibration_factors.imag**2)

    def _build_series(
        self,
        waveforms: np.ndarray,
        calibration_factors: np.ndarray | None,
        gram_matrices: np.ndarray,
        moments: np.ndarray,
        norms: np.ndarray,
    ) -> OverlapSeries:
        """Filter the data, at the time step that `moments` and each detector's typical `norms` require."""
        if not 0 < norms.sum() < np.inf:
            problem = "not finite" if norms.any() else "zero"
            raise ValueError(f"the waveform is {problem} from {self.frequencies[0]:g} to {self.frequencies[-1]:g} Hz")

        fft_size = 0
        required_fft_size = self._choose_fft_size(_INITIAL_SNR**2, moments)
        while required_fft_size > fft_size:
            fft_size = required_fft_size
            data, taper_corrections = self._get_corrections(fft_size)
            if calibration_factors is not None:
                data = data * calibration_factors
            spectra = np.zeros((len(data), len(waveforms), fft_size), complex)
            first_column = 0
            for band, kernel in zip(self.bands, self._kernels, strict=True):
                add_decimated_products(spectra, waveforms, data, kernel, band, first_column)
                first_column += band.bin_count
            periodic_series = np.fft.fft(spectra, out=spectra)
            coefficients, squared_snr = _extract_window(periodic_series, taper_corrections, norms)
            required_fft_size = self._choose_fft_size(squared_snr, moments)

        time_step = self.period / fft_size
        return OverlapSeries(
            coefficients=coefficients,
            start_time=-(len(taper_corrections) // 2) * time_step,
            time_step=time_step,
            gram_matrices=gram_matrices,
            bandwidths=np.sqrt(np.maximum(moments[:, 1] - moments[:, 0] ** 2, 0)),
        )
