"""A branch's runs on one GPU model, and the window that is cut from them around one run."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kernelgauge.detection.alerts import AlertCell
from kernelgauge.detection.arrays import Flags, Floats, Ints
from kernelgauge.detection.baseline import Baseline, learn_baseline
from kernelgauge.detection.lanes import NO_LANE, Run, Timeline, lane_names
from kernelgauge.detection.thresholds import T
from kernelgauge.detection.window import Series, Window, number


@dataclass(frozen=True)
class RunVector:
    """One run's measurements as columns, sorted by series id."""

    values: Floats
    series_ids: Ints
    spreads: Floats  # of the samples, relative; NaN with too few
    fingerprint_ids: Ints  # 0 without one
    tainted: Flags


@dataclass(frozen=True)
class Columns:
    """The descriptions of some series, in rising order of id."""

    ids: Ints
    series: list[Series]  # equal params share one dict, so change none
    cell_ids: list[int]
    units: list[str]

    def pick(self, places: Ints | Sequence[int]) -> Columns:
        at = np.asarray(places, int).tolist()
        return Columns(
            self.ids[at], [self.series[i] for i in at], [self.cell_ids[i] for i in at], [self.units[i] for i in at]
        )

    def among(self, ids: Ints) -> Columns:
        wanted = np.isin(self.ids, ids)
        return self if wanted.all() else self.pick(np.flatnonzero(wanted))


def measured_series(vectors: Iterable[RunVector]) -> Ints:
    distinct = {vector.series_ids.tobytes(): vector.series_ids for vector in vectors}
    ids: Ints = np.sort(np.concatenate([np.empty(0, np.int32), *distinct.values()]))
    return ids[np.flatnonzero(np.diff(ids, prepend=-1))]  # `np.unique` hashes, which takes ten times as long


def card_numbers(runs: Iterable[Run]) -> dict[str | None, int]:
    return {None: 0} | {card: n for n, card in enumerate(dict.fromkeys(run.card for run in runs if run.card), 1)}


def lay_out(columns: Columns, runs: Sequence[Run], vectors: Mapping[int, RunVector]) -> Window:
    """A column for each series, whatever the lane."""
    shape = len(runs), len(columns.ids)
    values, spread = np.full(shape, np.nan), np.full(shape, np.nan, np.float32)
    tainted, fingerprints = np.zeros(shape, np.bool_), np.zeros(shape, np.int32)
    for row, run in enumerate(runs):
        vector = vectors[run.id]
        source: slice | Ints = slice(None)
        target = source
        if not np.array_equal(vector.series_ids, columns.ids):
            _, source, target = np.intersect1d(vector.series_ids, columns.ids, assume_unique=True, return_indices=True)
        values[row, target], spread[row, target] = vector.values[source], vector.spreads[source]
        tainted[row, target], fingerprints[row, target] = vector.tainted[source], vector.fingerprint_ids[source]
    cards, versions = card_numbers(runs), [run.environment.versions for run in runs]
    return Window(
        columns.series,
        np.array([run.commit for run in runs], int),
        values,
        tainted,
        spread,
        fingerprints,
        np.array([cards[run.card] for run in runs], int),
        ((number(versions) + 1) * np.array(list(map(bool, versions)), bool)).astype(np.int16),
    )


def revisions_of(runs: Sequence[Run], series: Sequence[Series]) -> Ints:
    """[run, series]: the revision of the series' timer in that run."""
    if not any(run.environment.revisions for run in runs):
        return np.broadcast_to(np.int32(1), (len(runs), len(series)))
    timers = [one.timer for one in series]
    table = np.array([[run.environment.revision(timer) for timer in dict.fromkeys(timers)] for run in runs], np.int32)
    return table[:, number(timers)]


class Loaded(NamedTuple):
    """The runs that were read for a window."""

    runs: list[Run]  # in the timeline's order
    vectors: Mapping[int, RunVector]
    columns: Columns
    complete: range  # the stretch of the timeline from which no run is left out


class History:
    """A window around one place on a timeline, in which each series has its own nearest observations in each lane.

    The `due` runs' series were searched for beyond the complete stretch. Any other is left out unless that suffices.
    """

    def __init__(self, timeline: Timeline, loaded: Loaded, at: int, due: Collection[Run]) -> None:
        self.timeline, self.runs = timeline, loaded.runs
        self._orders = [timeline.order[run.id] for run in self.runs]
        self.unsplit, self.stored_columns = lay_out(loaded.columns, self.runs, loaded.vectors), loaded.columns
        self._split(loaded, bisect_left(self._orders, at), due)

    def _split(self, loaded: Loaded, split: int, due: Collection[Run]) -> None:
        whole, lanes = self.unsplit, np.array([run.lane for run in self.runs], int)
        revisions, usable = revisions_of(self.runs, whole.series), whole.usable
        at_start, at_end = loaded.complete.start == 0, loaded.complete.stop >= len(self.timeline.runs)
        every_revision = {1, *(revision for run in self.runs for _, revision in run.environment.revisions)}
        places: list[Ints] = [np.empty(0, int)]
        kept: list[Flags] = [np.empty((len(lanes), 0), bool)]
        cuts: list[Flags] = [np.empty((2, 0), bool)]
        series: list[Series] = []
        for lane in sorted(set(lanes.tolist()) - {NO_LANE}):
            searched = np.isin(loaded.columns.ids, measured_series(loaded.vectors[r.id] for r in due if r.lane == lane))
            for revision in sorted(every_revision):
                own = usable & (lanes == lane)[:, None] & (revisions == revision)
                before, after = own[:split].sum(0), own[split:].sum(0)
                ahead = np.minimum(after, T.ahead)
                # With half of what is wanted, a series was not searched for further.
                cut = np.array([before > T.depth - ahead, after > ahead])
                cut |= [(before >= T.depth // 2) & (not at_start), (after >= T.ahead // 2) & (not at_end)]
                known = searched | ((cut[0] | at_start) & (cut[1] | at_end))
                chosen = np.flatnonzero(known & (before + after > 0))
                rank = np.cumsum(own[:, chosen], axis=0, dtype=np.int16) - (before + ahead)[chosen].astype(np.int16)
                kept.append(own[:, chosen] & (rank <= 0) & (rank > -T.depth))
                places.append(chosen)
                cuts.append(cut[:, chosen])
                described = [whole.series[place] for place in chosen.tolist()]
                same = (lane, revision) == (0, 1)
                series += described if same else [replace(one, lane=lane, revision=revision) for one in described]
        place, mask, (cut_before, cut_after) = np.concatenate(places), np.hstack(kept), np.hstack(cuts)
        in_order = np.array_equal(place, np.arange(len(whole.series)))
        own_columns = whole if in_order else whole.columns(place)
        self.window = replace(
            own_columns, series=series, values=np.where(mask, own_columns.values, np.nan), tainted=None
        )
        self.columns = loaded.columns if in_order else loaded.columns.pick(place)
        self.ranks = np.cumsum(mask, axis=0, dtype=np.int16)  # [run, column]: its observations so far
        self.cut_before, self.cut_after = cut_before, cut_after
        # [column]: the rows between which a change has enough on both sides of it
        self.first_row = np.where(cut_before, (self.ranks <= T.edge).sum(0), 0)
        self.last_row = np.where(cut_after, (self.ranks <= mask.sum(0) - T.edge).sum(0) - 1, len(lanes))

    @cached_property
    def baseline(self) -> Baseline | None:
        return learn_baseline(self.window) if len(self.window.series) else None

    @cached_property
    def cards(self) -> dict[str | None, int]:
        return card_numbers(self.runs)

    @cached_property
    def _columns_of_series(self) -> dict[tuple[int, int], dict[int, int]]:
        """By series id and lane, and then by revision."""
        columns: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
        for column, (series_id, one) in enumerate(zip(self.columns.ids.tolist(), self.window.series, strict=True)):
            columns[series_id, one.lane][one.revision] = column
        return dict(columns)

    @cached_property
    def lane_names(self) -> dict[str, dict[int, str]]:
        """By benchmark, of the lanes that measure it."""
        lanes: dict[str, set[int]] = defaultdict(set)
        for one in self.window.series:
            lanes[one.benchmark].add(one.lane)
        return {benchmark: self.names_of(own) for benchmark, own in lanes.items()}

    def names_of(self, lanes: Collection[int]) -> dict[int, str]:
        own = set(lanes) - {NO_LANE}
        return lane_names(run for run in self.runs if run.lane in own) if len(own) > 1 else {}

    def column_of(self, cell: AlertCell) -> int | None:
        """The one in which an alert's cell goes on: that of its timer's revision, until another has taken over."""
        columns = self.columns_by_revision(cell)
        if (own := columns.get(cell.revision)) is None:
            return columns[max(columns)] if max(columns, default=0) > cell.revision else None
        if len(columns) == 1 or self.cut_after[own]:
            return own
        last = self.ranks[:, own].argmax()
        since = {column: self.ranks[-1, column] - self.ranks[last, column] for column in columns.values()}
        return next((column for column, runs in since.items() if runs >= T.confirm_runs_amid_outliers), own)

    def columns_by_revision(self, cell: AlertCell) -> dict[int, int]:
        return self._columns_of_series.get((cell.series_id or 0, self.timeline.run(cell.run_id).lane), {})

    def row(self, run_id: int) -> int:
        """The run's row, or else that of the next run in the window."""
        return bisect_left(self._orders, self.timeline.order[run_id])

    def rank(self, column: int, run_id: int) -> int:
        """How many of the column's observations lie at or before the run."""
        row = bisect_right(self._orders, self.timeline.order[run_id]) - 1
        return int(self.ranks[row, column]) if row >= 0 else 0

    def settles(self, run: Run) -> bool:
        """Whether the window shows enough after the run to judge all of it."""
        row = self.row(run.id)
        return bool((self.last_row[self.ranks[row] > (self.ranks[row - 1] if row else 0)] >= row).all())
