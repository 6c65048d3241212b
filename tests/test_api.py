"""`flexray.sample` and `flexray.load`, in one process."""

import json
import logging

import bilby
import numpy as np
import pytest
from bilby.core.prior import ConditionalPriorDict, ConditionalUniform, Constraint, PriorDict, Uniform
from scipy import stats

import flexray
from flexray.execution.journal import read_journal
from flexray.sampler.strategies import build_paper_strategy
from flexray.workflows import analysis
from tests.helpers import GAUSSIAN_LOG_EVIDENCE, UNIFORM_PRIORS, gaussian_log_likelihood

OPTIONS = {"workers": 0, "seed": 1, "effective_samples": 1000}


def assert_evidence(run, expected):
    assert run.result.log_evidence == pytest.approx(expected, abs=4 * run.result.log_evidence_err + 0.005)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return flexray.sample(gaussian_log_likelihood, UNIFORM_PRIORS, outdir=tmp_path_factory.mktemp("blob"), **OPTIONS)


def test_posterior_and_evidence(run):
    assert_evidence(run, GAUSSIAN_LOG_EVIDENCE)
    assert len(run.result.posterior) >= 1000
    assert stats.kstest(run.result.posterior["x"], stats.norm(1, 0.3).cdf).pvalue > 0.001
    assert np.exp(run.weighted_samples["log_weight"]).sum() == pytest.approx(1)


def test_vectorized_function_gives_the_same_samples(run):
    other = flexray.sample(gaussian_log_likelihood, UNIFORM_PRIORS, vectorized=True, **OPTIONS)
    assert other.result.posterior[["x", "y"]].equals(run.result.posterior[["x", "y"]])


def test_every_call_is_counted():
    calls = []
    run = flexray.sample(lambda point: calls.append(1) or gaussian_log_likelihood(point), UNIFORM_PRIORS, **OPTIONS)
    assert run.summary["likelihood_calls"] == run.result.num_likelihood_evaluations == len(calls)


def test_noisy_likelihood_gets_a_note(run):
    rng = np.random.default_rng(1)
    noisy = flexray.sample(
        lambda point: gaussian_log_likelihood(point) + rng.normal(0, 0.1), UNIFORM_PRIORS, max_calls=4000, **OPTIONS
    )
    assert "mean of L" in noisy.summary["notes"][0]
    assert not run.summary["notes"]


def test_loaded_network_is_the_likelihood(run):
    loaded = flexray.load(run.path)
    points = run.result.posterior[["x", "y"]]
    assert np.abs(loaded.network(points) - gaussian_log_likelihood(points)).mean() < 0.05
    assert loaded.likelihood.log_likelihood({"x": 1.0, "y": 0.0}) == pytest.approx(0, abs=0.1)
    with pytest.raises(flexray.InputError, match="x lies outside"):
        loaded.network({"x": 6.0, "y": 0.0})


def test_network_works_as_a_likelihood_for_dynesty(run, tmp_path):
    options = {"nlive": 100, "sample": "unif", "dlogz": 1, "check_point": False, "seed": 1, "save": False}
    result = bilby.run_sampler(run.likelihood, run.priors, outdir=str(tmp_path), sampler="dynesty", **options)
    assert result.log_evidence == pytest.approx(GAUSSIAN_LOG_EVIDENCE, abs=4 * result.log_evidence_err)


def test_constrained_prior_is_normalized():
    priors = PriorDict(
        UNIFORM_PRIORS | {"gap": Constraint(0, 10)}, conversion_function=lambda p: p | {"gap": p["x"] - p["y"]}
    )
    run = flexray.sample(
        lambda point: gaussian_log_likelihood({"x": point["x"], "y": point["y"] - 1}), priors, **OPTIONS
    )
    assert_evidence(run, GAUSSIAN_LOG_EVIDENCE)  # half the peak, in half the prior
    assert (run.result.posterior["x"] > run.result.posterior["y"]).all()


def test_conditional_and_fixed_priors():
    def limit_to_x(reference, x):
        return {"minimum": 0, "maximum": x}

    conditional_prior = ConditionalUniform(condition_func=limit_to_x, minimum=0, maximum=1)
    priors = ConditionalPriorDict({"y": conditional_prior, "x": Uniform(0, 1), "power": 2.0})
    run = flexray.sample(lambda point: point["power"] * np.log(point["y"]), priors, **OPTIONS)
    assert_evidence(run, np.log(1 / 9))
    assert run.network({"x": 0.8, "y": 0.5}) == pytest.approx(2 * np.log(0.5), abs=0.1)
    with pytest.raises(flexray.InputError, match="priors=priors"):
        flexray.load(run.path).network({"x": 0.8, "y": 0.5})


@pytest.mark.parametrize(
    ("function", "priors", "options", "message"),
    [
        (gaussian_log_likelihood, UNIFORM_PRIORS | {"z": Constraint(0, 1)}, {}, "constraint on z cannot be evaluated"),
        (gaussian_log_likelihood, UNIFORM_PRIORS, {"efective_samples": 10}, "Did you mean 'effective_samples'"),
        (gaussian_log_likelihood, UNIFORM_PRIORS, {"effective_samples": 10**9}, "from 100 to 1,000,000"),
        (gaussian_log_likelihood, {"x": (0, 1)}, {}, "must be one of bilby's priors"),
        (gaussian_log_likelihood, {f"x{i}": Uniform(0, 1) for i in range(101)}, {}, "1 to 100 parameters"),
        (lambda point: point["z"], UNIFORM_PRIORS, {}, "KeyError: 'z'"),
        (lambda point: 0.0, UNIFORM_PRIORS, {"vectorized": True}, "one value for each"),
    ],
)
def test_bad_input(function, priors, options, message):
    with pytest.raises(flexray.InputError, match=message):
        flexray.sample(function, priors, **OPTIONS | options)


def test_exhausted_budget_raises_and_can_be_extended(tmp_path):
    with pytest.raises(flexray.NotConvergedError, match="budget") as caught:
        flexray.sample(gaussian_log_likelihood, UNIFORM_PRIORS, outdir=tmp_path, max_calls=700, **OPTIONS)
    assert caught.value.run.summary["likelihood_calls"] == 700
    assert_evidence(
        flexray.sample(gaussian_log_likelihood, UNIFORM_PRIORS, outdir=tmp_path, **OPTIONS), GAUSSIAN_LOG_EVIDENCE
    )


def test_finished_run_is_reused_and_extended(tmp_path):
    first = flexray.sample(gaussian_log_likelihood, UNIFORM_PRIORS, outdir=tmp_path, **OPTIONS)
    journal = (tmp_path / "journal.bin").read_bytes()
    points = first.weighted_samples.query("log_weight > -20")["x"]
    flexray.sample(gaussian_log_likelihood, UNIFORM_PRIORS, outdir=tmp_path, **OPTIONS)
    assert (tmp_path / "journal.bin").read_bytes() == journal
    extended = flexray.sample(
        gaussian_log_likelihood, UNIFORM_PRIORS, outdir=tmp_path, **OPTIONS | {"effective_samples": 2000}
    )
    assert (tmp_path / "journal.bin").read_bytes().startswith(journal)
    assert points.isin(extended.weighted_samples["x"]).all()
    assert extended.summary["effective_samples"] >= 2000


@pytest.mark.parametrize("stop_at", [100, 700, 1500])
def test_interrupted_run_resumes_to_the_same_samples(run, tmp_path, stop_at):
    calls = []

    def interrupting_log_likelihood(point):
        calls.append(1)
        if len(calls) == stop_at:
            raise KeyboardInterrupt
        return gaussian_log_likelihood(point)

    with pytest.raises(KeyboardInterrupt):
        flexray.sample(interrupting_log_likelihood, UNIFORM_PRIORS, outdir=tmp_path, **OPTIONS)
    with (tmp_path / "journal.bin").open("ab") as file:
        file.write(b"a partial record, as after a power failure")
    assert flexray.sample(
        interrupting_log_likelihood, UNIFORM_PRIORS, outdir=tmp_path, **OPTIONS
    ).result.posterior.equals(run.result.posterior)
    indices = [first + i for first, values in read_journal(tmp_path / "journal.bin") for i in range(len(values.log_l))]
    assert sorted(indices) == list(range(len(indices)))


@pytest.mark.parametrize(
    ("function", "priors", "options", "expected_change"),
    [
        (lambda point: 2 * gaussian_log_likelihood(point), UNIFORM_PRIORS, {}, "likelihood"),
        (gaussian_log_likelihood, UNIFORM_PRIORS | {"y": Uniform(-4, 5)}, {}, "prior on y"),
        (gaussian_log_likelihood, UNIFORM_PRIORS, {"seed": 2}, "seed"),
    ],
)
def test_changed_problem_is_refused_by_name(run, function, priors, options, expected_change):
    before = {path: path.read_bytes() for path in run.path.iterdir()}
    with pytest.raises(flexray.InputError, match=f"differs in: {expected_change}"):
        flexray.sample(function, priors, outdir=run.path, **OPTIONS | options)
    assert {path: path.read_bytes() for path in run.path.iterdir()} == before


def test_warm_start_from_a_similar_run_skips_annealing(caplog):
    caplog.set_level(logging.INFO, logger="flexray")
    priors = {name: Uniform(-50, 50) for name in "wxyz"}
    first = flexray.sample(lambda point: -sum(x**2 for x in point.values()), priors, **OPTIONS)
    caplog.clear()
    second = flexray.sample(
        lambda point: 7 - sum((x - 0.1) ** 2 for x in point.values()), priors, start_from=first.path, **OPTIONS
    )
    assert_evidence(second, 7 + 2 * np.log(np.pi / 100**2))
    assert "The earlier run's points are reused" in caplog.text
    assert "Annealing" not in caplog.text
    assert second.summary["mode_search"]["prior_draws"] == first.summary["mode_search"]["prior_draws"]


def test_warm_start_from_a_different_run_stays_exact(run):
    def bimodal_log_likelihood(point):
        return np.logaddexp(
            gaussian_log_likelihood(point), gaussian_log_likelihood({"x": point["x"] + 4, "y": point["y"] + 2})
        )

    assert_evidence(
        flexray.sample(bimodal_log_likelihood, UNIFORM_PRIORS, start_from=run.path, **OPTIONS),
        GAUSSIAN_LOG_EVIDENCE + np.log(2),
    )


def test_warm_start_searches_a_wider_prior(run):
    def bimodal_log_likelihood(point):
        return np.logaddexp(
            gaussian_log_likelihood(point), gaussian_log_likelihood({"x": point["x"] - 10, "y": point["y"]})
        )

    assert_evidence(
        flexray.sample(bimodal_log_likelihood, UNIFORM_PRIORS | {"x": Uniform(-5, 15)}, start_from=run.path, **OPTIONS),
        GAUSSIAN_LOG_EVIDENCE,
    )


def test_later_format_is_refused(run, tmp_path):
    (tmp_path / "summary.json").write_text(json.dumps(run.summary | {"format_version": 99}))
    with pytest.raises(flexray.InputError, match="Upgrade flexray"):
        flexray.load(tmp_path)


def test_paper_preset_recovers_the_evidence_with_a_twentieth_of_its_points(monkeypatch):
    def build_small_strategy(space, settings, initial_points):
        return build_paper_strategy(settings, first_set_size=5000, cycle_size=1000, posterior_size=250)

    monkeypatch.setattr(analysis, "build_strategy", build_small_strategy)
    run = flexray.sample(gaussian_log_likelihood, UNIFORM_PRIORS, vectorized=True, preset="paper", **OPTIONS)
    assert_evidence(run, GAUSSIAN_LOG_EVIDENCE)
    assert run.summary["network_log_evidence"] == pytest.approx(GAUSSIAN_LOG_EVIDENCE, abs=1)
    assert run.summary["cycles"][0]["trained_on"] == 5000
