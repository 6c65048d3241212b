"""The choice and the validation of an event's noise model."""

import numpy as np
import pytest

from flexray.errors import InputError
from flexray.space.data.io import write_observation
from flexray.space.data.simulation import simulate_observation
from flexray.space.detector.constants import FREQUENCIES
from flexray.space.inference.event import Event
from flexray.workflows.cases import build_model
from tests.space.helpers import TAIJI, build_case, build_file_case, write_long_time_series


def test_noise_is_estimated_from_the_nearby_days_of_a_time_series(tmp_path):
    event = Event.from_case(build_file_case(write_long_time_series(tmp_path / "series.hdf5", add_noise=True)))
    assert "estimated from 8 days" in event.description
    assert event.fit.linearized.heterodyned.reference_snr == pytest.approx(1540, rel=0.05)


def test_wrong_noise_model_is_rejected_and_a_psd_file_corrects_it(tmp_path):
    simulated_case = build_case(data={"confusion_years": 1}, injection={"noise": "gaussian"})
    data_path = tmp_path / "day.hdf5"
    write_observation(data_path, simulate_observation(simulated_case), as_time_series=False)
    with pytest.raises(InputError, match="power of the noise model"):
        build_model(build_file_case(data_path))

    psd_path = tmp_path / "psd.txt"
    np.savetxt(psd_path, np.column_stack([FREQUENCIES, TAIJI.compute_psd(FREQUENCIES, confusion_years=1)]))
    actual = Event.from_case(build_file_case(data_path, psd=str(psd_path))).data.whitening_matrices
    assert actual == pytest.approx(Event.from_case(simulated_case).data.whitening_matrices, rel=1e-4)
