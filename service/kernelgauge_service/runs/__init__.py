"""Stored runs and their results."""
