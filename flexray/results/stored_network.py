"""network.npz: a trained network with its training set and prior, for evaluation and warm starts after its run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from flexray.errors import InputError
from flexray.models.cosmology import requires_cosmology
from flexray.models.priors.serialization import priors_to_json
from flexray.models.priors.transform import PriorTransform
from flexray.results.schemas import NETWORK_WEIGHTS, TRAINING_SET
from flexray.sampler.proposal import NetworkWeights
from flexray.sampler.state import WarmStart
from flexray.sampler.training_set import TrainingSet
from flexray.storage.files import translate_read_errors
from flexray.storage.formats import read_arrays, write_arrays
from flexray.storage.schema import ARRAY, SCALAR, ListOf, Record

__all__ = ["StoredNetwork"]

_MAX_STORED_POINTS = 50_000  # later points are only further draws from the posterior
_MIN_WARM_START_POINTS_PER_DIMENSION = 50
_TAIL_PROBABILITY = 1e-4  # excluded from each end of a prior's range, which is then finite for an unbounded prior too
_CORNER_COUNT = 256
_RANGE_TOLERANCE = 0.01  # the fraction of the stored range by which a new prior may exceed it and count as covered


def _compute_prior_ranges(prior_transform: PriorTransform) -> np.ndarray:
    """Return the minimum and maximum of each sampled parameter, with shape (dimensions, 2).

    They are taken over random corners of the unit cube, since one parameter's range can depend on the others.
    """
    rng = np.random.default_rng(0)
    corners = rng.choice([_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY], (_CORNER_COUNT, len(prior_transform.names)))
    parameters = prior_transform.to_physical(corners)
    return np.array([(parameters[name].min(), parameters[name].max()) for name in prior_transform.names])


# The lines that the next three functions return are stored, so their text must not change.
def _describe_prior(prior_transform: PriorTransform) -> list[str]:
    return [f"{name}: {text}" for name, text in prior_transform.describe().items()]


def _describe_structure(prior_transform: PriorTransform) -> list[str]:
    return [f"{name} structure: {text}" for name, text in prior_transform.describe_structure().items()]


def _describe_constraints(prior_transform: PriorTransform) -> list[str]:
    return [f"{name}: {text}" for name, text in prior_transform.describe_constraints().items()]


def _serialize_priors(prior_transform: PriorTransform) -> str:
    """Return the priors as JSON, with the cosmology if constraints may depend on it."""
    cosmology = None
    if requires_cosmology([*prior_transform.names, *prior_transform.fixed]):
        cosmology = prior_transform.redshift_table.cosmology
    return priors_to_json(prior_transform.get_priors(), cosmology)


@dataclass(frozen=True)
class StoredNetwork:
    """The content of network.npz.

    Attributes
    ----------
    weights : NetworkWeights
        The network, whose inputs are points of its run's unit cube.
    names : list of str
        The sampled parameters, in the order of the cube's axes.
    physical_training_set : TrainingSet
        The evaluated points and their sampling density, in physical coordinates so that another prior can use them.
    prior_ranges : ndarray, shape (dimensions, 2)
        The minimum and maximum of each parameter.
    prior_description, constraint_description : list of str
        Lines of text that identify the prior and its constraints.
    prior_json : str
        The priors, as written by `priors_to_json`.
    """

    weights: NetworkWeights
    names: list[str]
    physical_training_set: TrainingSet
    prior_ranges: np.ndarray
    prior_description: list[str]
    constraint_description: list[str]
    prior_json: str

    @classmethod
    def from_training_set(
        cls, weights: NetworkWeights, training_set: TrainingSet, prior_transform: PriorTransform
    ) -> Self:
        """Prepare a run's network for storage.

        Parameters
        ----------
        weights : NetworkWeights
            The trained network.
        training_set : TrainingSet
            The evaluated points of the unit cube. All are kept for the paper's plain network, and otherwise the
            first 50,000.
        prior_transform : PriorTransform
            The run's prior.

        Returns
        -------
        StoredNetwork
        """
        count = None if weights.plain else _MAX_STORED_POINTS
        parameters = prior_transform.to_physical(training_set.points[:count])
        log_jacobian = prior_transform.compute_log_prior(parameters)
        physical_training_set = TrainingSet(
            points=np.column_stack([parameters[name] for name in prior_transform.names]),
            log_l=training_set.log_l[:count],
            log_sampling_density=training_set.log_sampling_density[:count] + log_jacobian,
        )
        return cls(
            weights=weights,
            names=prior_transform.names,
            physical_training_set=physical_training_set,
            prior_ranges=_compute_prior_ranges(prior_transform),
            prior_description=_describe_prior(prior_transform) + _describe_structure(prior_transform),
            constraint_description=_describe_constraints(prior_transform),
            prior_json=_serialize_priors(prior_transform),
        )

    def write(self, path: Path) -> None:
        """Write the network to the .npz file `path`."""
        write_arrays(path, _SCHEMA.encode(self, "network"))

    @classmethod
    def read(cls, path: Path) -> StoredNetwork:
        """Return the network in the .npz file `path`, or raise an `InputError` if that is missing or damaged."""
        if not path.exists():
            raise InputError(
                f"{path.parent} has no trained network: {path.name} is missing. "
                "Give the output directory of a finished run that trained one."
            )
        with translate_read_errors(path):
            return _SCHEMA.decode(read_arrays(path), "network")

    def has_prior(self, prior_transform: PriorTransform) -> bool:
        """Return whether `prior_transform` has the prior under which the network was trained."""
        if prior_transform.names != self.names:
            return False
        stored_lines = set(self.prior_description)
        required_lines = set(_describe_prior(prior_transform))
        if not required_lines <= stored_lines:
            return False
        # The files of earlier releases have no lines for the structure.
        return stored_lines - required_lines <= set(_describe_structure(prior_transform))

    def get_training_set(self, prior_transform: PriorTransform) -> TrainingSet:
        """Convert the stored points to the unit cube of a prior.

        Parameters
        ----------
        prior_transform : PriorTransform
            Any prior on the network's parameters, in any order.

        Returns
        -------
        TrainingSet
            The points that this prior allows, with their sampling density on its unit cube.

        Raises
        ------
        InputError
            If the prior samples other parameters than the network's.
        """
        if set(prior_transform.names) != set(self.names):
            raise InputError(
                f"The earlier run's network is a function of {', '.join(self.names)}, but this run samples "
                f"{', '.join(prior_transform.names)}. Start from a run with the same parameters and path, or from none."
            )
        stored = self.physical_training_set
        parameters = dict(zip(self.names, stored.points.T, strict=True))
        with np.errstate(all="ignore"):  # points outside the prior have zero density
            points = prior_transform.to_unit_cube(parameters)
            log_sampling_density = stored.log_sampling_density - prior_transform.compute_log_prior(parameters)
        mask = prior_transform.build_space().contains(points) & np.isfinite(log_sampling_density)
        return TrainingSet(points[mask], stored.log_l[mask], log_sampling_density[mask])

    def build_warm_start(self, prior_transform: PriorTransform) -> WarmStart | None:
        """Return what a new run can reuse.

        Parameters
        ----------
        prior_transform : PriorTransform
            The prior of the new run.

        Returns
        -------
        WarmStart or None
            None if that prior contains too few stored points of nonzero likelihood.
        """
        training_set = self.get_training_set(prior_transform)
        if np.isfinite(training_set.log_l).sum() < _MIN_WARM_START_POINTS_PER_DIMENSION * len(self.names):
            return None
        can_reuse_weights = self._has_same_inputs(prior_transform) and not self.weights.plain
        return WarmStart(
            training_set=training_set,
            network=self.weights if can_reuse_weights else None,
            same_prior=can_reuse_weights and self.has_prior(prior_transform),
            covers=self._covers_prior(prior_transform),
        )

    def _has_same_inputs(self, prior_transform: PriorTransform) -> bool:
        """Return whether the axes of `prior_transform` have the order and periodicity of the network's inputs."""
        if prior_transform.names != self.names:
            return False
        return np.array_equal(prior_transform.build_space().periodic, self.weights.periodic)

    def _covers_prior(self, prior_transform: PriorTransform) -> bool:
        """Return whether the support of `prior_transform` lies within that of the stored prior."""
        indices = [self.names.index(name) for name in prior_transform.names]
        low, high = self.prior_ranges[indices].T
        new_low, new_high = _compute_prior_ranges(prior_transform).T
        tolerance = _RANGE_TOLERANCE * (high - low)
        is_within_ranges = bool(np.all((new_low > low - tolerance) & (new_high < high + tolerance)))
        return is_within_ranges and set(self.constraint_description) <= set(_describe_prior(prior_transform))


# Each key on the left is part of the file format.
_SCHEMA = Record(
    StoredNetwork,
    {
        "weights": ("weights", NETWORK_WEIGHTS),
        "names": ("names", ListOf(SCALAR)),
        "known": ("physical_training_set", TRAINING_SET),
        "ranges": ("prior_ranges", ARRAY),
        "prior": ("prior_description", ListOf(SCALAR)),
        "constraints": ("constraint_description", ListOf(SCALAR)),
        "prior_json": ("prior_json", SCALAR),
    },
)
