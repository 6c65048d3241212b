"""Build a cycle's proposals from its network: one for the posterior, and three for further training points."""

from dataclasses import dataclass

import numpy as np

from flexray.sampler.blocks import BlockMapper, count_blocks
from flexray.sampler.coordinates import Coordinates
from flexray.sampler.exploration import WalkerPrior, run_ensemble
from flexray.sampler.kde import fit_corrections, fit_gaussian, fit_kde, refine_mixture
from flexray.sampler.mixture import Mixture
from flexray.sampler.mode_jumping import build_mode_jump_mixture
from flexray.sampler.problem import Space
from flexray.sampler.proposal import CycleProposals, Exclusion, NetworkWeights, Predictor, Proposal, RejectionFilter
from flexray.sampler.tails import build_tail_mixture
from flexray.sampler.training_set import TrainingSet
from flexray.sampler.tuning import Tuning
from flexray.sampler.weights import logsumexp, normalize_log_weights, temper_log_weights

__all__ = ["ProposalBuilder"]

# The cost of a mixture's density grows as the square of the dimension, so the sizes below stop growing at this one.
_MAX_EFFORT = 12
_TRIAL_SIZE_PER_DIMENSION = 1500
_SWEEP_SIZE_PER_SQUARED_DIMENSION = 2000
_MAX_FILTER_LOSS = 0.015  # of efficiency, so that the filter need not reject nearly everything
_MIN_ACCEPTANCE = 0.01
_MAX_ACCEPTANCE = 0.1  # a trial misses the corners that the mixture covers worst, so the filter keeps a margin
_TEMPERED_DEFENSIVE_FRACTION = 0.3
_JUMP_ACCEPTANCE = 0.01
_JUMP_DEFENSIVE_FRACTION = 0.3
_BULK_QUANTILE = 0.03  # of the posterior's Gaussian approximation
_BULK_MARGIN_NATS = 3.0  # beyond that quantile; further out, mode jumps follow the network in full
_WIDE_FACTOR = 1.4
_WIDE_JUMP_SPREAD = 1.2
_NARROW_JUMP_SPREAD = 0.5  # these jumps stay near the peak in the coordinates that they keep, which isolates the others


@dataclass
class ProposalBuilder:
    """Explores a network, and fits proposals of known density to it.

    Attributes
    ----------
    network : NetworkWeights
    predict : callable
        Evaluates `network`.
    space : Space
    draws : TrainingSet
        Initializes the walkers, and preserves any mode that they leave.
    tuning : Tuning
    rng : Generator
    mapper : BlockMapper
    """

    network: NetworkWeights
    predict: Predictor
    space: Space
    draws: TrainingSet
    tuning: Tuning
    rng: np.random.Generator
    mapper: BlockMapper

    @property
    def _effort(self) -> int:
        return min(self.space.dimensions, _MAX_EFFORT)

    def build_proposals(self) -> CycleProposals:
        """Return the proposals of one cycle."""
        dimensions = self.space.dimensions
        if np.isfinite(self.tuning.max_excess_nats):
            self.predict = self._build_bounded_predictor()
        betas, chains = run_ensemble(
            self.predict,
            WalkerPrior(self.space, self.network.coordinates, self.network.center),
            self.draws,
            walker_count=max(128, 32 * dimensions),
            step_count=4,
            thinning=self._effort * 5 // 4,
            rng=self.rng,
        )
        warm_points = np.concatenate(chains[:2])
        coordinates = Coordinates.fit(warm_points, np.zeros(len(warm_points)), self.space, self.rng)
        component_count = 16 + 4 * self._effort
        cold, hot = (
            fit_kde(points, np.zeros(len(points)), self.space.periodic, coordinates, component_count, self.rng)
            for points in (chains[0], np.concatenate(chains[1:]))
        )
        log_w = self.draws.compute_tempered_weights(1.0, 5 * dimensions)
        observed = fit_kde(self.draws.points, log_w, self.space.periodic, coordinates, component_count // 2, self.rng)

        mixture = Mixture.blend((0.7, cold), (0.18, hot), (0.1, observed))
        for _ in range(1 + self._effort // 4):
            trial = self._draw_trial(mixture)
            # A slightly higher temperature gives the components wider tails than their target.
            log_w = (1 - 0.3 / np.sqrt(dimensions)) * trial.log_l - trial.log_sampling_density
            cold = refine_mixture(cold, trial.points, temper_log_weights(log_w, 50 * dimensions), 3, self.rng)
            mixture = Mixture.blend((0.7, cold), (0.18, hot), (0.1, observed))
        mixture, corrections = self._add_corrections(mixture)

        beta = 1 - self.tuning.proposal_heat / np.sqrt(dimensions)
        tempered = Mixture.blend((0.6, hot), (0.35, observed.widen(_WIDE_FACTOR)))
        return CycleProposals(
            posterior=self._add_rejection_filter(mixture, beta, self.tuning.defensive_fraction),
            tempered=self._add_rejection_filter(tempered, betas[-2], _TEMPERED_DEFENSIVE_FRACTION),
            tails=Proposal(build_tail_mixture(tempered, self._draw_trial, self.rng)),
            mode_jump=self._build_mode_jump_proposal(corrections, chains[0]),
        )

    def _predict_draws(self, mixture: Mixture, count: int, has_density: bool) -> TrainingSet:
        """Return the allowed points among about `count` draws of `mixture`, with the network's values."""

        def draw_block(rng: np.random.Generator) -> tuple[np.ndarray, ...]:
            points, is_valid = mixture.draw(count // block_count, rng)
            points = points[is_valid & self.space.contains(points)]
            return points, self.predict(points), mixture.compute_log_density(points) if has_density else np.empty(0)

        block_count = count_blocks(count)
        blocks = self.mapper.map_items(draw_block, self.rng.spawn(block_count))
        return TrainingSet(*map(np.concatenate, zip(*blocks, strict=True)))

    def _draw_trial(self, mixture: Mixture) -> TrainingSet:
        """Return draws from `mixture`, with the network's values in place of the likelihood."""
        return self._predict_draws(mixture, _TRIAL_SIZE_PER_DIMENSION * self._effort, has_density=True)

    def _build_mode_jumps(self, coordinates: Coordinates, spread: float) -> Mixture:
        return build_mode_jump_mixture(self.draws, self.space.periodic, coordinates, spread, self.rng)

    def _add_mode_jumps(self, mixture: Mixture) -> Mixture:
        weight = self.tuning.mode_jump_weight
        jumps = self._build_mode_jumps(mixture.coordinates, _WIDE_JUMP_SPREAD)
        return Mixture.blend((1 - weight, mixture), (weight, jumps))

    def _build_exclusion(self, points: np.ndarray, coordinates: Coordinates) -> Exclusion:
        """Return the factor that suppresses the bulk of the posterior draws `points`."""
        periodic = self.space.periodic
        mean, covariance = fit_gaussian(coordinates.transform(points), np.zeros(len(points)), periodic)
        gaussian = Mixture.from_covariances(np.ones(1), mean[None], covariance[None], periodic, coordinates)
        level = np.quantile(gaussian.compute_log_density(points), _BULK_QUANTILE) - _BULK_MARGIN_NATS
        return Exclusion(gaussian, float(level))

    def _build_mode_jump_proposal(self, corrections: list[Mixture], posterior_points: np.ndarray) -> Proposal:
        """Return mode jumps, most of which the network selects from outside the bulk of `posterior_points`."""
        coordinates = corrections[0].coordinates
        exclusion = self._build_exclusion(posterior_points, coordinates)
        mixture = Mixture.blend(
            (0.35, self._build_mode_jumps(coordinates, _NARROW_JUMP_SPREAD)),
            (0.62, self._build_mode_jumps(coordinates, _WIDE_JUMP_SPREAD)),
            # Only true calls can tell whether the corrections lie on minor modes or on false peaks.
            *((0.02 / len(corrections), correction) for correction in corrections),
        )
        trial = self._draw_trial(mixture)
        log_w = trial.log_l + exclusion.compute_log_factor(trial.points) - trial.log_sampling_density
        ceiling = np.quantile(log_w, 1 - _JUMP_ACCEPTANCE)
        floor = np.log(_JUMP_ACCEPTANCE * _JUMP_DEFENSIVE_FRACTION / (1 - _JUMP_DEFENSIVE_FRACTION))
        return Proposal(mixture, RejectionFilter(self.network, 1.0, float(ceiling), float(floor), exclusion))

    def _build_bounded_predictor(self) -> Predictor:
        """Return the network, capped where no training point supports it."""
        draws = self.draws
        log_w = draws.compute_tempered_weights(0.5, 40 * self.space.dimensions)
        coordinates = Coordinates.fit(draws.points, log_w, self.space, self.rng)
        kde = fit_kde(draws.points, log_w, self.space.periodic, coordinates, 48, self.rng)
        envelope = self._add_mode_jumps(Mixture.blend((0.97, kde.widen(_WIDE_FACTOR))))
        heaviest = np.argsort(draws.log_sampling_density - draws.log_l, kind="stable")[: 50 * self.space.dimensions]
        heaviest = heaviest[np.isfinite(draws.log_l[heaviest])]
        log_ratios = draws.log_l[heaviest] - envelope.compute_log_density(draws.points[heaviest])
        level = np.percentile(log_ratios, 90) + self.tuning.max_excess_nats
        min_cap = level + np.log(envelope.prior_weight)
        predict = self.predict

        def predict_bounded(points: np.ndarray) -> np.ndarray:
            predicted = predict(points).copy()
            mask = predicted > min_cap
            predicted[mask] = np.minimum(predicted[mask], level + envelope.compute_log_density(points[mask]))
            return predicted

        return predict_bounded

    def _sweep_mode_jumps(self, coordinates: Coordinates) -> TrainingSet:
        """Return the best of many mode jumps, according to the network. A trial is too small to hit a minor mode."""
        dimensions = self.space.dimensions
        jumps = self._build_mode_jumps(coordinates, _WIDE_JUMP_SPREAD)
        sweep = self._predict_draws(jumps, _SWEEP_SIZE_PER_SQUARED_DIMENSION * self._effort**2, has_density=False)
        best = np.argsort(-sweep.log_l, kind="stable")[: 300 * dimensions]
        return TrainingSet(sweep.points[best], sweep.log_l[best], jumps.compute_log_density(sweep.points[best]))

    def _add_corrections(self, mixture: Mixture) -> tuple[Mixture, list[Mixture]]:
        """Return `mixture` with components where the importance weights are largest, and those components.

        The weights come in turn from mode jumps on the network, from trials of the mixture, and from the true calls.
        """
        corrections = []
        weight = self.tuning.correction_weight

        def add_correction(mixture: Mixture, draws: TrainingSet) -> Mixture:
            corrections.append(fit_corrections(draws, mixture, 2 * self._effort, self.rng))
            return Mixture.blend((1 - weight, mixture), (weight, corrections[-1]))

        if self.tuning.mode_jump_weight:
            mixture = add_correction(self._add_mode_jumps(mixture), self._sweep_mode_jumps(mixture.coordinates))
        mixture = add_correction(mixture, self.draws)
        for _ in range(1 + self._effort // 8):
            mixture = add_correction(mixture, self._draw_trial(mixture))
        return add_correction(mixture, self.draws), corrections

    def _add_rejection_filter(self, mixture: Mixture, beta: float, defensive_fraction: float) -> Proposal:
        """Return `mixture` with the most permissive rejection filter whose accepted points still follow the network."""
        trial = self._draw_trial(mixture)
        log_w = np.sort(beta * trial.log_l - trial.log_sampling_density)
        weights = normalize_log_weights(log_w) + 1e-300
        # Entry i of the following arrays is for a ceiling at weight i.
        accepted_mass = np.cumsum(weights) + weights * np.arange(len(weights))[::-1]
        squared_mass_above = np.cumsum(weights[::-1] ** 2)[::-1] - weights**2
        efficiency = 1 / (accepted_mass * (np.cumsum(weights) + squared_mass_above / weights))
        acceptance = accepted_mass / weights / len(weights)
        is_adequate = (efficiency >= 1 - _MAX_FILTER_LOSS) & (acceptance <= _MAX_ACCEPTANCE)
        is_adequate |= acceptance <= _MIN_ACCEPTANCE
        is_adequate[-1] = True
        best = np.argmax(is_adequate & (weights > 1e-200))
        max_weight = weights[best]
        if acceptance[best] < _MIN_ACCEPTANCE:  # an outlier must not set the ceiling
            max_weight = weights[:best].sum() / (_MIN_ACCEPTANCE * len(weights) - (len(weights) - best))
        ceiling = float(np.log(max_weight) + logsumexp(log_w))
        floor = float(np.log(defensive_fraction * max(acceptance[best], _MIN_ACCEPTANCE)))
        return Proposal(mixture, RejectionFilter(self.network, float(beta), ceiling, floor))
