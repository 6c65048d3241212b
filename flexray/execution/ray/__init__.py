"""Evaluate likelihoods and serve the surrogate on Ray actors."""
