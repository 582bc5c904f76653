"""Tells which of an alert's cells are back at their old level, from the values alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from kernelgauge.detection.alerts import AlertCell
from kernelgauge.detection.arrays import Flags, Floats, Ints, median, packed, pick
from kernelgauge.detection.findings import Attempts
from kernelgauge.detection.history import History
from kernelgauge.detection.steps import brief_visits
from kernelgauge.detection.thresholds import T


class Recovery:
    """A cell is back if most of its latest values are. Where it moves the same way again, a new change takes over."""

    def __init__(self, history: History, attempts: Mapping[int, Attempts], cells: Iterable[AlertCell]) -> None:
        self._history, self._attempts = history, attempts
        self._starts: dict[tuple[int, bool], set[int]] = defaultdict(set)
        for cell in cells:
            if (column := self._history.column_of(cell)) is not None:
                self._starts[column, cell.worse].add(history.row(cell.run_id))

    def rows(self, cell: AlertCell) -> list[int]:
        """The window's rows that tried the cell, in its lane."""
        history = self._history
        if cell.failure and cell.cell_id in self._attempts:
            return self._attempts[cell.cell_id].rows(history, history.timeline.run(cell.run_id).lane)
        column = self._history.column_of(cell)
        return [] if column is None else np.flatnonzero(np.isfinite(history.window.values[:, column])).tolist()

    def rows_of_any(self, cells: list[AlertCell]) -> list[int]:
        """The rows that tried any of the cells, even if it failed there."""
        history = self._history
        columns = [column for cell in cells for column in history.columns_by_revision(cell).values()]
        rows = set(np.flatnonzero(np.isfinite(history.window.values[:, columns]).any(1)).tolist())
        for cell in (cell for cell in cells if cell.cell_id in self._attempts):
            rows.update(self._attempts[cell.cell_id].rows(history, history.timeline.run(cell.run_id).lane))
        return sorted(rows)

    def is_in_sight(self, cell: AlertCell) -> bool:
        """Whether the window would have found the cell's change, if it still stood out."""
        row, column = self._history.row(cell.run_id), self._history.column_of(cell)
        return row in self.rows(cell) if column is None else bool(row <= self._history.last_row[column])

    def count_moved(self, cell: AlertCell, run_ids: Collection[int]) -> int:
        """How many of these runs have the cell's change."""
        start, column = self._history.row(cell.run_id), self._history.column_of(cell)
        rows = [row for row in self.rows(cell) if row >= start and self._history.runs[row].id in run_ids]
        if column is None:
            return sum(row in self._attempts[cell.cell_id].failed for row in rows)
        left, size, _ = self._remaining([cell], np.array([column]))
        return int((left[0, rows] > size[0] / 2).sum())

    def follow(self, cells: list[AlertCell]) -> list[AlertCell]:
        """The cells, each with the commit at which it came back. What is out of the window's sight stays as it is."""
        if cells[0].failure:
            return [self._follow_failure(cell) for cell in cells]
        history, cells = self._history, list(cells)
        spans: list[tuple[int, int, int, int]] = []
        for index, cell in enumerate(cells):
            if (column := self._history.column_of(cell)) is None or self._is_settled(cell, column):
                continue
            cell = cells[index] = self._rescaled(cell, column)
            start = history.row(cell.run_id)
            if cell.revision == history.window.series[column].revision and start < len(history.runs):
                stops = sorted(row for row in self._starts[column, cell.worse] if row > start)
                spans += [(index, column, start, stop) for stop in (*stops, *self._ends(cell, column))]
        if not spans:
            return cells
        indices, columns, starts, stops = np.array(spans).T
        rows = self._returns([cells[index] for index in indices.tolist()], columns, starts, stops)
        returns: dict[int, int] = {}
        for index, row in zip(
            indices.tolist(), np.where(rows <= history.last_row[columns], rows, -1).tolist(), strict=True
        ):
            returns[index] = row if returns.get(index, -1) < 0 else returns[index]
        for index, row in returns.items():
            if row >= 0 or not self.lies_beyond(cells[index]):
                cells[index] = cells[index]._replace(recovered_commit_id=self._commit_id(row) if row >= 0 else None)
        return cells

    def _ends(self, cell: AlertCell, column: int) -> list[int]:
        """The window's end, and then that of a return which has lasted: later creep does not undo it."""
        history = self._history
        if (position := history.timeline.position(cell.recovered_commit_id)) < 0:
            return [len(history.runs)]
        since = np.isfinite(history.window.values[:, column]) & (history.window.commits >= position)
        return [len(history.runs), *np.flatnonzero(since)[T.edge :][:1].tolist()]

    def _commit_id(self, row: int) -> int:
        return self._history.timeline.commit_ids[self._history.runs[row].commit]

    def _is_settled(self, cell: AlertCell, column: int) -> bool:
        """Whether it came back too long ago for this window to judge."""
        history = self._history
        position, first = history.timeline.position(cell.recovered_commit_id), int(history.first_row[column])
        return position >= 0 and first > 0 and position <= history.runs[min(first, len(history.runs) - 1)].commit

    def lies_beyond(self, cell: AlertCell) -> bool:
        """Whether it came back later than this window can judge."""
        history = self._history
        if (column := self._history.column_of(cell)) is None:
            return history.timeline.position(cell.recovered_commit_id) > history.runs[-1].commit
        position = history.timeline.position(cell.recovered_commit_id)
        return bool(history.cut_after[column]) and position >= history.runs[history.last_row[column]].commit

    def _rescaled(self, cell: AlertCell, column: int) -> AlertCell:
        """Another revision of the timer reads another level, which the runs around their first meeting tell."""
        window = self._history.window
        if window.series[column].revision == cell.revision or cell.recovered_commit_id or not cell.after:
            return cell
        own, start = self._history.columns_by_revision(cell).get(cell.revision), self._history.row(cell.run_id)
        new, old = (
            np.empty(0, int) if one is None else start + np.flatnonzero(np.isfinite(window.values[start:, one]))
            for one in (column, own)
        )
        if len(new) < T.confirm_runs_amid_outliers:
            return cell
        meeting = max(new[0], *old[:1], start) - 0.5
        was = self._level_near(meeting, old, own) / cell.scale if own is not None and len(old) else cell.after
        scale = self._level_near(meeting, new, column) / (was or cell.after)
        return cell._replace(revision=window.series[column].revision, scale=scale)

    def _level_near(self, place: float, rows: Ints, column: int) -> float:
        """Of the few nearest rows, without those beyond a change of the kernels, which may be the fix."""
        window = self._history.window
        rows = rows[np.argsort(np.abs(rows - place), kind="stable")[: T.confirm_runs_amid_outliers]]
        if window.fingerprints is not None:
            rows = rows[window.fingerprints[rows, column] == window.fingerprints[rows[0], column]]
        return float(np.median(window.values[rows, column]))

    def _follow_failure(self, cell: AlertCell) -> AlertCell:
        history, tried = self._history, self._attempts.get(cell.cell_id)
        start = history.row(cell.run_id)
        if tried is None or start == len(history.runs) or history.runs[start].id != cell.run_id:
            return cell
        later = (row for row in self.rows(cell) if row > start)
        end = next((r for r in later if tried.ends(str(cell.failure), history.runs[start], r, history.runs[r])), None)
        if end is None and self.lies_beyond(cell):
            return cell
        return cell._replace(recovered_commit_id=None if end is None else self._commit_id(end))

    def _remaining(self, cells: list[AlertCell], columns: Ints) -> tuple[Floats, Floats, Floats]:
        """[cell, run]: how much of its change each value still has. Also each change's size, and its old level's."""
        history, baseline = self._history, self._history.baseline
        assert baseline
        cards = np.array([history.cards.get(history.timeline.run(cell.run_id).card, 0) for cell in cells])
        before, after = np.array([(cell.before * cell.scale, cell.after * cell.scale) for cell in cells]).T
        left = (baseline.as_if_on(columns, cards) - before[:, None]) * np.sign(after - before)[:, None]
        return left, np.abs(after - before), np.abs(before)

    def _returns(self, cells: list[AlertCell], columns: Ints, starts: Ints, stops: Ints) -> Ints:
        """For each cell, the row from which it is back until its stop, or -1."""
        history, baseline = self._history, self._history.baseline
        assert baseline
        left, size, level = self._remaining(cells, columns)
        time = np.arange(left.shape[1])
        at_old, at_new = (left < T.near * size[:, None]), (left > (1 - T.near) * size[:, None])
        two_modes = brief_visits((at_old | at_new) & (time < starts[:, None]), at_new) >= 2 * T.flipping_visits
        left[(time < starts[:, None]) | (time >= stops[:, None])] = np.nan
        effect, sigma = level * np.expm1(baseline.grid.min_effect[columns]), level * baseline.noise.sigma[columns]

        def is_back(value: Floats, count: Ints) -> Flags:
            noise = T.back_sigmas * sigma * np.sqrt(1 / np.maximum(count, 1) + 1 / T.local_runs)  # of both levels
            return np.asarray(value <= np.minimum(size / 2, np.maximum(effect, noise)))

        # The best suffix of a one-sided CUSUM over signs, which an outlier on either side moves by only one.
        measured = np.isfinite(left)
        votes = np.where(is_back(left.T, np.ones_like(columns)).T, 1, -1) * measured
        sums = np.where(measured, np.cumsum(votes[:, ::-1], axis=1)[:, ::-1], -1)
        rows = time[-1] - sums[:, ::-1].argmax(1)
        since = np.where(time >= rows[:, None], left, np.nan)
        needed = np.where(baseline.outliers.seen[columns], T.confirm_runs_amid_outliers, T.confirm_runs)
        back = (pick(sums, rows) >= needed) & is_back(median(since), np.isfinite(since).sum(1))
        # One odd value must not reopen an alert: a cell that came back stays so while most of its values since are.
        returned = np.array([history.timeline.position(cell.recovered_commit_id) for cell in cells])[:, None]
        since_return = measured & (history.window.commits >= returned) & (returned >= 0)
        stays = ~back & ((votes * since_return).sum(1) > 0)
        back, rows = back | stays, np.where(stays, since_return.argmax(1), rows)
        last = packed(left)[:, -T.confirm_runs_amid_outliers :]
        enough = measured.sum(1) >= T.confirm_runs_amid_outliers
        back |= enough & (last.max(1) < T.near * size) & (median(last) < effect)
        if (steady := back & ~two_modes).any():
            lead = rows[steady.argmax()]
            # Noise dates some returns late, so those that fit the largest change's share its date.
            early = np.where((time >= lead) & (time < rows[:, None]), left, np.nan)
            count = np.isfinite(early).sum(1)
            fits = (count <= T.nearby_runs) & (median(early) < (1 - T.near) * size)
            rows = np.where(back & fits, np.isfinite(early).argmax(1), rows)
            # A cell that visited the new level before the change goes on doing so. It is back once it has left it.
            follows = two_modes & (at_old & measured & (time >= lead)).any(1)
            back, rows = back | follows, np.where(follows, (measured & (time >= lead)).argmax(1), rows)
        return np.where(back, rows, -1)
