"""Runs an agent. Its arguments are checked at the start, so that a mistake does not first show in a job."""

from __future__ import annotations

import math
import os
import socket
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from kernelgauge.errors import UserError
from kernelgauge.redaction import remember_secrets_in
from kernelgauge_kernels import SUITES
from kernelgauge_runners.agent.cards import find_cards
from kernelgauge_runners.agent.loop import Agent, AgentOptions
from kernelgauge_runners.agent.mirror import Mirror, full_refs
from kernelgauge_runners.agent.setup import Setup
from kernelgauge_runners.agent.token_guard import guard_token
from kernelgauge_runners.api import Note, ignore
from kernelgauge_runners.cache import default_cache
from kernelgauge_runners.context.git import GitError, Repository, repository_name
from kernelgauge_runners.context.run_context import check_name
from kernelgauge_runners.context.settings import load_settings
from kernelgauge_runners.delivery.destination import Access, connect
from kernelgauge_runners.interruption import catching_signals
from kernelgauge_runners.measuring.options import DeviceKind


def run_agent(
    repository: str | None = None,
    *,
    refs: Sequence[str] = (),
    folder: str | Path = ".",
    settings: str | Path | None = None,
    once: bool = False,
    max_time: float | None = None,
    job_timeout: float = 7200,
    name: str | None = None,
    device: DeviceKind | None = None,
    server: str | None = None,
    project: str | None = None,
    token: str | None = None,
    started: float | None = None,
    note: Note = ignore,
) -> None:
    """Take jobs from a server until a signal comes, `max_time` is over or, with `once`, the queue is empty.

    `max_time` counts from `started`, on the monotonic clock, or else from this call. So that no job can read the token,
    the variables that name it and the server are removed for good, and this process cannot be traced afterwards.
    """
    started = time.monotonic() if started is None else started
    access = Access.of(server, project, token)
    repository = os.environ.get("KERNELGAUGE_REPOSITORY") if repository is None else repository
    guard_token(access.token)
    options = _agent_options(name, once, max_time, job_timeout)
    url = _repository_url(repository)
    if repository and not (access.project or load_settings().project):
        access = replace(access, project=repository_name(url))
    with connect(access) as client:
        setup = _set_up(url, refs, Path(folder), Path(settings) if settings else None, device)
        with catching_signals() as stop:
            Agent(client, setup, options, note).work(stop, started)


def _agent_options(name: str | None, once: bool, max_time: float | None, job_timeout: float) -> AgentOptions:
    for flag, seconds in (("--max-time", max_time), ("--job-timeout", job_timeout)):
        if seconds is not None and not seconds > 0:
            raise UserError(f"{flag} must be a number of seconds above zero, not {seconds:g}.")
    check_name("--name", name)
    return AgentOptions(name or socket.gethostname(), once, max_time or math.inf, job_timeout)


def _repository_url(named: str | None) -> str:
    """What to clone: the named repository, or this clone's origin. A path is made absolute, as git runs elsewhere."""
    if named:
        return os.path.abspath(named) if os.path.exists(named) else named  # noqa: PTH100, PTH110 - Path raises on a long URL
    try:
        clone = Repository.containing(Path.cwd())
    except GitError as error:
        raise UserError(f"Pass --repository, because {error}") from None
    origin = clone.run("config", "--default", ".", "--get", "remote.origin.url")
    return os.path.normpath(clone.root / origin) if os.path.exists(clone.root / origin) else origin  # noqa: PTH110


def _set_up(url: str, refs: Sequence[str], folder: Path, settings: Path | None, device: DeviceKind | None) -> Setup:
    """Fetch the repository and find this host's cards."""
    if folder.is_absolute() or ".." in folder.parts:
        raise UserError(f"--folder is a path inside the repository, from its root, and cannot be {folder}.")
    mirror = Mirror(url, full_refs(refs), default_cache())
    setup = Setup(mirror=mirror, cards=[], built_in=dict(SUITES), folder=folder, settings=settings and _read(settings))
    remember_secrets_in(f"{url} {setup.settings}")
    if settings:
        given, _ = setup.settings_at("")
        if not (given.suites or given.scripts):
            raise UserError(f"{settings} names nothing to measure; give it suites or scripts.")
    with ThreadPoolExecutor() as pool:
        cards = pool.submit(find_cards, device)
        mirror.fetch()
        return setup.model_copy(update={"cards": cards.result()})


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
