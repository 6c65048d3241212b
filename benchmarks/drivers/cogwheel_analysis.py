"""Run one whole cogwheel analysis, tuned for speed, and print its calls and ln Z.

The event file comes from `benchmarks.harness.cogwheel_io.write_event`.
"""

import argparse
from collections.abc import Mapping
from typing import Any

import numpy as np
from cogwheel import data, gw_prior, likelihood, posterior, sampling, waveform
from cogwheel.likelihood import marginalization

# These limits and the reference frequency are those of the cases.
_CHIRP_MASS_RANGE = (20, 100)  # solar masses
_MIN_MASS_RATIO = 0.125
_MAX_DISTANCE = 5000.0  # Mpc
_REFERENCE_FREQUENCY = 20.0  # Hz
_EFFECTIVE_SAMPLES = 5000


def _build_event(arrays: Mapping[str, np.ndarray]) -> data.EventData:
    return data.EventData(
        "event",
        arrays["frequencies"],
        arrays["strain"],
        arrays["whitening"],
        str(arrays["detectors"]),
        float(arrays["trigger_time"]),
        float(arrays["trigger_offset"]),
    )


def _build_aligned_likelihood(finder: Any, approximant: str, score_options: dict[str, Any]) -> Any:
    lookup_table = marginalization.LookupTableMarginalizedPhase22(d_luminosity_max=_MAX_DISTANCE)
    score = marginalization.CoherentScoreQAS(lookup_table=lookup_table, log2n_qmc=10, max_log2n_qmc=13, **score_options)
    return likelihood.MarginalizedExtrinsicLikelihoodQAS.from_reference_waveform_finder(
        finder, approximant=approximant, pn_phase_tol=0.2, coherent_score=score
    )


def _build_precessing_likelihood(
    event: data.EventData, finder: Any, approximant: str, score_options: dict[str, Any]
) -> Any:
    lookup_table = marginalization.LookupTable(d_luminosity_max=_MAX_DISTANCE)
    orders = waveform.WaveformGenerator.from_event_data(event, approximant).m_arr
    # With fewer quasi-Monte Carlo points than its default, cogwheel rejects the best three-detector fits as too noisy.
    score = marginalization.CoherentScoreHM(m_arr=orders, lookup_table=lookup_table, **score_options)
    return likelihood.MarginalizedExtrinsicLikelihood.from_reference_waveform_finder(
        finder, approximant=approximant, pn_phase_tol=0.1, coherent_score=score, dlnl_marginalized_threshold=15.0
    )


def build_sampler(arrays: Mapping[str, np.ndarray], checkpoint_path: str) -> sampling.Nautilus:
    """Return cogwheel's sampler for the `arrays` of an event file. A precessing run saves to `checkpoint_path`."""
    event = _build_event(arrays)
    approximant = str(arrays["approximant"])
    finder = likelihood.ReferenceWaveformFinder.from_event(
        event,
        30.0,  # a first guess of the chirp mass
        approximant="IMRPhenomD",
        pn_phase_tol=0.1,
        f_ref=_REFERENCE_FREQUENCY,
        time_range=(-0.1, 0.1),
        mchirp_range=_CHIRP_MASS_RANGE,
    )
    score_options = {
        "sky_dict": marginalization.SkyDictionary(str(arrays["detectors"]), nsky=100_000),
        "min_n_effective": 20,
        "n_qmc_sequences": 32,
    }
    options: dict[str, Any] = {"n_eff": _EFFECTIVE_SAMPLES, "verbose": False}
    if approximant == "IMRPhenomD":
        marginalized = _build_aligned_likelihood(finder, approximant, score_options)
        prior_class = gw_prior.IntrinsicAlignedSpinIASPrior
        options |= {"n_live": 200, "n_networks": 1}
    else:
        marginalized = _build_precessing_likelihood(event, finder, approximant, score_options)
        prior_class = gw_prior.IntrinsicLVCPrior  # has the cases' prior on spins
        options |= {"n_live": 400, "n_networks": 2, "filepath": checkpoint_path}
    # By default cogwheel rescales the noise, which would make its likelihood differ from flexray's.
    marginalized.asd_drift = None
    marginalized._max_lnl_marginalized = -np.inf
    marginalized.lnlike(marginalized.par_dic_0)

    prior = prior_class.from_reference_waveform_finder(
        finder, mchirp_range=_CHIRP_MASS_RANGE, q_min=_MIN_MASS_RATIO, f_ref=_REFERENCE_FREQUENCY
    )
    return sampling.Nautilus(posterior.Posterior(prior, marginalized), options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("event", help="the .npz file to read")
    parser.add_argument("samples", help="the .npz file to write")
    parser.add_argument(
        "--discard-exploration",
        action="store_true",
        help="replace the points that shaped nautilus's bounds, which make the posterior too narrow",
    )
    arguments = parser.parse_args()
    sampler = build_sampler(np.load(arguments.event), checkpoint_path=f"{arguments.samples}.hdf5")
    sampler._run()  # the public `run` always profiles, which would slow it
    if arguments.discard_exploration:
        sampler.sampler.discard_exploration = True
        sampler.sampler.run(n_eff=_EFFECTIVE_SAMPLES)
    np.savez(arguments.samples, **sampler.load_samples().select_dtypes("number"))
    print(sampler.sampler.n_like, sampler.sampler.log_z)


if __name__ == "__main__":
    main()
