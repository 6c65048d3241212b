"""What is analyzed: a target distribution, and the protocols through which each stage of a run uses a model."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np
from bilby.core.likelihood import Likelihood as BilbyLikelihood
from bilby.core.prior import PriorDict

from flexray.models.priors.transform import Parameters, PriorTransform
from flexray.sampler.problem import Likelihood, Space, Values

__all__ = [
    "CubeLikelihood",
    "IdentifiableModel",
    "Model",
    "PostprocessingModel",
    "SamplingModel",
    "Target",
    "Trace",
    "ValidationResult",
]


class CubeLikelihood(Likelihood, Protocol):
    """A likelihood on the unit cube of `prior_transform`."""

    prior_transform: PriorTransform

    def to_samples(self, points: np.ndarray, values: Values, rng: np.random.Generator) -> Parameters:
        """Convert evaluated points to physical samples.

        Parameters
        ----------
        points : ndarray, shape (n, dimensions)
            Points of the unit cube.
        values : Values
            Their log-likelihoods and payloads.
        rng : numpy.random.Generator
            For marginalized parameters that the payload does not hold.

        Returns
        -------
        dict of ndarray, shape (n,)
            Every parameter, including the marginalized ones, and `log_likelihood`.
        """


@dataclass(frozen=True, kw_only=True)
class Target:
    """The posterior to sample: a validated likelihood and its prior.

    Attributes
    ----------
    likelihood : CubeLikelihood
        What the workers evaluate.
    priors : PriorDict
        The prior on all parameters, including those that `likelihood` marginalizes.
    path, reason : str
        The name of the way in which the likelihood is evaluated, and why it was chosen.
    setup_call_count : int
        The likelihood calls that building the target took.
    use_ratio : bool
        Whether the values are ratios to the noise evidence.
    log_noise_evidence : float
        NaN if there is no noise model.
    reference_log_likelihoods : list of float
        Values at fixed points, for the manifest.
    is_noisy : bool
        Whether two calls at one point with one seed gave different values.
    """

    likelihood: CubeLikelihood
    priors: PriorDict
    path: str
    reason: str
    setup_call_count: int
    use_ratio: bool = False
    log_noise_evidence: float = np.nan
    reference_log_likelihoods: list[float] = field(default_factory=list)
    is_noisy: bool = False

    def get_unmarginalized_likelihood(self) -> BilbyLikelihood | None:
        """Return the bilby likelihood that the samples refer to, if it is not the one that the user gave."""
        return None

    def add_setup_calls(self, count: int) -> Self:
        """Return a copy whose `setup_call_count` includes `count` more calls."""
        return replace(self, setup_call_count=self.setup_call_count + count)


@dataclass(frozen=True)
class ValidationResult:
    """The outcome of a model's own checks of the posterior.

    Attributes
    ----------
    failed_checks : list of str
        Any entry makes the run not converged.
    notes : list of str
        Observations for the user, which do not affect convergence.
    call_count : int
        The likelihood calls that the checks took.
    """

    failed_checks: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    call_count: int = 0


@dataclass(frozen=True)
class Trace:
    """One channel's whitened data and signal, in units of the noise's standard deviation.

    Attributes
    ----------
    name : str
        The detector or channel.
    times : ndarray, shape (n,)
        Seconds from the merger.
    data, signal : ndarray, shape (n,)
    """

    name: str
    times: np.ndarray
    data: np.ndarray
    signal: np.ndarray


class _HasTarget(Protocol):
    @property
    def target(self) -> Target: ...


class SamplingModel(_HasTarget, Protocol):
    """What the sampler and the workers need."""

    def build_space(self) -> Space:
        """Return the sampler's description of the unit cube."""

    def get_initial_points(self) -> np.ndarray | None:
        """Return approximate posterior draws of shape (n, dimensions), or None to start from the prior."""

    def convert_posterior(self, samples: Parameters, rng: np.random.Generator) -> np.ndarray | None:
        """Return points of the unit cube that resemble another model's posterior `samples`, or None if unrelated.

        `rng` draws the parameters that `samples` lack.
        """

    def get_node_check(self) -> Callable[[], None] | None:
        """Return a picklable function that raises if a node lacks something that the likelihood needs."""


class IdentifiableModel(_HasTarget, Protocol):
    """What the validation of a used output directory needs."""

    def compute_input_digests(self) -> dict[str, str]:
        """Return, for the name of each input other than the prior, text that changes when the input does."""


class PostprocessingModel(_HasTarget, Protocol):
    """What writing the results needs. `samples` holds one array of shape (n,) for each parameter."""

    def validate_posterior(self, samples: Parameters) -> ValidationResult:
        """Check equal-weight `samples` in ways that the sampler cannot."""

    def add_derived_parameters(self, samples: Parameters) -> Parameters:
        """Return `samples` with the parameters that follow from them."""

    def compute_traces(self, sample: dict[str, float]) -> list[Trace]:
        """Return the data with the signal of one `sample`, for one waveform; or no traces, for none."""

    def get_plot_parameters(self) -> tuple[str, ...]:
        """Return the parameters to plot and summarize. If it is empty, the sampled ones are used."""

    def get_injection_parameters(self) -> dict[str, float] | None:
        """Return the true parameters of a simulated signal."""

    def get_result_metadata(self) -> dict[str, Any]:
        """Return entries for the `meta_data` of the bilby result."""

    def get_flow_samples(self) -> Parameters | None:
        """Return the unweighted draws of a flow. They are stored instead of a surrogate network."""


class Model(SamplingModel, IdentifiableModel, PostprocessingModel, Protocol):
    """Everything that a whole analysis needs."""
