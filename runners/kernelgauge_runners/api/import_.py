"""Imports other tools' results. Every file is read before anything is stored, so a bad one leaves nothing half done."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from urllib.parse import quote

from kernelgauge.client import ServerError, dashboard_url
from kernelgauge.document.schema import RunDocument
from kernelgauge.errors import UserError
from kernelgauge.importers.files import read_file
from kernelgauge.importers.reading import Hints
from kernelgauge.redaction import redact_document
from kernelgauge.text import counted
from kernelgauge_runners.api import MultipleErrors, Note, ignore
from kernelgauge_runners.context.git import repository_name
from kernelgauge_runners.context.imported_runs import DocumentBuilder
from kernelgauge_runners.context.run_context import Overrides, check_name, local_repository_name
from kernelgauge_runners.context.settings import load_settings
from kernelgauge_runners.delivery.destination import Access, Destination, find_destination
from kernelgauge_runners.delivery.files import read_input
from kernelgauge_runners.delivery.results import Delivery, Output
from kernelgauge_runners.delivery.spool import Spool

_NOT_FOUND = 404


@dataclass(frozen=True)
class ConvertedFile:
    """One file as run documents, with the format that it was recognised as and notes on how it was read."""

    name: str
    format: str
    documents: list[RunDocument]
    notes: list[str]


def import_files(
    files: Sequence[str | Path],
    hints: Hints | None = None,
    *,
    gpu: str | None = None,
    overrides: Overrides | None = None,
    dry_run: bool = False,
    output: Output | None = None,
    server: str | None = None,
    project: str | None = None,
    token: str | None = None,
    spool: str | Path | None = None,
    note: Note = ignore,
    on_converted: Callable[[list[ConvertedFile]], None] = ignore,
) -> list[ConvertedFile]:
    """Convert the files, write their runs to `output`, and upload them if a server is named.

    `hints`, `gpu` and `overrides` supply what a file lacks. `on_converted` gets the result before the upload. A dry
    run writes only to an `output` that is a stream. MultipleErrors lists the files that cannot be imported.
    """
    hints = hints or Hints()
    for flag, text in (("--gpu", gpu), ("--unit", hints.unit), ("--benchmark", hints.benchmark)):
        check_name(flag, text)
    converted = _convert_all(list(map(str, files)), hints, DocumentBuilder(overrides or Overrides(), gpu))
    documents = _distinct([document for file in converted for document in file.documents], note)

    settings = load_settings()
    found_spool = Spool.at(spool, settings.spool)
    writing = Delivery(None, found_spool, None if dry_run and isinstance(output, str | Path) else output, note)
    destination = None
    if not dry_run:
        name = local_repository_name() or repository_name(documents[0].commit.repository_url or "")
        destination = find_destination(Access.of(server, project, token), settings, name)
    sending = Delivery(destination, found_spool, None, note)

    writing.save(*documents)
    try:
        on_converted(converted)
    finally:  # a closed pipe must not hold the runs back
        if destination:
            sending.save(*_not_yet_stored(documents, destination, note))
        try:
            writing.send()
        finally:
            sending.send()
    if dry_run:
        note("This was a dry run: nothing was stored.")
    elif destination is None and output is None:
        note("Nothing was stored: pass --server or --output.")
    return converted


def _convert_all(names: Sequence[str], hints: Hints, builder: DocumentBuilder) -> list[ConvertedFile]:
    if not names:
        raise UserError("Name a file to import.")
    converted, problems = [], []
    for name in dict.fromkeys(names):
        try:
            converted.append(_convert(name, hints, builder))
        except UserError as error:
            problems.append(str(error))
    if problems:
        raise MultipleErrors([*problems[:-1], problems[-1] + (" No file was imported." if len(names) > 1 else "")])
    return converted


def _convert(name: str, hints: Hints, builder: DocumentBuilder) -> ConvertedFile:
    path, label = (None, "standard input") if name == "-" else (name, name)
    content = read_input(name)
    try:
        file = read_file(content, path, hints)
        reading = file.reading
        documents = [builder.document(run, results, reading.note) for run, results in file.runs]
        documents += [document.model_copy(update={"imported": True}) for document in file.documents]
        documents = list(map(redact_document, documents))
    except UserError as error:
        raise UserError(f"Cannot import {label}: {error}") from error
    if file.documents:
        reading.note("Run documents keep their own id, commit and GPU.")
    elif len(releases := {run.release for run, _ in file.runs}) > 1 and len({d.commit.sha for d in documents}) == 1:
        reading.note(f"The rows were measured with {len(releases)} releases, yet --commit puts them all at one commit.")
    unused = [f.name for f in fields(hints) if getattr(hints, f.name) and f.name not in reading.used_hints]
    if unused:
        flags = ", ".join(f"--{hint.replace('_', '-')}" for hint in unused)
        reading.note(f"Not used, since flags only supply what a file lacks: {flags}.")
    return ConvertedFile(label, reading.format, documents, reading.notes())


def _distinct(documents: list[RunDocument], note: Note) -> list[RunDocument]:
    by_id: dict[str, RunDocument] = {}
    for document in documents:
        first = by_id.setdefault(document.id, document)
        if first.commit.sha != document.commit.sha or len(first.results) != len(document.results):
            raise UserError(f"Two different runs have the id {document.id!r}.")
    if len(by_id) < len(documents):
        note(f"Left out {counted(len(documents) - len(by_id), 'run')} that the files hold twice.")
    return list(by_id.values())


def _not_yet_stored(documents: list[RunDocument], destination: Destination, note: Note) -> list[RunDocument]:
    """The documents that the server lacks. Posting one again can clash, as clones describe a commit differently."""
    stored = set()
    with destination.client() as client:
        for document in documents:
            try:
                run = client.get(f"/runs/{quote(document.id, safe='')}")
            except ServerError as error:
                if error.status == _NOT_FOUND:
                    continue
                break  # sending retries, and says what is wrong
            if (run.get("commit"), run.get("result_count")) == (document.commit.sha, len(document.results)):
                stored.add(document.id)
    if stored:
        note(f"{dashboard_url(destination.server, destination.project)} already has {counted(len(stored), 'run')}.")
    return [document for document in documents if document.id not in stored]
