"""Compact binaries in ground-based detectors (LIGO, Virgo, KAGRA): data, waveforms, likelihoods and models."""
