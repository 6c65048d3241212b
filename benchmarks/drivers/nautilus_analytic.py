"""Run nautilus with its defaults on one member of a family, and print its calls and ln Z."""

import argparse

import nautilus
import numpy as np

from benchmarks.drivers.families import FAMILIES, build_problem


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=FAMILIES)
    parser.add_argument("seed", type=int)
    parser.add_argument("max_calls", type=float)
    arguments = parser.parse_args()
    problem = build_problem(arguments.family, arguments.seed)
    sampler = nautilus.Sampler(
        np.asarray,
        problem.log_likelihood,
        n_dim=problem.dimensions,
        periodic=np.array(problem.periodic_axes) if problem.periodic_axes else None,
        vectorized=True,
        seed=arguments.seed,
    )
    sampler.run(n_eff=5000, n_like_max=arguments.max_calls)
    print(sampler.n_like, sampler.log_z)


if __name__ == "__main__":
    main()
