"""From the flags of `kernelgauge agent` to what an agent is started with. Mistakes show now, and not in a job."""

from __future__ import annotations

import math
import os
import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kernelgauge import limits
from kernelgauge.errors import UserError
from kernelgauge.redaction import remember_secrets_in
from kernelgauge_kernels import SUITES
from kernelgauge_runners.agent.cards import find_cards
from kernelgauge_runners.agent.loop import AgentOptions
from kernelgauge_runners.agent.mirror import Mirror, full_refs
from kernelgauge_runners.agent.setup import Setup
from kernelgauge_runners.cache import default_cache
from kernelgauge_runners.context.git import GitError, Repository, repository_name
from kernelgauge_runners.context.settings import load_settings


def make_shift(name: str | None, once: bool, max_time: float | None, job_timeout: float) -> AgentOptions:
    for flag, seconds in (("--max-time", max_time), ("--job-timeout", job_timeout)):
        if seconds is not None and not seconds > 0:
            raise UserError(f"{flag} must be a number of seconds above zero, not {seconds:g}.")
    if name is not None and not (name.strip() and name.isprintable() and len(name) <= limits.NAME_LENGTH):
        raise UserError(f"--name needs 1 to {limits.NAME_LENGTH} printable characters.")
    return AgentOptions(name or socket.gethostname(), once, max_time or math.inf, job_timeout)


def choose_repository(named: str | None) -> str:
    """A path is made absolute, since git runs elsewhere."""
    if named:
        return os.path.abspath(named) if os.path.exists(named) else named  # noqa: PTH100, PTH110 - Path raises on a long URL
    try:
        clone = Repository.containing(Path.cwd())
    except GitError as error:
        raise UserError(f"Pass --repository, because {error}") from None
    origin = clone.run("config", "--default", ".", "--get", "remote.origin.url")
    return os.path.normpath(clone.root / origin) if os.path.exists(clone.root / origin) else origin  # noqa: PTH110


def choose_project(project: str | None, repository: str | None) -> str | None:
    """None leaves it to the clone that the agent was started in."""
    if project or not repository or load_settings().project:
        return project
    return repository_name(choose_repository(repository))


def make_setup(url: str, refs: Sequence[str], folder: Path, settings: Path | None, device: str | None) -> Setup:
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
