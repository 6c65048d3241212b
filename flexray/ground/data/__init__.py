"""Strain and noise of ground-based detectors."""
