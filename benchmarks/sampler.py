"""Measure the sampler on 66 real events and on families of likelihoods with known evidences.

Each run takes one core, and as many run at once as there are cores.
"""

import sys

from benchmarks.harness.context import run_parts
from benchmarks.sampler_suite.ablations import run_ablations
from benchmarks.sampler_suite.catalog import run_catalog, run_precessing_catalog
from benchmarks.sampler_suite.families import compare_with_nautilus, run_families

_PARTS = {
    "catalog": run_catalog,
    "precessing": run_precessing_catalog,
    "families": run_families,
    "nautilus": compare_with_nautilus,
    "ablations": run_ablations,
}

if __name__ == "__main__":
    sys.exit(run_parts(__doc__, _PARTS))
