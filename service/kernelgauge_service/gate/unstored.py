"""The gate's verdict on run documents that are not stored, such as those of a fork's pull request."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from kernelgauge.cells import Cell
from kernelgauge.comparing.documents import DocumentColumns, outcomes_of
from kernelgauge.comparing.items import Evidence, Labels, failed_cells
from kernelgauge.document import RunDocument
from kernelgauge.explanations.differences import environment_differences, released_versions
from kernelgauge.gating.judging import join_judgements, judge_gpu
from kernelgauge.gating.verdict import Gate
from kernelgauge.gating.wholeness import RunFacts, gaps_in_runs
from kernelgauge_service.benchmarks.names import renames
from kernelgauge_service.catalog.gpus import Gpu, all_gpus, by_spelling
from kernelgauge_service.commits.evidence import Lineage, tracked_branches
from kernelgauge_service.compare.judging import Judge, Past
from kernelgauge_service.compare.queries import notes_on_distance
from kernelgauge_service.errors import RefusalError
from kernelgauge_service.gate.excuses import excused
from kernelgauge_service.history.refs import CommitRef
from kernelgauge_service.history.windows import Columns
from kernelgauge_service.ingest.identities import find_fingerprints
from kernelgauge_service.projects import Project
from kernelgauge_service.runs.outcomes import gates
from kernelgauge_service.series.directory import all_columns
from kernelgauge_service.settings.model import Rules

_NO_GPU = -1  # the id of a model that the project has not seen


def check_documents(
    connection: Connection, project: Project, documents: Sequence[RunDocument], request: int | None
) -> Gate:
    if len(shas := {document.commit.sha for document in documents}) != 1:
        raise RefusalError(422, f"The runs are of {len(shas)} commits, and a check is of one.", field="runs")
    first, judge = documents[0], Judge(connection, project, Rules.of(project), None)
    lineage, landed = _find_base(connection, project, first)
    judgements, gaps, notes = {}, [], []
    for gpu, runs in _by_gpu(connection, project, documents).items():
        measured = {(r.cell, r.metric, r.timer) for run in runs for r in run.results}
        known = all_columns(connection, project, gpu.id)
        ids = [series_id for series_id, key in zip(known.ids.tolist(), _keys(known), strict=True) if key in measured]
        past = judge.past(gpu, lineage, (), ids, look_ahead=not landed)
        judgements[gpu.name] = judge_gpu(_evidence(judge, gpu, past, runs), look_ahead=not landed)
        gaps += gaps_in_runs(
            gpu.name, [RunFacts(run.shard, bool(run.origin and run.origin.interrupted)) for run in runs]
        )
        notes += [f"{gpu.name}: {note}." for note in _notes(project, lineage, past, runs[-1])]

    base = lineage.line[lineage.position].sha if lineage else None
    gate = join_judgements(first.commit.sha, base, first.pull_request, judgements, landed=landed)
    gate.gaps[:0] = gaps
    gate.notes += notes
    return excused(connection, project, gate, request, landed=landed)


def _find_base(connection: Connection, project: Project, run: RunDocument) -> tuple[Lineage | None, bool]:
    """The newest ancestor on a tracked branch, and whether the commit itself is on it."""
    commit, stated = run.commit, run.pull_request and run.pull_request.base
    branches = tracked_branches(connection, project)
    for sha in (stated, commit.sha if commit.dirty else None, *commit.parents[:1], *commit.ancestors):
        for branch in branches:
            if sha in branch.position_of_sha and (commit.dirty or sha != commit.sha):
                landed = commit.sha in branch.position_of_sha and not commit.dirty
                merged = () if sha == stated or landed else commit.parents[1:]
                position = max(branch.position_of_sha.get(ancestor or "", -1) for ancestor in (sha, *merged))
                line = [CommitRef(c.id, c.sha) for c in branch.commits]
                return Lineage(line, position, branch, len(line), {}), landed
    return None, False


def _by_gpu(connection: Connection, project: Project, documents: Sequence[RunDocument]) -> dict[Gpu, list[RunDocument]]:
    """With the names that ingest would give their GPU models and benchmarks."""
    spellings, renamed = by_spelling(all_gpus(connection, project)), renames(connection, project.id)
    grouped: dict[Gpu, list[RunDocument]] = defaultdict(list)
    for run in {run.id: run for run in documents}.values():  # a run given twice is no repeat
        for result in run.results:
            result.benchmark = renamed.get(result.benchmark, result.benchmark)
        if run.origin:
            run.origin.sources = {renamed.get(name, name): source for name, source in run.origin.sources.items()}
        grouped[spellings.get(run.device.model) or Gpu(_NO_GPU, run.device.model)].append(run)
    return grouped


def _evidence(judge: Judge, gpu: Gpu, past: Past, runs: Sequence[RunDocument]) -> Evidence:
    data, rules, known = past.data, judge.rules, past.data.columns
    cards = {run.card: data.cards[run.id] for _, run in past.rows if run.card}
    environments = {frozenset(data.versions[run.id].items()): data.environments[run.id] for _, run in past.rows}
    places = {key: place for place, key in enumerate(_keys(known))}
    columns = DocumentColumns(places, list(known.series), list(known.units), {})
    columns.add(runs)
    new = len(columns.series) - len(known.series)
    # New series get ids that no run holds, so that the history has no values for them.
    ids = np.append(known.ids, known.ids.max(initial=0) + 2**30 + np.arange(new)).astype(np.int32)
    data = replace(data, columns=replace(known, ids=ids, series=columns.series))
    head = replace(
        columns.window(runs, past.position + 1),
        fingerprints=_fingerprints(judge.connection, columns, runs),
        cards=_numbered([run.device.uuid for run in runs], cards),
        environments=_numbered([frozenset(_versions(judge.project, run).items()) for run in runs], environments),
    )
    flags = [gates(rules, one.benchmark, one.provider) for one in columns.series]
    labels = Labels(gpu.name, columns.cells, columns.units, [*known.ids.tolist(), *[None] * new], flags, past.ancestors)
    outcomes = [one._replace(gates=gates(rules, one.cell.benchmark, one.cell.provider)) for one in outcomes_of(runs)]
    at_base = judge.outcomes([run.id for _, run in past.base_rows])
    failures = failed_cells(data.window(past.base_rows), columns.cells, [one._replace(key=one.cell) for one in at_base])
    history = data.window(past.rows, truncated=past.truncated)
    return Evidence(labels, history, past.position, head, outcomes, failures)


def _keys(columns: Columns) -> list[tuple[Cell, str | None, str]]:
    return [(Cell(one.benchmark, one.params, one.provider), one.metric, one.timer) for one in columns.series]


def _fingerprints(connection: Connection, columns: DocumentColumns, runs: Sequence[RunDocument]) -> NDArray[np.int32]:
    numbers = np.zeros((len(runs), len(columns.series)), np.int32)
    for row, run in enumerate(runs):
        results = [result for result in run.results if result.status == "ok" and result.fingerprint]
        for result, found in zip(results, find_fingerprints(connection, results), strict=True):
            numbers[row, columns.places[result.cell, result.metric, result.timer]] = found or np.iinfo(np.int32).max
    return numbers


def _numbered(keys: Sequence[Hashable], known: Mapping[Any, int]) -> NDArray[np.int64]:
    """The history's numbers, further ones for keys that it lacks, and 0 for an empty key."""
    numbers = dict(known)
    return np.array([numbers.setdefault(key, max(numbers.values(), default=0) + 1) if key else 0 for key in keys])


def _versions(project: Project, run: RunDocument) -> dict[str, str]:
    return released_versions(run.environment, run.local_builds, project.name)


def _notes(project: Project, lineage: Lineage | None, past: Past, run: RunDocument) -> Iterator[str]:
    if lineage:
        yield from notes_on_distance(lineage, past.base_rows, "the base")
    if run.commit.dirty:
        yield "the head was measured with uncommitted changes"
    if past.base_rows:
        before = past.data.versions[past.base_rows[-1].run.id]
        if changes := environment_differences(before, _versions(project, run)):
            yield f"the environment differs: {', '.join(change.text for change in changes)}"
