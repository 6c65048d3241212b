"""The signal and the noise in A and E, against lisabeta."""

import pytest

from flexray.space.detector.constants import FREQUENCIES
from tests.helpers import needs_shared
from tests.space.helpers import ALL_ORBITS, compute_snr, read_lisabeta_reference


@needs_shared
@pytest.mark.parametrize("orbit", ALL_ORBITS)
@pytest.mark.parametrize("row", range(6))
def test_signal_and_psd_match_lisabeta(orbit, row):
    reference, parameters, epoch = read_lisabeta_reference(orbit, row)
    (signal,) = epoch.compute_signals(parameters, FREQUENCIES)
    assert compute_snr(signal - [reference["A"][row], reference["E"][row]]) < 0.01
    assert compute_snr(signal) == pytest.approx(reference["snr"][row], abs=0.01)
    assert epoch.constellation.compute_psd(FREQUENCIES) == pytest.approx(reference["psd_instrument"], rel=1e-9, abs=0)
