"""Each detector's inner products, which a likelihood call returns in its payload so that SNRs need no new waveform."""

from typing import NamedTuple, Self

import numpy as np

from flexray.models.priors.transform import Parameters

__all__ = ["VALUES_PER_DETECTOR", "DetectorProducts"]

VALUES_PER_DETECTOR = 3  # Re(d|h), Im(d|h) and (h|h)


class DetectorProducts(NamedTuple):
    """The inner products of the data d and the signal h.

    Attributes
    ----------
    overlaps, norms : ndarray, shape (detectors,) or (detectors, n)
        The complex (d|h), and (h|h). The overlaps are the complex conjugates of bilby's `d_inner_h`.
    """

    overlaps: np.ndarray
    norms: np.ndarray

    @classmethod
    def from_payload(cls, payload: np.ndarray) -> Self:
        """Invert `to_payload`, for a `payload` of shape (3 × detectors,) or (n, 3 × detectors)."""
        real_parts, imaginary_parts, norms = np.split(payload.T, VALUES_PER_DETECTOR)
        return cls(real_parts + 1j * imaginary_parts, norms)

    @property
    def log_likelihood(self) -> np.ndarray:
        """The network's log-likelihood ratio."""
        return (self.overlaps.real - self.norms / 2).sum(axis=0)

    def to_payload(self) -> np.ndarray:
        """Return one point's Re(d|h) for every detector, then Im(d|h), then (h|h). Stored runs have this order."""
        return np.concatenate([self.overlaps.real, self.overlaps.imag, self.norms])

    def to_columns(self, detector_names: list[str]) -> Parameters:
        """Return the log-likelihood ratio, and both SNRs for each of `detector_names`, under bilby's names."""
        columns = {"log_likelihood": self.log_likelihood}
        for name, overlap, norm in zip(detector_names, self.overlaps, self.norms, strict=True):
            columns[f"{name}_optimal_snr"] = np.sqrt(norm)
            columns[f"{name}_matched_filter_snr"] = overlap.conj() / np.sqrt(norm)
        return columns
