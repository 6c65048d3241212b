"""A brute-force extrinsic integral, from bilby's waveform and geometry. It shares no code with the compiled one."""

from dataclasses import replace

import numpy as np
from bilby_cython.geometry import greenwich_mean_sidereal_time
from scipy import special
from scipy.constants import speed_of_light
from scipy.interpolate import CubicSpline, RectBivariateSpline

from flexray.sampler.coordinates import Coordinates
from flexray.sampler.kde import fit_kde, refine_mixture
from flexray.sampler.mixture import Mixture

FFT_SIZE = 2**17
CHAIN_COUNT = 6000
FINAL_BETA = 0.8
BATCH_SIZE = 300_000
TIME_PRIOR_WIDTH = 0.2  # seconds, at the geocenter
DETECTOR_TIME_WIDTH = 0.25  # seconds; covers that prior for every sky position


class ReferenceIntegrand:
    """The dominant-mode likelihood, from a full-length FFT, with phase and distance marginalized on a grid."""

    def __init__(self, bilby_likelihood, priors, intrinsic_parameters):
        self.detectors = bilby_likelihood.interferometers
        trigger_time = priors["geocent_time"].rescale(0.5)
        self.sidereal_time = greenwich_mean_sidereal_time(trigger_time)
        face_on = intrinsic_parameters | {"theta_jn": 0.0, "phase": 0.0, "luminosity_distance": 1.0}
        waveform = bilby_likelihood.waveform_generator.frequency_domain_strain(face_on)["plus"]
        self.overlap_splines = []
        self.norms = []
        for detector in self.detectors:
            weights = 4 / detector.duration * detector.frequency_mask / detector.power_spectral_density_array
            overlaps = np.fft.fft(detector.frequency_domain_strain.conj() * waveform * weights, FFT_SIZE)
            times = np.arange(FFT_SIZE) * detector.duration / FFT_SIZE + (detector.start_time - trigger_time)
            is_near_trigger = abs(times) < 0.15
            self.overlap_splines.append(CubicSpline(times[is_near_trigger], overlaps[is_near_trigger]))
            self.norms.append((abs(waveform) ** 2 * weights).sum())
        self.log_marginal = self._tabulate_marginal(priors["luminosity_distance"])

    def _tabulate_marginal(self, distance_prior):
        """Return a spline of the marginal ln L - SNR^2 / 2, in the matched-filter SNR and ln(optimal SNR at 1 Mpc)."""
        distances = np.geomspace(distance_prior.minimum, distance_prior.maximum, 1500)
        masses = distance_prior.prob(distances) * np.gradient(distances)
        masses[[0, -1]] /= 2
        max_squared_snrs = [
            abs(spline.c[-1]).max() ** 2 / norm for spline, norm in zip(self.overlap_splines, self.norms, strict=True)
        ]
        matched_snrs = np.linspace(0, np.sqrt(sum(max_squared_snrs)) + 1, 120)
        snrs_at_1_mpc = np.sqrt(sum(self.norms)) * np.geomspace(1e-3, 1, 90)
        optimal_snrs = snrs_at_1_mpc[:, None] / distances
        table = [
            special.logsumexp(-((optimal_snrs - snr) ** 2) / 2, b=masses * special.i0e(snr * optimal_snrs), axis=1)
            for snr in matched_snrs
        ]
        return RectBivariateSpline(matched_snrs, np.log(snrs_at_1_mpc), table)

    def __call__(self, points):
        """Return ln(L × prior) on the unit cube of (first detector's time, ra, sin(dec), psi, cos(inclination)).

        The Earth's rotation within the time prior is ignored, which leaves an isotropic prior unchanged.
        """
        longitude = 2 * np.pi * points[:, 1] - self.sidereal_time
        sin_dec = 2 * points[:, 2] - 1
        cos_dec = np.sqrt(1 - sin_dec**2)
        psi = np.pi / 2 * points[:, 3]
        cos_inclination = 2 * points[:, 4] - 1
        direction = np.array([cos_dec * np.cos(longitude), cos_dec * np.sin(longitude), sin_dec])
        time = DETECTOR_TIME_WIDTH * (points[:, 0] - 0.5) + self.detectors[0].vertex / speed_of_light @ direction

        east = np.array([-np.sin(longitude), np.cos(longitude), np.zeros(len(points))])
        north = np.cross(direction, east, axis=0)
        x_axis = -np.cos(psi) * east + np.sin(psi) * north
        y_axis = np.sin(psi) * east + np.cos(psi) * north
        overlap = 0
        norm = 0
        for detector, spline, detector_norm in zip(self.detectors, self.overlap_splines, self.norms, strict=True):
            x_response = detector.detector_tensor @ x_axis
            y_response = detector.detector_tensor @ y_axis
            f_plus = (x_axis * x_response - y_axis * y_response).sum(axis=0)
            f_cross = 2 * (x_axis * y_response).sum(axis=0)
            amplitude = f_plus * (1 + cos_inclination**2) / 2 - 1j * f_cross * cos_inclination
            overlap += amplitude * spline(time - detector.vertex @ direction / speed_of_light)
            norm += abs(amplitude) ** 2 * detector_norm
        snr = abs(overlap) / np.sqrt(norm)
        log_likelihood = snr**2 / 2 + self.log_marginal.ev(snr, np.log(norm) / 2)
        log_prior = np.log(DETECTOR_TIME_WIDTH / TIME_PRIOR_WIDTH)
        return np.where(abs(time) < TIME_PRIOR_WIDTH / 2, log_likelihood + log_prior, -1e9)


def draw_tempered_samples(integrand, rng):
    """Sample the integrand to the power FINAL_BETA, by sequential Monte Carlo with differential-evolution moves."""
    points = rng.random((200_000, 5))
    values = integrand(points)
    beta = 0.0
    while beta < FINAL_BETA:
        steps = np.geomspace(FINAL_BETA - beta, 1e-5, 30)
        ess = np.array([1 / (special.softmax(step * values) ** 2).sum() for step in steps])
        step = steps[np.argmax(ess > 2500)]
        indices = rng.choice(len(values), CHAIN_COUNT, p=special.softmax(step * values))
        beta = beta + step + 1e-12
        points = points[indices]
        values = values[indices]
        for _ in range(12):
            proposals = (points + (rng.permutation(points) - rng.permutation(points)) * 10 ** rng.uniform(-2, 0)) % 1
            proposal_values = integrand(proposals)
            is_accepted = np.log(rng.random(len(values))) < beta * (proposal_values - values)
            points[is_accepted] = proposals[is_accepted]
            values[is_accepted] = proposal_values[is_accepted]
    return points


def draw_in_unit_cube(mixture, count, rng):
    """Return those of `count` draws from `mixture` that lie in the unit cube."""
    draws, _ = mixture.draw(count, rng)
    return draws[((draws > 0) & (draws < 1)).all(axis=1)]


def build_proposal(integrand, rng):
    """Fit a mixture to tempered samples, and add components where a pilot run finds the largest weights."""
    points = draw_tempered_samples(integrand, rng)
    log_weights = np.zeros(CHAIN_COUNT)
    periodic = np.zeros(5, bool)
    kde = fit_kde(points, log_weights, periodic, Coordinates.build_identity(5), 100, rng)
    fitted = refine_mixture(kde, points, log_weights, 12, rng)
    widened = replace(kde, factors=2 * kde.factors)

    # Weak modes lie all over the sky, at nearly one arrival time.
    time_sigma = np.subtract(*np.percentile(points[:, 0], [90, 10])) / 2
    all_sky_mean = np.array([np.median(points[:, 0]), 0.5, 0.5, 0.5, 0.5])
    all_sky_factor = np.diag([time_sigma, 0.35, 0.4, 0.35, 0.5])
    all_sky = Mixture(np.ones(1), all_sky_mean[None], all_sky_factor[None], periodic, kde.coordinates)
    pilot = Mixture.blend((0.2, fitted), (0.05, kde), (0.05, widened), (0.6, all_sky))

    outlier_count = 60
    draws = draw_in_unit_cube(pilot, 2 * BATCH_SIZE, rng)
    outliers = draws[np.argsort(pilot.compute_log_density(draws) - integrand(draws))[:outlier_count]]
    factors = np.tile(np.diag([0.001, 0.015, 0.03, 0.35, 0.25]), (outlier_count, 1, 1))
    around_outliers = Mixture(np.full(outlier_count, 1 / outlier_count), outliers, factors, periodic, kde.coordinates)
    return Mixture.blend((0.7, pilot), (0.3, around_outliers))


def integrate_by_brute_force(integrand, rng):
    """Return the logarithm of the five-dimensional integral, by importance sampling, and its standard error."""
    proposal = build_proposal(integrand, rng)
    batches = []
    while len(batches) < 10:
        draws = draw_in_unit_cube(proposal, BATCH_SIZE, rng)
        batches.append(integrand(draws) - proposal.compute_log_density(draws))
        log_weights = np.concatenate(batches)
        error = np.sqrt((special.softmax(log_weights) ** 2).sum())
        if error < 0.006:
            break
    return special.logsumexp(log_weights) - np.log(len(batches) * BATCH_SIZE), error
