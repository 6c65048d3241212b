"""The density, the samples and the size of the flows."""

import numpy as np
import pytest
import torch
from scipy import stats

from flexray.space.flow.latent_examples import LatentExampleSimulator, build_latent_batch
from flexray.space.flow.network import Flow, compute_base_log_density
from flexray.space.flow.presets import PRESETS
from flexray.space.flow.sampling import load_flow


@torch.no_grad()
def test_pretrained_flow_improves_on_its_base_and_samples_its_own_density():
    rng = np.random.default_rng(1)
    flow = load_flow()
    examples = LatentExampleSimulator()(rng.random((150, 11)), np.arange(150)).payload
    batch = build_latent_batch(examples.repeat(4, axis=0), rng)
    inputs, latents = (torch.tensor(array, dtype=torch.float32) for array in batch)
    assert (flow(inputs, latents) - compute_base_log_density(latents)).mean() > 0.05

    # If the samples follow the flow's density, the importance weights of any normalized target have mean 1.
    sample_count = 20_000
    samples = flow.transform_base_samples(inputs[:1].numpy(), rng.logistic(size=(sample_count, 4)))
    samples = torch.tensor(samples, dtype=torch.float32)
    log_target = stats.norm(samples.mean(0), 0.6 * samples.std(0)).logpdf(samples).sum(axis=1)
    log_proposal = flow(inputs[:1].expand(sample_count, -1, -1), samples).numpy()
    assert np.exp(log_target - log_proposal).mean() == pytest.approx(1, abs=0.05)


@pytest.mark.fast
def test_paper_architecture_has_300_to_400_million_weights():
    with torch.device("meta"):
        flow = Flow(PRESETS["paper"].architecture)
    assert 3e8 < sum(parameter.numel() for parameter in flow.parameters()) < 4e8
