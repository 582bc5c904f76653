"""Delivers the run documents that a command has made: to an output file, to the spool, and to a server."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from kernelgauge.document.parsing import dump_document
from kernelgauge.document.schema import RunDocument
from kernelgauge.errors import UserError
from kernelgauge_runners.delivery.destination import Destination
from kernelgauge_runners.delivery.files import write_atomically
from kernelgauge_runners.delivery.spool import AddressedRun, Spool
from kernelgauge_runners.delivery.upload import Uploader, describe_delivered, describe_undelivered

Output = str | Path | BinaryIO  # a file's name, or an open stream


class Delivery:
    """The delivery of one command's runs: `save` puts them on disk, and `send` uploads them.

    Make it before measuring, so that a bad path costs no GPU time.
    """

    def __init__(
        self, destination: Destination | None, spool: Spool, output: Output | None, note: Callable[[str], None]
    ) -> None:
        self._destination = destination
        self._spool = spool
        self._output = Path(output) if isinstance(output, str) else output
        self._note = note
        self._runs: list[tuple[AddressedRun, Path | None]] = []
        self._output_problem: str | None = None
        if isinstance(self._output, Path):
            _check_writable(self._output)
        if destination and destination.access.token and not destination.access.is_named(destination.server):
            note(f"The token will not go to {destination.server}, which only a settings file names; pass --server.")

    def save(self, *documents: RunDocument) -> None:
        """Write the documents to the spool if there is a server, and to the output, one a line."""
        lines = [dump_document(document).encode() for document in documents]
        if self._destination:
            runs = [AddressedRun(self._destination.server, self._destination.project, line) for line in lines]
            self._runs = [(run, self._try_to_spool(run)) for run in runs]
        if self._output is not None:
            content = b"".join(line + b"\n" for line in lines)
            try:
                _write_output(self._output, content)
            except OSError as error:
                name = self._output if isinstance(self._output, Path) else "the output"
                self._output_problem = f"Cannot write {name}: {error.strerror}; {_rescue(content)}."

    def send(self) -> None:
        """Upload the saved runs, then those that earlier commands left for this server.

        Raises UserError if one of the saved runs has not reached the output or the server.
        """
        if isinstance(self._output, Path) and not self._output_problem:
            self._note(f"Wrote {self._output}.")
        problems = [self._upload(self._destination) if self._destination else None, self._output_problem]
        if any(problems):
            raise UserError(" ".join(problem for problem in problems if problem))

    def _upload(self, destination: Destination) -> str | None:
        uploader = Uploader(self._spool, destination.access)
        outcomes = [uploader.send(run, path) for run, path in self._runs]
        failed = [outcome for outcome in outcomes if not outcome.delivered]
        for line in describe_delivered(outcomes):
            self._note(line)
        try:
            earlier = list(
                uploader.send_pending(
                    lambda run: run if run.server == destination.server else None,
                    skip={path for _, path in self._runs if path},
                )
            )
        except UserError:
            earlier = []  # the spool is unreadable, which spooling has reported
        for line in (*describe_delivered(earlier, "earlier run"), *describe_undelivered(earlier, "earlier run")):
            self._note(line)
        if unspooled := b"".join(o.run.document_json + b"\n" for o in failed if o.run and not o.path):
            return f"{failed[0].reason.rstrip('.')}; {_rescue(unspooled)}."
        return " ".join(describe_undelivered(failed)) or None

    def _try_to_spool(self, run: AddressedRun) -> Path | None:
        try:
            return self._spool.add(run)
        except OSError as error:
            folder = self._spool.folder
            self._note(f"Cannot write to the spool {folder}: {error.strerror}. Choose another with --spool.")
            return None


def _check_writable(path: Path) -> None:
    try:
        if path.is_dir():
            raise UserError(f"--output needs a file's name, but {path} is a folder.")
        if not _is_special_file(path):
            path.resolve().parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error


def _is_special_file(path: Path) -> bool:
    """Whether it is a pipe or a device, such as /dev/null, which must be written to and not replaced."""
    return path.exists() and (
        not path.is_file() or path.absolute().is_relative_to("/dev/fd") or path.parent == Path("/dev")
    )


def _write_output(output: Path | BinaryIO, content: bytes) -> None:
    if not isinstance(output, Path):
        output.write(content)
        output.flush()
    elif _is_special_file(output):
        output.write_bytes(content)
    else:
        write_atomically(output.resolve(), content)


def _rescue(content: bytes) -> str:
    """Write results that could not go where they should to a temporary file, and say where they are."""
    try:
        descriptor, name = tempfile.mkstemp(prefix="kernelgauge-", suffix=".json")
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
    except OSError as error:
        return f"a temporary file failed too ({error.strerror})"
    return f"the results are in {name}"
