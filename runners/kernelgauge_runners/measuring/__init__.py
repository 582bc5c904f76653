"""Measures planned cells. `session.measure` does the whole job."""
