"""Keeps the agent's secrets from the processes that it starts."""

from __future__ import annotations

import ctypes
import os
import sys
from pathlib import Path

from kernelgauge.errors import UserError
from kernelgauge.redaction import remember_secret

_PRIVATE_VARIABLES = ("KERNELGAUGE_TOKEN", "KERNELGAUGE_SERVER", "KERNELGAUGE_REPOSITORY", "KERNELGAUGE_DB")
_SHORTEST_TOKEN = 16  # a shorter one is a mistake, and might be a part of PATH
_PR_SET_DUMPABLE, _PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 4, 24, 38
_CAP_SYS_PTRACE = 19
_CAPABILITY_VERSION = 0x20080522


def guard_token(token: str | None) -> None:
    """Keep children from inheriting the token under any name and, on Linux, from reading it out of this process.

    Call this from the main thread, before those that start jobs: each thread has capabilities of its own.
    """
    secret = (token or "").strip()
    is_whole = len(secret) >= _SHORTEST_TOKEN
    remember_secret(secret)
    for name, value in list(os.environ.items()):
        if name in _PRIVATE_VARIABLES or (is_whole and secret in value):
            del os.environ[name]
    if sys.platform == "linux":
        if is_whole:
            _erase_from_proc(os.fsencode(secret))
        libc = ctypes.CDLL(None, use_errno=True)
        _give_up_tracing(libc)
        libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)


def _erase_from_proc(secret: bytes) -> None:
    """Overwrite the secret in this process's first arguments and variables, which /proc shows to others."""
    fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    for start, end in (map(int, fields[45:47]), map(int, fields[47:49])):
        erased = ctypes.string_at(start, end - start).replace(secret, b"x" * len(secret))
        ctypes.memmove(start, erased, len(erased))


def _give_up_tracing(libc: ctypes.CDLL) -> None:
    """Drop CAP_SYS_PTRACE, with which a job could read our memory. Root regains it at exec unless barred."""
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    libc.capget(header, sets)
    if not sets[1] & 1 << _CAP_SYS_PTRACE:  # the sets are the effective, the permitted and the inheritable
        return
    for index in range(3):
        sets[index] &= ~(1 << _CAP_SYS_PTRACE)
    # The first way to bar it needs CAP_SETPCAP. The second also disarms setuid programs, so it is the last resort.
    is_barred = os.geteuid() != 0 or libc.prctl(_PR_CAPBSET_DROP, _CAP_SYS_PTRACE, 0, 0, 0) == 0
    if libc.capset(header, sets) or (not is_barred and libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)):
        cause = os.strerror(ctypes.get_errno())
        raise UserError(f"Cannot give up CAP_SYS_PTRACE, with which a job could read the token: {cause}.")
