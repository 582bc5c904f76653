"""Confirms and bisects alerts by measuring again. Whoever changes one holds its project's lock."""
