"""The text that the digests in run.json hash."""

import pytest

from flexray.space.digests import format_epoch
from tests.space.helpers import ALL_ORBITS, build_epoch

pytestmark = pytest.mark.fast


@pytest.mark.parametrize("orbit", ALL_ORBITS)
def test_epoch_text_is_that_of_format_1(orbit):
    assert format_epoch(build_epoch(orbit, 5.0)) == (
        "Epoch(constellation=Constellation(arm_length=3000000000.0, displacement_noise=8e-12, "
        "acceleration_noise=3e-15), time=5.0)"
    )
