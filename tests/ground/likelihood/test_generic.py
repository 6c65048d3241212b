"""The black-box path of a case."""

import numpy as np
import pytest

from flexray.ground.case_model import build_case_likelihood, build_case_model
from flexray.models.priors.transform import split_rows
from flexray.sampler.problem import Values
from tests.ground.likelihood.helpers import compute_bilby_log_likelihoods
from tests.helpers import build_demo_case


def test_sampling_detector_time_preserves_geocenter_time_prior():
    case = build_demo_case(sampler={"path": "black-box"})
    bilby_likelihood, priors, _ = build_case_likelihood(case)
    likelihood = build_case_model(case).target.likelihood
    prior_transform = likelihood.prior_transform
    count = 300
    points = np.tile(prior_transform.get_test_points(1), (count, 1))
    points[:, prior_transform.names.index("H1_time")] = (np.arange(count) + 0.5) / count
    values = likelihood(points, np.zeros(count, np.uint32))
    is_in_prior = np.isfinite(values.log_l)
    points = points[is_in_prior]
    values = Values(values.log_l[is_in_prior], values.payload[is_in_prior])
    samples = likelihood.to_samples(points, values, np.random.default_rng(1))

    # The geocenter times cover their prior without gaps, although they differ from the detector's times.
    time_prior = priors["geocent_time"]
    time_steps = np.diff([time_prior.minimum, *samples["geocent_time"], time_prior.maximum])
    assert abs(samples["H1_time"][0] - samples["geocent_time"][0]) > 0.002
    assert 0 <= time_steps.min() <= time_steps.max() < 0.001

    # The ratio of the two time priors is normalized.
    unweighted = [likelihood.evaluate_point(point)[0] for point in split_rows(prior_transform.to_physical(points))]
    assert np.exp(values.log_l - unweighted).sum() / count == pytest.approx(1, abs=0.005)

    expected = compute_bilby_log_likelihoods(bilby_likelihood, priors, samples)
    assert samples["log_likelihood"] == pytest.approx(expected, abs=0.01)
