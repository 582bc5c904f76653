"""The gate's verdict on a commit whose runs are stored."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlalchemy import Connection, select

from kernelgauge.document import Shard
from kernelgauge.gating.judging import Judgement, join_judgements, judge_gpu
from kernelgauge.gating.verdict import Gap, Gate
from kernelgauge.gating.wholeness import RunFacts, gaps_in_runs
from kernelgauge_service.analysis.queue import pending_gpus
from kernelgauge_service.catalog.gpus import Gpu, all_gpus, find_gpu
from kernelgauge_service.commits.evidence import (
    Lineage,
    Measured,
    lineage_of,
    measured_runs,
    tracked_branches,
    usual_base,
)
from kernelgauge_service.compare.judging import Judge
from kernelgauge_service.compare.queries import notes_on_gpu
from kernelgauge_service.errors import NotFoundError
from kernelgauge_service.gate.excuses import excused
from kernelgauge_service.history.refs import find_ref
from kernelgauge_service.projects import Project
from kernelgauge_service.series.memory import Memory
from kernelgauge_service.settings.model import Rules
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import runs

_judged: Memory[Judgement] = Memory(size=8)  # a check asks again and again while it waits for another shard


def check_commit(
    connection: Connection, project: Project, commit: str, gpu_names: Sequence[str], request: int | None
) -> Gate:
    """On the GPU models named, each of which must have measured it, or else on all that did."""
    head = find_ref(connection, project, commit)
    found = measured_runs(connection, project, [head.id]) if head else {}
    measured, absent = _chosen(connection, project, {gpu_id: one for (_, gpu_id), one in found.items()}, gpu_names)
    if head is None or not measured:
        return Gate(commit=head.sha if head else commit, pull_request=request, gaps=absent or [Gap(kind="no results")])

    branches = tracked_branches(connection, project)
    base = usual_base(connection, project, branches, head, list(measured.values()))
    lineage = lineage_of(connection, project, branches, base) if base else None
    if lineage and base == head:
        lineage = replace(lineage, own={})  # a changed working tree is no baseline for itself
    landed = base != head and any(head.id in branch.position_of_id for branch in branches)
    judgements = {gpu.name: _judge(connection, project, gpu, lineage, one, landed) for gpu, one in measured.items()}

    stated = next((one.pull_request for one in measured.values() if one.pull_request), None)
    gate = join_judgements(head.sha, base and base.sha, stated, judgements, landed=landed)
    gate.gaps[:0] = [*absent, *(gap for gpu, one in measured.items() for gap in _gaps(connection, head.id, gpu, one))]
    for gpu, one in measured.items():
        notes = notes_on_gpu(connection, project, gpu, lineage, one._replace(shards=[]))
        gate.notes += [f"{gpu.name}: {note}." for note in notes]
    return excused(connection, project, gate, request, landed=landed)


def _chosen(
    connection: Connection, project: Project, by_id: dict[int, Measured], names: Sequence[str]
) -> tuple[dict[Gpu, Measured], list[Gap]]:
    wanted, unknown = [] if names else [gpu for gpu in all_gpus(connection, project) if gpu.id in by_id], []
    for name in names:
        try:
            wanted.append(find_gpu(connection, project, name))
        except NotFoundError:  # its first run may be on its way
            unknown.append(name)
    absent = dict.fromkeys([*unknown, *(gpu.name for gpu in wanted if gpu.id not in by_id)])
    return {gpu: by_id[gpu.id] for gpu in wanted if gpu.id in by_id}, [Gap(kind="no results", gpu=n) for n in absent]


def _judge(
    connection: Connection, project: Project, gpu: Gpu, base: Lineage | None, head: Measured, landed: bool
) -> Judgement:
    def work() -> Judgement:
        return judge_gpu(judge.evidence(gpu, base, head.runs, look_ahead=ahead), look_ahead=ahead)

    judge, ahead = Judge(connection, project, Rules.of(project), None), not landed
    subject = (gpu, base and base.line[base.position], tuple(run.id for run in head.runs), ahead)
    return _judged.recall(connection, project, subject, judge.digest(gpu, base), work)


def _gaps(connection: Connection, commit_id: int, gpu: Gpu, measured: Measured) -> Iterator[Gap]:
    query = select(runs.c.details["shard"], runs.c.details["origin"])
    facts = [
        RunFacts(Shard(**shard) if shard else None, bool(origin and origin.get("interrupted")))
        for shard, origin in rows_among(connection, query, runs.c.id, (run.id for run in measured.runs))
    ]
    yield from gaps_in_runs(gpu.name, facts)
    if measured.is_history and gpu.id in pending_gpus(connection, runs.c.commit_id == commit_id):
        yield Gap(kind="not analysed", gpu=gpu.name)
