"""The likelihood of one waveform, marginalized over the extrinsic parameters by importance sampling.

The estimate is the mean of L × prior / proposal over randomly shifted Sobol points. It is unbiased in L. Each point is
a complete set of extrinsic parameters, so one point chosen by weight is a posterior sample.

`matched_filter` computes the overlap with the data against arrival time. `integral` then runs these stages, each of
which draws conditionally on the earlier ones and multiplies the points' `weights` by its own prior / proposal:

1. `sky`: sky position and time, from the detectors' arrival times (`arrivals`, `sky_proposal`).
2. For a dominant-mode waveform, `screening` resamples the sky positions and `orientation` draws inclination and
   polarization angle. For a pair of h+ and h×, `polarization` draws the polarization angle.
3. `amplitude`: phase (dominant mode only) and distance.

For a mode basis, `mode_integral` adds a stage after the first. It draws inclination and phase (`orientation_grid`),
which turn the modes into h+ and h× (`mode_series`).

Notation
--------
overlap
    (d|h) = 4 df sum(conj(d) h / PSD). It is complex; ln L = Re(d|h) - (h|h) / 2 is the ratio to the noise evidence.
norm
    (h|h), the squared optimal SNR. Both are for a source at 1 Mpc until a distance is drawn.
uniform
    A variate in (0, 1). One variate can both select a mixture component and, once rescaled, draw from it.
defensive fraction
    The mixture weight of a broad component, usually the prior, that bounds the importance weights.

A proposal's tuning constants change the variance of the estimate, but not its expectation.
"""
