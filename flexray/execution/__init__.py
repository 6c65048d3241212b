"""Evaluate likelihoods in this process or on Ray, journal their values, and report progress and costs."""
