"""Figures, rendered to bytes."""
