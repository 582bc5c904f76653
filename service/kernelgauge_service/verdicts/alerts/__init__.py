"""Alerts: how they are stored, read and triaged."""
