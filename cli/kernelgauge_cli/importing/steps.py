"""Reads every file before anything is stored, so that a bad one leaves no import half done."""

from __future__ import annotations

import csv
import io
import sys
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from urllib.parse import quote

from kernelgauge import limits
from kernelgauge.client import ServerError, dashboard_url
from kernelgauge.document import RunDocument
from kernelgauge.errors import UserError
from kernelgauge.importers.files import read_file
from kernelgauge.importers.reading import Hints
from kernelgauge.redaction import redact_document
from kernelgauge.wording import counted
from kernelgauge_cli.delivery import STANDARD_OUTPUT, Delivery
from kernelgauge_cli.importing.placing import Placer
from kernelgauge_cli.importing.summary import summarise
from kernelgauge_cli.terminal import note, printable
from kernelgauge_runners.context.git import repository_name
from kernelgauge_runners.context.run_context import local_repository_name
from kernelgauge_runners.context.settings import load_settings
from kernelgauge_runners.delivery.destination import Destination, find_destination
from kernelgauge_runners.delivery.spool import Spool

_NOT_FOUND = 404


@dataclass(frozen=True)
class Converted:
    name: str
    format: str
    documents: list[RunDocument]
    notes: list[str]


@dataclass(frozen=True)
class Target:
    server: str | None
    project: str | None
    token: str | None
    spool: Path | None
    output: str | None


def check_names(**flags: str | None) -> None:
    for flag, text in flags.items():
        if text is not None and not (text.strip() and text.isprintable() and len(text) <= limits.NAME_LENGTH):
            raise UserError(f"--{flag} needs a name of 1 to {limits.NAME_LENGTH} printable characters.")


def split_names(texts: Sequence[str]) -> tuple[str, ...]:
    """A name with a comma in it goes in quotes."""
    rows = (row for text in texts for row in csv.reader(text.splitlines(), skipinitialspace=True))
    return tuple(dict.fromkeys(name.strip() for row in rows for name in row if name.strip()))


def convert(names: Sequence[str], hints: Hints, placer: Placer) -> list[Converted]:
    converted, problems = [], []
    for name in dict.fromkeys(names):
        label = "standard input" if name == "-" else name
        try:
            content = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
            converted.append(_convert_file(content, None if name == "-" else name, label, hints, placer))
        except OSError as error:
            problems.append(f"Cannot read {label}: {error.strerror}.")
        except UserError as error:
            problems.append(f"Cannot import {label}: {error}")
    for problem in problems[:-1]:
        note(f"Error: {problem}")
    if problems:
        raise UserError(printable(problems[-1]) + (" No file was imported." if len(names) > 1 else ""))
    return converted


def _convert_file(content: bytes, path: str | None, label: str, hints: Hints, placer: Placer) -> Converted:
    file = read_file(content, path, hints)
    reading = file.reading
    documents = [placer.document(run, results, reading.note) for run, results in file.runs]
    documents += [document.model_copy(update={"imported": True}) for document in file.documents]
    documents = list(map(redact_document, documents))
    if file.documents:
        reading.note("Run documents keep their own id, commit and GPU.")
    elif len(releases := {run.release for run, _ in file.runs}) > 1 and len({d.commit.sha for d in documents}) == 1:
        reading.note(f"The rows were measured with {len(releases)} releases, yet --commit puts them all at one commit.")
    unused = [f.name for f in fields(hints) if getattr(hints, f.name) and f.name not in reading.used_hints]
    if unused:
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in unused)
        reading.note(f"Not used, since flags only supply what a file lacks: {flags}.")
    return Converted(label, reading.format, documents, reading.notes())


def deliver(converted: Sequence[Converted], target: Target, *, dry_run: bool) -> None:
    documents = _distinct([document for file in converted for document in file.documents])
    settings = load_settings()
    spool = Spool.at(target.spool or settings.spool)
    writing = Delivery(None, spool, target.output if target.output == STANDARD_OUTPUT or not dry_run else None)
    destination = None
    if not dry_run:
        name = local_repository_name() or repository_name(documents[0].commit.repository_url or "")
        destination = find_destination(target.server, target.project, target.token, settings, name)
    sending = Delivery(destination, spool, None)
    writing.keep(*documents)
    try:
        _show(converted, in_full=dry_run, to_stderr=writing.uses_standard_output)
    finally:  # a closed pipe must not hold the runs back
        if destination:
            sending.keep(*_not_yet_stored(documents, destination))
        try:
            writing.send()
        finally:
            sending.send()
    if dry_run:
        note("This was a dry run: nothing was stored.")
    elif destination is None and target.output is None:
        note("Nothing was stored: pass --server or --output.")


def _distinct(documents: list[RunDocument]) -> list[RunDocument]:
    by_id: dict[str, RunDocument] = {}
    for document in documents:
        first = by_id.setdefault(document.id, document)
        if first.commit.sha != document.commit.sha or len(first.results) != len(document.results):
            raise UserError(printable(f"Two different runs have the id {document.id!r}."))
    if len(by_id) < len(documents):
        note(f"Left out {counted(len(documents) - len(by_id), 'run')} that the files hold twice.")
    return list(by_id.values())


def _show(converted: Sequence[Converted], *, in_full: bool, to_stderr: bool) -> None:
    stream = sys.stderr if to_stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")  # not every locale has a µ
    for file in converted:
        print(printable(f"{file.name}: {file.format}"), file=stream)
        for line in [*summarise(file.documents, in_full=in_full), *(f"Note: {text}" for text in file.notes)]:
            print(f"  {printable(line)}", file=stream)
    stream.flush()


def _not_yet_stored(documents: list[RunDocument], destination: Destination) -> list[RunDocument]:
    """Asking first matters: another clone may have described the commit differently, which a post would clash with."""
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
