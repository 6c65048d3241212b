"""Run GW150914 with the paper's preset and its 50% efficiency gate."""

from benchmarks.harness.cases import compare_with_reference, run_case, write_case_variant
from benchmarks.harness.context import Context, build_parser, create_context
from benchmarks.harness.paths import GW150914_ALIGNED


def run_variant(context: Context, *, name: str, label: str, sampler_options: str) -> None:
    """Run GW150914 with `sampler_options` in `context`, and record it under `label` as the part `name`."""
    run_directory = context.output_directory / name
    case_path = write_case_variant(
        GW150914_ALIGNED, run_directory.with_suffix(".toml"), sampler_options=sampler_options
    )
    summary, _ = run_case(case_path, run_directory, "--seed=1", "--workers=0")
    for failed_check in summary["doubts"]:
        print(f"{label} failed a convergence check: {failed_check}")
    stage_seconds = summary["stage_seconds"]
    row = {
        "label": label,
        "calls": summary["likelihood_calls"],
        "cpu_seconds": summary["cpu_seconds"],
        "converged": summary["converged"],
        "log_bayes_factor": summary["log_bayes_factor"],
        "log_evidence_error": summary["log_evidence_error"],
        "network_log_evidence": summary["network_log_evidence"],
        "max_jsd_mnat": compare_with_reference(run_directory / "result.hdf5", GW150914_ALIGNED).max_jsd_mnat,
        "efficiency_percent": [round(100 * cycle["efficiency"], 1) for cycle in summary["cycles"]],
        "annealing_seconds": stage_seconds.get("anneal"),
        "training_seconds": stage_seconds.get("train"),
        "proposal_seconds": stage_seconds.get("explore", 0) + stage_seconds.get("draw", 0),
        "weighting_seconds": stage_seconds.get("weigh"),
        "pocomc_seconds": stage_seconds.get("evidence"),
    }
    context.record("paper_preset", [row], part=name)


def main() -> None:
    context = create_context(build_parser(__doc__).parse_args())
    run_variant(context, name="paper", label="Paper preset", sampler_options='preset = "paper"')


if __name__ == "__main__":
    main()
