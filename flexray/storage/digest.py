"""Digests of a run's inputs. Manifests store them, so the digest of a given input must never change."""

import hashlib

import numpy as np

__all__ = ["compute_digest"]

_QUANTIZATION_LEVELS = 2**16  # about five digits: other processors differ in the later ones
_DIGEST_LENGTH = 16


def compute_digest(*parts: object) -> str:
    """Return a hexadecimal digest of `parts`: arrays by their quantized values, and other objects by their `repr`."""
    hasher = hashlib.sha256()
    for part in parts:
        if not isinstance(part, np.ndarray):
            hasher.update(repr(part).encode())
        elif part.dtype.kind in "fc":
            values = np.nan_to_num(part.ravel().view(float), posinf=0, neginf=0)
            scale = np.abs(values).max(initial=1e-300)
            hasher.update(f"{scale:.5e}".encode())
            hasher.update(np.round(values / scale * _QUANTIZATION_LEVELS).astype(np.int32).tobytes())
        else:
            hasher.update(part.tobytes())
    return hasher.hexdigest()[:_DIGEST_LENGTH]
