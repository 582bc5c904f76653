"""Runs off the main line, and cells without a number."""

from tests.support.documents import sha
from tests.support.histories import measured


def proposed(index, parent, factor=1.0, *, base=None, number=7, branch="topic", **fields):
    """A pull request's run. With no `base`, only ancestry tells where it left main."""
    request = {"number": number} | ({} if base is None else {"base": sha(base)})
    on = {"branch": branch, "parents": [] if parent is None else [sha(parent)]}
    return measured(index, factor, on=on, purpose="pull_request", pull_request=request, **fields)


def ending_in(status, message="illegal memory access"):
    """An `edit` that takes a result's number away."""
    return lambda one: (
        {key: one[key] for key in ("benchmark", "params", "provider")}
        | {
            "status": status,
            "message": message,
        }
    )


def left_out(_result):
    """An `edit` that drops a result."""
