"""Agents: which there are, and the routes through which they get their work."""
