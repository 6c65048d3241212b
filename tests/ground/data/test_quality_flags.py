"""The data-quality masks of GWOSC's files, and the frequency limit of its 4096 Hz strain."""

import pytest

from flexray.errors import InputError
from flexray.ground.data.strain import read_strain
from flexray.ground.data.tables import Data, Detector
from tests.ground.data.gwosc_files import INJECTION_BITS, build_strain_file

pytestmark = pytest.mark.fast


def read_flagged_strain(tmp_path, cleared, accept=()):
    """Read the segment from GPS 1014.4 to 1018.4."""
    path = tmp_path / "strain.hdf5"
    path.write_bytes(build_strain_file("H1", 1000, 32, cleared=cleared))
    return read_strain("H1", Detector(strain=[path], accept=list(accept)), Data(1016.4, 4))


@pytest.mark.parametrize(
    ("bit", "key"),
    [("CBC_CAT1", "cat1"), ("BURST_CAT1", "cat1")] + [(bit, "hardware_injection") for bit in INJECTION_BITS[:3]],
)
def test_flag_in_the_segment_needs_acceptance(tmp_path, caplog, bit, key):
    for second in 1013, 1019:
        read_flagged_strain(tmp_path, {bit: second})
    assert not caplog.text
    for second in 1014, 1018:
        with pytest.raises(
            InputError, match=rf'{bit} is 0 between GPS {second} and {second + 1}.*accept = \["{key}"\]'
        ):
            read_flagged_strain(tmp_path, {bit: second}, {"cat1", "hardware_injection"} - {key})
    read_flagged_strain(tmp_path, {bit: 1016}, [key])
    assert bit in caplog.text


def test_other_flags_do_not_stop_the_analysis(tmp_path, caplog):
    read_flagged_strain(tmp_path, dict.fromkeys(["NO_CW_HW_INJ", "NO_STOCH_HW_INJ", "CBC_CAT3", "CBC_CAT2"], 1016))
    assert len(caplog.messages) == 1
    assert "CBC_CAT2" in caplog.text


def test_band_above_the_validity_limit_is_reported(tmp_path, caplog):
    path = tmp_path / "strain.hdf5"
    path.write_bytes(build_strain_file("H1", 1000, 32))
    read_strain("H1", Detector(strain=[path]), Data(1016.4, 4, sampling_frequency=4096))
    assert "attenuated above 1700 Hz" in caplog.text
