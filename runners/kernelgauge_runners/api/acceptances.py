"""Accepts a benchmark's slowdown for a pull request. Each function returns all that the pull request then has."""

from __future__ import annotations

from typing import Any

from kernelgauge.client import Client
from kernelgauge.errors import UserError
from kernelgauge_runners.delivery.destination import Access, connect

Acceptance = dict[str, Any]  # as the REST API gives it


def accept_benchmark(
    pull_request: int,
    benchmark: str,
    *,
    up_to: float = 0,
    reason: str | None = None,
    server: str | None = None,
    project: str | None = None,
    token: str | None = None,
) -> list[Acceptance]:
    """Let the benchmark go unjudged, and let its cells be slower by the fraction `up_to`."""
    with connect(Access.of(server, project, token)) as client:
        acceptance = {"pull_request": pull_request, "benchmark": benchmark, "up_to": up_to, "reason": reason}
        client.request("POST", "/acceptances", json=acceptance)
        return _acceptances(client, pull_request)


def withdraw_acceptance(
    pull_request: int,
    benchmark: str,
    *,
    server: str | None = None,
    project: str | None = None,
    token: str | None = None,
) -> list[Acceptance]:
    with connect(Access.of(server, project, token)) as client:
        accepted = _acceptances(client, pull_request)
        if not (found := next((one for one in accepted if one["benchmark"] == benchmark), None)):
            raise UserError(f"Nothing of {benchmark!r} is accepted for pull request {pull_request}.")
        client.request("DELETE", f"/acceptances/{found['id']}")
    return [one for one in accepted if one is not found]


def list_acceptances(
    pull_request: int, *, server: str | None = None, project: str | None = None, token: str | None = None
) -> list[Acceptance]:
    with connect(Access.of(server, project, token)) as client:
        return _acceptances(client, pull_request)


def _acceptances(client: Client, pull_request: int) -> list[Acceptance]:
    return list(client.items("/acceptances", {"pull_request": pull_request}))
