"""The layout of each table of docs/benchmarks.md. The figures are in benchmarks/results, under the same names."""

import string
from dataclasses import dataclass


def get_template_fields(template: str) -> set[str]:
    """Return the names of the fields in the format string `template`."""
    return {name for _, name, _, _ in string.Formatter().parse(template) if name}


@dataclass(frozen=True)
class Table:
    """The layout of one table.

    Attributes
    ----------
    columns : dict
        For each heading, the format string of its cells. The first column labels the rows.
    sentences : tuple of str
        Format strings for the overall figures, which are shown below the table.
    transpose : bool
        Whether to show each row as a column, which suits a table with few rows and many fields.
    """

    columns: dict[str, str]
    sentences: tuple[str, ...] = ()
    transpose: bool = False

    def get_field_names(self) -> set[str]:
        """Return the names of all figures that the table can show."""
        templates = (*self.columns.values(), *self.sentences)
        return {name for template in templates for name in get_template_fields(template)}


def _build_interval_template(name: str, format_spec: str) -> str:
    return f"{{{name}_median:{format_spec}}} ({{{name}_interval:{format_spec}}})"


_LABEL = {"": "{label}"}
_CALLS = {"Calls": "{calls:,.0f}"}
_WAVEFORMS = {"Waveforms": "{calls:,.0f}"}
_CPU_SECONDS = {"CPU s": "{cpu_seconds:,.0f}"}
_MEMORY = {
    "Summed resident memory, GB": "{memory_gb:.2f}",
    "Counting shared pages once": "{proportional_memory_gb:.2f}",
}
_EFFECTIVE_SAMPLES = {"Effective samples": "{effective_samples:,.0f}"}
_LOG_BAYES_FACTOR = {"ln B": "{log_bayes_factor:.3f}"}
_MAX_JSD = {"Max JSD, mnat": "{max_jsd_mnat:.2f}"}
_COARSE_MAX_JSD = {"Max JSD, mnat": "{max_jsd_mnat:.1f}"}
_LOG_EVIDENCE_DIFFERENCE = "{log_evidence_difference:.3f} ± {log_evidence_difference_error:.3f}"

TABLES = {
    "cogwheel": Table(
        {
            **_LABEL,
            **_WAVEFORMS,
            "CPU s": "{cpu_seconds:.1f}",
            "Wall s": "{wall_seconds:.1f}",
            **_MEMORY,
        }
    ),
    "timing": Table(
        {
            "Interface": "{interface}",
            "Detectors": "{detector_count}",
            "Duration, s": "{duration}",
            **_EFFECTIVE_SAMPLES,
            **_CALLS,
            "Wall s": "{wall_seconds:.1f}",
            "CPU s": "{cpu_seconds:.1f}",
            "Baseline, s": "{baseline_seconds:.1f}",
        },
        sentences=(
            "Each run takes {memory_gb:.1f} GB in all its processes.",
            "Counting shared pages once, that is {proportional_memory_gb:.1f} GB.",
        ),
    ),
    "scaling": Table(
        {
            "Cores": "{core_count}",
            "Workers": "{worker_count}",
            **_CALLS,
            "Wall s": "{wall_seconds:,.1f}",
            **_CPU_SECONDS,
            "Wall time relative to two cores": "{relative_seconds:.2f}",
            "Memory of a worker, GB": "{worker_memory_gb:.2f}",
        }
    ),
    "compilation": Table(
        {
            **_LABEL,
            "Empty cache, wall s": "{cold_seconds:.1f}",
            "Full cache": "{warm_seconds:.1f}",
            "Difference": "{compilation_seconds:.1f}",
        }
    ),
    "catalog_command": Table(
        {
            **_LABEL,
            "Converged": "{converged_count}",
            "Failed": "{failed_count}",
            "Wall s": "{wall_seconds:,.0f}",
            **_CPU_SECONDS,
            "Cores busy": "{busy_percent:.1f}%",
            **_MEMORY,
        }
    ),
    "accuracy": Table(
        {
            **_LABEL,
            **_WAVEFORMS,
            **_MAX_JSD,
            **_LOG_BAYES_FACTOR,
            "Scatter of ln B": "{log_bayes_factor_scatter:.3f}",
            "Reported error": "{log_evidence_error:.3f}",
            "Reference ln B": "{reference_log_bayes_factor:.3f} ± {reference_error:.3f}",
        },
        sentences=(
            "At 1,500 samples of each event, `log_likelihood` equals bilby's to {max_log_likelihood_error:.2g}.",
        ),
    ),
    "plugin_and_warm_start": Table(
        {
            **_LABEL,
            "The plug-in, wall s": "{plugin_wall_seconds:.1f}",
            "The command, wall s": "{command_wall_seconds:.1f}",
            "Warm start: waveforms per effective sample": "{calls_per_effective_sample:.2f}",
            "Warm against cold start: max JSD, mnat": "{max_jsd_mnat:.2f}",
            "Warm against cold start: difference in ln B": _LOG_EVIDENCE_DIFFERENCE,
        },
        transpose=True,
    ),
    "black_box": Table({**_LABEL, **_CALLS, **_CPU_SECONDS, **_LOG_BAYES_FACTOR, **_COARSE_MAX_JSD}),
    "paper_preset": Table(
        {
            **_LABEL,
            **_CALLS,
            **_CPU_SECONDS,
            "Converged": "{converged}",
            "ln B": "{log_bayes_factor:.3f} ± {log_evidence_error:.3f}",
            "ln B of the network alone": "{network_log_evidence:.2f}",
            **_COARSE_MAX_JSD,
            "Efficiency by cycle, %": "{efficiency_percent:.3g}",
            "Annealing, s": "{annealing_seconds:,.0f}",
            "Training, s": "{training_seconds:,.0f}",
            "Exploration and drawing, s": "{proposal_seconds:,.0f}",
            "Importance weighting, s": "{weighting_seconds:,.0f}",
            "pocomc, s": "{pocomc_seconds:,.0f}",
        },
        transpose=True,
    ),
    "precession": Table(
        {
            **_LABEL,
            **_WAVEFORMS,
            **_CPU_SECONDS,
            "Compared with": "{reference}",
            **_COARSE_MAX_JSD,
            "Its parameter; max of the others": "{max_jsd_parameter}; {second_jsd_mnat:.1f}",
            **_LOG_BAYES_FACTOR,
            "Spread of ln B": "{log_bayes_factor_spread:.3f}",
        }
    ),
    "waveform_models": Table(
        {
            **_LABEL,
            **_WAVEFORMS,
            **_CPU_SECONDS,
            **_EFFECTIVE_SAMPLES,
            "ln B": "{log_bayes_factor:.2f}",
            "Chirp mass, solar masses": _build_interval_template("chirp_mass", ".1f"),
            "Mass ratio": _build_interval_template("mass_ratio", ".2f"),
            "Effective spin": _build_interval_template("chi_eff", "z.2f"),
            "Distance, Mpc": _build_interval_template("luminosity_distance", ".0f"),
            "Max JSD from NRSur7dq2, mnat": "{max_jsd_mnat:.0f} ({max_jsd_parameter})",
        },
        transpose=True,
    ),
    "calibration_and_long_signals": Table(
        {
            **_LABEL,
            **_WAVEFORMS,
            **_CPU_SECONDS,
            "CPU time relative to plain GW150914": "{cpu_ratio:.3}",
            "Memory, GB": "{memory_gb:.1f}",
        }
    ),
    "pp_tests": Table(
        {
            **_LABEL,
            "Combined p": "{combined_p:.2f}",
            "Lowest p of one parameter": "{min_p:.2f} of {parameter_count}",
            "p of the polarization angle": "{psi_p:.2f}",
            "Converged": "{converged_count} of {injection_count}",
            "Cycles to converge": "{cycles}",
            **_EFFECTIVE_SAMPLES,
            "Median calls": "{calls:,.0f}",
            "Median CPU s": "{cpu_seconds:,.0f}",
        },
        transpose=True,
    ),
    "snr_range": Table(
        {
            "SNR": "{label}",
            **_CALLS,
            "Median CPU s": "{cpu_seconds:,.0f}",
            "Cross-check": "{reference}",
            "Its calls": "{reference_calls:,.0f}",
            **_MAX_JSD,
            "Difference in ln Z": _LOG_EVIDENCE_DIFFERENCE,
        },
        sentences=(
            "{converged_count} of {run_count} runs converge.",
            "{coverage_percent:.1f}% of the signals' true values lie in their 90% intervals.",
        ),
    ),
    "catalog": Table(
        {
            **_LABEL,
            "Converged": "{converged_count} of {run_count}",
            "Median calls": "{calls:,.0f}",
            "90th percentile": "{percentile_90_calls:,.0f}",
            "Max": "{max_calls:,.0f}",
            "Median CPU s": "{cpu_seconds:,.0f}",
            "Max CPU s": "{max_cpu_seconds:,.0f}",
            "Median error of ln B": "{log_evidence_error:.3f}",
        },
        sentences=(
            "The two seeds agree on {agreeing_count} of those events, with a max JSD of {max_jsd_mnat:.2f} mnat.",
            "Medians outside the published 90% intervals, above SNR 12: {outliers}.",
        ),
    ),
    "precessing_catalog": Table(
        {
            **_LABEL,
            "Converged": "{converged}",
            **_WAVEFORMS,
            **_EFFECTIVE_SAMPLES,
            **_CPU_SECONDS,
            "ln B": "{log_bayes_factor:.3f} ± {log_evidence_error:.3f}",
        },
        sentences=(
            "The median of the first seeds is {median_calls:,.0f} waveforms.",
            "The two seeds agree on {agreeing_count} of those events, with a max JSD of {max_jsd_mnat:.2f} mnat.",
            "Medians outside the published 90% intervals, above SNR 12: {outliers}.",
        ),
    ),
    "families": Table(
        {
            "Family": "{label}",
            "Dimensions": "{dimensions}",
            "Converged": "{converged_count} of {run_count}",
            "Wrong": "{wrong_count}",
            "Median calls": "{calls:,.0f}",
            "Max calls": "{max_calls:,.0f}",
            "Median CPU s": "{cpu_seconds:,.0f}",
            "Normalized error: mean": "{error_mean:z.2f}",
            "Standard deviation": "{error_deviation:.2f}",
        }
    ),
    "nautilus": Table(
        {
            "Family": "{label}",
            "Dimensions": "{dimensions}",
            "flexray's calls": "{calls:,.0f}",
            "nautilus's calls": "{nautilus_calls:,.0f}",
        }
    ),
    "ablations": Table(
        {
            "Removed": "{label}",
            "Problems": "{problems}",
            "Calls with it": "{calls:,.0f}",
            "Calls without it": "{ablated_calls:,.0f}",
            "Change in ln Z": "{differences:z.2f}",
            "Not converged": "{unconverged_count}",
        }
    ),
    "taiji_comparison": Table(
        {**_LABEL, **_CALLS, "Seconds": "{seconds}", "Mirrored sky mode": "{mirrored_percent:.1f}%"},
        sentences=(
            "The max JSD between them is {max_jsd_mnat:.2f} mnat, and ln B differs by {log_evidence_difference:.3f}.",
        ),
    ),
    "taiji_pp_test": Table(
        {
            **_LABEL,
            "Combined p, weighted samples": "{combined_p:.2f}",
            "Combined p, unweighted draws of the flow": "{flow_combined_p:.2f}",
            "Converged within 30 CPU s": "{converged_count}",
            "Converged later": "{late_count}",
            "Not converged (exit status 3)": "{unconverged_count}",
            "Refused, because no fit was found": "{refused_count}",
            "Median run": "{seconds:.1f} s, {calls:,.0f} calls",
            "Median ratio of the flow's 90% interval to the exact one: chirp mass": "{chirp_mass_width_ratio:.1f}",
            "The same for the other parameters": "{other_width_ratios:.2f}",
        },
        transpose=True,
    ),
    "taiji_flow": Table(
        {
            **_LABEL,
            "Search and 10,000 draws of the flow, median": "{median_seconds:.2f} s",
            "The same, 90th percentile": "{percentile_90_seconds:.2f} s",
            "Max error of the heterodyned ln L": "{max_log_likelihood_error:.3f}",
            "Median first-cycle efficiency, with the flow": "{flow_efficiency_percent:.1f}%",
            "The same, with the Fisher approximation alone": "{fisher_efficiency_percent:.1f}%",
            "Events in which the flow is more efficient": "{improved_count}",
            "Ratio of the efficiencies, geometric mean": "{efficiency_ratio:.1f}",
        },
        transpose=True,
    ),
    "taiji_training": Table(
        {
            "Preset": "{label}",
            "Minutes": "{minutes}",
            "Seconds per step": "{step_seconds}",
            "Memory, GB": "{memory_gb}",
            "Gain on held-out examples": "{gain_nats} nats over {baseline}",
        }
    ),
    "throughput": Table(
        {
            **_LABEL,
            "2 workers with IMRPhenomD, calls/s": "{worker_calls_per_second:,.0f}",
            "The same, relative to a plain loop": "{speedup:.2f}",
            "Dispatcher and journal with trivial calls, million calls/s": "{dispatcher_millions_per_second:.1f}",
            "GW150914's network through its actor on one core, million points/s": "{network_millions_per_second:.1f}",
        },
        transpose=True,
    ),
    "many_workers": Table(
        {
            "Seed": "{label}",
            "Converged": "{converged}",
            "Calls on 2 workers": "{baseline_calls:,.0f}",
            "Calls on 64": "{calls:,.0f}",
            "Their sleep, s": "{one_worker_seconds:,.0f}",
            "First call to last, s": "{wall_seconds:.1f}",
            "Of that, with no call running": "{serial_seconds:.1f}",
            "Speedup": "{speedup:.1f}",
        }
    ),
    "dispatcher": Table(
        {
            "Simulated workers": "{worker_count:,}",
            "Calls per second": "{calls_per_second:,.0f}",
            "If always busy": "{max_calls_per_second:,.0f}",
            "Driver's use of one core": "{driver_percent:.0f}%",
        }
    ),
    "fault_tolerance": Table(
        {
            "Killed": "{label}",
            "Same samples as an uninterrupted run": "{has_same_samples}",
            "No journaled point evaluated twice": "{has_same_journal}",
        }
    ),
}
