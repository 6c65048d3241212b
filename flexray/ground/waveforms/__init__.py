"""Waveform generators and their validation, the basis for marginalization, and multibanding."""
