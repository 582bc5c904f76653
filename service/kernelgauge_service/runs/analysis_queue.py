"""The queue of runs to judge. This layer writes its rows, and `verdicts.analysis` works them off."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, delete, select, update

from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.runs.history import IS_CLEAN_HISTORY
from kernelgauge_service.storage.bulk import chunks, insert_rows, rows_among
from kernelgauge_service.storage.tables import pending_analyses, runs

_SILENT = pending_analyses.c.silent
_GPUS = select(runs.c.gpu_id).join_from(pending_analyses, runs)
_NEXT_GPU = _GPUS.where(runs.c.gpu_id.not_in(bindparam("skipped"))).order_by(pending_analyses.c.id).limit(1)
_ENTRIES = select(pending_analyses.c.id, runs.c.id, _SILENT).join_from(pending_analyses, runs)
_ENTRIES_OF_GPU = _ENTRIES.where(runs.c.gpu_id == bindparam("gpu_id"))
_IDS = select(pending_analyses.c.id)
_REMOVE = delete(pending_analyses).where(pending_analyses.c.id.in_(bindparam("ids")))


class Batch(NamedTuple):
    """The queued runs of one GPU model, which are judged together."""

    entries: dict[int, int]  # run ids, by the id of their row in the queue
    silent: bool  # an upgrade or a deletion queued them, so their alerts notify nobody
    waiting: Collection[int]  # runs to hide from a silent batch, or their alerts would never be notified


def queue_analysis(connection: Connection, run_ids: Iterable[int], *, silent: bool = False) -> None:
    """Have the history around these runs judged, or judged again.

    The caller holds the project's lock, and wakes the analyser after committing.
    """
    insert_rows(connection, pending_analyses, ("run_id", "silent"), [(run_id, silent) for run_id in run_ids])


def release_runs(connection: Connection, project: Project, document_ids: Collection[str]) -> int:
    """Let these held runs into history, to be judged together, and count them. The caller holds the project's lock."""
    held = select(runs.c.id).where(runs.c.project_id == project.id, runs.c.held)
    run_ids = sorted(row.id for row in rows_among(connection, held, runs.c.document_id, set(document_ids)))
    for chunk in chunks(run_ids):
        connection.execute(update(runs).where(runs.c.id.in_(chunk)).values(held=False))
    queue_analysis(connection, run_ids)
    return len(run_ids)


def judge_again(connection: Connection, project: Project, *conditions: ColumnElement[bool]) -> None:
    """Queue the history runs that meet conditions on `runs`, and invalidate any batch that is being judged."""
    of_project = runs.c.project_id == project.id
    waiting = connection.execute(_ENTRIES.where(of_project)).all()
    dequeue(connection, [entry for entry, _, _ in waiting])
    due = connection.scalars(select(runs.c.id).where(of_project, IS_CLEAN_HISTORY, *conditions))
    silent, others = ({row[1] for row in waiting if row.silent == which} for which in (True, False))
    # A silent batch does not see the other waiting runs, so the history must join it. New runs are told as ever.
    (silent or others).update({*due} - others)
    queue_analysis(connection, sorted(silent), silent=True)
    queue_analysis(connection, sorted(others))


def next_gpu(connection: Connection, skipped: Collection[int]) -> int | None:
    """The GPU model whose runs have waited longest."""
    gpu_id: int | None = connection.scalar(_NEXT_GPU, {"skipped": list(skipped)})
    return gpu_id


def next_batch(connection: Connection, gpu_id: int) -> Batch:
    """The runs that are queued for a GPU model. The silent ones form a batch of their own, first."""
    rows = connection.execute(_ENTRIES_OF_GPU, {"gpu_id": gpu_id}).all()
    silent, others = ({row[0]: row[1] for row in rows if row.silent == which} for which in (True, False))
    return Batch(silent, True, set(others.values())) if silent else Batch(others, False, ())


def dequeue(connection: Connection, entries: Collection[int]) -> bool:
    """Remove all of these entries, or none if one is already gone. The caller holds the project's lock."""
    if len(rows_among(connection, _IDS, pending_analyses.c.id, entries)) < len(entries):
        return False
    for chunk in chunks(entries):
        connection.execute(_REMOVE, {"ids": chunk})
    return True


def pending_gpus(connection: Connection, condition: ColumnElement[bool], *, silent_too: bool = False) -> set[int]:
    """The GPU models of the runs that meet the condition and have yet to be judged."""
    query = _GPUS.where(condition).distinct()
    return set(connection.scalars(query if silent_too else query.where(~_SILENT)))
