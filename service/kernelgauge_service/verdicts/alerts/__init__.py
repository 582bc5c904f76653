"""Reads, explains and triages the alerts that the analysis has stored."""
