"""What surrounds a run: the repository's settings, its git checkout and the CI job."""
