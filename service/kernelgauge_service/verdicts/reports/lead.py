"""Pairs our series with their rivals' on a branch, and reports the lead."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection, select

from kernelgauge.compare.descriptions import describe_slice
from kernelgauge.detection.alerts import AlertCell
from kernelgauge.detection.arrays import Flags, Floats, Ints, filled, latest_column
from kernelgauge.detection.history import Columns, lay_out, revisions_of
from kernelgauge.detection.lanes import NO_LANE, Run, Schedule, Timeline, lane_names
from kernelgauge.detection.thresholds import T
from kernelgauge.document.cells import params_key
from kernelgauge.reports.lead import CellLead, LeadPoint, LeadReport, Races, Rivalry, mean_gaps
from kernelgauge.reports.levels import Calendar, log_costs
from kernelgauge_service.catalog.benchmarks import existing_name
from kernelgauge_service.catalog.gpus import Gpu, chosen_gpus
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.catalog.settings import ProjectSettings
from kernelgauge_service.errors import NotFoundError
from kernelgauge_service.runs.cache import ProjectCache
from kernelgauge_service.runs.history import Branch, PlacedRun, load_branch
from kernelgauge_service.runs.loading import VectorReader, first_rounds, load_timeline
from kernelgauge_service.runs.series import load_gpu_columns
from kernelgauge_service.storage.tables import overtakes, series

Race = tuple[int, int]  # the id of our series, and of the rival's

MOST_ROUNDS = 500
_LARGEST_LOG = 700  # beyond it, exp overflows

_pair_cache: ProjectCache[list[tuple[Ints, Ints]]] = ProjectCache(size=8)
_lead_cache: ProjectCache[list[tuple[Rivalry, list[CellLead]]]] = ProjectCache(size=8)


class Contest(NamedTuple):
    """The races of one of our providers against one rival, in one benchmark, metric and lane."""

    lane: str | None
    ours: Columns  # by race, like `theirs`
    theirs: Columns
    runs: list[Run]  # those that measured either side
    races: Races
    our_last: list[Run]
    their_last: list[Run]
    rival_is_measured: Flags  # it has not stopped

    @property
    def ids(self) -> list[Race]:
        return list(zip(self.ours.ids.tolist(), self.theirs.ids.tolist(), strict=True))


def load_overtakes(connection: Connection, gpu_id: int) -> dict[Race, int]:
    """The id of the commit at which each race was last lost."""
    query = select(*overtakes.c["series_id", "rival_series_id", "commit_id"])
    query = query.join_from(overtakes, series, series.c.id == overtakes.c.series_id).where(series.c.gpu_id == gpu_id)
    return {(own, rival): commit_id for own, rival, commit_id in connection.execute(query)}


def find_contests(
    connection: Connection,
    project: Project,
    gpu_id: int,
    timeline: Timeline,
    rounds: int = T.depth,
    changes: Mapping[int, Sequence[AlertCell]] | None = None,
) -> Iterator[Contest]:
    """The contests that our series are still in, over the last `rounds`, and further back for rare series.

    With `changes`, which are by series id, only those in which ours got worse or the rival's better.
    """
    settings = ProjectSettings.of(project)
    if not settings.has_comparison_providers:
        return
    every = load_gpu_columns(connection, project, gpu_id)
    groups = _pair_cache.get(connection, project, gpu_id, every.ids.tobytes(), partial(_pair_up, every, settings))
    if changes is not None:
        worse, better = (
            np.isin(every.ids, [key for key, own in changes.items() if any(cell.worse == way for cell in own)])
            for way in (True, False)
        )
        groups = [(own, rival) for own, rival in groups if worse[own].any() or better[rival].any()]
    if not (groups and timeline.runs):
        return
    places = np.unique(np.hstack(groups))
    reader, columns = VectorReader(connection), every.pick(places)
    newest_first = [run for run in reversed(timeline.runs) if run.lane != NO_LANE]
    reader.read(first_rounds(newest_first, rounds))
    reader.search(newest_first, columns.ids, T.edge, T.edge)
    runs = [run for run in timeline.runs if run.id in reader.vectors]
    table = _Table(
        runs,
        log_costs(lay_out(columns, runs, reader.vectors)),
        np.asarray(revisions_of(runs, columns.series)).T,
        columns,
        Calendar(timeline.runs),
    )
    for own, rival in groups:
        yield from table.contests(places.searchsorted(own), places.searchsorted(rival))


def _pair_up(columns: Columns, settings: ProjectSettings) -> list[tuple[Ints, Ints]]:
    """For each contest, the places of our series and of their rivals'."""
    cases: dict[tuple[object, str], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for at, (one, unit) in enumerate(zip(columns.series, columns.units, strict=True)):
        sides = cases[(one.benchmark, one.metric, one.timer, unit, one.better), params_key(one.params)]
        sides[settings.is_comparison_only(one.benchmark, one.provider)].append(at)
    groups: dict[object, list[tuple[int, int]]] = defaultdict(list)
    for (kind, _), (ours, theirs) in cases.items():
        for own, rival in ((own, rival) for own in ours for rival in theirs):
            groups[kind, columns.series[own].provider, columns.series[rival].provider].append((own, rival))
    return [(own, rival) for own, rival in (np.array(pairs).T for pairs in groups.values())]


class _Table(NamedTuple):
    """The loaded runs. Its arrays are [series, run]."""

    runs: list[Run]
    costs: Floats
    revisions: np.ndarray
    columns: Columns
    calendar: Calendar

    def contests(self, own: np.ndarray, rival: np.ndarray) -> Iterator[Contest]:
        lanes = np.array([run.lane for run in self.runs])
        has_ours, has_theirs = (np.isfinite(self.costs[side]).any(0) for side in (own, rival))
        apart = ~np.isin(lanes, lanes[has_ours])  # a rival may have a job of its own, with its own packages
        found = {}
        for lane in np.unique(lanes[has_ours]).tolist():
            beside = has_theirs & (lanes == lane)
            rows = has_ours & (lanes == lane), beside if beside.any() else has_theirs & apart
            if contest := self._contest(own, rival, *rows):
                found[lane] = contest
        names = lane_names(run for run in self.runs if run.lane in found)
        return (contest._replace(lane=names.get(lane)) for lane, contest in found.items())

    def _contest(self, own: np.ndarray, rival: np.ndarray, our_rows: Flags, their_rows: Flags) -> Contest | None:
        rows = np.flatnonzero(our_rows | their_rows)
        runs = [self.runs[row] for row in rows.tolist()]
        ours = np.where(our_rows[rows], self.costs[np.ix_(own, rows)], np.nan)
        theirs = np.where(their_rows[rows], self.costs[np.ix_(rival, rows)], np.nan)
        revisions = self.revisions[np.ix_(own, rows)]
        comparable = np.equal(*(filled(np.where(np.isfinite(side), revisions, np.nan)) for side in (ours, theirs)))
        kept = self.calendar.still_measured(np.isfinite(ours), runs) & comparable[:, -1]
        if not kept.any():
            return None
        ours, theirs = ours[kept], theirs[kept]
        races = Races(ours, theirs, self.columns.series[own[0]].min_effect, comparable[kept])
        our_last, their_last = (
            [runs[r] for r in latest_column(np.isfinite(s))[:, -1].tolist()] for s in (ours, theirs)
        )
        sides = self.columns.pick(own[kept]), self.columns.pick(rival[kept])
        is_measured = self.calendar.still_measured(np.isfinite(theirs), runs)
        return Contest(None, *sides, runs, races, our_last, their_last, is_measured)


def lead_over_rivals(
    connection: Connection,
    project: Project,
    *,
    branch: str | None = None,
    gpu: str | None = None,
    benchmark: str | None = None,
    metric: str | None = None,
    rounds: int = T.depth,
) -> LeadReport:
    """Where our providers are ahead of their rivals at a branch's head, and how that came about."""
    line, only = load_branch(connection, project, branch), benchmark and existing_name(connection, project, benchmark)
    if branch and not line.commits:
        raise NotFoundError(f"The branch {branch!r} has no history in {project.name}.")
    found: list[tuple[Rivalry, list[CellLead]]] = []
    notes = []
    for one in chosen_gpus(connection, project, gpu):
        if (history := line.history(one.id)) and not gpu and _has_stopped(history, line):
            notes.append(f"{one.name} has stopped reporting, so it is shown only if you name it.")
            continue
        lost, depth = load_overtakes(connection, one.id), max(rounds, T.depth)
        compute = partial(_describe_all, connection, project, one, line, depth, lost)
        found += _lead_cache.get(connection, project, (one, line.name, depth), (history, lost), compute)
    found = [(rivalry, cells) for rivalry, cells in found if not only or rivalry.benchmark == only]
    found = [(rivalry, cells) for rivalry, cells in found if not metric or rivalry.metric == metric]
    if not ProjectSettings.of(project).has_comparison_providers:
        notes = ["No provider is a rival. Name those that are not yours in the setting comparison_providers."]
    elif not found:
        notes.append("No such case is measured with both your provider and a rival, by the same timer.")
    shown = (one.model_copy(update={"points": one.points[-rounds:]}) for one, _ in found)
    return LeadReport(
        branch=line.name,
        rivalries=sorted(shown, key=lambda one: one.lead),
        cells=sorted((cell for _, cells in found for cell in cells), key=lambda cell: cell.lead),
        notes=notes,
    )


def _has_stopped(history: Sequence[PlacedRun], line: Branch) -> bool:
    schedule = Schedule.of([Run(run.id, position, run.time) for position, run in history])
    later = line.commits[schedule.commit :]
    return schedule.has_stopped(Run(run.id, commit.position, run.time) for commit in later for run in commit.runs)


def _describe_all(
    connection: Connection, project: Project, gpu: Gpu, line: Branch, rounds: int, lost: Mapping[Race, int]
) -> list[tuple[Rivalry, list[CellLead]]]:
    timeline = load_timeline(connection, project, line.history(gpu.id))
    return [_describe(gpu, line, one, lost) for one in find_contests(connection, project, gpu.id, timeline, rounds)]


def ratio(gap: float) -> float:
    return math.exp(max(-_LARGEST_LOG, min(gap, _LARGEST_LOG)))


def _describe(gpu: Gpu, line: Branch, contest: Contest, lost: Mapping[Race, int]) -> tuple[Rivalry, list[CellLead]]:
    first, races, standings = contest.ours.series[0], contest.races, list(contest.races.standings())
    names = {"gpu": gpu.name, "lane": contest.lane, "benchmark": first.benchmark, "provider": first.provider}
    names |= {"rival": contest.theirs.series[0].provider, "metric": first.metric, "timer": first.timer}
    sign = 1 if first.better == "lower" else -1

    def behind_since(at: int, commit_id: int | None) -> str | None:
        last_ahead = contest.runs[races.last_ahead[at]].commit if races.last_ahead[at] >= 0 else 0
        position = line.position_of_id.get(commit_id or 0, -1)
        return line.commits[position].sha if position >= last_ahead else None

    cells = [
        CellLead(
            **names,  # type: ignore[arg-type]
            params=one.params,
            unit=contest.ours.units[at],
            better=one.better,
            ours=float(f"{ratio(sign * races.ours[at]):.9g}"),
            theirs=float(f"{ratio(sign * races.theirs[at]):.9g}"),
            lead=ratio(races.gap[at]),
            standing=standings[at],
            behind_since=behind_since(at, lost.get(race)) if standings[at] == "behind" else None,
            rival_commit=line.commits[contest.their_last[at].commit].sha,
            series_id=race[0],
            rival_series_id=race[1],
        )
        for at, (one, race) in enumerate(zip(contest.ours.series, contest.ids, strict=True))
    ]
    behind = [at for at, standing in enumerate(standings) if standing == "behind"]
    gaps = dict(zip((run.commit for run in contest.runs), mean_gaps(races.measured_gaps).tolist(), strict=True))
    our_last, their_last = (max(run.commit for run in side) for side in (contest.our_last, contest.their_last))
    rivalry = Rivalry(
        **names,
        **{"ahead": 0, "level": 0, "behind": 0, **Counter(standings)},
        lead=ratio(races.gap.mean()),
        where_behind=describe_slice([cell.params for cell in cells], behind) if behind else None,
        rival_commits_back=max(our_last - their_last, 0),
        points=[
            LeadPoint(commit=commit.sha, committed_at=commit.committed_at, position=commit.position, lead=ratio(gap))
            for commit, gap in ((line.commits[position], gap) for position, gap in gaps.items())
            if not math.isnan(gap)
        ],
    )
    return rivalry, cells
