"""Decides which cells a run measures: loads the suites, and applies the filter."""
