"""Run signals from pure noise to very loud, in the detector network of examples/o4.toml.

The first injection at each SNR is cross-checked with the black box or, if it is faint, with plain Monte Carlo.
"""

import itertools
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from bilby.core.result import Result

import flexray
from benchmarks.harness.context import build_parser, check_goal, create_context, get_exit_status
from benchmarks.harness.paths import EXAMPLES
from benchmarks.harness.processes import FLEXRAY, measure_command
from benchmarks.harness.results import Figures, to_range
from flexray.execution.logs import suppress_bilby_logs
from flexray.ground.config import GroundCase
from flexray.ground.injections import draw_injection_cases
from flexray.results.comparison import compare_results
from flexray.sampler.convergence import Estimate
from flexray.sampler.problem import Values
from flexray.sampler.weights import compute_ess, resample
from flexray.workflows.cases import build_model, read_case

_BASE_CASE = EXAMPLES / "o4.toml"
_SNRS = (0, 6, 50, 100, 300)
_INJECTIONS_PER_SNR = 10
_CANDIDATE_COUNT = 2000
_MAX_DISTANCE = 5000  # Mpc

_MAX_MONTE_CARLO_SNR = 12  # the black box cannot follow the many noise peaks of a fainter signal
_MONTE_CARLO_EFFECTIVE_SAMPLES = 5000
_MONTE_CARLO_BATCH_SIZE = 5000
_MONTE_CARLO_MAX_DRAWS = 150_000
_MONTE_CARLO_SAMPLE_COUNT = 20_000

_MAX_CALLS = 24_000
_MIN_COVERAGE = 0.82
_MAX_COVERAGE = 0.97


class CrossCheck(NamedTuple):
    """The `result` of a second `method`, its likelihood `calls`, and the `details` of its own reliability."""

    method: str
    result: Result
    calls: int
    details: str


def _draw_candidates() -> tuple[list[dict[str, float]], np.ndarray]:
    """Return sources from the prior, and the distance in Mpc at which each would have an SNR of 1."""
    case = read_case(_BASE_CASE)
    assert isinstance(case, GroundCase)
    sources = []
    unit_snr_distances = []
    for injection_case, snr in itertools.islice(draw_injection_cases(case), _CANDIDATE_COUNT):
        assert injection_case.injection is not None
        source = dict(injection_case.injection.parameters)
        sources.append(source)
        unit_snr_distances.append(source["luminosity_distance"] * snr)
    return sources, np.array(unit_snr_distances)


def write_cases(directory: Path, seed: int) -> dict[int, list[Path]]:
    """Write the injections for `seed` to `directory`, and return their case files by SNR.

    Each signal is a draw of the prior conditional on its SNR, so a source is weighted by the cube of its distance.
    """
    rng = np.random.default_rng(seed)
    sources, unit_snr_distances = _draw_candidates()
    case_paths: dict[int, list[Path]] = {snr: [] for snr in _SNRS}
    for snr, index in itertools.product(_SNRS, range(_INJECTIONS_PER_SNR)):
        injection: dict[str, float] = {"seed": int(rng.integers(2**31))}
        if snr > 0:
            volumes = np.where(unit_snr_distances < snr * _MAX_DISTANCE, unit_snr_distances**3, 0)
            source_index = rng.choice(len(sources), p=volumes / volumes.sum())
            injection |= sources[source_index]
            injection["luminosity_distance"] = unit_snr_distances[source_index] / snr
        lines = "".join(f"{name} = {value}\n" for name, value in injection.items())
        case_path = directory / f"snr{snr}-{index}.toml"
        case_path.write_text(_BASE_CASE.read_text().replace("[injection]\n", f"[injection]\n{lines}"))
        case_paths[snr].append(case_path)
    return case_paths


def run_cases(case_paths: Sequence[Path], seed: int) -> list[flexray.Run]:
    """Run `case_paths` with `seed` as one batch. Each run's directory lies beside its case, with the same name."""
    run_directories = [path.with_suffix("") for path in case_paths]
    output_directory = run_directories[0] if len(case_paths) == 1 else run_directories[0].parent
    measure_command([*FLEXRAY, "run", *case_paths, "--outdir", output_directory, f"--seed={seed}", "--workers=0"])
    return [flexray.load(directory) for directory in run_directories]


def run_black_box(case_path: Path, seed: int) -> CrossCheck:
    """Run the case at `case_path` with `seed` on the black-box path."""
    variant_path = case_path.with_stem(f"{case_path.stem}-black-box")
    variant_path.write_text(case_path.read_text() + '\n[sampler]\npath = "black-box"\n')
    (run,) = run_cases([variant_path], seed)
    details = "converged" if run.converged else "not converged"
    return CrossCheck("Black box", run.result, run.summary["likelihood_calls"], details)


def run_monte_carlo(case_path: Path, seed: int) -> CrossCheck:
    """Weight prior draws, made with `seed`, by the marginalized likelihood of the case at `case_path`."""
    likelihood = build_model(read_case(case_path)).target.likelihood
    names = likelihood.prior_transform.names
    rng = np.random.default_rng(seed)
    batches = []
    while True:
        batch_points = rng.random((_MONTE_CARLO_BATCH_SIZE, len(names)))
        batch_values = likelihood(batch_points, rng.integers(2**31, size=len(batch_points)))
        batches.append((batch_points, batch_values.log_l, batch_values.payload))
        points, log_l, payload = map(np.concatenate, zip(*batches, strict=True))
        if compute_ess(log_l) >= _MONTE_CARLO_EFFECTIVE_SAMPLES or len(log_l) >= _MONTE_CARLO_MAX_DRAWS:
            break
    estimate = Estimate.from_weights(log_l - np.log(len(log_l)), variance=1 / compute_ess(log_l) - 1 / len(log_l))
    indices = resample(log_l, _MONTE_CARLO_SAMPLE_COUNT, rng)
    samples = likelihood.to_samples(points[indices], Values(log_l[indices], payload[indices]), rng)
    result = Result(
        posterior=pd.DataFrame(samples), log_bayes_factor=estimate.log_z, log_evidence_err=estimate.log_z_error
    )
    result.search_parameter_keys = names
    return CrossCheck("Plain Monte Carlo", result, len(log_l), f"{estimate.effective_samples:,.0f} effective samples")


def compute_coverage(runs: Sequence[flexray.Run]) -> float:
    """Return the fraction of the true parameters of `runs` that lie within their central 90% intervals."""
    is_covered = []
    for run in runs:
        for name in run.result.search_parameter_keys:
            quantile = (run.result.posterior[name] < run.result.injection_parameters[name]).mean()
            is_covered.append(0.05 <= quantile <= 0.95)
    return float(np.mean(is_covered))


def evaluate_snr(snr: int, runs: Sequence[flexray.Run], cross_check: CrossCheck) -> tuple[Figures, list[bool]]:
    """Return the row and the goals of the `runs` at one `snr`, of which the first has a `cross_check`."""
    calls = sorted(run.summary["likelihood_calls"] for run in runs)
    converged_count = sum(run.converged for run in runs)
    agreement = compare_results(runs[0].result, cross_check.result)
    goals_met = [
        check_goal(
            f"SNR {snr}: all runs converge within {_MAX_CALLS:,} calls: {converged_count} converged, calls {calls}",
            converged_count == len(runs) and max(calls) <= _MAX_CALLS,
        ),
        check_goal(
            f"SNR {snr} agrees with {cross_check.method} ({cross_check.details}): {agreement}",
            agreement.is_within_tolerance,
        ),
    ]
    row = {
        "label": str(snr) if snr > 0 else "Noise",
        "calls": to_range(calls),
        "cpu_seconds": np.median([run.summary["cpu_seconds"] for run in runs]),
        "reference": cross_check.method,
        "reference_calls": cross_check.calls,
        "max_jsd_mnat": max(agreement.divergences.values()),
        "log_evidence_difference": agreement.log_evidence_difference,
        "log_evidence_difference_error": agreement.log_evidence_error,
    }
    return row, goals_met


def main() -> int:
    parser = build_parser(__doc__)
    parser.add_argument("--seed", type=int, default=1, help="of the injections and the sampler; default: %(default)s")
    arguments = parser.parse_args()
    context = create_context(arguments)
    suppress_bilby_logs(logging.ERROR)
    rows = []
    goals_met = []
    all_runs = []
    signal_runs = []
    for snr, case_paths in write_cases(context.output_directory, arguments.seed).items():
        runs = run_cases(case_paths, arguments.seed)
        run_cross_check = run_black_box if snr > _MAX_MONTE_CARLO_SNR else run_monte_carlo
        row, snr_goals_met = evaluate_snr(snr, runs, run_cross_check(case_paths[0], arguments.seed))
        rows.append(row)
        goals_met += snr_goals_met
        all_runs += runs
        if snr > 0:
            signal_runs += runs

    coverage = compute_coverage(signal_runs)
    description = f"the 90% intervals cover {_MIN_COVERAGE:.0%} to {_MAX_COVERAGE:.0%} of true values: {coverage:.1%}"
    goals_met.append(check_goal(description, _MIN_COVERAGE <= coverage <= _MAX_COVERAGE))
    overall = {
        "converged_count": sum(run.converged for run in all_runs),
        "run_count": len(all_runs),
        "coverage_percent": 100 * coverage,
    }
    context.record("snr_range", rows, overall=overall)
    return get_exit_status(goals_met)


if __name__ == "__main__":
    sys.exit(main())
