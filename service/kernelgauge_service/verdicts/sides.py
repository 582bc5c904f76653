"""Loads the runs on both sides of a comparison, and hands them to the statistics in `kernelgauge.compare`."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sqlalchemy import Connection, select

from kernelgauge.compare.comparison import compare_sides
from kernelgauge.compare.documents import DocumentRuns
from kernelgauge.compare.outcomes import Outcome, is_crash
from kernelgauge.compare.report import Item
from kernelgauge.compare.sides import NEW_IDS, Sides, rank_lanes
from kernelgauge.detection.arrays import Ints
from kernelgauge.detection.arrays import select as select_rows
from kernelgauge.detection.history import Columns, RunVector, measured_series
from kernelgauge.detection.lanes import Run, Timeline
from kernelgauge.detection.thresholds import T
from kernelgauge.document.cells import Cell
from kernelgauge.document.schema import Result, RunDocument
from kernelgauge_service.catalog.benchmarks import parse_params
from kernelgauge_service.catalog.gpus import Gpu
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.catalog.settings import ProjectSettings
from kernelgauge_service.runs.cache import ProjectCache
from kernelgauge_service.runs.history import Branch, PlacedRun
from kernelgauge_service.runs.ingest import find_fingerprints
from kernelgauge_service.runs.lineage import CommitRuns, Lineage, nearest_runs
from kernelgauge_service.runs.loading import (
    VectorReader,
    first_rounds,
    load_outcomes,
    load_script_sources,
    load_timeline,
    timeline_runs,
)
from kernelgauge_service.runs.results import load_fingerprinted
from kernelgauge_service.runs.series import load_gpu_columns
from kernelgauge_service.storage.bulk import rows_among, runs_that_may_contain
from kernelgauge_service.storage.tables import alerts, cells, investigations, outcomes
from kernelgauge_service.verdicts.alerts.listing import load_cells

_ROUNDS_AFTER = 4  # tell whether the base was an outlier, and whether the head is
_ENOUGH_VALUES = 6
_OUTCOME_SEARCHES = 3
_RARE_WITHIN = 200  # runs; a series that is older has been retired

# For the next page, another filter, or a check that asks again.
_item_cache: ProjectCache[list[Item]] = ProjectCache(size=8)


@dataclass(frozen=True)
class Comparer:
    """Compares a head with one base on one GPU model. The head is stored runs, run documents or another model."""

    connection: Connection
    project: Project
    gpu: Gpu
    base: Lineage | None
    exact: int | None = None  # see `Sides`

    def with_stored(self, head: CommitRuns | None, branch: Branch | None) -> list[Item]:
        """Compare a commit's stored runs with the base. `branch` is the tracked one that the head is on, if any."""
        own = [*head.runs, *head.proposed] if head else []
        history = branch.history(self.gpu.id) if branch and own else []
        cache_key = (self.gpu, self.base and self.base.line[self.base.position], tuple(r.id for r in own), self.exact)
        inputs = (self.base and self.base.digest(self.gpu.id), self._refuted(), [run.id for _, run in history])

        def compute() -> list[Item]:
            at = branch.position_of_id[own[0].commit_id] if branch and own else 0
            sides = self._stored_head(
                [PlacedRun(at, run) for run in own], len(head.runs if head and branch else own), history
            )
            return compare_sides(self._with_past(sides))

        return _item_cache.get(self.connection, self.project, cache_key, inputs, compute)

    def with_documents(self, documents: Sequence[RunDocument]) -> list[Item]:
        """Compare run documents with the base, without storing them."""
        query = select(*cells.c["id", "benchmark", "params", "provider"]).where(cells.c.project_id == self.project.id)
        rows = rows_among(
            self.connection, query, cells.c.benchmark, {r.benchmark for d in documents for r in d.results}
        )
        cell_ids = {Cell(name, parse_params(params), provider): key for key, name, params, provider in rows}
        read = DocumentRuns(self._gpu_columns(), cell_ids, ProjectSettings.of(self.project).min_effect_of)
        head = [
            read.add(one, 0, find_fingerprints(self.connection, [r for r in one.results if r.status == "ok"]))
            for one in documents
        ]
        sides = Sides(self.gpu.name, read.columns, read.vectors, read.outcomes, [], 0, head, sources=read.sources)
        return compare_sides(self._with_past(replace(sides, results=read.results)))

    def with_other_model(self, gpu: Gpu, head: Lineage) -> list[Item]:
        """Compare another GPU model with this one. Series match by cell, metric and timer, and get the head's ids."""
        other, rows = replace(self, gpu=gpu), nearest_runs(head.history(gpu.id), head.position)

        def compute() -> list[Item]:
            sides = other._stored_head([*rows, *other._rarer_runs(head, rows)], len(rows), [])
            twins = dict(zip(_keys(sides.columns), sides.columns.ids.tolist(), strict=True))
            own = self._gpu_columns()
            past = self._with_past(replace(sides, columns=own, vectors={}, head=[]))
            ids = np.array(
                [twins.get(key, old) for key, old in zip(_keys(own), own.ids.tolist(), strict=True)], np.int32
            )
            vectors = {run: _renumbered(v, ids[own.ids.searchsorted(v.series_ids)]) for run, v in past.vectors.items()}
            columns = _joined(sides.columns, own.pick(np.flatnonzero(~np.isin(ids, sides.columns.ids))))
            both = replace(past, vectors={**vectors, **sides.vectors}, columns=columns, head=sides.head)
            return compare_sides(replace(both, gpu=gpu.name, other_model=True))

        cache_key = (self.gpu, self.base and self.base.line[self.base.position], gpu, tuple(run.id for _, run in rows))
        return _item_cache.get(
            self.connection, self.project, cache_key, self.base and self.base.digest(self.gpu.id), compute
        )

    def _rarer_runs(self, lineage: Lineage, newest: Sequence[PlacedRun]) -> list[PlacedRun]:
        """The last runs of the series that `newest` lack, such as a nightly benchmark's."""
        earlier = [one for one in lineage.history(self.gpu.id) if one.position <= lineage.position][::-1]
        reader, runs = (
            VectorReader(self.connection),
            timeline_runs(self.connection, earlier[: _RARE_WITHIN + len(newest)]),
        )
        reader.read(runs[: len(newest)])
        reader.search(runs, self._gpu_columns().ids, 1, 1)
        return [one for one in earlier[len(newest) :] if one.run.id in reader.vectors][::-1]

    def _gpu_columns(self) -> Columns:
        return load_gpu_columns(self.connection, self.project, self.gpu.id)

    def _stored_head(self, rows: Sequence[PlacedRun], trusted: int, history: Sequence[PlacedRun]) -> Sides:
        """Load the head's side. The runs after the first `trusted` count only for cells that those did not try."""
        reader, gpu_columns = VectorReader(self.connection), self._gpu_columns()
        timeline = load_timeline(self.connection, self.project, history)
        head = [timeline.run(r.id) if r.id in timeline.order else r for r in timeline_runs(self.connection, rows)]
        reader.read(head)
        found = load_outcomes(self.connection, [run.id for run in head])
        if trusted < len(head):
            first = {run.id for run in head[:trusted]}
            tried = {*gpu_columns.among(measured_series(map(reader.vectors.__getitem__, first))).cell_ids}
            tried.update(one.key for one in found if one.run in first)
            found = [one for one in found if one.run in first or one.key not in tried]
            free = gpu_columns.ids[~np.isin(gpu_columns.cell_ids, list(tried))]
            for run in head[trusted:]:
                reader.vectors[run.id] = _only(reader.vectors[run.id], free)
        beside: list[Run] = []
        if head and history:
            wanted, at = measured_series(reader.vectors.values()), head[0].commit
            for lane in {run.lane for run in head}:
                own = [run for run in timeline.runs if run.lane == lane]
                for side in (
                    [run for run in reversed(own) if run.commit < at],
                    [run for run in own if run.commit > at],
                ):
                    reader.search(side, wanted, 1, 1)
            beside = [run for run in timeline.runs if run.id in reader.vectors and run.commit != at]
        return Sides(self.gpu.name, gpu_columns, reader.vectors, found, [], 0, head, beside=beside)

    def _with_past(self, sides: Sides) -> Sides:
        """Add the base's side: the runs around it, and further ones for series that those seldom measure."""
        base, reader, gpu_columns = self.base.position if self.base else 0, VectorReader(self.connection), sides.columns
        timeline = load_timeline(self.connection, self.project, self.base.history(self.gpu.id) if self.base else [])
        head = [run._replace(environment=run.environment.without(timeline.own_packages)) for run in sides.head]
        earlier = [run for run in reversed(timeline.runs) if run.commit <= base]
        recent = first_rounds(earlier, T.baseline_depth)
        # Near a branch's start, only later runs can tell the noise.
        room = max(_ROUNDS_AFTER, T.baseline_depth - len({run.round for run in recent})) if recent else 0
        reader.read([*recent, *first_rounds(timeline.runs[len(earlier) :], room)])

        wanted = [measured_series(reader.vectors[run.id] for run in recent if run.commit == recent[0].commit)]
        found = list(sides.outcomes)
        for environment in dict.fromkeys(run.environment for run in head):
            own = {run.id for run in head if run.environment == environment}
            stopped = [one for one in sides.outcomes if one.run in own]
            lanes = rank_lanes(environment, timeline.runs, base)
            wanted.append(
                self._search(reader, timeline, lanes, gpu_columns, [sides.vectors[run] for run in own], stopped)
            )
            for side in (earlier, timeline.runs[len(earlier) :]):
                found += self._nearest_outcomes(reader, [run for run in side if run.lane in lanes[:1]], stopped)
            wrong = [one.key for one in stopped if one.status == "incorrect"]
            if wrong and environment.check_revision > 1:  # any pass of these checks shows that they are not the cause
                strict = [run for run in timeline.runs if not run.environment.is_laxer_than(environment)]
                reader.search(strict, gpu_columns.ids[np.isin(gpu_columns.cell_ids, wrong)], 1, 1)
        past = [run for run in timeline.runs if run.id in reader.vectors]
        sources, exact = dict(sides.sources), self.exact
        if self.base and exact == base and self.base.line[base].id in self._refuted().values():
            exact = next((run.commit for run in earlier if run.commit < base), base)  # an agent found the two alike
        if any(is_crash(one.cell, one.status) for one in sides.outcomes):
            stored = [run.id for run in (*past, *head) if run.id not in sources]
            sources = load_script_sources(self.connection, self.project, stored) | sources

        def results(run_id: int, series_ids: Collection[int]) -> Mapping[int, Result]:
            if run_id >= NEW_IDS:
                return sides.results(run_id, series_ids)
            return load_fingerprinted(self.connection, run_id, series_ids)

        return replace(
            sides,
            columns=gpu_columns.among(np.concatenate(wanted)),
            vectors={**self._without_refuted(reader.vectors, timeline), **sides.vectors},
            outcomes=list({(one.run, one.key): one for one in found}.values()),
            past=past,
            base=base,
            head=head,
            shas=[commit.sha for commit in self.base.line] if self.base else (),
            exact=exact,
            gates=ProjectSettings.of(self.project).gates,
            sources=sources,
            results=results,
        )

    def _search(
        self,
        reader: VectorReader,
        timeline: Timeline,
        lanes: Sequence[int],
        gpu_columns: Columns,
        vectors: Sequence[RunVector],
        stopped: Sequence[Outcome],
    ) -> Ints:
        """Read each series' baseline from the first lane that has one. Returns the series that the comparison needs."""
        base = self.base.position if self.base else 0
        wanted = lacking = np.union1d(
            measured_series(vectors), gpu_columns.ids[np.isin(gpu_columns.cell_ids, [one.key for one in stopped])]
        )
        for lane in lanes:
            own = [run for run in timeline.runs if run.lane == lane]
            unseen = lacking[reader.count([run for run in own if run.commit == base], lacking) == 0]
            lacking = reader.search(
                [r for r in reversed(own) if r.commit <= base], lacking, _ENOUGH_VALUES, T.baseline_depth
            )
            reader.search([run for run in own if run.commit > base], np.setdiff1d(unseen, lacking), 1, 1)
        # The rest of its benchmark tells a new cell from one whose timer or axes have changed.
        names = {one.benchmark for one in gpu_columns.among(lacking).series} | {one.cell.benchmark for one in stopped}
        others = (
            np.setdiff1d(gpu_columns.ids[[one.benchmark in names for one in gpu_columns.series]], wanted)
            if names
            else lacking
        )
        reader.search([run for run in reversed(timeline.runs) if run.commit <= base], others, 1, 1)
        return np.concatenate([wanted, others])

    def _nearest_outcomes(
        self, reader: VectorReader, nearby: Sequence[Run], stopped: Sequence[Outcome]
    ) -> list[Outcome]:
        """The nearest other outcomes of the cells without a number at the head. `nearby` is nearest first."""
        found: list[Outcome] = []
        lacking = {one.key for one in stopped}
        for _ in range(_OUTCOME_SEARCHES):
            containing = runs_that_may_contain(
                self.connection, (run.id for run in nearby), outcomes.c.cell_id, list(lacking)
            )
            nearby = [run for run in nearby if run.id in containing]
            reader.read(batch := [run for run in nearby if run.commit == nearby[0].commit])
            found += [one for one in load_outcomes(self.connection, [run.id for run in batch]) if one.key in lacking]
            nearby, lacking = nearby[len(batch) :], lacking - {one.key for one in found}
        return found

    def _refuted(self) -> dict[str, int]:
        """The commit id of each alert that an agent has shown to be noise, by alert id."""
        query = select(alerts.c.id, alerts.c.commit_id).join_from(alerts, investigations)
        query = query.where(
            alerts.c.gpu_id == self.gpu.id, alerts.c.dismissal == "refuted", investigations.c.verdict == "noise"
        )
        return {row.id: row.commit_id for row in self.connection.execute(query)}

    def _without_refuted(self, vectors: dict[int, RunVector], timeline: Timeline) -> dict[int, RunVector]:
        """Drop the values that were shown to be noise. In a baseline they would hide a true change of their size."""
        for alert_id, commit_id in self._refuted().items():
            own = [
                r.id
                for r in timeline.runs
                if r.id in vectors and self.base and self.base.line[r.commit].id == commit_id
            ]
            moved = [cell.series_id for cell in load_cells(self.connection, alert_id)] if own else []
            for run_id in own:
                vectors[run_id] = _only(
                    vectors[run_id], np.setdiff1d(vectors[run_id].series_ids, list(filter(None, moved)))
                )
        return vectors


def _only(vector: RunVector, series_ids: Ints) -> RunVector:
    return select_rows(vector, np.isin(vector.series_ids, series_ids))


def _renumbered(vector: RunVector, series_ids: Ints) -> RunVector:
    return select_rows(replace(vector, series_ids=series_ids), np.argsort(series_ids))


def _keys(columns: Columns) -> list[object]:
    described = zip(columns.cell_ids, columns.series, columns.units, strict=True)
    return [(cell_id, one.metric, one.timer, one.better, unit) for cell_id, one, unit in described]


def _joined(one: Columns, other: Columns) -> Columns:
    both = Columns(
        np.append(one.ids, other.ids), one.series + other.series, one.cell_ids + other.cell_ids, one.units + other.units
    )
    return both.pick(np.argsort(both.ids))
