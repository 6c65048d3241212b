"""Measure precession, a study of waveform models, calibration and long signals.

Each run is in one process. The parts `gw150914` and `injection` use IMRPhenomXPHM. The parts `nrsur` and `models` need
the directory of NRSur7dq2.h5 in LAL_DATA_PATH.
"""

import sys
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path
from typing import Any

import flexray
from benchmarks.harness.cases import compare_with_reference, run_case, write_case_variant
from benchmarks.harness.context import Context, check_goal, run_parts
from benchmarks.harness.paths import EXAMPLES, GW150914_ALIGNED, GW150914_PRECESSING, GW200129_NRSUR, SHARED
from benchmarks.harness.processes import FLEXRAY, measure_command
from benchmarks.harness.results import Figures, to_range
from flexray.ground.waveforms.approximants import get_approximant
from flexray.results.comparison import compare_results

type Summary = dict[str, Any]

_SEEDS = (1, 2, 3)
_TABULATED_PARAMETERS = ("chirp_mass", "mass_ratio", "chi_eff", "luminosity_distance")
_STUDIED_MODELS = ("IMRPhenomXPHM", "IMRPhenomTPHM", "NRSur7dq2", "SEOBNRv5PHM")
_REFERENCE_MODEL = "NRSur7dq2"
# This lies within the range on which NRSur7dq2 was trained, and is heavy enough for it to reach 24 Hz.
_SURROGATE_PRIOR = """chirp_mass = "UniformInComponentsChirpMass(26, 45)"
mass_ratio = "Uniform(0.5, 1)"
a_1 = "Uniform(0, 0.8)"
a_2 = "Uniform(0, 0.8)"
"""
_SPIN_TAYLOR_FLAGS = "PhenomXPrecVersion = 320\nPhenomXPFinalSpinMod = 2\nPhenomXHMReleaseVersion = 122022"


def _run_cached(context: Context, name: str, case_path: Path, *options: object, seed: int = 1) -> Summary:
    """Return the summary of the run `name`, with its `memory_gb`."""

    def compute() -> Summary:
        run_directory = context.output_directory / name
        summary, process = run_case(case_path, run_directory, "--workers=0", f"--seed={seed}", *options)
        return summary | {"memory_gb": process.memory_gb}

    return context.load_or_compute(name, compute)


def _check_calls(name: str, summary: Summary, max_calls: int) -> bool:
    calls = summary["likelihood_calls"]
    return check_goal(
        f"{name} converges within {max_calls:,} waveforms: {calls:,}", summary["converged"] and calls <= max_calls
    )


def _get_costs(summaries: Sequence[Summary]) -> Figures:
    return {
        "calls": [summary["likelihood_calls"] for summary in summaries],
        "cpu_seconds": [summary["cpu_seconds"] for summary in summaries],
    }


def run_gw150914(context: Context) -> list[bool]:
    """Compare three seeds with the reference posterior in `context`, and return whether each goal is met."""
    summaries = []
    divergences = []
    goals_met = []
    for seed in _SEEDS:
        name = f"xphm-{seed}"
        summary = _run_cached(context, name, GW150914_PRECESSING, seed=seed)
        comparison = compare_with_reference(context.output_directory / name / "result.hdf5", GW150914_PRECESSING)
        goals_met.append(check_goal(f"{name} matches the reference: {comparison.description}", comparison.passed))
        goals_met.append(_check_calls(name, summary, max_calls=15_000))
        summaries.append(summary)
        divergences.append(comparison.max_jsd_mnat)
    row = {
        "label": "GW150914: flexray, seeds 1 to 3",
        **_get_costs(summaries),
        "reference": "the reference",
        "max_jsd_mnat": max(divergences),
        "log_bayes_factor": to_range(summary["log_bayes_factor"] for summary in summaries),
    }
    context.record("precession", [row], part="gw150914")
    return goals_met


def run_nrsur(context: Context) -> list[bool]:
    """Compare three seeds of NRSur7dq2's modes with its h+ and h× in `context`, and return whether each goal is met."""
    directory = context.output_directory
    case_path = GW200129_NRSUR
    summaries = [_run_cached(context, f"nrsur-{seed}", case_path, seed=seed) for seed in _SEEDS]
    variant_path = directory / "nrsur-polarizations.toml"
    write_case_variant(case_path, variant_path, sampler_options='[sampler]\npath = "polarisations"')
    variant_summary = _run_cached(context, "nrsur-polarizations", variant_path)
    expected = flexray.load(directory / "nrsur-polarizations").result
    agreements = [compare_results(expected, flexray.load(directory / f"nrsur-{seed}").result) for seed in _SEEDS]
    rows = [
        {
            "label": "GW200129, NRSur7dq2: modes, seeds 1 to 3",
            **_get_costs(summaries),
            "reference": "h+ and h×",
            "max_jsd_mnat": max(max(agreement.divergences.values()) for agreement in agreements),
            "log_bayes_factor": to_range(summary["log_bayes_factor"] for summary in summaries),
        },
        {
            "label": "GW200129, NRSur7dq2: h+ and h×",
            **_get_costs([variant_summary]),
            "log_bayes_factor": variant_summary["log_bayes_factor"],
        },
    ]
    context.record("precession", rows, part="nrsur")
    return [
        *(_check_calls(f"nrsur-{seed}", summary, 10_000) for seed, summary in zip(_SEEDS, summaries, strict=True)),
        *(check_goal(f"the paths agree: {agreement}", agreement.is_within_tolerance) for agreement in agreements),
    ]


def run_injection(context: Context) -> list[bool]:
    """Compare three seeds with each other in `context`, and return whether each goal is met."""
    summaries = []
    results = []
    goals_met = []
    for seed in _SEEDS:
        name = f"injection-{seed}"
        summary = _run_cached(context, name, EXAMPLES / "precessing.toml", seed=seed)
        goals_met.append(_check_calls(name, summary, max_calls=60_000))
        summaries.append(summary)
        results.append(flexray.load(context.output_directory / name).result)
    agreements = [compare_results(first, second) for first, second in combinations(results, 2)]
    goals_met += [
        check_goal(f"two seeds agree: {agreement}", agreement.is_within_tolerance) for agreement in agreements
    ]
    row = {
        "label": "Injection: flexray, seeds 1 to 3",
        **_get_costs(summaries),
        "reference": "each other",
        "max_jsd_mnat": max(max(agreement.divergences.values()) for agreement in agreements),
        "log_bayes_factor_spread": max(abs(agreement.log_evidence_difference) for agreement in agreements),
    }
    context.record("precession", [row], part="injection")
    return goals_met


def _build_model_row(label: str, run: flexray.Run, reference_run: flexray.Run | None = None) -> Figures:
    row: dict[str, Any] = {
        "label": label,
        "calls": run.summary["likelihood_calls"],
        "cpu_seconds": run.summary["cpu_seconds"],
        "effective_samples": run.summary["effective_samples"],
        "log_bayes_factor": run.summary["log_bayes_factor"],
    }
    for name in _TABULATED_PARAMETERS:
        samples = run.result.posterior[name]
        row[f"{name}_median"] = samples.median()
        row[f"{name}_interval"] = to_range(samples.quantile([0.05, 0.95]))
    if reference_run:
        divergences = compare_results(reference_run.result, run.result).divergences
        row["max_jsd_mnat"] = max(divergences.values())
        row["max_jsd_parameter"] = max(divergences, key=divergences.__getitem__)
    return row


def run_models(context: Context) -> list[bool]:
    """Run a waveform study of GW150914 in `context`, and return whether each goal is met."""
    replacements = {
        "minimum_frequency = 20": "minimum_frequency = 24",
        "reference_frequency = 20": "reference_frequency = 25",
        '.prior"': f'.prior"\n{_SURROGATE_PRIOR}',
    }
    case_path = context.output_directory / "models.toml"
    write_case_variant(GW150914_PRECESSING, case_path, replacements=replacements)
    names = [name for name in _STUDIED_MODELS if find_spec("pyseobnr") or not get_approximant(name).needs_pyseobnr]
    directory = context.output_directory / "models"
    options = ["--outdir", directory, "--workers=0", "--seed=1", "--approximants", *names]
    print(measure_command([*FLEXRAY, "run", case_path, *options]).output)
    runs = {name: flexray.load(directory / name) for name in names}
    reference_run = runs[_REFERENCE_MODEL]
    rows = [_build_model_row(name, run, None if run is reference_run else reference_run) for name, run in runs.items()]
    context.record("waveform_models", rows)
    return [check_goal(f"{name} converges", run.converged) for name, run in runs.items()]


def run_spin_taylor(context: Context) -> list[bool]:
    """Run GW150914 with the LVK's flags for IMRPhenomXPHM in `context`, and return whether it converges."""
    replacements = {"[prior]": f"[waveform.arguments]\n{_SPIN_TAYLOR_FLAGS}\n[prior]"}
    case_path = context.output_directory / "spin-taylor.toml"
    write_case_variant(GW150914_PRECESSING, case_path, replacements=replacements)
    summary = _run_cached(context, "spin-taylor", case_path)
    row = {"label": "GW150914, SpinTaylor", **_get_costs([summary]), "log_bayes_factor": summary["log_bayes_factor"]}
    context.record("precession", [row], part="spin_taylor")
    return [check_goal("IMRPhenomXPHM converges with the SpinTaylor flags", summary["converged"])]


def _record_relative_cost(context: Context, *, name: str, label: str, case_path: Path) -> tuple[Summary, float]:
    """Return the summary of a run, and the ratio of its CPU time to that of plain GW150914."""
    plain_summary = _run_cached(context, "aligned", GW150914_ALIGNED)
    summary = _run_cached(context, name, case_path)
    cpu_ratio = summary["cpu_seconds"] / plain_summary["cpu_seconds"]
    row = {
        "label": label,
        "calls": summary["likelihood_calls"],
        "cpu_seconds": summary["cpu_seconds"],
        "cpu_ratio": cpu_ratio,
        "memory_gb": summary["memory_gb"],
    }
    context.record("calibration_and_long_signals", [row], part=name)
    return summary, cpu_ratio


def run_calibration(context: Context) -> list[bool]:
    """Run GW150914 with calibration envelopes in `context`, and return whether its goal is met."""
    replacements = {}
    for detector in ("H1", "L1"):
        (envelope_path,) = (SHARED / "data/GW150914").glob(f"*{detector}*[Cc]al*")
        keys = f'calibration = "{envelope_path}"\ncalibration_nodes = 10\ncalibration_corrects = "data"'
        replacements[f"[data.{detector}]"] = f"[data.{detector}]\n{keys}"
    case_path = context.output_directory / "calibration.toml"
    write_case_variant(GW150914_ALIGNED, case_path, replacements=replacements)
    summary, cpu_ratio = _record_relative_cost(
        context, name="calibration", label="GW150914 with calibration", case_path=case_path
    )
    is_met = summary["converged"] and cpu_ratio <= 1.5
    return [check_goal(f"calibration converges within 1.5 times the CPU time: {cpu_ratio:.2f}", is_met)]


def run_long_signal(context: Context) -> list[bool]:
    """Run a neutron-star signal of 128 s in `context`, and return whether its goal is met."""
    summary, cpu_ratio = _record_relative_cost(
        context, name="long_signal", label="Neutron stars, 128 s", case_path=EXAMPLES / "neutron-stars.toml"
    )
    is_met = summary["converged"] and cpu_ratio <= 10 and summary["memory_gb"] < 4
    return [check_goal(f"128 s of data converge in under 4 GB, within 10 times the CPU time: {cpu_ratio:.1f}", is_met)]


PARTS = {
    "gw150914": run_gw150914,
    "nrsur": run_nrsur,
    "injection": run_injection,
    "spin_taylor": run_spin_taylor,
    "models": run_models,
    "calibration": run_calibration,
    "long_signal": run_long_signal,
}

if __name__ == "__main__":
    sys.exit(run_parts(__doc__, PARTS))
