"""From a day of data to the likelihood that the sampler evaluates. docs/taiji.md describes the method.

The stages, in order:

1. `search` finds the merger with a template bank, and fits it with an approximate response.
2. `heterodyne` compresses the likelihood to about 120 frequencies.
3. `linearized` expands the signal to first order. `fisher` turns the resulting Gaussian into sampling coordinates.
4. `sky` maps the posterior of the sky position.
5. `fit` iterates stages 2 to 4, and `residual` tests the result. `event` runs all of this for a case.
6. `likelihood` evaluates true waveforms, and marginalizes the extrinsic parameters with `sky` and `amplitudes`.

Throughout, <a|b> is the sum of conj(a) b over the whitened channels and frequencies, and ln L is relative to the
hypothesis of pure noise: ln L = Re <h|d> - <h|h> / 2.
"""
