"""Strain files in GWOSC's HDF5 layout."""

import io

import h5py
import numpy as np

QUALITY_BITS = ["DATA", "CBC_CAT1", "CBC_CAT2", "CBC_CAT3", "BURST_CAT1", "BURST_CAT2", "BURST_CAT3"]
INJECTION_BITS = ["NO_CBC_HW_INJ", "NO_BURST_HW_INJ", "NO_DETCHAR_HW_INJ", "NO_CW_HW_INJ", "NO_STOCH_HW_INJ"]


def build_strain_file(detector, start, duration, rate=4096, *, cleared=None):
    """Return the bytes of a file. `cleared` maps a mask bit to the GPS second in which it is 0."""
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file["meta/Detector"] = detector
        # Unwritten chunks take no space. The constant fill value identifies the file.
        strain = file.create_dataset("strain/Strain", (duration * rate,), float, chunks=True, fillvalue=start)
        strain.attrs.update(Xstart=start, Xspacing=1 / rate, Xunits="second", Yunits="")
        for prefix, names in ("simple/DQ", QUALITY_BITS), ("injections/Inj", INJECTION_BITS):
            mask = np.full(duration, 2 ** len(names) - 1, np.uint32)
            for name, second in (cleared or {}).items():
                if name in names:
                    mask[second - start] -= 1 << names.index(name)
            file[f"quality/{prefix}mask"] = mask
            file[f"quality/{prefix}mask"].attrs.update(Xstart=start, Xspacing=1.0)
            file[f"quality/{prefix}Shortnames"] = np.array(names, "S")
    return buffer.getvalue()
