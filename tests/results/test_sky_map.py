"""The HEALPix sky map."""

import shutil

import healpy
import numpy as np
import pytest

import flexray
from flexray.workflows.report import regenerate_report


def test_sky_map_matches_the_posterior(demo_run, tmp_path):
    _, original_directory = demo_run
    run_directory = shutil.copytree(original_directory, tmp_path / "run")
    (run_directory / "corner.png").unlink()
    assert regenerate_report(run_directory, sky_map=True).converged
    assert (run_directory / "report.html").read_bytes() == (original_directory / "report.html").read_bytes()

    probabilities = healpy.read_map(run_directory / "skymap.fits")
    posterior = flexray.load(run_directory).result.posterior
    assert probabilities.sum() == pytest.approx(1, abs=1e-4)
    _, latitudes = healpy.pix2ang(healpy.get_nside(probabilities), np.arange(len(probabilities)), lonlat=True)
    assert probabilities @ np.radians(latitudes) == pytest.approx(posterior["dec"].mean(), abs=0.02)
    sample_probabilities = healpy.get_interp_val(probabilities, np.pi / 2 - posterior["dec"], posterior["ra"])
    assert np.mean(sample_probabilities > probabilities.mean()) > 0.9
