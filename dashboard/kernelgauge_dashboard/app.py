"""Adds the dashboard to the service."""

from __future__ import annotations

from fastapi import FastAPI

from kernelgauge_dashboard import assets
from kernelgauge_dashboard.pages import (
    alert,
    alerts,
    benchmarks,
    commit,
    compare,
    home,
    notifications,
    overview,
    runners,
    search,
    series,
)
from kernelgauge_dashboard.refusals import render_refusal


def mount_dashboard(app: FastAPI) -> None:
    """Add the pages and their static files."""
    pages = (home, overview, commit, alerts, alert, notifications, benchmarks, series, compare, runners, search)
    for module in (assets, *pages):
        app.include_router(module.router, include_in_schema=False)
    app.state.render_refusal = render_refusal
