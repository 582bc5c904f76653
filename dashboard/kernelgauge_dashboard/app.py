"""Adds the dashboard to the service."""

from __future__ import annotations

from fastapi import FastAPI


def mount_dashboard(app: FastAPI) -> None:
    """Add the pages and their static files."""
