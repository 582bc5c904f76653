"""Compares two commits, or two GPUs."""
