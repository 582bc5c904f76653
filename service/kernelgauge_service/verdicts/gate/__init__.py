"""The CI gate: its verdict on a commit, and the slowdowns that maintainers accept."""
