"""Finds the races that a confirmed change has lost on the default branch, so that the team is told of each once."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, delete, insert

from kernelgauge.compare.descriptions import describe_extent, describe_slice
from kernelgauge.detection.alerts import AlertCell
from kernelgauge.detection.lanes import Run, Timeline
from kernelgauge.detection.thresholds import T
from kernelgauge.reports.lead_text import describe_lead
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.storage.tables import now, overtakes
from kernelgauge_service.verdicts.reports.lead import Contest, find_contests, load_overtakes, ratio

Changes = Mapping[int, Sequence[AlertCell]]  # by series id


def find_overtakes(
    connection: Connection, project: Project, gpu_id: int, timeline: Timeline, changes: Changes, quiet: Collection[int]
) -> list[dict[str, Any]]:
    """The new rows of `overtakes`. Those that lie in the runs with `quiet` ids are kept as if they had been told."""
    rivalries: dict[object, list[Contest]] = defaultdict(list)
    for contest in find_contests(connection, project, gpu_id, timeline, changes=changes):
        ours, theirs = contest.ours.series[0], contest.theirs.series[0]
        rivalries[ours.benchmark, ours.provider, theirs.provider].append(contest)
    stored = load_overtakes(connection, gpu_id) if rivalries else {}
    known = {race: at for race, commit_id in stored.items() if (at := timeline.position(commit_id)) >= 0}

    rows = []
    for contests in rivalries.values():
        told = {known[race] for contest in contests for race in contest.ids if race in known}
        for contest in contests:
            ids, by_run = contest.ids, defaultdict(list)
            for at, began, run in _losses(contest, changes):
                if ids[at] not in known or _runs_between(contest, known[ids[at]], run.commit) > T.nearby_runs:
                    by_run[began, run].append(at)
                    known[ids[at]] = run.commit
            for (began, run), lost in by_run.items():
                # Later runs add cases to a change, and other timers and lanes have it too.
                is_told = any(
                    max(_runs_between(contest, other, began.commit), _runs_between(contest, run.commit, other))
                    <= T.nearby_runs
                    for other in told
                )
                event = {"commit_id": timeline.commit_ids[run.commit], "summary": _describe(contest, lost)}
                event |= {"created_at": now(), "handled_at": now() if is_told or run.id in quiet else None}
                rows += [
                    {"series_id": ids[at][0], "rival_series_id": ids[at][1], "lead": ratio(contest.races.gap[at])}
                    | event
                    for at in lost
                ]
    return rows


def save_overtakes(connection: Connection, rows: Sequence[dict[str, Any]]) -> None:
    """Each row replaces its race's earlier one. The caller holds the project's lock."""
    if rows:
        same_race = (side == bindparam(side.name) for side in overtakes.primary_key)
        connection.execute(delete(overtakes).where(*same_race), rows)
        connection.execute(insert(overtakes), rows)


def _losses(contest: Contest, changes: Changes) -> Iterator[tuple[int, Run, Run]]:
    """The place of each race that a change has put behind, with the runs at which that began and the race was lost."""
    places = {run.id: at for at, run in enumerate(contest.runs)}
    for at, race in enumerate(contest.ids):
        setbacks = [
            (places.get(cell.base_run_id, 0), places[cell.run_id], math.log1p(cell.slowdown))
            for series_id, worse in zip(race, (True, False), strict=True)
            for cell in changes.get(series_id, ())
            if cell.worse == worse and cell.run_id in places
        ]
        if contest.rival_is_measured[at] and (span := contest.races.overtaken_at(at, setbacks)):
            yield at, contest.runs[span[0]], contest.runs[span[1]]


def _runs_between(contest: Contest, earlier: int, later: int) -> int:
    """Counted in the commits that the contest was measured at. Further runs can move a change by a few of them."""
    commits = sorted({run.commit for run in contest.runs})
    return bisect_left(commits, later) - bisect_left(commits, earlier)


def _describe(contest: Contest, lost: Sequence[int]) -> str:
    gaps = sorted(contest.races.gap[list(lost)].tolist())
    where = describe_slice([one.params for one in contest.ours.series], lost)
    under = f", under {contest.lane}" if contest.lane else ""
    return f"{describe_extent(gaps)}{describe_lead(ratio(gaps[0]))} {where}{under}"
