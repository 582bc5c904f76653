"""What surrounds a run: the repository's settings, its git checkout, the CI job and its shard."""
