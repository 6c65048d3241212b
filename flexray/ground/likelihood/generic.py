"""The black-box path of a case: bilby's likelihood in a detector-based frame, marginalized over distance and phase."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from bilby.core.prior import PriorDict, Sine, Uniform
from bilby.gw import GravitationalWaveTransient

from flexray.errors import InputError
from flexray.ground.errors import NotSeparableError, try_evaluate
from flexray.ground.likelihood.bilby_likelihood import check_phase_marginalization, has_uniform_angle_prior
from flexray.ground.likelihood.detector_products import VALUES_PER_DETECTOR, DetectorProducts
from flexray.ground.likelihood.extrinsic.distance_phase import draw_phases_and_distances, marginalize_distance
from flexray.ground.likelihood.extrinsic_priors import ExtrinsicPriors
from flexray.ground.likelihood.frames import ReferenceFrame, has_isotropic_prior
from flexray.models.black_box import BilbyCall, probe_likelihood
from flexray.models.calls import call_each
from flexray.models.model import Target
from flexray.models.priors.transform import Parameters, PriorTransform, copy_priors, split_rows
from flexray.sampler.problem import Values

__all__ = ["build_generic_target"]

_EARTH_RADIUS = 0.0213  # light seconds; the largest delay from the geocenter to a detector
_MIN_TIME_PRIOR_WIDTH = 0.05  # seconds; with less, about half of the detector times or more would lie outside the prior
_TEST_PHASE = 0.4  # radians; twice this is below pi, so the sign of the rotation is unambiguous
_MAX_TEST_POINT_COUNT = 200


class _RecordingTransient(GravitationalWaveTransient):
    """bilby's likelihood, which records its inner products so that drawing distance and phase needs no new waveform.

    Each call integrates over distance with `prior_table`. bilby's lookup table for that integral takes a minute to
    build, and has an error of 0.1 in ln L at SNR 300.
    """

    def __init__(self, *arguments: Any, prior_table: np.ndarray | None, **options: Any) -> None:
        self.prior_table = prior_table
        self._overlaps: dict[str, complex] = {}
        self._norms: dict[str, float] = {}
        super().__init__(*arguments, **options)

    def _setup_distance_marginalization(self, _lookup_table: None) -> None:
        """Skip building bilby's lookup table."""

    def distance_marginalized_likelihood(self, d_inner_h: complex, h_inner_h: float, parameters: dict) -> float:
        """Return the marginal ln L, from `d_inner_h` and `h_inner_h` at the distance in `parameters`."""
        assert self.prior_table is not None
        distance = parameters["luminosity_distance"]
        return marginalize_distance(
            self.prior_table,
            overlap=d_inner_h * distance,
            norm=h_inner_h.real * distance**2,
            marginalize_phase=self.phase_marginalization,
        )

    def calculate_snrs(self, waveform_polarizations: dict, interferometer: Any, *arguments: Any, **options: Any) -> Any:
        """Record and return bilby's inner products of `waveform_polarizations` in `interferometer`."""
        snrs = super().calculate_snrs(waveform_polarizations, interferometer, *arguments, **options)
        self._overlaps[interferometer.name] = snrs.d_inner_h.conjugate()
        self._norms[interferometer.name] = snrs.optimal_snr_squared
        return snrs

    def get_last_products(self) -> DetectorProducts:
        """Return the inner products of the latest likelihood call."""
        return DetectorProducts(np.array(list(self._overlaps.values())), np.array(list(self._norms.values())))


@dataclass(kw_only=True)
class _GenericLikelihood:
    """A likelihood on the unit cube. Its payload is the `DetectorProducts` at the fixed distance and phase.

    Attributes
    ----------
    transient : _RecordingTransient
    prior_transform : PriorTransform
    frame : ReferenceFrame
        The frame of the sampled parameters.
    geocent_time_prior : Uniform or None
        The user's prior, if a detector's time is sampled instead. That time has a wider prior, so the likelihood is
        multiplied by the ratio of the two priors.
    phase_sign : {1, -1}
        The phase multiplies the waveform by exp(2i × `phase_sign` × phase).
    """

    transient: _RecordingTransient
    prior_transform: PriorTransform
    frame: ReferenceFrame
    geocent_time_prior: Uniform | None
    phase_sign: int = 1

    def __post_init__(self) -> None:
        self.payload_size = VALUES_PER_DETECTOR * len(self.transient.interferometers)
        self._call_bilby = BilbyCall(self.transient, use_ratio=True)

    def evaluate_point(self, parameters: dict[str, float], _seed: int = 0) -> tuple[float, np.ndarray]:
        """Return ln L at the physical `parameters`, without the ratio of the time priors, and the payload."""
        log_likelihood = self._call_bilby(parameters)
        return log_likelihood, self.transient.get_last_products().to_payload()

    def __call__(self, points: np.ndarray, seeds: np.ndarray) -> Values:
        parameters = self.prior_transform.to_physical(points)
        values = call_each(self.evaluate_point, split_rows(parameters), seeds, self.payload_size)
        if self.geocent_time_prior is None:
            return values
        geocent_times = self.frame.add_sky_parameters(parameters)["geocent_time"]
        is_in_prior = self.geocent_time_prior.is_in_prior_range(geocent_times)
        log_prior_ratio = np.log1p(2 * _EARTH_RADIUS / self.geocent_time_prior.width)
        return values._replace(log_l=values.log_l + np.where(is_in_prior, log_prior_ratio, -np.inf))

    def to_samples(self, points: np.ndarray, values: Values, rng: np.random.Generator) -> Parameters:
        """Implement `CubeLikelihood.to_samples`. The marginalized distance and phase are drawn with `rng`."""
        samples = self.frame.add_sky_parameters(self.prior_transform.to_physical(points))
        products = DetectorProducts.from_payload(values.payload)
        if self.transient.prior_table is not None:
            fixed_distances = samples["luminosity_distance"]
            phases, distances = draw_phases_and_distances(
                self.transient.prior_table,
                overlaps=products.overlaps.sum(axis=0) * fixed_distances,
                norms=products.norms.sum(axis=0) * fixed_distances**2,
                seed=int(rng.integers(2**32)),
            )
            products = DetectorProducts(
                overlaps=products.overlaps * np.exp(2j * phases) * fixed_distances / distances,
                norms=products.norms * (fixed_distances / distances) ** 2,
            )
            if self.transient.distance_marginalization:
                samples["luminosity_distance"] = distances
            if self.transient.phase_marginalization:
                samples["phase"] = self.phase_sign * phases % (2 * np.pi)
        return samples | products.to_columns([detector.name for detector in self.transient.interferometers])


def _build_prior_table(priors: PriorDict, *, marginalize_phase: bool) -> np.ndarray | None:
    """Return a prior table for distance and, optionally, phase; or None if the distance is not separable."""
    placeholders = dict.fromkeys(["ra", "dec", "psi", "cos_theta_jn", "geocent_time"], 0.0)
    if not marginalize_phase:
        placeholders["phase"] = 0.0
    try:
        PriorTransform(priors, excluded_names=("luminosity_distance",))  # raises if a constraint needs the distance
        return ExtrinsicPriors(PriorDict(dict(priors) | placeholders)).table
    except InputError, NotSeparableError:
        return None


def _measure_phase_sign(likelihood: _GenericLikelihood) -> tuple[int, int]:
    """Return the waveform's phase sign, or 1 if it fails at every test point, and the likelihood calls made."""

    def compute_overlaps(point: dict[str, float]) -> np.ndarray:
        _, payload = likelihood.evaluate_point(point)
        return DetectorProducts.from_payload(payload).overlaps

    def compute_sign(point: dict[str, float]) -> int:
        unrotated = compute_overlaps(point | {"phase": 0.0})
        rotated = compute_overlaps(point | {"phase": _TEST_PHASE})
        return int(np.sign((rotated / unrotated).imag.sum()))

    points = split_rows(likelihood.prior_transform.get_test_samples(_MAX_TEST_POINT_COUNT))
    for failure_count, point in enumerate(points):
        sign = try_evaluate(compute_sign, point)
        if sign is not None:
            return sign, failure_count + 2
    return 1, len(points)


def build_generic_target(likelihood: GravitationalWaveTransient, priors: PriorDict, reason: str) -> Target:
    """Build the black-box target of a case.

    It changes the reference frame and marginalizes over distance and phase as Negri and Samajdar (2025) do, but each
    only if that leaves the posterior and the evidence unchanged.

    Parameters
    ----------
    likelihood : GravitationalWaveTransient
        With nothing marginalized.
    priors : PriorDict
    reason : str
        Why no marginalized path is used.

    Returns
    -------
    Target
    """
    detectors = likelihood.interferometers
    sampled_priors = copy_priors(priors)
    reference_frame = likelihood.reference_frame
    if len(detectors) > 1 and has_isotropic_prior(priors, "dec", "ra"):
        reference_frame = detectors
        del sampled_priors["ra"], sampled_priors["dec"]
        sampled_priors.update(zenith=Sine(name="zenith"), azimuth=Uniform(0, 2 * np.pi, "azimuth", boundary="periodic"))
    time_reference = likelihood.time_reference
    geocent_time_prior = None
    if type(priors.get("geocent_time")) is Uniform and priors["geocent_time"].width > _MIN_TIME_PRIOR_WIDTH:
        time_reference = detectors[0].name
        geocent_time_prior = sampled_priors.pop("geocent_time")
        sampled_priors[f"{time_reference}_time"] = Uniform(
            geocent_time_prior.minimum - _EARTH_RADIUS, geocent_time_prior.maximum + _EARTH_RADIUS
        )

    marginalize_phase = False
    call_count = 0
    if has_uniform_angle_prior(priors, "phase"):
        marginalize_phase, call_count = check_phase_marginalization(likelihood, priors)
    prior_table = _build_prior_table(priors, marginalize_phase=marginalize_phase)
    transient = _RecordingTransient(
        detectors,
        likelihood.waveform_generator,
        prior_table=prior_table,
        priors=sampled_priors,  # bilby fixes the marginalized parameters in place
        phase_marginalization=prior_table is not None and marginalize_phase,
        distance_marginalization=prior_table is not None and not priors["luminosity_distance"].is_fixed,
        reference_frame=reference_frame,
        time_reference=time_reference,
    )
    generic_likelihood = _GenericLikelihood(
        transient=transient,
        prior_transform=PriorTransform(sampled_priors),
        frame=ReferenceFrame.from_likelihood(transient, sampled_priors),
        geocent_time_prior=geocent_time_prior,
    )
    if transient.phase_marginalization:
        generic_likelihood.phase_sign, sign_call_count = _measure_phase_sign(generic_likelihood)
        call_count += sign_call_count
    probe_call_count, reference_log_likelihoods = probe_likelihood(generic_likelihood)
    return Target(
        likelihood=generic_likelihood,
        priors=priors,
        path="black-box",
        reason=f"{reason}; the network learns {', '.join(generic_likelihood.prior_transform.names)}",
        setup_call_count=call_count + probe_call_count,
        use_ratio=True,
        log_noise_evidence=likelihood.noise_log_likelihood(),
        is_noisy=reference_log_likelihoods is None,
    )
