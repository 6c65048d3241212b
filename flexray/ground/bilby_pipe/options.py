"""The classification of every option of bilby_pipe's parser, by its `argparse` destination."""

__all__ = ["CONVERTED", "IRRELEVANT", "RETIRED", "UNSUPPORTED"]


def _split_names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Converted to keys of the case. The module that converts an option rejects the values that a case cannot express.
CONVERTED = _split_names(
    """
    label detectors trigger_time duration post_trigger_duration sampling_frequency minimum_frequency maximum_frequency
    tukey_roll_off resampling_method data_dict channel_dict timeslide_dict
    psd_dict psd_length psd_maximum_duration psd_start_time psd_fractional_overlap psd_method
    calibration_model calibration_correction_type spline_calibration_envelope_dict spline_calibration_nodes
    spline_calibration_amplitude_uncertainty_dict spline_calibration_phase_uncertainty_dict
    gaussian_noise zero_noise generation_seed n_simulation injection injection_dict injection_file injection_numbers
    injection_waveform_approximant injection_frequency_domain_source_model injection_waveform_arguments
    injection_waveform_generator
    likelihood_type reference_frame time_reference
    default_prior deltaT prior_file prior_dict enforce_signal_duration cosmology
    waveform_generator waveform_approximant reference_frequency frequency_domain_source_model conversion_function
    mode_array waveform_arguments_dict pn_spin_order pn_tidal_order pn_phase_order pn_amplitude_order
    """
)

_JOB_SUBMISSION = """
    help ini verbose version accounting accounting_user local local_generation generation_pool local_plot outdir
    overwrite_outdir periodic_restart_time request_disk request_memory request_memory_generation request_cpus
    htcondor_strict_cpu_request conda_env scheduler scheduler_args scheduler_module scheduler_env
    scheduler_analysis_time submit condor_job_priority transfer_files additional_transfer_paths environment_variables
    getenv disable_hdf5_locking log_directory osg desired_sites scitoken_issuer container email notification queue
"""
_DATA_DISCOVERY = """
    ignore_gwpy_data_quality_check data_format allow_tape frame_type_dict data_find_url data_find_urltype
"""
_SAMPLER = """
    sampler sampling_seed n_parallel sampler_kwargs coherence_test calibration_prior_boundary catch_waveform_errors
    reweight_nested_samples
"""
# These select how integrals of the same likelihood are computed. flexray selects its own methods.
_MARGINALIZATION = """
    distance_marginalization distance_marginalization_lookup_table phase_marginalization time_marginalization
    jitter_time calibration_marginalization number_of_response_curves
"""
# bilby_pipe reads these only for a likelihood_type that is rejected.
_APPROXIMATE_LIKELIHOODS = """
    roq_folder roq_linear_matrix roq_quadratic_matrix roq_weights roq_weight_format roq_scale_factor
    fiducial_parameters update_fiducial_parameters epsilon
"""
_OUTPUT = """
    plot_trace plot_data plot_injection plot_spectrogram plot_calibration plot_corner plot_marginal plot_skymap
    plot_waveform plot_format create_summary existing_dir webdir summarypages_arguments result_format final_result
    final_result_nsamples generation_function postprocessing_executable postprocessing_arguments
    single_postprocessing_executable single_postprocessing_arguments
"""
# Ignored, because they affect neither the likelihood nor the prior.
IRRELEVANT = _split_names(
    _JOB_SUBMISSION + _DATA_DISCOVERY + _SAMPLER + _MARGINALIZATION + _APPROXIMATE_LIKELIHOODS + _OUTPUT
)

# Output options of earlier bilby_pipe releases, which the current parser ignores.
RETIRED = _split_names("create_plots")

_SEVERAL_SEGMENTS = "a case analyzes one segment. Give one trigger-time, with timeslide-dict if needed"
_USER_CODE = "it selects code, which a case never runs. Remove it, or run bilby_pipe with sampler = flexray"
_NO_EQUIVALENT = "a case has no equivalent. Remove it, or run bilby_pipe with sampler = flexray"

# The cause and remedy for each option that is rejected unless it has its default value.
UNSUPPORTED = {
    "gps_tuple": _SEVERAL_SEGMENTS,
    "gps_file": _SEVERAL_SEGMENTS,
    "timeslide_file": _SEVERAL_SEGMENTS,
    "main_input_class": _USER_CODE,
    "generation_executable_parser": _USER_CODE,
    "generation_input_class": _USER_CODE,
    "analysis_executable": _USER_CODE,
    "analysis_executable_parser": _USER_CODE,
    "analysis_input_class": _USER_CODE,
    "fetch_open_data_kwargs": _NO_EQUIVALENT,
    "segment_auto_gating_configuration": _NO_EQUIVALENT,
    "psd_auto_gating_configuration": _NO_EQUIVALENT,
    "calibration_lookup_table": _NO_EQUIVALENT,
    "extra_likelihood_kwargs": _NO_EQUIVALENT,
    "reweighting_configuration": _NO_EQUIVALENT,
    "numerical_relativity_file": _NO_EQUIVALENT,
    "waveform_generator_constructor_dict": _NO_EQUIVALENT,
    "injection_waveform_generator_constructor_dict": _NO_EQUIVALENT,
}
