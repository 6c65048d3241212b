"""The manifest, run.json, which names the inputs of the analysis in an output directory."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flexray.errors import InputError
from flexray.storage.files import translate_read_errors
from flexray.storage.formats import read_json, write_json

__all__ = ["Manifest"]

_TOLERANCE = 1e-6  # other processors and library builds differ in the last digits


def _are_close(values: Sequence[float], stored: Sequence[str]) -> bool:
    return np.allclose(values, list(map(float, stored)), rtol=_TOLERANCE, atol=_TOLERANCE, equal_nan=True)


@dataclass(frozen=True)
class Manifest:
    """The inputs of one analysis.

    Attributes
    ----------
    seed : int or None
        None accepts the stored seed, or draws one for a new run.
    input_digests : mapping of str to str
        For the name of each input, text that changes when the input does.
    reference_log_likelihoods : list of float
        Values at fixed points. It is empty for a noisy likelihood.
    prior_structure : mapping of str to str
        For each parameter and constraint, text that changes with its condition or conversion function.
    log_noise_evidence : float
        NaN if the likelihood has no noise model.
    metadata : mapping
        Stored, and not compared.
    """

    seed: int | None
    input_digests: Mapping[str, str]
    reference_log_likelihoods: list[float]
    prior_structure: Mapping[str, str]
    log_noise_evidence: float
    metadata: Mapping[str, Any]

    def write(self, path: Path) -> int:
        """Write the manifest of a new run to `path`, and return its seed."""
        seed = secrets.randbits(32) if self.seed is None else self.seed
        content = {
            "seed": seed,
            "identity": dict(self.input_digests),
            "probes": list(map(repr, self.reference_log_likelihoods)),
            "prior_structure": dict(self.prior_structure),
            "log_noise_evidence": repr(float(self.log_noise_evidence)),
        }
        write_json(path, content | dict(self.metadata))
        return seed

    def validate(self, path: Path) -> int:
        """Return the seed stored at `path`, or raise an `InputError` that names the inputs that differ."""
        stored = read_json(path)
        with translate_read_errors(path):
            seed = int(stored["seed"])
            changes = self._find_changed_inputs(stored["identity"])
            if self.seed not in (None, seed):
                changes.append(f"seed (it was {seed})")
            changes = changes or self._find_changed_code(stored)
        if changes:
            raise self.build_mismatch_error(path.parent, changes)
        return seed

    def _find_changed_inputs(self, stored_digests: dict[str, str]) -> list[str]:
        names = stored_digests | dict(self.input_digests)
        return [name for name in names if stored_digests.get(name) != self.input_digests.get(name)]

    def _find_changed_code(self, stored: dict[str, Any]) -> list[str]:
        """Compare what depends on the user's code. Release 0.1.0 stored only the reference values."""
        changes = []
        references = self.reference_log_likelihoods
        if len(references) == len(stored["probes"]) and not _are_close(references, stored["probes"]):
            changes.append("likelihood (its data or its code)")
        for name, text in stored.get("prior_structure", {}).items():
            if self.prior_structure.get(name) != text:
                changes.append(f"prior on {name} (its boundary, condition or conversion function)")
        if "log_noise_evidence" in stored and not _are_close([self.log_noise_evidence], [stored["log_noise_evidence"]]):
            changes.append(f"noise evidence (it was {stored['log_noise_evidence']})")
        return changes

    @staticmethod
    def build_mismatch_error(directory: Path, changes: list[str]) -> InputError:
        """Return the error for a directory whose run differs in `changes`."""
        return InputError(
            f"{directory} holds a run that differs in: {', '.join(changes)}. Nothing was overwritten. "
            "Undo the change to resume it, or choose another directory."
        )
