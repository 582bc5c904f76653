"""Finds the changes in a range of old commits."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby

from kernelgauge.client import Client, ServerError
from kernelgauge.detection.window import DEFAULT_MIN_EFFECT
from kernelgauge.errors import UserError
from kernelgauge.text import short_sha
from kernelgauge_runners.ab.checkouts import CheckoutCache
from kernelgauge_runners.ab.compare import find_commit
from kernelgauge_runners.ab.old_commit import BenchmarkFiles
from kernelgauge_runners.ab.workload import Workload
from kernelgauge_runners.ab.worktrees import snapshot
from kernelgauge_runners.api import Note, PartialResultError, ignore
from kernelgauge_runners.api.ab import AbOptions, prepare
from kernelgauge_runners.backfill.commits import find_line
from kernelgauge_runners.backfill.journal import Journal
from kernelgauge_runners.backfill.measurers import Agents, Here, Measurer
from kernelgauge_runners.backfill.outcome import Outcome, conclude
from kernelgauge_runners.backfill.search import Search
from kernelgauge_runners.backfill.server import Server
from kernelgauge_runners.backfill.session import Limits, Session
from kernelgauge_runners.context.run_context import check_name, local_repository_name
from kernelgauge_runners.context.settings import WHAT_TO_CONFIGURE, Settings, load_settings
from kernelgauge_runners.delivery.destination import Access, find_destination, require_destination
from kernelgauge_runners.planning.paths import from_root


def backfill_commits(
    revisions: str = "HEAD~200..HEAD",
    options: AbOptions | None = None,
    *,
    gpus: Sequence[str] = (),
    every: int | None = None,
    max_commits: int | None = None,
    max_time: float | None = None,
    branch: str | None = None,
    server: str | None = None,
    project: str | None = None,
    token: str | None = None,
    note: Note = ignore,
) -> list[Outcome]:
    """Measure few of the commits in `OLD..NEW` with today's benchmarks, and bisect each change.

    They are measured here, or by the agents of each of `gpus`. Calling it again goes on where it stopped. If it was
    interrupted, or runs were not delivered, PartialResultError has the outcomes.
    """
    options, settings, access = options or AbOptions(), load_settings(), Access.of(server, project, token)
    limits = _limits(every, max_commits, max_time)
    check_name("--branch", branch)
    destination = (require_destination if gpus else find_destination)(access, settings, local_repository_name())
    outcomes: list[Outcome] = []
    with ExitStack() as stack:
        checkouts, workload, _ = stack.enter_context(prepare(options, note))
        line = find_line(checkouts.repository, revisions, branch, note)
        client = stack.enter_context(destination.client()) if destination else None
        if client and gpus:
            measurers: list[Measurer] = list(_agents(client, gpus, checkouts, options))
        else:
            measurers = [_here(checkouts, workload, options, settings)]
        try:
            remote = Server(client, note) if client else None
            for measurer in measurers:
                search = _search(len(line.shas) - 1, every, remote, settings)
                journal = Journal(checkouts.cache / "backfills" / measurer.key)
                session = Session(line, search, measurer, journal, remote, note)
                outcomes.append(conclude(session, session.run(limits, checkouts.stop)))
                if checkouts.stop.asked:
                    break
        except ServerError as error:
            raise UserError(access.explain(error, client.server if client else "")) from None
    if remote and remote.problem:
        raise PartialResultError(f"{remote.problem} The runs are kept, and the same command sends them.", outcomes)
    if outcomes[-1].ending == "interrupted":
        raise PartialResultError("The backfill was interrupted; the same command goes on from here.", outcomes)
    return outcomes


def _limits(every: int | None, max_commits: int | None, max_time: float | None) -> Limits:
    for flag, number in (("--every", every), ("--max-commits", max_commits), ("--max-time", max_time)):
        if number is not None and not number > 0:
            raise UserError(f"{flag} must be above zero, not {number:g}.")
    return Limits(max_commits or math.inf, time.monotonic() + (max_time or math.inf))


def _search(last: int, every: int | None, server: Server | None, settings: Settings) -> Search:
    """The project's own rules say which changes are worth a bisection, since they decide about the alerts."""
    if server is None:
        return Search(last, every, lambda _: settings.min_effect or DEFAULT_MIN_EFFECT)
    return Search(last, every, lambda name: server.min_effect(name) or DEFAULT_MIN_EFFECT, server.is_followed)


def _here(checkouts: CheckoutCache, workload: Workload, options: AbOptions, settings: Settings) -> Here:
    if not (workload.suites or workload.scripts):
        raise UserError(f"There is nothing to measure; run `kernelgauge init`, or {WHAT_TO_CONFIGURE}.")
    workloads = [workload]
    if workload.suites and settings.scripts and not options.suites:
        workloads.append(replace(workload, suites=(), scripts=tuple(settings.scripts)))
    repository = checkouts.repository
    helpers = from_root(settings.benchmark_files, checkouts.recipe.folder)
    files = BenchmarkFiles.find(repository, snapshot(repository, ignore), workloads, helpers)
    if files.contents:
        checkouts.note(f"Each commit is measured with today's {', '.join(_by_folder(files.contents))}.")
    return Here(checkouts, workloads, files)


def _by_folder(names: Iterable[str]) -> Iterator[str]:
    for _, group in groupby(sorted(names), key=lambda name: name.partition("/")[0]):
        first, *more = group
        yield f"{1 + len(more)} files in {os.path.commonpath([first, *more])}/" if more else first


def _agents(client: Client, gpus: Sequence[str], checkouts: CheckoutCache, options: AbOptions) -> Iterator[Agents]:
    if options != AbOptions(quick=options.quick):
        raise UserError("Agents measure what the committed settings name; with --gpu, only --quick can change that.")
    today = find_commit(checkouts.repository, "HEAD")
    checkouts.note(f"The agents take the settings and the benchmarks from {short_sha(today)}, which must be pushed.")
    for gpu in dict.fromkeys(gpus):
        yield Agents(client, gpu, today, options.quick, checkouts.stop, checkouts.note)
