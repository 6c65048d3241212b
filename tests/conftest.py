import logging

import pytest
from filelock import FileLock
from threadpoolctl import threadpool_limits

from tests.helpers import run_command, write_demo_case


@pytest.fixture(autouse=True)
def limit_threads_and_logging():
    threadpool_limits(1)
    logging.getLogger("bilby").setLevel(logging.ERROR)


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory, worker_id):
    """The case file and output directory of a finished run on two Ray workers, which parallel tests share."""
    base_directory = tmp_path_factory.getbasetemp()
    directory = base_directory if worker_id == "master" else base_directory.parent
    with FileLock(directory / "demo.lock"):
        if not (directory / "demo-run/summary.json").exists():
            write_demo_case(directory / "demo.toml", sampler={"effective_samples": 1000, "seed": 1})
            process = run_command("run", directory / "demo.toml", "--outdir", directory / "demo-run", "--workers", 2)
            assert process.returncode == 0, process.stderr
    return directory / "demo.toml", directory / "demo-run"
