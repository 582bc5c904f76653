"""What a command does with the run documents that it makes: write, spool, upload, and say how it went."""

from __future__ import annotations

import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from kernelgauge.client import dashboard_url
from kernelgauge.document import RunDocument
from kernelgauge.document_json import dump_document
from kernelgauge.errors import UserError
from kernelgauge.wording import counted
from kernelgauge_cli.terminal import note
from kernelgauge_runners.delivery.destination import Destination
from kernelgauge_runners.delivery.files import write_atomically
from kernelgauge_runners.delivery.spool import AddressedRun, Spool
from kernelgauge_runners.delivery.upload import Outcome, Uploader

STANDARD_OUTPUT = "-"
_STANDARD_OUTPUT_PATHS = ("/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")


class Delivery:
    """Make one before measuring, so that a bad path costs no GPU time. Then `keep`, show the results, and `send`."""

    def __init__(self, destination: Destination | None, spool: Spool, output: str | None) -> None:
        self._destination = destination
        self._spool = spool
        if output in _STANDARD_OUTPUT_PATHS:  # or the table would be written over the document
            output = STANDARD_OUTPUT
        self._output = output
        self._runs: list[tuple[AddressedRun, Path | None]] = []
        self._output_problem: str | None = None
        if output is not None and output != STANDARD_OUTPUT:
            _check_writable(Path(output))
        if destination and destination.access.token and not destination.access.is_named(destination.server):
            note(f"The token will not go to {destination.server}, which only a settings file names; pass --server.")

    @property
    def uses_standard_output(self) -> bool:
        return self._output == STANDARD_OUTPUT

    def keep(self, *documents: RunDocument) -> None:
        """Put the documents on disk: in the spool if there is a server, and in the output file, one a line."""
        lines = [dump_document(document).encode() for document in documents]
        if self._destination:
            runs = [AddressedRun(self._destination.server, self._destination.project, line) for line in lines]
            self._runs = [(run, self._try_to_spool(run)) for run in runs]
        if self._output is not None:
            content = b"".join(line + b"\n" for line in lines)
            try:
                _write_output(self._output, content)
            except OSError as error:
                self._output_problem = f"Cannot write {self._output}: {error.strerror}; {_rescue(content)}."

    def send(self) -> None:
        """Upload what was kept, then what earlier runs left for this server. Raises if ours did not all arrive."""
        if self._output not in (None, STANDARD_OUTPUT) and not self._output_problem:
            note(f"Wrote {self._output}.")
        problems = [self._upload(self._destination) if self._destination else None, self._output_problem]
        if any(problems):
            raise UserError(" ".join(problem for problem in problems if problem))

    def _upload(self, destination: Destination) -> str | None:
        uploader = Uploader(self._spool, destination.access)
        outcomes = [uploader.send(run, path) for run, path in self._runs]
        failed = [outcome for outcome in outcomes if not outcome.delivered]
        report_delivered(outcomes)
        try:
            earlier = list(
                uploader.send_pending(
                    lambda run: run if run.server == destination.server else None,
                    skip={path for _, path in self._runs if path},
                )
            )
        except UserError:
            earlier = []  # the spool is unreadable, which spooling has reported
        report_delivered(earlier, noun="earlier run")
        for problem in describe_undelivered(earlier, noun="earlier run"):
            note(problem)
        if unspooled := b"".join(o.run.document_json + b"\n" for o in failed if o.run and not o.path):
            return f"{failed[0].reason.rstrip('.')}; {_rescue(unspooled)}."
        return " ".join(describe_undelivered(failed)) or None

    def _try_to_spool(self, run: AddressedRun) -> Path | None:
        try:
            return self._spool.add(run)
        except OSError as error:
            note(f"Cannot write to the spool {self._spool.folder}: {error.strerror}. Choose another with --spool.")
            return None


def report_delivered(outcomes: Iterable[Outcome], noun: str = "run") -> None:
    totals = Counter((o.state, o.run.server, o.run.project) for o in outcomes if o.delivered and o.run)
    for (state, server, project), count in totals.items():
        if state == "stored":
            note(f"Sent {counted(count, noun)} to {dashboard_url(server, project)}")
        else:
            note(f"{dashboard_url(server, project)} already has {counted(count, noun)}.")


def describe_undelivered(outcomes: Iterable[Outcome], noun: str = "run") -> list[str]:
    """A line for each spooled run that was refused, and one for each reason why others still wait."""
    lines = []
    waiting: Counter[str] = Counter()
    for outcome in outcomes:
        if outcome.state == "refused":
            lines.append(f"{outcome.reason.rstrip('.')}; the {noun} is set aside as {outcome.path}.")
        elif outcome.state == "waiting":
            waiting[outcome.reason.rstrip(".")] += 1
    return lines + [
        f"{reason}; the spool keeps {counted(count, noun)} for the next run or `kernelgauge upload`."
        for reason, count in waiting.items()
    ]


def _check_writable(path: Path) -> None:
    try:
        if path.is_dir():
            raise UserError(f"--output needs a file's name, but {path} is a folder.")
        if not _is_stream(path):
            path.resolve().parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error


def _is_stream(path: Path) -> bool:
    """A pipe or a device, such as /dev/null, must be written to and not replaced."""
    return path.exists() and (
        not path.is_file() or path.absolute().is_relative_to("/dev/fd") or path.parent == Path("/dev")
    )


def _write_output(output: str, content: bytes) -> None:
    if output == STANDARD_OUTPUT:
        sys.stdout.flush()
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    elif _is_stream(Path(output)):
        Path(output).write_bytes(content)
    else:
        write_atomically(Path(output).resolve(), content)


def _rescue(content: bytes) -> str:
    """The last resort for results that could not go where they should."""
    try:
        descriptor, name = tempfile.mkstemp(prefix="kernelgauge-", suffix=".json")
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
    except OSError as error:
        return f"a temporary file failed too ({error.strerror})"
    return f"the results are in {name}"
