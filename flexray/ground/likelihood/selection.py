"""Choose the path by which to evaluate a `GravitationalWaveTransient`: the first one that agrees with bilby."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from bilby.core.prior import PriorDict
from bilby.gw import GravitationalWaveTransient
from bilby.gw.source import lal_binary_black_hole, lal_binary_neutron_star

from flexray.config.options import Options
from flexray.ground.errors import NotSeparableError
from flexray.ground.likelihood.bilby_likelihood import (
    has_uniform_angle_prior,
    remove_lal_multibanding,
    remove_marginalization,
)
from flexray.ground.likelihood.comparison import Comparison, compare_on_prior
from flexray.ground.likelihood.frames import ReferenceFrame
from flexray.ground.likelihood.frequency_grid import FrequencyGrid, estimate_snr
from flexray.ground.likelihood.marginalized import MarginalizedLikelihood
from flexray.ground.likelihood.merger_phase import MergerPhaseTransform
from flexray.ground.likelihood.mode_likelihood import ModeLikelihood, PrecessingModeLikelihood
from flexray.ground.likelihood.waveform_likelihood import WaveformLikelihood
from flexray.ground.waveforms.approximants import get_approximant
from flexray.ground.waveforms.basis import WaveformBasis
from flexray.ground.waveforms.chirp_time import build_chirp_time_bound, estimate_survey_size
from flexray.ground.waveforms.frequency_modes import AlignedModeBasis, HarmonicBasis, list_modes
from flexray.ground.waveforms.sources import get_model_inputs, has_in_plane_spin
from flexray.ground.waveforms.time_modes import TimeModeBasis
from flexray.models.model import Target
from flexray.models.priors.transform import PriorTransform, split_rows

__all__ = ["MarginalizedTarget", "build_marginalized_target", "select_target"]

type _Candidate = Callable[..., MarginalizedLikelihood]  # takes the keywords `priors` and `grid`

_MIN_MULTIBAND_DURATION = 16  # seconds
_MIN_INTERPOLATED_MULTIBAND_DURATION = 8  # seconds; with interpolation, the filter takes more of the time
_MAX_INTERPOLATED_SNR = 100.0  # above this, the error of interpolation approaches the final comparison's tolerance
_MAX_UNINTERPOLATED_BIN_COUNT = 4096  # for a dominant-mode model, interpolating fewer costs as much as it saves
_TEST_POINT_COUNT = 60  # more than the comparisons need, because the waveform can fail at some


@dataclass(frozen=True, kw_only=True)
class MarginalizedTarget(Target):
    """A target whose likelihood is a `MarginalizedLikelihood`.

    Attributes
    ----------
    reference_likelihood : GravitationalWaveTransient
        bilby's likelihood with nothing marginalized, to which the samples refer.
    parameter_names : list of str
        The parameters that `reference_likelihood` takes.
    survey_size : int or None
        The number of prior draws needed to find the narrowest peak, if it can be estimated.
    is_interpolated : bool
        Whether the waveform is interpolated in frequency.
    """

    reference_likelihood: GravitationalWaveTransient
    parameter_names: list[str]
    survey_size: int | None
    is_interpolated: bool

    def get_unmarginalized_likelihood(self) -> GravitationalWaveTransient:
        """Return `reference_likelihood`."""
        return self.reference_likelihood


def _list_mode_candidates(transient: GravitationalWaveTransient, point: dict[str, float]) -> Iterator[_Candidate]:
    """Yield the mode bases that may suit the waveform, whose spins are like those at `point`."""
    generator = transient.waveform_generator
    source_model = generator.frequency_domain_source_model
    approximant = get_approximant(generator)
    if source_model not in (lal_binary_black_hole, lal_binary_neutron_star) and not approximant.needs_pyseobnr:
        return
    is_precessing = has_in_plane_spin(get_model_inputs(generator, dict(point)))
    if source_model is not lal_binary_neutron_star and approximant.has_time_modes:
        likelihood_class = PrecessingModeLikelihood if is_precessing else ModeLikelihood
        yield partial(likelihood_class, transient, basis=TimeModeBasis(generator))
        return
    modes = list_modes(generator)
    if modes and not is_precessing:
        yield partial(ModeLikelihood, transient, basis=AlignedModeBasis(modes))
    if modes or is_precessing:
        yield partial(ModeLikelihood, transient, basis=HarmonicBasis(modes))


def _list_candidates(transient: GravitationalWaveTransient, point: dict[str, float], path: str) -> Iterator[_Candidate]:
    """Yield a likelihood for each basis that the option `path` allows, those that leave fewest parameters first."""
    if path == "auto":
        for phase_sign in 1, -1:
            yield partial(WaveformLikelihood, transient, basis=WaveformBasis(phase_sign))
        yield from _list_mode_candidates(transient, point)
    yield partial(WaveformLikelihood, transient, basis=WaveformBasis())


def _list_faster_grids(
    transient: GravitationalWaveTransient, priors: PriorDict, may_interpolate: bool
) -> Iterator[FrequencyGrid]:
    """Yield the grids that save waveform evaluations, fastest first."""
    if get_approximant(transient.waveform_generator).has_time_modes:
        return
    duration = transient.interferometers.duration
    is_long = duration >= _MIN_INTERPOLATED_MULTIBAND_DURATION
    chirp_time_bound = build_chirp_time_bound(PriorTransform(priors)) if is_long else None
    if may_interpolate and estimate_snr(transient.interferometers) < _MAX_INTERPOLATED_SNR:
        if chirp_time_bound:
            yield FrequencyGrid(chirp_time_bound, is_interpolated=True)
        yield FrequencyGrid(is_interpolated=True)
    if chirp_time_bound and duration >= _MIN_MULTIBAND_DURATION:
        yield FrequencyGrid(chirp_time_bound)


@dataclass
class _Tester:
    """Compares candidates with `transient` at `points` drawn from `priors`, and counts the waveform calls."""

    transient: GravitationalWaveTransient
    priors: PriorDict
    points: list[dict[str, float]]
    call_count: int = 0
    last_failure: str = ""

    def test(self, candidate: _Candidate, grid: FrequencyGrid) -> tuple[MarginalizedLikelihood, Comparison] | None:
        """Return the likelihood of `candidate` on `grid` with its comparison, or None if it is unsuitable."""
        reference = remove_lal_multibanding(self.transient) if grid.is_interpolated else self.transient
        try:
            likelihood = candidate(priors=self.priors, grid=grid)
            comparison = compare_on_prior(likelihood, reference, self.points)
        except NotSeparableError as error:
            self.last_failure = str(error)
            return None
        self.call_count += comparison.call_count
        if comparison.passed:
            return likelihood, comparison
        difference = f"{comparison.max_difference:.2g}"
        self.last_failure = f"the marginalized likelihood differs from bilby's by {difference} in ln L"
        return None


def build_marginalized_target(
    likelihood: GravitationalWaveTransient, priors: PriorDict, options: Options
) -> MarginalizedTarget:
    """Build a target from the first waveform basis, and then the first frequency grid, that agree with bilby.

    Parameters
    ----------
    likelihood : GravitationalWaveTransient
        It may marginalize over time, distance or phase.
    priors : PriorDict
        The prior with which bilby would sample `likelihood`.
    options : Options
        `path` and `interpolation` restrict the choice.

    Returns
    -------
    MarginalizedTarget

    Raises
    ------
    NotSeparableError
        If no basis applies and agrees. It gives the reason for the last one.
    """
    if type(likelihood) is not GravitationalWaveTransient:
        raise NotSeparableError(f"the subclass {type(likelihood).__name__} may differ from the standard likelihood")
    if likelihood.calibration_marginalization:
        raise NotSeparableError("the likelihood marginalizes over its own set of calibration curves")
    transient, priors = remove_marginalization(likelihood, priors)
    frame = ReferenceFrame.from_likelihood(transient, priors)
    points = split_rows(frame.add_sky_parameters(PriorTransform(priors).get_test_samples(_TEST_POINT_COUNT)))

    tester = _Tester(transient, priors, points)
    grid = FrequencyGrid()
    for candidate in _list_candidates(transient, points[0], options.path):
        if result := tester.test(candidate, grid):
            break
    else:
        raise NotSeparableError(tester.last_failure, call_count=tester.call_count)
    marginalized, comparison = result
    reference_log_likelihood = comparison.reference_log_likelihood
    # Interpolation needs one m in each waveform, which h+ and h× do not ensure.
    may_interpolate = options.interpolation == "auto" and bool(marginalized.basis.phase_sign)
    if isinstance(marginalized, WaveformLikelihood):
        may_interpolate &= len(marginalized.matched_filter.frequencies) > _MAX_UNINTERPOLATED_BIN_COUNT
    for faster_grid in _list_faster_grids(transient, priors, may_interpolate):
        if result := tester.test(candidate, faster_grid):
            marginalized, comparison = result
            grid = faster_grid
            break
    if not grid.is_interpolated:  # manifests hold this value, so it must not depend on the interpolation's nodes
        reference_log_likelihood = comparison.reference_log_likelihood

    is_phase_sampled = not marginalized.basis.phase_sign and has_uniform_angle_prior(priors, "phase")
    if is_phase_sampled and isinstance(marginalized, WaveformLikelihood):
        transform, call_count = MergerPhaseTransform.fit(
            transient.waveform_generator, transient.interferometers[0], points
        )
        tester.call_count += call_count
        if transform is not None:
            marginalized.use_merger_phase(transform)
    methods = f" with {grid.describe()}" if grid.describe() else ""
    return MarginalizedTarget(
        likelihood=marginalized,
        priors=priors,
        path=marginalized.basis.path_name,
        reason=(
            f"it equals bilby's likelihood to {comparison.max_difference:.0e}{methods}, "
            f"so the network learns only {', '.join(marginalized.prior_transform.names)}"
        ),
        setup_call_count=tester.call_count,
        use_ratio=True,
        log_noise_evidence=transient.noise_log_likelihood(),
        reference_log_likelihoods=[reference_log_likelihood],
        reference_likelihood=transient,
        parameter_names=list(points[0]),
        survey_size=estimate_survey_size(marginalized.prior_transform),
        is_interpolated=grid.is_interpolated,
    )


def select_target(
    likelihood: GravitationalWaveTransient,
    priors: PriorDict,
    options: Options,
    build_black_box: Callable[[str], Target],
) -> Target:
    """Return a marginalized target if one agrees with bilby, and otherwise a black box.

    Parameters
    ----------
    likelihood : GravitationalWaveTransient
    priors : PriorDict
    options : Options
        They may restrict the marginalized paths, or exclude them.
    build_black_box : callable
        Builds the fallback target, given the reason for the fallback.

    Returns
    -------
    Target
    """
    if options.is_black_box:
        return build_black_box("the options request it")
    try:
        return build_marginalized_target(likelihood, priors, options)
    except NotSeparableError as error:
        return build_black_box(str(error)).add_setup_calls(error.call_count)
