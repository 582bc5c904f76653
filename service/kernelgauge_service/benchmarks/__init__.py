"""Benchmarks: their matrices, their values at a commit, and their names."""
