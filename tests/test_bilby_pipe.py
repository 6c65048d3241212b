"""bilby_pipe runs flexray with its default sampler settings, and restarts it with a new seed."""

import shlex
import signal
import subprocess
import sys
from pathlib import Path

import bilby
import pytest

import flexray
from flexray.execution.journal import read_journal
from tests.helpers import wait_until

pytest.importorskip("bilby_pipe")

# The noise is simulated, so nothing is fetched. bilby's distance table and its conversion of samples take minutes.
INI = """
label = event
outdir = output
accounting = ligo.dev.o4.cbc.pe.bilby
trigger-time = 1126259462.4
detectors = [H1, L1]
gaussian-noise = True
generation-seed = 1
n-simulation = 1
injection = True
injection-dict = {chirp_mass: 30, mass_ratio: 0.8, a_1: 0, a_2: 0, tilt_1: 0, tilt_2: 0, phi_12: 0, phi_jl: 0, \
luminosity_distance: 2500, dec: -0.5, ra: 1.5, theta_jn: 0.6, psi: 1.0, phase: 1.0, geocent_time: 1126259462.4}
prior-file = event.prior
waveform-approximant = IMRPhenomD
distance-marginalization = False
generation-function = noconvert
sampler = flexray
"""
PRIOR = """
chirp_mass = Uniform(minimum=24, maximum=38)
mass_ratio = Uniform(minimum=0.3, maximum=1)
chi_1 = 0.0
chi_2 = 0.0
luminosity_distance = PowerLaw(alpha=2, minimum=100, maximum=8000)
theta_jn = Sine(name='theta_jn')
dec = Cosine(name='dec')
ra = Uniform(minimum=0, maximum=2 * np.pi, boundary='periodic')
psi = Uniform(minimum=0, maximum=np.pi, boundary='periodic')
phase = Uniform(minimum=0, maximum=2 * np.pi, boundary='periodic')
"""


def find_job_command(directory, executable):
    lines = (directory / "output/submit/bash_event.sh").read_text().splitlines()
    return next(words for words in map(shlex.split, lines) if words and words[0].endswith(executable))


def count_values(directory):
    journals = directory.glob("output/result/flexray_*/journal.bin")
    return sum(len(values.log_l) for journal in journals for _, values in read_journal(journal))


def test_job_survives_a_periodic_restart(tmp_path, monkeypatch):
    (tmp_path / "run.ini").write_text(INI)
    (tmp_path / "event.prior").write_text(PRIOR)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    subprocess.run(["bilby_pipe", "run.ini"], check=True, timeout=120)
    subprocess.run(find_job_command(tmp_path, "bilby_pipe_generation"), check=True, timeout=120)

    analysis = find_job_command(tmp_path, "bilby_pipe_analysis")
    with subprocess.Popen(analysis) as process:
        wait_until(lambda: count_values(tmp_path) > 200 or process.poll() is not None)
        process.send_signal(signal.SIGALRM)
        assert process.wait(30) == 77
    (journal,) = tmp_path.glob("output/result/flexray_*/journal.bin")
    saved_values = journal.read_bytes()
    subprocess.run(analysis, check=True, timeout=300)

    assert journal.read_bytes().startswith(saved_values)
    assert flexray.load(journal.parent).converged
    (result_path,) = tmp_path.glob("output/result/*_result.hdf5")
    low, high = bilby.read_in_result(result_path).posterior["chirp_mass"].quantile([0.001, 0.999])
    assert low < 30 < high
