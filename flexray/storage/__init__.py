"""Atomic writes, versioned file formats and their migrations."""
