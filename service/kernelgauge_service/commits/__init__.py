"""Commits, with a verdict on each GPU."""
