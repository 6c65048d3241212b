"""Render the figures of benchmarks/results into the marked blocks of the manual."""

import argparse

from benchmarks.harness.paths import RESULTS_DIRECTORY, ROOT
from benchmarks.harness.rendering import render_page

PAGE_PATHS = ROOT / "docs/benchmarks.md", ROOT / "docs/method.md"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for path in PAGE_PATHS:
        path.write_text(render_page(path.read_text(), RESULTS_DIRECTORY))


if __name__ == "__main__":
    main()
