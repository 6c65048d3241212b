"""Physical constants, and the time and frequency grids of the one-day segment that is analyzed."""

import numpy as np

__all__ = [
    "DAY",
    "FIRST_BIN",
    "FREQUENCIES",
    "NEARBY_DAY_OFFSETS",
    "SAMPLES_PER_DAY",
    "SEGMENT_START",
    "SPEED_OF_LIGHT",
    "YEAR",
]

SPEED_OF_LIGHT = 299_792_458.0  # m/s
DAY = 86_400.0  # s
YEAR = 31_558_149.7635456  # s, sidereal

SAMPLES_PER_DAY = 5760  # one every 15 s
SEGMENT_START = -0.9 * DAY  # s after the reference time
NEARBY_DAY_OFFSETS = (*range(-8, 0), *range(1, 9))  # the segments, in days from the event's, that estimate the noise

FIRST_BIN = 4  # the index of FREQUENCIES[0] in the Fourier transform of a segment
FREQUENCIES = np.arange(FIRST_BIN, SAMPLES_PER_DAY // 2 + 1) / DAY  # Hz, shape (2877,)
