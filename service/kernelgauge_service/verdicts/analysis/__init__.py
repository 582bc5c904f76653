"""Judges runs after they arrive."""
