"""Roles, and what each permits."""

from __future__ import annotations

from enum import Enum


class Permission(Enum):
    READ = "read"
    POST_PULL_REQUEST_RUNS = "post runs"
    POST_ANY_RUN = "post runs whose purpose is not pull_request"
    QUEUE_JOBS = "queue jobs"
    LEASE_JOBS = "lease jobs"
    TRIAGE = "triage alerts"
    ADMINISTER = "change settings"


_READER = frozenset({Permission.READ})
_CONTRIBUTOR = _READER | {Permission.POST_PULL_REQUEST_RUNS}
_WRITER = _CONTRIBUTOR | {Permission.POST_ANY_RUN, Permission.QUEUE_JOBS}

PERMISSIONS_OF_ROLE: dict[str, frozenset[Permission]] = {
    "reader": _READER,
    "contributor": _CONTRIBUTOR,
    "writer": _WRITER,
    "agent": frozenset({Permission.LEASE_JOBS}),
    "maintainer": _WRITER | {Permission.TRIAGE},
    "admin": frozenset(Permission),
}
