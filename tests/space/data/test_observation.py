"""The Fourier transforms of a segment."""

import numpy as np
import pytest

from flexray.space.data.observation import to_spectra, to_time_series
from flexray.space.detector.constants import FREQUENCIES

pytestmark = pytest.mark.fast


def test_fourier_transforms_are_inverses():
    spectra = np.random.default_rng(1).standard_normal((2, len(FREQUENCIES), 2)) @ [1, 1j]
    assert to_spectra(to_time_series(spectra), apply_taper=False) == pytest.approx(spectra)
