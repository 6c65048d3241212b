"""Decimate a spectrum, so that a short FFT gives a short window of its time series.

Convolution with a smoothing kernel in frequency tapers the time series outside the window. Keeping every `stride`-th
bin then wraps the time series with a period of 1 / `stride` of the segment, with negligible aliasing. The taper is
divided out after the FFT. The cost of a long segment is one pass over its bins.
"""

from typing import NamedTuple

import numpy as np

from flexray.compilation import vectorized

__all__ = ["Band", "add_decimated_products", "build_kernel", "compute_taper"]

_KERNEL_WIDTH = 7  # in decimated bins; the relative aliasing error is near 10^(1 - width)
_KERNEL_SHAPE = 2.3  # beta / width, for the kernel exp(beta (sqrt(1 - x^2) - 1)) on -1 < x < 1


class Band(NamedTuple):
    """Consecutive frequency bins of a segment whose duration is `stride` times the matched filter's period.

    Attributes
    ----------
    first_bin, bin_count : int
        Bin k is at k / (`stride` × period) Hz.
    stride : int
        The decimation factor.
    """

    first_bin: int
    bin_count: int
    stride: int


def build_kernel(stride: int) -> np.ndarray:
    """Return the symmetric smoothing kernel, of odd length and unit peak, for decimation by `stride`."""
    half_width = (_KERNEL_WIDTH * stride - 1) // 2 if stride > 1 else 0
    positions = 2 * np.arange(-half_width, half_width + 1) / (_KERNEL_WIDTH * stride)
    return np.exp(_KERNEL_SHAPE * _KERNEL_WIDTH * (np.sqrt(1 - positions**2) - 1))


def compute_taper(kernel: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the Fourier transform of `kernel` at `times`, which are in units of the segment's duration."""
    # The transform of a symmetric kernel is a cosine series, and cos(k x) is the Chebyshev polynomial T_k(cos x).
    return 2 * np.polynomial.chebyshev.chebval(np.cos(2 * np.pi * times), kernel[len(kernel) // 2 :]) - 1


@vectorized
def add_decimated_products(
    spectra: np.ndarray, waveforms: np.ndarray, data: np.ndarray, kernel: np.ndarray, band: Band, first_column: int
) -> None:
    """Multiply data by waveforms over one band, smooth and decimate the products, and add them to `spectra`.

    Parameters
    ----------
    spectra : ndarray, shape (detectors, waveforms, fft_size)
        Changed in place. Bins wrap around modulo `fft_size`.
    waveforms, data : ndarray, shapes (waveforms, frequencies) and (detectors, frequencies)
    kernel : ndarray
        From `build_kernel`, for the band's stride.
    band : Band
    first_column : int
        The column of `waveforms` and `data` at which the band starts.
    """
    first_bin, bin_count, stride = band
    half_width = len(kernel) // 2
    fft_size = spectra.shape[2]
    # Separate zero-padded arrays and unsigned indices let the compiler vectorize the convolution.
    real_parts = np.zeros(bin_count + 4 * half_width)
    imaginary_parts = np.zeros(bin_count + 4 * half_width)
    for detector in range(len(data)):
        for waveform in range(len(waveforms)):
            band_data = data[detector, first_column:]
            band_waveform = waveforms[waveform, first_column:]
            for index in range(bin_count):
                product = band_data[index] * band_waveform[index]
                real_parts[index + 2 * half_width] = product.real
                imaginary_parts[index + 2 * half_width] = product.imag
            first_output_bin = -((half_width - first_bin) // stride)
            last_output_bin = (first_bin + bin_count - 1 + half_width) // stride
            for output_bin in range(first_output_bin, last_output_bin + 1):
                offset = np.uint64(output_bin * stride - first_bin + half_width)
                real_sum = imaginary_sum = 0.0
                for tap in range(np.uint64(len(kernel))):
                    real_sum += kernel[tap] * real_parts[offset + tap]
                    imaginary_sum += kernel[tap] * imaginary_parts[offset + tap]
                spectra[detector, waveform, output_bin % fft_size] += complex(real_sum, imaginary_sum)
