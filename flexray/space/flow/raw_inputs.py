"""Inputs of the network of Du et al. (2024): the whitened data and the noise level in each channel.

The paper's input has shape (2, 3, bins): real part, imaginary part and noise level. Here the last two axes are merged.
"""

import numpy as np
import torch
from scipy.special import logit

from flexray.models.priors.transform import PriorTransform
from flexray.space.detector.constants import DAY, FREQUENCIES
from flexray.space.detector.constellation import CONFUSION_YEARS
from flexray.space.flow.raw_examples import STORED_DISTANCE, TRAINING_EPOCH, build_raw_priors
from flexray.space.priors import PARAMETER_COUNT

__all__ = ["RawBatchBuilder", "compute_raw_inputs"]

_MIN_QUANTILE = 1e-7  # keeps the logit finite


def _compute_noise_levels(psds: np.ndarray) -> np.ndarray:
    """Return the scaled logarithm of `psds` over the PSD of the training instrument."""
    return np.log(psds / TRAINING_EPOCH.constellation.compute_psd(FREQUENCIES)) / 8


def _assemble_inputs(whitened_data: torch.Tensor, noise_levels: torch.Tensor) -> torch.Tensor:
    """Return the inputs. Each modulus is replaced by its asinh, which compresses loud bins."""
    moduli = whitened_data.abs() + 1e-6
    compressed = whitened_data * (moduli.asinh() / moduli)
    return torch.cat([compressed.real, compressed.imag, noise_levels.expand(whitened_data.shape)], dim=2)


def compute_raw_inputs(whitened_data: np.ndarray, psds: np.ndarray) -> np.ndarray:
    """Return the network's inputs for observed data.

    Parameters
    ----------
    whitened_data : ndarray of complex, shape (n, 2, bins)
    psds : ndarray, shape (2, bins)
        In 1/Hz.

    Returns
    -------
    ndarray, shape (n, 2, 3 * bins)
    """
    return _assemble_inputs(torch.tensor(whitened_data), torch.tensor(_compute_noise_levels(psds))).numpy()


class RawBatchBuilder:
    """Draws a new coalescence time, distance, confusion level and noise realization for each stored example.

    Parameters
    ----------
    device : str
        The torch device that holds the examples, and on which the batches are computed.
    """

    def __init__(self, device: str) -> None:
        self._device = device
        self._prior_transform = PriorTransform(build_raw_priors())
        constellation = TRAINING_EPOCH.constellation
        psds = np.array([constellation.compute_psd(FREQUENCIES, years) for years in CONFUSION_YEARS])[:, None]
        self._rewhitening_factors = self._to_tensor(np.sqrt(constellation.compute_psd(FREQUENCIES) / psds))
        self._noise_levels = self._to_tensor(_compute_noise_levels(psds))
        self._phase_rates = self._to_tensor(-2 * np.pi * DAY * FREQUENCIES)  # radians per day of coalescence time

    def _to_tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self._device)

    def __call__(self, examples: torch.Tensor, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        """Return a batch.

        Parameters
        ----------
        examples : Tensor, shape (n, RawExampleSimulator.payload_size)
        rng : numpy.random.Generator

        Returns
        -------
        inputs : Tensor, shape (n, 2, 3 * bins)
        points : Tensor, shape (n, 11)
            The logits of the true parameters' prior quantiles. The prior is the standard logistic in them.
        """
        count = len(examples)
        quantiles = examples[:, :PARAMETER_COUNT].cpu().double().numpy()
        for name in ("coalescence_time", "luminosity_distance"):
            quantiles[:, self._prior_transform.names.index(name)] = rng.random(count)
        parameters = self._prior_transform.to_physical(quantiles)
        psd_indices = rng.integers(len(CONFUSION_YEARS), size=count).tolist()

        phases = self._to_tensor(parameters["coalescence_time"])[:, None, None] * self._phase_rates
        distance_gains = self._to_tensor(STORED_DISTANCE / parameters["luminosity_distance"])[:, None, None]
        gains = distance_gains * self._rewhitening_factors[psd_indices]
        signals = examples[:, PARAMETER_COUNT:].contiguous().view(torch.complex64).unflatten(1, (2, -1))
        generator = torch.Generator(self._device).manual_seed(int(rng.integers(2**63)))
        noise = torch.view_as_complex(torch.randn(*signals.shape, 2, generator=generator, device=self._device))
        whitened_data = signals * torch.complex(gains * phases.cos(), gains * phases.sin()) + noise
        inputs = _assemble_inputs(whitened_data, self._noise_levels[psd_indices])
        return inputs, self._to_tensor(logit(quantiles.clip(_MIN_QUANTILE, 1 - _MIN_QUANTILE)))
