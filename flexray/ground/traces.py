"""Each detector's whitened data around the merger, with the signal of one sample, for the report."""

import numpy as np
from bilby.gw import GravitationalWaveTransient

from flexray.models.model import Trace

__all__ = ["compute_whitened_traces"]

_SAMPLING_FREQUENCY = 2048  # Hz
_MAX_FREQUENCY = 350.0  # Hz; noise at higher frequencies would hide the signal
_START_TIME = -0.4  # seconds from the merger
_END_TIME = 0.1


def compute_whitened_traces(likelihood: GravitationalWaveTransient, sample: dict[str, float]) -> list[Trace]:
    """Whiten and low-pass filter the data and the signal. This makes one waveform call.

    Parameters
    ----------
    likelihood : GravitationalWaveTransient
    sample : dict of float
        Every parameter, including those that the analysis marginalizes.

    Returns
    -------
    list of Trace
        One for each detector, in units of the noise's standard deviation.
    """
    polarizations = likelihood.waveform_generator.frequency_domain_strain(sample)
    traces = []
    for detector in likelihood.interferometers:
        is_in_band = detector.frequency_mask & (detector.frequency_array < _MAX_FREQUENCY)
        asd = detector.amplitude_spectral_density_array
        whitening_filter = np.divide(1, asd, out=np.zeros(len(is_in_band)), where=is_in_band)
        response = detector.get_detector_response(polarizations, sample)
        spectra = np.array([detector.frequency_domain_strain, response]) * whitening_filter
        sample_count = round(_SAMPLING_FREQUENCY * detector.duration)
        noise_sigma = np.sqrt(max(is_in_band.sum(), 1) * detector.duration)
        time_series = np.fft.irfft(spectra, sample_count, norm="forward") / noise_sigma

        merger_time = sample["geocent_time"] - detector.strain_data.start_time
        start_index = round(_SAMPLING_FREQUENCY * (merger_time + _START_TIME))
        end_index = round(_SAMPLING_FREQUENCY * (merger_time + _END_TIME))
        indices = np.arange(start_index, end_index)
        data, signal = time_series[:, indices % sample_count]
        times = indices / _SAMPLING_FREQUENCY - merger_time
        traces.append(Trace(name=detector.name, times=times, data=data, signal=signal))
    return traces
