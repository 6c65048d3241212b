"""The model of a compact binary in ground-based detectors, for a bilby likelihood."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from bilby.core.prior import Constraint, PriorDict
from bilby.gw import GravitationalWaveTransient, WaveformGenerator

from flexray.config.options import Options
from flexray.errors import InputError
from flexray.ground.coordinates import build_binary_features, build_phase_coordinates
from flexray.ground.likelihood.bilby_likelihood import check_phase_marginalization, remove_marginalization
from flexray.ground.likelihood.comparison import compare_on_posterior
from flexray.ground.likelihood.selection import MarginalizedTarget, select_target
from flexray.ground.start_points import convert_binary_samples
from flexray.ground.traces import compute_whitened_traces
from flexray.ground.waveforms.domain import build_data_file_check, validate_domain
from flexray.ground.waveforms.sources import replace_arguments
from flexray.models.black_box import build_bilby_target
from flexray.models.cosmology import (
    DEFAULT_COSMOLOGY,
    CosmologicalConversion,
    bind_cosmology,
    get_prior_cosmology,
    requires_cosmology,
)
from flexray.models.generic import GenericModel
from flexray.models.model import Trace, ValidationResult
from flexray.models.priors.transform import Parameters, PriorTransform
from flexray.results.prior_edges import get_prior_edge_notes
from flexray.sampler.problem import Space
from flexray.storage.digest import compute_digest

__all__ = ["VALIDATION_DRAW_COUNT", "TransientModel", "build_transient_model"]

VALIDATION_DRAW_COUNT = 1024  # prior draws that stand for the prior's range in the input checks
_DIGEST_REDSHIFTS = (0.1, 1.0, 10.0)  # the distances at these redshifts identify a cosmology in stored manifests


def _bind_generator_cosmology(likelihood: GravitationalWaveTransient, priors: PriorDict) -> GravitationalWaveTransient:
    """Return a copy whose waveforms use the prior's cosmology in every process, if they depend on a cosmology."""
    if not requires_cosmology(name for name, prior in priors.items() if not isinstance(prior, Constraint)):
        return likelihood
    generator = replace_arguments(likelihood.waveform_generator, {})
    generator.parameter_conversion = bind_cosmology(generator.parameter_conversion, priors)
    bound_likelihood = copy.copy(likelihood)
    bound_likelihood.waveform_generator = generator
    return bound_likelihood


def _describe_cosmology(generator: WaveformGenerator, priors: PriorDict) -> dict[str, str]:
    """Return the manifest entry for the cosmology.

    There is none for the default cosmology, or for one that affects only a distance prior, which has its own digest.
    """
    conversion = generator.parameter_conversion
    if not isinstance(conversion, CosmologicalConversion) or conversion.table.is_equivalent(DEFAULT_COSMOLOGY):
        return {}
    if get_prior_cosmology(priors) and not requires_cosmology(priors.keys() - priors.constraint_keys):
        return {}
    distances = conversion.table.convert(list(_DIGEST_REDSHIFTS), "redshift", "luminosity_distance")
    return {"cosmology": " ".join(f"{distance:.7g}" for distance in distances)}


def _compute_waveform_digest(generator: WaveformGenerator) -> str:
    """Return a digest of the source model's name, and of those arguments that have a reproducible representation."""
    source_model = generator.frequency_domain_source_model or generator.time_domain_source_model
    arguments = {
        name: np.asarray(value).tolist() if isinstance(value, np.ndarray | np.number) else value
        for name, value in sorted(generator.waveform_arguments.items())
        if isinstance(value, str | int | float | list | tuple | np.ndarray | np.number)
    }
    return compute_digest(getattr(source_model, "__name__", ""), arguments)


@dataclass(frozen=True)
class TransientModel(GenericModel):
    """A `Model` for bilby's `GravitationalWaveTransient`. `flexray.models.model` specifies the methods.

    Attributes
    ----------
    target : Target
    transient : GravitationalWaveTransient
        The likelihood from which `target` was built.
    """

    transient: GravitationalWaveTransient

    def build_space(self) -> Space:
        """Return the unit cube's description, with the binary's survey size, coordinates and network features."""
        prior_transform = self.target.likelihood.prior_transform
        survey_size = self.target.survey_size if isinstance(self.target, MarginalizedTarget) else None
        return replace(
            prior_transform.build_space(survey_size),
            coordinate_map=build_phase_coordinates(prior_transform),
            feature_map=build_binary_features(prior_transform),
        )

    def convert_posterior(self, samples: Parameters, rng: np.random.Generator) -> np.ndarray | None:
        """Return the points of `convert_binary_samples` for `samples` and `rng`."""
        return convert_binary_samples(samples, self.target.likelihood.prior_transform, rng)

    def get_node_check(self) -> Callable[[], None]:
        """Return a check that a node has the waveform model's data file."""
        return build_data_file_check(self.transient.waveform_generator)

    def compute_input_digests(self) -> dict[str, str]:
        """Return digests of each detector's band, strain and noise curve, of the waveform, and of the cosmology."""
        digests = {}
        for detector in self.transient.interferometers:
            is_in_band = detector.frequency_mask
            strain = detector.frequency_domain_strain[is_in_band]
            inverse_asd = 1 / detector.amplitude_spectral_density_array[is_in_band]
            digests[f"{detector.name} band"] = compute_digest(is_in_band, float(detector.duration))
            digests[f"{detector.name} strain"] = compute_digest(strain, float(detector.strain_data.start_time))
            digests[f"{detector.name} noise curve"] = compute_digest(inverse_asd)
        generator = self.transient.waveform_generator
        digests["waveform"] = _compute_waveform_digest(generator)
        if isinstance(self.target, MarginalizedTarget) and self.target.is_interpolated:
            digests["interpolation"] = "true"
        return digests | _describe_cosmology(generator, self.target.priors)

    def validate_posterior(self, samples: Parameters) -> ValidationResult:
        """Compare a marginalized likelihood with bilby's on `samples`, and note where they reach a prior's edge."""
        if isinstance(self.target, MarginalizedTarget):
            target = self.target
            result = compare_on_posterior(
                target.reference_likelihood, samples, target.parameter_names, target.is_interpolated
            )
        else:
            result = super().validate_posterior(samples)
        return replace(result, notes=result.notes + get_prior_edge_notes(samples, self.target.priors))

    def compute_traces(self, sample: dict[str, float]) -> list[Trace]:
        """Return each detector's whitened data with the signal of `sample`, or no traces on the black-box path."""
        if isinstance(self.target, MarginalizedTarget):
            return compute_whitened_traces(self.target.reference_likelihood, sample)
        return []  # the sample lacks the parameters that the user's likelihood marginalizes


def build_transient_model(
    likelihood: GravitationalWaveTransient, priors: PriorDict, options: Options, use_ratio: bool | None
) -> TransientModel:
    """Validate a likelihood that the user has built, and choose the path by which to evaluate it.

    Parameters
    ----------
    likelihood : GravitationalWaveTransient
    priors : PriorDict
    options : Options
        They may restrict the paths.
    use_ratio : bool or None
        Whether the black-box path uses the ratio to the noise evidence. None uses it if there is one.

    Returns
    -------
    TransientModel

    Raises
    ------
    InputError
        If the prior is outside the waveform's domain, a data file is missing, or the likelihood marginalizes over
        phase for a waveform that does not allow it.
    """
    likelihood = _bind_generator_cosmology(likelihood, priors)
    _, full_priors = remove_marginalization(likelihood, priors)
    validate_domain(likelihood.waveform_generator, PriorTransform(full_priors).get_test_samples(VALIDATION_DRAW_COUNT))
    check_data_file = build_data_file_check(likelihood.waveform_generator)
    check_data_file()
    build_black_box = partial(build_bilby_target, likelihood, priors, use_ratio)
    target = select_target(likelihood, priors, options, build_black_box)
    if likelihood.phase_marginalization and target.path != "dominant-mode":
        is_valid, call_count = check_phase_marginalization(likelihood, priors)
        target = target.add_setup_calls(call_count)
        if not is_valid:
            raise InputError(
                "The likelihood marginalizes over phase, which is wrong for this waveform: it has higher modes, or "
                "another dependence on phase. Build the likelihood with phase_marginalization=False."
            )
    return TransientModel(target, likelihood)
