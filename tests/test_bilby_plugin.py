"""`bilby.run_sampler(..., sampler="flexray")`."""

import multiprocessing
import os
import signal

import bilby
import numpy as np
import pytest
from bilby.core.prior import Sine, Uniform
from bilby.gw import GravitationalWaveTransient

import flexray
from flexray.bilby_plugin import Flexray
from flexray.config.options import Options
from flexray.ground.case_model import build_case_likelihood
from flexray.models.priors.transform import split_rows
from flexray.workflows.likelihood import build_likelihood_model
from tests.helpers import GAUSSIAN_LOG_EVIDENCE, UNIFORM_PRIORS, build_demo_case, gaussian_log_likelihood


class CountingLikelihood(bilby.Likelihood):
    calls = 0

    def log_likelihood(self, parameters):
        self.calls += 1
        return gaussian_log_likelihood(parameters)


def run_sampler(likelihood, priors, output_directory, **options):
    options = {"effective_samples": 1000, "seed": 1} | options
    return bilby.run_sampler(likelihood, priors, sampler="flexray", outdir=str(output_directory), **options)


def build_transient(case=None, likelihood_class=GravitationalWaveTransient, **options):
    unmarginalized, priors, _ = build_case_likelihood(case or build_demo_case())
    return (
        likelihood_class(unmarginalized.interferometers, unmarginalized.waveform_generator, priors=priors, **options),
        priors,
        unmarginalized,
    )


def test_linear_regression_has_the_analytic_evidence(tmp_path):
    times = np.linspace(0, 10, 50)
    data = 0.5 * times + 0.2 + np.random.default_rng(1).normal(0, 0.1, 50)
    likelihood = bilby.core.likelihood.GaussianLikelihood(times, data, lambda x, m, c: m * x + c, 0.1)
    result = run_sampler(likelihood, {"m": Uniform(0, 5), "c": Uniform(-2, 2)}, tmp_path)
    design = np.column_stack([times, np.ones(50)]) / 0.1
    best = dict(zip("mc", np.linalg.lstsq(design, data / 0.1)[0], strict=True))
    expected = likelihood.log_likelihood(best) + np.log(2 * np.pi / 20) - np.linalg.slogdet(design.T @ design)[1] / 2
    assert result.log_evidence == pytest.approx(expected, abs=4 * result.log_evidence_err + 0.005)
    assert bilby.read_in_result(outdir=str(tmp_path), label="label").posterior.equals(result.posterior)


def test_calls_are_counted_and_expected_outputs_exist(tmp_path):
    likelihood = CountingLikelihood()
    result = run_sampler(likelihood, dict(UNIFORM_PRIORS), tmp_path, label="mine")
    assert result.num_likelihood_evaluations == likelihood.calls
    assert result.log_evidence == pytest.approx(GAUSSIAN_LOG_EVIDENCE, abs=0.05)
    _, (output_directory,) = Flexray.get_expected_outputs(str(tmp_path), "mine")
    assert flexray.load(output_directory).converged


def test_signal_gives_the_requested_exit_code_and_the_run_resumes(tmp_path):
    class SignalingLikelihood(CountingLikelihood):
        def log_likelihood(self, parameters):
            if self.calls == 600:
                self.calls += 1
                os.kill(os.getpid(), signal.SIGALRM)
            return super().log_likelihood(parameters)

    with pytest.raises(SystemExit) as caught:
        run_sampler(SignalingLikelihood(), dict(UNIFORM_PRIORS), tmp_path, exit_code=77)
    assert caught.value.code == 77
    likelihood = CountingLikelihood()
    assert run_sampler(likelihood, dict(UNIFORM_PRIORS), tmp_path).num_likelihood_evaluations > likelihood.calls + 300


def test_conversion_pool_forks_instead_of_importing_the_script(tmp_path):
    def convert(posterior, likelihood, priors, npool):
        with multiprocessing.Pool(npool) as pool:
            return posterior.assign(is_forked=pool.apply(os.getppid) == os.getpid())

    options = {"effective_samples": 200, "max_calls": 4000}
    run_sampler(
        CountingLikelihood(), dict(UNIFORM_PRIORS), tmp_path, **options
    )  # the second call then needs no workers
    result = run_sampler(
        CountingLikelihood(), dict(UNIFORM_PRIORS), tmp_path, conversion_function=convert, npool=2, **options
    )
    assert result.posterior["is_forked"].all()
    assert multiprocessing.get_start_method() == "forkserver"


@pytest.mark.parametrize(("name", "expected"), [("efective_samples", "effective_samples"), ("max_call", "max_calls")])
def test_misspelled_option_is_an_error(tmp_path, name, expected):
    with pytest.raises(flexray.InputError, match=f"'{name}' is not an option.*'{expected}'"):
        run_sampler(CountingLikelihood(), dict(UNIFORM_PRIORS), tmp_path, **{name: 1000})


@pytest.mark.fast
def test_other_samplers_options_are_ignored_and_npool_synonyms_apply(tmp_path):
    options = {"nlive": 1000, "naccept": 60, "sample": "acceptance-walk", "print_method": "interval-60", "dlogz": 1}
    sampler = Flexray(
        CountingLikelihood(), dict(UNIFORM_PRIORS), outdir=str(tmp_path), queue_size=4, nsamples=10, **options
    )
    assert sampler.kwargs == Flexray.default_kwargs
    assert sampler.npool == 4


def test_new_sampling_seed_resumes_and_new_seed_is_refused(tmp_path):
    options = {"sampler": "flexray", "outdir": str(tmp_path), "effective_samples": 200, "max_calls": 4000}
    first = bilby.run_sampler(CountingLikelihood(), dict(UNIFORM_PRIORS), sampling_seed=1, **options)
    second = bilby.run_sampler(CountingLikelihood(), dict(UNIFORM_PRIORS), sampling_seed=2, **options)
    assert second.posterior.equals(first.posterior)
    assert second.sampler_kwargs["seed"] == 1
    with pytest.raises(flexray.InputError, match="differs in: seed"):
        bilby.run_sampler(CountingLikelihood(), dict(UNIFORM_PRIORS), seed=2, **options)


def test_marginalized_transient_returns_every_parameter(tmp_path):
    likelihood, priors, unmarginalized = build_transient(phase_marginalization=True, time_marginalization=True)
    convert = bilby.gw.conversion.generate_all_bbh_parameters
    result = run_sampler(likelihood, priors, tmp_path, effective_samples=100, conversion_function=convert)
    assert flexray.load(tmp_path / "flexray_label").summary["path"] == "dominant-mode"
    samples = result.posterior[:20]
    points = split_rows({name: samples[name].to_numpy() for name in result.search_parameter_keys})
    expected = [unmarginalized.log_likelihood_ratio(point) for point in points]
    assert samples["log_likelihood"].to_numpy() == pytest.approx(expected, abs=0.05)
    assert result.log_evidence == pytest.approx(result.log_bayes_factor + unmarginalized.noise_log_likelihood())


def test_detector_frame_takes_a_marginalized_path():
    likelihood, priors, _ = build_transient(reference_frame="H1L1", time_reference="H1")
    del priors["ra"], priors["dec"]
    priors.update(zenith=Sine(), azimuth=Uniform(0, 2 * np.pi), H1_time=priors.pop("geocent_time"))
    assert build_likelihood_model(likelihood, priors, Options()).target.path == "dominant-mode"


def test_subclass_is_a_black_box():
    class CustomTransient(GravitationalWaveTransient):
        pass

    model = build_likelihood_model(*build_transient(likelihood_class=CustomTransient)[:2], Options())
    assert (model.target.path, "CustomTransient" in model.target.reason) == ("black-box", True)
    assert build_likelihood_model(*build_transient()[:2], Options(path="black-box")).target.path == "black-box"


@pytest.mark.parametrize("path", ["auto", "black-box"])
def test_phase_marginalization_with_higher_modes_is_an_error(path):
    likelihood, priors, _ = build_transient(
        build_demo_case(waveform={"approximant": "IMRPhenomXHM"}), phase_marginalization=True
    )
    with pytest.raises(flexray.InputError, match="phase_marginalization=False"):
        build_likelihood_model(likelihood, priors, Options(path=path))
