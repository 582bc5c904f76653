"""Writes a project's measurements as CSV."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from kernelgauge.errors import UserError
from kernelgauge_runners.delivery.destination import Access, connect
from kernelgauge_runners.delivery.files import write_atomically

_GZIP_WINDOW = 16 + zlib.MAX_WBITS
_OTHER_FORMATS = {".xlsx", ".xls", ".ods", ".parquet", ".feather", ".pkl", ".json", ".jsonl", ".tsv", ".zip"}


def export_history(
    output: Path | None = None,
    *,
    gpus: Sequence[str] = (),
    benchmarks: Sequence[str] = (),
    providers: Sequence[str] = (),
    metrics: Sequence[str] = (),
    branch: str | None = None,
    since: str | None = None,
    until: str | None = None,
    all_runs: bool = False,
    server: str | None = None,
    project: str | None = None,
    token: str | None = None,
) -> None:
    """Write a row for each measurement to `output`, whole or not at all, or else to standard output.

    A name that ends in `.gz` is compressed.
    """
    if output and (suffix := Path(output.name.lower().removesuffix(".gz")).suffix) in _OTHER_FORMATS:
        raise UserError(f"The export is CSV, not {suffix}. pandas can save kernelgauge.Client's history() as that.")
    names = {"gpu": gpus, "benchmark": benchmarks, "provider": providers, "metric": metrics}
    query = {**names, "branch": branch, "since": since, "until": until, "all_runs": all_runs}
    with connect(Access.of(server, project, token)) as client:
        pieces = client.download("/measurements", query, "text/csv")
        if output is None:
            sys.stdout.buffer.writelines(pieces)
            return
        try:
            _write(output, _compressed(pieces) if output.suffix == ".gz" else pieces)
        except OSError as error:
            raise UserError(f"Cannot write {output}: {error.strerror}.") from error


def _write(output: Path, pieces: Iterable[bytes]) -> None:
    if output.exists() and not output.is_file():  # a pipe or a device must not be replaced
        with output.open("wb") as file:
            file.writelines(pieces)
    else:
        write_atomically(output.resolve(), pieces)


def _compressed(pieces: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(level=3, wbits=_GZIP_WINDOW)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()
