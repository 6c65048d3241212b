"""The digests of a day of data in run.json. The hashed text is part of the stored format, and must not change."""

import numpy as np

from flexray.space.detector.orbit import DEFAULT_ORBIT
from flexray.space.detector.signal import Epoch
from flexray.space.inference.frequency_data import FrequencyData
from flexray.storage.digest import compute_digest

__all__ = ["compute_data_digests", "format_epoch"]


def format_epoch(epoch: Epoch) -> str:
    """Return the text that represents `epoch` in the "data" digest. The orbit has a digest of its own."""
    constellation = epoch.constellation
    return (
        f"Epoch(constellation=Constellation(arm_length={constellation.arm_length!r}, "
        f"displacement_noise={constellation.displacement_noise!r}, "
        f"acceleration_noise={constellation.acceleration_noise!r}), time={epoch.reference_time!r})"
    )


def compute_data_digests(data: FrequencyData) -> dict[str, str]:
    """Return the digests of `data`, under the keys "data", "noise" and, unless it is the default, "orbit"."""
    # As an array, the text is hashed verbatim. A str would be hashed with its quotes.
    epoch_bytes = np.frombuffer(format_epoch(data.epoch).encode(), np.uint8)
    digests = {"data": compute_digest(data.spectra, epoch_bytes), "noise": compute_digest(data.whitening_matrices)}
    orbit = data.epoch.orbit
    if orbit != DEFAULT_ORBIT:
        digests["orbit"] = compute_digest(orbit.initial_longitude, orbit.initial_rotation)
    return digests
