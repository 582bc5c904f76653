"""The CI gate: whether a commit may be merged, and the report that says why."""
