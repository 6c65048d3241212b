"""The stored form of the sampler's state and the run's costs. Each key on the left is part of the file format."""

from typing import Any

from flexray.execution.cpu_time import Costs
from flexray.models.binary_features import BinaryFeatures
from flexray.models.phase_coordinates import PhaseCoordinates
from flexray.sampler.archive import Archive, Round
from flexray.sampler.convergence import Estimate
from flexray.sampler.coordinates import Coordinates
from flexray.sampler.laplace import Optimum
from flexray.sampler.mixture import Mixture
from flexray.sampler.mode_search import ModeSearch, Phase
from flexray.sampler.optimization import Optimizers
from flexray.sampler.proposal import Exclusion, NetworkWeights, Proposal, RejectionFilter
from flexray.sampler.shear import Shear
from flexray.sampler.stages import Stage
from flexray.sampler.state import State, WarmStart
from flexray.sampler.training_set import TrainingSet
from flexray.storage.schema import ARRAY, FLAG, SCALAR, ListOf, Member, Nullable, Record

__all__ = ["COSTS", "ESTIMATE", "NETWORK_WEIGHTS", "STATE", "TRAINING_SET"]

_SHEAR = Record(
    Shear,
    {
        "targets": ("targets", ARRAY),
        "factors": ("factors", ARRAY),
        "coefficients": ("coefficients", ARRAY),
        "frame": ("frame", ARRAY),
    },
)
_PHASE_COORDINATES = Record(
    PhaseCoordinates,
    {
        "axes": ("axes", ARRAY),
        "tables": ("tables", ARRAY),
        "has_component_masses": ("has_component_masses", SCALAR),
    },
)
_COORDINATES = Record(
    Coordinates,
    {
        "phase_coordinates": ("coordinate_map", Nullable(_PHASE_COORDINATES)),
        "shear": ("shear", _SHEAR),
    },
)
_BINARY_FEATURES = Record(
    BinaryFeatures, {"tables": ("tables", ARRAY), "has_view_features": ("has_view_features", FLAG)}
)
_MIXTURE = Record(
    Mixture,
    {
        "shares": ("component_weights", ARRAY),
        "means": ("means", ARRAY),
        "factors": ("factors", ARRAY),
        "periodic": ("periodic", ARRAY),
        "coordinates": ("coordinates", _COORDINATES),
    },
)
NETWORK_WEIGHTS = Record(
    NetworkWeights,
    {
        "layers": ("layers", ARRAY),
        "coordinates": ("coordinates", _COORDINATES),
        "centre": ("center", ARRAY),
        "whitening": ("whitening", ARRAY),
        "periodic": ("periodic", ARRAY),
        "level": ("level", SCALAR),
        "scale": ("scale", SCALAR),
        "plain": ("plain", SCALAR),
        "fence": ("min_depths", ARRAY),
        "hints": ("feature_map", Nullable(_BINARY_FEATURES)),
        "laplace_mixture": ("laplace_mixture", Nullable(_MIXTURE)),
    },
)
TRAINING_SET = Record(
    TrainingSet,
    {
        "points": ("points", ARRAY),
        "log_l": ("log_l", ARRAY),
        "log_cover": ("log_sampling_density", ARRAY),
    },
)
_EXCLUSION = Record(Exclusion, {"mixture": ("mixture", _MIXTURE), "level": ("level", SCALAR)})
_REJECTION_FILTER = Record(
    RejectionFilter,
    {
        "network": ("network", NETWORK_WEIGHTS),
        "beta": ("beta", SCALAR),
        "ceiling": ("ceiling", SCALAR),
        "floor": ("floor", SCALAR),
        "exclusion": ("exclusion", Nullable(_EXCLUSION)),
    },
)
_PROPOSAL = Record(
    Proposal,
    {
        "mixture": ("mixture", _MIXTURE),
        "sieve": ("rejection_filter", Nullable(_REJECTION_FILTER)),
        "tally": ("acceptance_moments", ARRAY),
    },
)
_ROUND = Record(
    Round,
    {
        "stage": ("stage", Member(Stage)),
        "start": ("start", SCALAR),
        "proposal": ("proposal", Nullable(_PROPOSAL)),
        "log_densities": ("log_densities", ARRAY),
    },
)
_ARCHIVE = Record(Archive, {"points": ("points", ARRAY), "rounds": ("rounds", ListOf(_ROUND))})
_OPTIMIZERS = Record(
    Optimizers,
    {
        "points": ("points", ARRAY),
        "history": ("history", ARRAY),
        "spacings": ("spacings", ARRAY),
        "refinements": ("refinements", ARRAY),
        "gradients": ("gradients", ARRAY),
        "displacements": ("displacements", ARRAY),
        "inverse_hessians": ("inverse_hessians", ARRAY),
    },
)
_OPTIMUM = Record(
    Optimum,
    {
        "center": ("center", ARRAY),
        "precision": ("precision", ARRAY),
        "log_peak": ("log_peak", SCALAR),
    },
)
_MODE_SEARCH = Record(
    ModeSearch,
    {
        "optimizers": ("optimizers", _OPTIMIZERS),
        "finished": ("finished", _OPTIMIZERS),
        "requested": ("requested", ARRAY),
        "origins": ("origins", ARRAY),
        "first_index": ("first_index", SCALAR),
        "phase": ("phase", Member(Phase)),
        "iteration_count": ("iteration_count", SCALAR),
        "examined": ("examined", ARRAY),
        "optima": ("optima", ListOf(_OPTIMUM)),
        "sampled_count": ("sampled_count", SCALAR),
        "predictions": ("predictions", ARRAY),
    },
)
ESTIMATE = Record(
    Estimate,
    {
        "draws": ("draws", SCALAR),
        "effective_samples": ("effective_samples", SCALAR),
        "log_z": ("log_z", SCALAR),
        "log_z_error": ("log_z_error", SCALAR),
        "pareto_shape": ("pareto_shape", SCALAR),
        "largest_share": ("max_weight", SCALAR),
    },
)
_WARM_START = Record(
    WarmStart,
    {
        "known": ("training_set", TRAINING_SET),
        "network": ("network", Nullable(NETWORK_WEIGHTS)),
        "same_prior": ("same_prior", SCALAR),
        "covers": ("covers", SCALAR),
    },
)


def _build_state(*, archive: Archive, search: ModeSearch | None, **attributes: Any) -> State:
    """A checkpoint that was migrated from format 1 has made no mode search."""
    return State(archive=archive, search=search or ModeSearch.build_empty(archive.points.shape[1]), **attributes)


STATE = Record(
    _build_state,
    {
        "archive": ("archive", _ARCHIVE),
        "search": ("search", Nullable(_MODE_SEARCH)),
        "lead": ("prefetch_count", SCALAR),
        "stage": ("stage", Member(Stage)),
        "awaited": ("required_count", SCALAR),
        "beta": ("beta", SCALAR),
        "is_initialized": ("is_initialized", SCALAR),
        "network": ("network", Nullable(NETWORK_WEIGHTS)),
        "trained_on": ("trained_on", ListOf(SCALAR)),
        "estimates": ("estimates", ListOf(ESTIMATE)),
        "inheritance": ("warm_start", Nullable(_WARM_START)),
        "start_points": ("start_points", Nullable(ARRAY)),
    },
)
COSTS = Record(
    Costs,
    {
        "cpu_seconds": ("cpu_seconds", SCALAR),
        "wall_seconds": ("wall_seconds", SCALAR),
        "extra_calls": ("extra_calls", SCALAR),
        "stages": ("stage_names", ListOf(SCALAR)),
        "seconds": ("stage_seconds", ListOf(ARRAY)),
    },
)
