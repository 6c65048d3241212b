"""Massive black-hole binaries in a space detector, after Du et al. (2024, arXiv:2308.05510). See docs/taiji.md.

Each of these imports only from those before it: `detector`, `config`, `priors`, `data`, `inference`, then
`flow` and `digests`, and then `model` and `alert`.

In array shapes, `bins` is the 2,877 frequencies of one day, and `nodes` the subset on which the likelihood is
heterodyned.
"""
