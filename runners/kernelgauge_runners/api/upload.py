"""Uploads files of run documents, or the runs that wait in the spool."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kernelgauge.client import server_address
from kernelgauge.errors import UserError
from kernelgauge.text import counted
from kernelgauge_runners.api import MultipleErrors, Note, ignore
from kernelgauge_runners.context.git import repository_name
from kernelgauge_runners.context.run_context import local_repository_name
from kernelgauge_runners.context.settings import Settings, load_settings
from kernelgauge_runners.delivery.destination import Access, require_destination
from kernelgauge_runners.delivery.files import read_documents
from kernelgauge_runners.delivery.spool import SUFFIX, AddressedRun, Spool, read_spooled
from kernelgauge_runners.delivery.upload import Outcome, Uploader, describe_delivered, describe_undelivered


def upload_runs(
    files: Sequence[str | Path] = (),
    *,
    redirect: bool = False,
    server: str | None = None,
    project: str | None = None,
    token: str | None = None,
    spool: str | Path | None = None,
    note: Note = ignore,
) -> list[Outcome]:
    """Upload the runs in `files`, or without any those in the spool, and return what became of each.

    A bad file or a refused run stops no other. MultipleErrors lists them at the end.
    """
    access = Access.of(server, project, token)
    if redirect and (files or not access.server):
        raise UserError("--redirect sends the spool to another server, so it needs --server and takes no file.")
    settings = load_settings()
    found = Spool.at(spool, settings.spool)
    if files:
        return _upload_files(list(map(str, files)), found, access, settings, note)
    return _upload_spool(found, access, redirect, note)


def _upload_files(names: Sequence[str], spool: Spool, access: Access, settings: Settings, note: Note) -> list[Outcome]:
    """Nothing is spooled, because the files are on disk already."""
    uploader = Uploader(spool, access)
    outcomes, problems = [], []
    for name in dict.fromkeys(names):
        try:
            runs = _read_runs(name, access, settings)
        except UserError as error:
            problems.append(str(error))
            continue
        for run in runs:
            outcomes.append(uploader.send(run, Path(name) if spool.holds(Path(name)) else None))
            if not outcomes[-1].delivered:
                problems.append(f"{name} was not stored: {outcomes[-1].reason}")
    for line in describe_delivered(outcomes):
        note(line)
    if problems:
        raise MultipleErrors(problems)
    return outcomes


def _upload_spool(spool: Spool, access: Access, redirect: bool, note: Note) -> list[Outcome]:
    """Each run goes where it was bound. If a server is named, runs bound for others stay unless redirected."""
    named = server_address(access.server) if access.server else None

    def address(run: AddressedRun) -> AddressedRun | None:
        if named and redirect:
            return replace(run, server=named, project=access.project or run.project)
        return run if named in (None, run.server) else None

    outcomes = list(Uploader(spool, access).send_pending(address))
    for line in describe_delivered(outcomes):
        note(line)
    elsewhere = Counter(outcome.run.server for outcome in outcomes if outcome.state == "elsewhere" and outcome.run)
    for server, count in elsewhere.items():
        note(f"Left {counted(count, 'run')} bound for {server}: name that server, or pass --redirect.")
    if not outcomes:
        note(f"No run waits in {spool.folder}.")
    if (refused := spool.refused()) and not any(outcome.state == "refused" for outcome in outcomes):
        note(f"{refused[0].parent} has {counted(len(refused), 'refused run')}; name a file to send it again.")
    if problems := list(describe_undelivered(outcomes)):
        raise MultipleErrors(problems)
    return outcomes


def _read_runs(name: str, access: Access, settings: Settings) -> list[AddressedRun]:
    if name.endswith(SUFFIX):
        try:
            run = read_spooled(Path(name))
        except OSError as error:
            raise UserError(f"Cannot read {name}: {error.strerror}.") from error
        server = server_address(access.server) if access.server else run.server
        return [replace(run, server=server, project=access.project or run.project)]
    runs = []
    for document, content in read_documents(name):
        # The host that uploads is often not in the repository that was measured.
        default = repository_name(document.commit.repository_url or "") or local_repository_name()
        destination = require_destination(access, settings, default)
        runs.append(AddressedRun(destination.server, destination.project, content))
    return runs
