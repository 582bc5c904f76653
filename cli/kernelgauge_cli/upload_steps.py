"""The two ways of `kernelgauge upload`: named files, and the spool."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kernelgauge.client import server_address
from kernelgauge.errors import UserError
from kernelgauge.wording import counted
from kernelgauge_cli.delivery import describe_undelivered, report_delivered
from kernelgauge_cli.terminal import note, printable
from kernelgauge_runners.context.git import repository_name
from kernelgauge_runners.context.run_context import local_repository_name
from kernelgauge_runners.context.settings import Settings
from kernelgauge_runners.delivery.destination import Access, require_destination
from kernelgauge_runners.delivery.files import read_documents
from kernelgauge_runners.delivery.spool import SUFFIX, AddressedRun, Spool, read_spooled
from kernelgauge_runners.delivery.upload import Uploader


def upload_files(names: Sequence[str], spool: Spool, access: Access, project: str | None, settings: Settings) -> None:
    """A bad file is reported and stops no other. The files are their own copy on disk, so nothing is spooled."""
    uploader = Uploader(spool, access)
    outcomes, problems = [], []
    for name in dict.fromkeys(names):
        try:
            runs = _read_runs(name, access, project, settings)
        except UserError as error:
            problems.append(str(error))
            continue
        for run in runs:
            outcomes.append(uploader.send(run, Path(name) if spool.holds(Path(name)) else None))
            if not outcomes[-1].delivered:
                problems.append(f"{name} was not stored: {outcomes[-1].reason}")
    report_delivered(outcomes)
    _fail_with(problems)


def upload_spool(spool: Spool, access: Access, project: str | None, redirect: bool) -> None:
    """Each run goes where it was bound. If a server is named, runs bound for others stay unless redirected."""
    named = server_address(access.server) if access.server else None

    def address(run: AddressedRun) -> AddressedRun | None:
        if named and redirect:
            return replace(run, server=named, project=project or run.project)
        return run if named in (None, run.server) else None

    outcomes = list(Uploader(spool, access).send_pending(address))
    report_delivered(outcomes)
    elsewhere = Counter(outcome.run.server for outcome in outcomes if outcome.state == "elsewhere" and outcome.run)
    for server, count in elsewhere.items():
        note(f"Left {counted(count, 'run')} bound for {server}: name that server, or pass --redirect.")
    if not outcomes:
        note(f"No run waits in {spool.folder}.")
    if (refused := spool.refused()) and not any(outcome.state == "refused" for outcome in outcomes):
        note(f"{refused[0].parent} has {counted(len(refused), 'refused run')}; name a file to send it again.")
    _fail_with(describe_undelivered(outcomes))


def _read_runs(name: str, access: Access, project: str | None, settings: Settings) -> list[AddressedRun]:
    try:
        if name.endswith(SUFFIX):
            run = read_spooled(Path(name))
            server = server_address(access.server) if access.server else run.server
            return [replace(run, server=server, project=project or run.project)]
        documents = read_documents(name)
    except OSError as error:
        raise UserError(f"Cannot read {name}: {error.strerror}.") from error
    runs = []
    for document, content in documents:
        # The host that uploads is often not in the repository that was measured.
        default = repository_name(document.commit.repository_url or "") or local_repository_name()
        destination = require_destination(access.server, project, access.token, settings, default)
        runs.append(AddressedRun(destination.server, destination.project, content))
    return runs


def _fail_with(problems: list[str]) -> None:
    distinct = list(dict.fromkeys(problems))
    for problem in distinct[:-1]:
        note(f"Error: {problem}")
    if distinct:
        raise UserError(printable(distinct[-1]))
