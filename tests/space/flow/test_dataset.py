"""The batches that are drawn from a data set."""

import numpy as np
from scipy.special import expit

from flexray.execution.executor import Resources
from flexray.models.priors.transform import PriorTransform
from flexray.space.detector.constants import DAY, FREQUENCIES
from flexray.space.detector.signal import Epoch
from flexray.space.flow.dataset import Dataset
from flexray.space.flow.raw_examples import build_raw_priors
from tests.space.helpers import TAIJI


def test_raw_inputs_are_the_signals_of_their_points_in_white_noise(tmp_path):
    dataset = Dataset(tmp_path, uses_raw_data=True, example_count=64, seed=1, device="cpu")
    dataset.simulate_missing_shards(Resources(workers=0))
    inputs, points = (tensor.double().numpy() for tensor in dataset.draw_training_block(0, block_size=16))
    real, imaginary, noise_levels = np.split(inputs, 3, axis=2)
    whitened_data = np.sinh(np.hypot(real, imaginary)) * np.exp(1j * np.arctan2(imaginary, real))
    psds = TAIJI.compute_psd(FREQUENCIES) * np.exp(8 * noise_levels)

    binaries = PriorTransform(build_raw_priors()).to_physical(expit(points))
    signals = Epoch(TAIJI, 30 * DAY).compute_signals(binaries, FREQUENCIES)
    noise = whitened_data - signals * np.sqrt(4 / DAY / psds)
    assert np.allclose(np.mean(np.abs(noise) ** 2, axis=(1, 2)), 2, atol=0.12)
    assert np.median(np.mean(np.abs(whitened_data) ** 2, axis=(1, 2))) > 10
