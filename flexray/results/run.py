"""A finished run, read from its output directory."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from bilby.core.likelihood import Likelihood
from bilby.core.prior import Constraint, Prior, PriorDict
from bilby.core.result import Result

from flexray.errors import InputError
from flexray.models.priors.serialization import priors_from_json
from flexray.models.priors.transform import PriorTransform, copy_priors_deeply
from flexray.results.bilby_io import read_result
from flexray.results.run_directory import RunDirectory
from flexray.results.stored_network import StoredNetwork
from flexray.results.summary import Summary, read_summary
from flexray.sampler.proposal import NetworkWeights, Predictor
from flexray.storage.formats import read_arrays

__all__ = ["NeuralLikelihood", "Run"]


class NeuralLikelihood(Likelihood):
    """A run's network as a bilby likelihood, for any of bilby's samplers.

    Parameters
    ----------
    weights : NetworkWeights
        The trained network.
    prior_transform : PriorTransform
        The prior under which it was trained.
    log_noise_evidence : float or None
        The noise evidence if the network predicts log-likelihood ratios, and None if it predicts log-likelihoods.
    """

    def __init__(
        self, weights: NetworkWeights, prior_transform: PriorTransform, log_noise_evidence: float | None
    ) -> None:
        super().__init__()
        self._weights = weights
        self._prior_transform = prior_transform
        self._log_noise_evidence = log_noise_evidence

    @cached_property
    def _predict(self) -> Predictor:
        from flexray.sampler.network import build_predictor  # imports torch, which is slow

        return build_predictor(self._weights)

    def evaluate_network(self, parameters: Mapping[str, Any]) -> np.ndarray:
        """Return the network's predictions at arrays of `parameters`. `Run.network` documents the details."""
        names = self._prior_transform.names
        if missing_names := [name for name in names if name not in parameters]:
            raise InputError(
                f"The network needs {', '.join(missing_names)}. Give a value for each of {', '.join(names)}."
            )
        arrays = np.broadcast_arrays(*(np.asarray(parameters[name], float) for name in names))
        columns = {name: array.ravel() for name, array in zip(names, arrays, strict=True)}
        if name := self._prior_transform.find_outside_parameter(columns):
            low = columns[name].min()
            high = columns[name].max()
            values = f"values from {low:.10g} to {high:.10g}" if low < high else f"value {low:.10g}"
            raise InputError(
                f"{name} lies outside the prior that the network was trained under ({values}). "
                "Keep within `run.priors`, or run again with a wider prior and start_from."
            )
        return self._predict(self._prior_transform.to_unit_cube(columns)).reshape(arrays[0].shape)

    def log_likelihood(self, parameters: Mapping[str, float] | None = None) -> float:
        """Return the predicted ln L, including the noise evidence, at `parameters` or else at `self.parameters`."""
        prediction = float(self.evaluate_network(self.parameters if parameters is None else parameters))
        if self._log_noise_evidence is None:
            return prediction
        return prediction + self._log_noise_evidence

    def noise_log_likelihood(self) -> float:
        """Return ln Z of the noise model, or NaN if the run did not use likelihood ratios."""
        return np.nan if self._log_noise_evidence is None else self._log_noise_evidence


def _select_network_priors(priors: Mapping[str, Prior | float], stored_priors: PriorDict) -> PriorDict:
    """Return a copy of the user's `priors` without the marginalized parameters, which `stored_priors` lacks."""
    selected = copy_priors_deeply(priors) if isinstance(priors, PriorDict) else PriorDict(dict(priors))
    for name, prior in list(selected.items()):
        if name not in stored_priors and not isinstance(prior, Constraint):
            del selected[name]
    return selected


def _is_training_prior(priors: PriorDict, stored_network: StoredNetwork) -> bool:
    """Return whether `stored_network` was trained under `priors`."""
    if any(type(prior) is Prior for prior in priors.values()):  # the stored placeholder for user code
        return False
    try:
        return stored_network.has_prior(PriorTransform(priors))
    except InputError:  # for example, a constraint needs the user's conversion function
        return False


class Run:
    """A finished run, as returned by `flexray.sample` and `flexray.load`.

    Only the summary is read at once. Each other file is read when an attribute first needs it.

    Parameters
    ----------
    path : Path
        The output directory.
    priors : mapping, optional
        The priors of the run. `priors`, `likelihood` and `network` need them if they include user code, which is
        not stored.

    Attributes
    ----------
    path : Path
        The output directory.
    summary : dict
        The content of summary.json, such as `log_evidence`, `effective_samples`, `likelihood_calls`, and the failed
        convergence checks in `doubts`. docs/formats.md defines its keys.
    converged : bool
        Whether all convergence checks passed. If it is false, use the results only for diagnosis.

    Raises
    ------
    InputError
        If `path` has no finished run.
    """

    def __init__(self, path: Path, priors: Mapping[str, Prior | float] | None = None) -> None:
        self.path = path
        self._directory = RunDirectory(path)
        self._user_priors = priors
        if not self._directory.summary.exists():
            has_started = self._directory.manifest.exists()
            remedy = "Run it again to resume." if has_started else "Check the path."
            raise InputError(f"{path} holds no finished run. {remedy}")
        self.summary: Summary = read_summary(self._directory.summary)
        self.converged: bool = self.summary["converged"]

    def __getstate__(self) -> dict[str, Any]:
        """Omit cached properties, and the user's priors, whose functions may not be picklable."""
        return {
            "path": self.path,
            "summary": self.summary,
            "converged": self.converged,
            "_directory": self._directory,
            "_user_priors": None,
        }

    @cached_property
    def result(self) -> Result:
        """The bilby result in result.hdf5. Its `posterior` has equal-weight samples, with the derived parameters."""
        return read_result(self._directory.result)

    @cached_property
    def weighted_samples(self) -> pd.DataFrame:
        """The importance samples before resampling, one in each row.

        The columns are the physical parameters, `log_likelihood`, `log_prior` and `log_weight`. The exponentials of
        `log_weight` sum to 1.
        """
        return pd.DataFrame(read_arrays(self._directory.weighted_samples))

    @cached_property
    def stored_network(self) -> StoredNetwork:
        """The content of network.npz. Access raises an `InputError` if the run trained no network."""
        return StoredNetwork.read(self._directory.network)

    @cached_property
    def priors(self) -> PriorDict:
        """The priors and constraints on the network's parameters, for sampling `likelihood`.

        Parameters that the likelihood marginalizes over are omitted. Access raises an `InputError` if the priors
        include user code and were not passed to `flexray.load`, or if those passed are not the run's.
        """
        stored_network = self.stored_network
        priors = priors_from_json(stored_network.prior_json)
        if self._user_priors is not None:
            priors = _select_network_priors(self._user_priors, priors)
        if _is_training_prior(priors, stored_network):
            return priors
        if self._user_priors is None:
            cause = f"The prior of {self.path} is defined by user code, which is not stored."
        else:
            cause = f"The given priors differ from those of {self.path}."
        raise InputError(f"{cause} Pass the priors of that run: flexray.load(path, priors=priors).")

    @cached_property
    def prior_transform(self) -> PriorTransform:
        """The map from the unit cube, on which the network is defined, to the parameters of `priors`."""
        return PriorTransform(self.priors)

    @cached_property
    def likelihood(self) -> NeuralLikelihood:
        """The network as a bilby likelihood, which any of bilby's samplers can sample under `priors`.

        It approximates the true likelihood, and no importance weight corrects its error.
        """
        log_noise_evidence = float(self.result.log_noise_evidence) if self.result.use_ratio else None
        return NeuralLikelihood(self.stored_network.weights, self.prior_transform, log_noise_evidence)

    def network(self, parameters: Mapping[str, Any]) -> np.ndarray:
        """Evaluate the network's approximation of the log-likelihood.

        Parameters
        ----------
        parameters : mapping
            A number or an array for each parameter that `priors` samples, in the units of its prior. The arrays are
            broadcast against each other, and other entries are ignored.

        Returns
        -------
        ndarray, with the broadcast shape
            ln L, or its difference from the noise log-evidence if the run used likelihood ratios.

        Raises
        ------
        InputError
            If a parameter is missing, or a value lies outside its prior.
        """
        return self.likelihood.evaluate_network(parameters)
