"""Strategies: the variants of the one algorithm, as tuning values and a way to build the first training set."""

from dataclasses import dataclass, replace

import numpy as np

from flexray.sampler.initializers import Evolution, Initializer, TemperatureLadder, WarmStartTest, anneal
from flexray.sampler.problem import Space
from flexray.sampler.settings import Settings
from flexray.sampler.tuning import Tuning

__all__ = ["Strategy", "build_guided_strategy", "build_paper_strategy", "build_strategy"]

_WEIGHT_DECAY_PER_SQUARED_DIMENSION = 0.0035
_PAPER_GATE = 0.5
_PAPER_TEMPERATURES = 30.0, 1.5


@dataclass(frozen=True)
class Strategy:
    """How a run proceeds.

    Attributes
    ----------
    tuning : Tuning
    initializer : callable
        Builds the first training set.
    initial_points : ndarray, shape (n, dimensions), or None
        Approximate posterior draws, to which the first proposal is fitted.
    """

    tuning: Tuning
    initializer: Initializer = anneal
    initial_points: np.ndarray | None = None


def build_guided_strategy(initial_points: np.ndarray) -> Strategy:
    """Return the strategy for a cheap likelihood that comes with `initial_points`, such as a flow's draws."""
    tuning = Tuning(
        min_survey_size=16,  # only the volume that the constraints allow is needed, which takes no calls
        survey_size_per_dimension=0,
        min_finite_per_dimension=0,
        min_start_count=0,
        min_pilot_size=1500,
        min_exploration_size=3000,
        training_cost_in_calls=20_000,
        max_weight_per_draw=0.02,
        max_cycles=6,
        max_fitted_cycles=3,
        min_draws_to_retrain=20_000,
        max_final_draws=150_000,
    )
    return Strategy(tuning, lambda _context, _values: True, initial_points)


def build_paper_strategy(
    settings: Settings, first_set_size: int = 100_000, cycle_size: int = 20_000, posterior_size: int = 5000
) -> Strategy:
    """Return Algorithm 1 of the FLEX paper. The defaults are those of its Table 2.

    Parameters
    ----------
    settings : Settings
    first_set_size : int
        The points of the first training set.
    cycle_size : int
        The points that each cycle adds to it.
    posterior_size : int
        How many of those are draws of the posterior. The others are tempered.
    """
    tuning = Tuning(
        min_survey_size=first_set_size // 20,
        min_round_size=first_set_size // 20,
        min_start_count=0,
        architecture="paper",
        min_pilot_size=posterior_size,
        pilot_size_per_dimension=0,
        min_exploration_size=cycle_size - posterior_size,
        exploration_size_per_dimension=0,
        cycle_growth=0,
        mode_jump_fraction=0,
        tail_size=0,
        max_extrapolated_mass=1,  # the gate takes the place of this check
        efficiency_gate=settings.ess_gate or _PAPER_GATE,
        max_cycles=6,
    )
    if settings.first_set == "evolution":
        return Strategy(tuning, Evolution(first_set_size // 100, first_set_size))
    return Strategy(tuning, TemperatureLadder(first_set_size, *_PAPER_TEMPERATURES))


def _build_tuning(space: Space) -> Tuning:
    """Return the default tuning, or that for a model which knows the structure of `space`.

    Such a model integrates the angles in which its minor modes lie, so it needs little exploration. Its posterior is
    broad, and few points cover it in many dimensions, where the network overfits unless the weight decay grows.
    Its likelihood can also be rough, where a waveform model changes branch or a signal is no stronger than the noise.
    """
    if space.survey_size is None:
        return Tuning()
    return Tuning(
        exploration_size_per_dimension=25,
        max_exploration_size_per_dimension=40,
        weight_decay=_WEIGHT_DECAY_PER_SQUARED_DIMENSION * space.dimensions**2,
        cycles_before_hedging=3,
        max_short_cycles=5,
    )


def build_strategy(space: Space, settings: Settings, initial_points: np.ndarray | None = None) -> Strategy:
    """Return the strategy that `settings` select in `space`, or the guided one if there are `initial_points`."""
    if initial_points is not None:
        return build_guided_strategy(initial_points)
    strategy = Strategy(_build_tuning(space))
    if settings.preset == "paper":
        strategy = build_paper_strategy(settings)
    elif settings.first_set == "evolution":
        max_calls = strategy.tuning.max_annealing_rounds * strategy.tuning.get_round_size(space.dimensions)
        strategy = Strategy(
            replace(strategy.tuning, initial_start_count=0), Evolution(max(40, 15 * space.dimensions), max_calls)
        )
    return replace(strategy, initializer=WarmStartTest(strategy.initializer))
