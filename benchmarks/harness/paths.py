"""The locations of the repository's files and of the reference data."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
RESULTS_DIRECTORY = ROOT / "benchmarks/results"
SHARED = Path(os.environ.get("FLEXRAY_SHARED", ROOT.parent / "shared")).resolve()

CATALOG = SHARED / "catalog"
GW150914_ALIGNED = SHARED / "cases/GW150914-aligned.toml"
GW150914_PRECESSING = SHARED / "cases/GW150914-precessing.toml"
GW151226_ALIGNED = SHARED / "cases/GW151226-aligned.toml"
GW200129_NRSUR = SHARED / "cases/GW200129-nrsur.toml"
TAIJI_TABLE_2 = SHARED / "cases/taiji-table2.toml"
