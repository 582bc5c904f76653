"""Keeps the agent's secrets from the processes that it starts, and out of what it reports."""

from __future__ import annotations

import ctypes
import os
import re
import sys

_PRIVATE_VARIABLES = ("KERNELGAUGE_TOKEN", "KERNELGAUGE_SERVER", "KERNELGAUGE_REPOSITORY", "KERNELGAUGE_DB")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")
_SHORTEST_TOKEN = 16  # a shorter one is a mistake, and might be a part of PATH
_PR_SET_DUMPABLE = 4


def module_command(module: str) -> list[str]:
    """Like `python -m`, but without the working directory on the path, where a checkout could hide a package."""
    start = (
        f"import runpy, sys; sys.path[:] = filter(None, sys.path); runpy.run_module({module!r}, run_name='__main__')"
    )
    return [sys.executable, "-c", start]


def guard_token(token: str | None) -> None:
    """No child inherits it, under any name. On Linux, only root can read it out of this process either."""
    secret = (token or "").strip()
    for name, value in list(os.environ.items()):
        if name in _PRIVATE_VARIABLES or (len(secret) >= _SHORTEST_TOKEN and secret in value):
            del os.environ[name]
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)


def without_credentials(text: str) -> str:
    """Of any URL in it."""
    return _CREDENTIALS.sub("", text)
