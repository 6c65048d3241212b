"""Run one sampler on bilby's nine-parameter likelihood, and print its calls and ln B.

The sampler "none" only builds bilby's distance table, in the working directory.
"""

import argparse
from pathlib import Path

import bilby
import numpy as np
from bilby.core.prior import PriorDict, Sine, Uniform
from bilby.gw import GravitationalWaveTransient

from benchmarks.drivers.reference_likelihood import build_reference_likelihood

_BILBY_SAMPLER_OPTIONS: dict[str, dict[str, object]] = {
    "nessai": {"nlive": 1000, "flow_proposal_class": "gwflowproposal"},
    "flexray": {"path": "black-box"},
}


def build_likelihood(case_path: Path) -> tuple[GravitationalWaveTransient, PriorDict]:
    """Return the likelihood and prior of `case_path` in the detector frame, with distance and phase marginalized."""
    unmarginalized, priors = build_reference_likelihood(case_path)
    del priors["ra"]
    del priors["dec"]
    time_prior = priors.pop("geocent_time")
    priors["H1_time"] = Uniform(time_prior.minimum, time_prior.maximum, "H1_time")
    priors["zenith"] = Sine(name="zenith")
    priors["azimuth"] = Uniform(0, 2 * np.pi, "azimuth", boundary="periodic")
    likelihood = GravitationalWaveTransient(
        unmarginalized.interferometers,
        unmarginalized.waveform_generator,
        priors=priors,
        distance_marginalization=True,
        phase_marginalization=True,
        reference_frame="H1L1",
        time_reference="H1",
    )
    return likelihood, priors


def run_nautilus(likelihood: GravitationalWaveTransient, priors: PriorDict) -> tuple[int, float]:
    """Return the calls and ln B of nautilus on `likelihood` and `priors`."""
    import nautilus

    priors.convert_floats_to_delta_functions()
    names = priors.non_fixed_keys
    fixed_values = {name: priors[name].peak for name in priors.fixed_keys}
    sampler = nautilus.Sampler(
        lambda unit_point: np.array(priors.rescale(names, unit_point)),
        lambda point: likelihood.log_likelihood_ratio(dict(zip(names, point, strict=True)) | fixed_values),
        n_dim=len(names),
        n_live=2000,
        seed=1,
    )
    sampler.run(n_eff=5000)
    return sampler.n_like, sampler.log_z


def run_bilby_sampler(likelihood: GravitationalWaveTransient, priors: PriorDict, name: str) -> tuple[int, float]:
    """Return the calls and ln B of bilby's sampler `name` on `likelihood` and `priors`."""
    result = bilby.run_sampler(
        likelihood, priors, sampler=name, outdir=name, seed=1, plot=False, save=False, **_BILBY_SAMPLER_OPTIONS[name]
    )
    return result.num_likelihood_evaluations, result.log_bayes_factor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sampler", choices=("none", "nautilus", *_BILBY_SAMPLER_OPTIONS))
    parser.add_argument("case", type=Path)
    arguments = parser.parse_args()
    likelihood, priors = build_likelihood(arguments.case)
    if arguments.sampler == "nautilus":
        print(*run_nautilus(likelihood, priors))
    elif arguments.sampler != "none":
        print(*run_bilby_sampler(likelihood, priors, arguments.sampler))


if __name__ == "__main__":
    main()
