"""Analyze a case as a bilby likelihood, through `flexray.sample` or through the bilby plug-in."""

import argparse
from pathlib import Path

import bilby
from bilby.core.prior import PriorDict
from bilby.gw import GravitationalWaveTransient

import flexray
from benchmarks.drivers.reference_likelihood import build_reference_likelihood


def build_flexray_likelihood(case_path: Path) -> tuple[GravitationalWaveTransient, PriorDict]:
    """Return the bilby likelihood and the prior that flexray builds for the ground-based case at `case_path`."""
    # Imported late, so that a run with --plain-bilby is not charged for them.
    from flexray.ground.case_model import build_case_likelihood
    from flexray.ground.config import GroundCase
    from flexray.workflows.cases import read_case

    case = read_case(case_path)
    assert isinstance(case, GroundCase)
    likelihood, priors, _ = build_case_likelihood(case)
    return likelihood, priors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("interface", choices=("python", "plugin"))
    parser.add_argument("case", type=Path)
    parser.add_argument("output_directory")
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--effective-samples", type=int, default=5000)
    parser.add_argument("--plain-bilby", action="store_true", help="build a case of the reference data without flexray")
    arguments = parser.parse_args()

    build_likelihood = build_reference_likelihood if arguments.plain_bilby else build_flexray_likelihood
    likelihood, priors = build_likelihood(arguments.case)
    options = {
        "outdir": arguments.output_directory,
        "seed": arguments.seed,
        "effective_samples": arguments.effective_samples,
    }
    if arguments.interface == "python":
        flexray.sample(likelihood, priors, **options)
    else:
        bilby.run_sampler(likelihood, priors, sampler="flexray", npool=2, save="hdf5", **options)


if __name__ == "__main__":
    main()
