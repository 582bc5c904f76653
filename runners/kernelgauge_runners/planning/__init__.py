"""Decides which cells a run measures: loads the suites, then applies the filter and takes the shard."""
