"""The stored data of the report's figures."""

import numpy as np
import pytest

import flexray
from flexray.results.diagnostics import Diagnostics

DEMO_BANDWIDTH_HZ = 330
DEMO_SAMPLING_FREQUENCY_HZ = 2048


@pytest.fixture
def diagnostics(demo_run):
    _, run_directory = demo_run
    return Diagnostics.read(run_directory / "diagnostics.npz")


def test_traces_are_whitened_and_have_the_posterior_snr(demo_run, diagnostics):
    _, run_directory = demo_run
    posterior = flexray.load(run_directory).result.posterior
    assert diagnostics.traces
    for trace in diagnostics.traces:
        assert np.std(trace.data - trace.signal) == pytest.approx(1, abs=0.15)
        # The traces are band-limited, so only this fraction of their samples is independent.
        independent_fraction = 2 * DEMO_BANDWIDTH_HZ / DEMO_SAMPLING_FREQUENCY_HZ
        snr = np.linalg.norm(trace.signal) * np.sqrt(independent_fraction)
        assert snr == pytest.approx(posterior[f"{trace.name}_optimal_snr"].median(), rel=0.2)


def test_network_matches_the_likelihood_on_each_slice(diagnostics):
    assert diagnostics.slices
    for likelihood_slice in diagnostics.slices:
        assert np.median(np.abs(likelihood_slice.log_likelihoods - likelihood_slice.predictions)) < 1
