"""Likelihoods of a compact binary, marginalized over its extrinsic parameters.

`selection` chooses between `marginalized`, which integrates over all of them with the kernels in `extrinsic`, and a
black box. For a case file the black box is `generic`, which integrates over distance and phase only.
"""
