"""The model of a likelihood about which nothing is known but its values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from flexray.models.model import Target, Trace, ValidationResult
from flexray.models.priors.transform import Parameters
from flexray.sampler.problem import Space

__all__ = ["GenericModel"]

_NOISE_NOTE = "the likelihood is noisy, so these results are for the mean of L, and not the mean of ln L"


@dataclass(frozen=True)
class GenericModel:
    """Implements `Model` for any `target`. Models with physics override the methods that they can improve."""

    target: Target

    def build_space(self) -> Space:
        return self.target.likelihood.prior_transform.build_space()

    def get_initial_points(self) -> np.ndarray | None:
        return None

    def convert_posterior(self, samples: Parameters, rng: np.random.Generator) -> np.ndarray | None:
        return None

    def get_node_check(self) -> Callable[[], None] | None:
        return None

    def compute_input_digests(self) -> dict[str, str]:
        return {}

    def validate_posterior(self, samples: Parameters) -> ValidationResult:
        return ValidationResult(notes=[_NOISE_NOTE] if self.target.is_noisy else [])

    def add_derived_parameters(self, samples: Parameters) -> Parameters:
        return samples

    def compute_traces(self, sample: dict[str, float]) -> list[Trace]:
        return []

    def get_plot_parameters(self) -> tuple[str, ...]:
        return ()

    def get_injection_parameters(self) -> dict[str, float] | None:
        return None

    def get_result_metadata(self) -> dict[str, Any]:
        return {}

    def get_flow_samples(self) -> Parameters | None:
        return None
