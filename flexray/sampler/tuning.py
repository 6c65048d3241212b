"""The sampler's tuning values. docs/method.md reports what the benchmark measures when each mechanism is removed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

__all__ = ["Tuning"]

_SMOOTH_EFFICIENCY = 0.75  # a smooth likelihood reaches this despite its noise, and is then not hedged
_MAX_ADDED_HEAT = 0.6
_MAX_ADDED_DEFENSIVE_FRACTION = 0.3


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """Every value that sets how many points a step takes, when it ends, or how cautious a proposal is.

    Sizes "per dimension" are multiplied by the number of sampled parameters. A depth is a difference in ln L, in nats,
    below the peak.

    Attributes
    ----------
    min_survey_size, survey_size_per_dimension : int
        The prior draws from which the first training set is built.
    min_finite_per_dimension : int
        The survey is repeated until this many points have a likelihood above zero.
    detection_nats : float
        A model's survey ends early once a peak rises this far above the median, which noise does not do.
    min_search_survey_size, search_survey_size_per_dimension : int
        The prior draws from which the mode search selects its starts. They reach a basin that covers a thousandth of
        the prior five times or more. They are limited to `max_survey_fraction` of the call budget.
    max_survey_fraction, max_search_fraction : float
        The fractions of the call budget that prior draws, and optimization, may take.
    initial_start_count : int
        The starts that precede the first training set. They find a peak in far fewer calls than annealing does.
    min_start_count : int
        The starts that must precede convergence. 0 disables the mode search.
    max_miss_fraction : float
        If a larger fraction of the starts ends at poor local maxima, the likelihood is rugged, and optimization
        continues until it has taken as many calls as the survey.
    max_unseen_mass : float
        The limit on the Good-Turing estimate of the posterior mass in modes that no start has reached.
    uses_residual_starts : bool
        Whether half of the starts are the prior draws that most exceed the prediction from the known modes.
    min_round_size, round_size_per_dimension : int
        The points of one annealing round.
    max_annealing_rounds : int
    min_cooling_ratio : float
        Annealing tempers the posterior while each round lowers the temperature by this factor. Otherwise the points of
        highest likelihood define the next round.
    architecture : {"gated", "paper"}
        The network and its loss.
    underestimate_penalty : float
        The extra loss of predicting too low a likelihood, which gives large weights, relative to too high a one.
    weight_decay : float
        Smooths the network between sparse points.
    max_excess_nats : float
        Exploration caps the network at this much above a wide KDE of the training set, so that a false peak does not
        take all the walkers.
    correction_weight : float
        The mixture weight of each set of components that is added where the importance weights are largest.
    mode_jump_weight : float
        The mixture weight of components that keep the well-measured coordinates and redraw the others.
    proposal_heat : float
        The posterior's proposal has the inverse temperature 1 - `proposal_heat` / sqrt(dimensions). That lightens the
        weights' tail, for a loss in efficiency of about half its square.
    defensive_fraction : float
        The fraction of the posterior's draws that are accepted whatever the network predicts.
    cycles_before_hedging : int or None
        A likelihood that needs more cycles is taken to be rough, so that the network misses narrow peaks. The heat and
        the defensive fraction then grow with the inefficiency of the last cycle.
    min_pilot_size, pilot_size_per_dimension : int
        The first draws from a proposal, which measure its efficiency.
    cycle_growth : float
        A pilot has at least this fraction of the earlier draws. Exploration has this fraction of the earlier calls,
        times the square root of the last proposal's inefficiency.
        A hard problem therefore grows geometrically, and needs few cycles.
    max_short_cycles : int
        Up to this cycle, a pilot has no more draws than the target still needs. Later ones are due to failed checks,
        which a short last round cannot clear: its weights are large wherever the earlier rounds are sparse.
    min_exploration_size, exploration_size_per_dimension : int
        The points of a cycle that test the network outside the posterior's bulk.
    max_exploration_size_per_dimension : int
        Its limit under `cycle_growth`, before the factor for the inefficiency.
    mode_jump_fraction : float
        The fraction of those points that are mode jumps. The others are tempered draws.
    tail_size : int
        The further points of a cycle that follow the network's ridges into the tails of each parameter.
    max_weight, max_weight_per_draw : float
        The coverage check's limit on a weight, relative to the typical one, is the larger of the first and the second
        times the last proposal's draws.
    max_extrapolated_mass : float
        The posterior mass that may lie beyond the training points without a further cycle.
    pools_rounds : bool
        Whether all rounds contribute to the result, and not only the last.
    training_cost_in_calls : int
        The number of calls that a training must be expected to save.
    efficiency_gate : float or None
        If set, a cycle is followed by another whenever its pilot's efficiency is lower.
    max_cycles : int
    max_fitted_cycles : int
        The leading cycles whose proposal is fitted to weighted points, without a network.
    min_fitted_efficiency : float
        Below this efficiency, such a proposal is fitted again.
    min_draws_to_retrain : int
        The draws of a cycle before a failed check causes training. More draws clear failures that are due to chance.
    max_final_draws : int
        The draws that the last permitted cycle may make in order to clear a failed check.
    """

    min_survey_size: int = 256
    survey_size_per_dimension: int = 64
    min_finite_per_dimension: int = 4
    detection_nats: float = 25.0

    min_search_survey_size: int = 5000
    search_survey_size_per_dimension: int = 1000
    max_survey_fraction: float = 0.25
    max_search_fraction: float = 0.4
    initial_start_count: int = 4
    min_start_count: int = 16
    max_miss_fraction: float = 0.1
    max_unseen_mass: float = 0.003
    uses_residual_starts: bool = True

    min_round_size: int = 128
    round_size_per_dimension: int = 50
    max_annealing_rounds: int = 80
    min_cooling_ratio: float = 1.5

    architecture: Literal["gated", "paper"] = "gated"
    underestimate_penalty: float = 3.0
    weight_decay: float = 0.05

    max_excess_nats: float = 4.0
    correction_weight: float = 0.12
    mode_jump_weight: float = 0.15
    proposal_heat: float = 0.15
    defensive_fraction: float = 0.02
    cycles_before_hedging: int | None = None

    min_pilot_size: int = 250
    pilot_size_per_dimension: int = 60
    cycle_growth: float = 0.25
    max_short_cycles: int = 40
    min_exploration_size: int = 190
    exploration_size_per_dimension: int = 45
    max_exploration_size_per_dimension: int = 200
    mode_jump_fraction: float = 0.65
    tail_size: int = 128

    max_weight: float = 200.0
    max_weight_per_draw: float = 0.0
    max_extrapolated_mass: float = 0.005
    pools_rounds: bool = True
    training_cost_in_calls: int = 300
    efficiency_gate: float | None = None
    max_cycles: int = 40
    max_fitted_cycles: int = 0
    min_fitted_efficiency: float = 0.2
    min_draws_to_retrain: int = 0
    max_final_draws: int = 0

    def hedge(self, efficiencies: Sequence[float]) -> Self:
        """Return the tuning for the proposals of the cycle that follows those with `efficiencies`."""
        if self.cycles_before_hedging is None or len(efficiencies) < self.cycles_before_hedging:
            return self
        shortfall = max(1 - efficiencies[-1] / _SMOOTH_EFFICIENCY, 0)
        return replace(
            self,
            proposal_heat=self.proposal_heat + _MAX_ADDED_HEAT * shortfall,
            defensive_fraction=self.defensive_fraction + _MAX_ADDED_DEFENSIVE_FRACTION * shortfall**2,
        )

    def get_survey_size(self, dimensions: int) -> int:
        """Return the size of the first survey in a space of `dimensions`."""
        return max(self.min_survey_size, self.survey_size_per_dimension * dimensions)

    def get_search_survey_size(self, dimensions: int) -> int:
        """Return the size of the mode search's survey in a space of `dimensions`."""
        return max(self.min_search_survey_size, self.search_survey_size_per_dimension * dimensions)

    def get_round_size(self, dimensions: int) -> int:
        """Return the size of an annealing round in a space of `dimensions`."""
        return max(self.min_round_size, self.round_size_per_dimension * dimensions)

    def get_pilot_size(self, dimensions: int) -> int:
        """Return the size of a pilot sample in a space of `dimensions`."""
        return max(self.min_pilot_size, self.pilot_size_per_dimension * dimensions)

    def get_exploration_size(self, dimensions: int, call_count: int, efficiency: float) -> int:
        """Return a cycle's exploratory points in `dimensions`, after `call_count` calls that ended at `efficiency`."""
        min_size = max(self.min_exploration_size, self.exploration_size_per_dimension * dimensions)
        full_size = min(self.cycle_growth * call_count, self.max_exploration_size_per_dimension * dimensions)
        return max(min_size, int(full_size * max(1 - efficiency, 0) ** 0.5))
