"""When a later change undoes an earlier one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from kernelgauge.detection.baseline import Baseline
from kernelgauge.detection.moves import Moves
from kernelgauge.detection.robust import median
from kernelgauge.detection.verdicts import PERSISTENT_RUNS, Finding

BACK_SIGMAS = 3.0  # within this many standard errors of its old level, or the minimum effect, a cell is back
SLIGHT_EFFECTS = 2.0  # a side gain is slight below this many minimum effects,
SLIGHT_SHARE = 0.25  # and this share of the regression that it came with
GLANCE_COLUMNS = 12  # give the level of a cell that was too faint to have a move of its own


def came_back(before: float, after: float, now: float, min_effect: float) -> bool:
    """Whether a series that went from `before` to `after` is, at `now`, back where it was or beyond."""
    return _is_back(before, after, now, min_effect * abs(before))


def _is_back(before: float, after: float, now: float, tolerance: float) -> bool:
    remaining = (now - before) * (1 if after > before else -1)
    return remaining <= min(abs(after - before) / 2, tolerance)


def trace_recoveries(baseline: Baseline, moves: Moves, findings: list[Finding], reported_from: int) -> None:
    """Note in each finding which cells came back, and take from later findings the cells that did only that.

    A regression before the column `reported_from` is the caller's to recover, so its revert stays an improvement.
    """
    series, before, after = moves.series.tolist(), moves.before.tolist(), moves.after.tolist()
    error = baseline.noise.sigma[moves.series] * np.sqrt(moves.weight)
    tolerance = np.maximum(baseline.grid.min_effect[moves.series], BACK_SIGMAS * error).tolist()
    standing: dict[tuple[int, bool], list[tuple[Finding, int]]] = defaultdict(list)
    fixed: dict[tuple[int, str], list[Finding]] = defaultdict(list)  # by the fix's column and the benchmark
    for later in sorted(findings, key=lambda finding: (finding.event.column, finding.worse)):
        place = later.event.column, baseline.grid.window.series[series[later.moves[0]]].benchmark
        reversals = [
            (earlier, old, move)
            for move in later.moves
            for earlier, old in standing.get((series[move], not later.worse), ())
            if old not in earlier.recovered and _is_back(before[old], after[old], after[move], tolerance[old])
        ]
        undone: dict[int, Finding] = {}
        echoes = set()
        for earlier, old, move in reversals:
            if later.real or not earlier.confirmed:
                earlier.recovered[old] = later.event.column
                undone[id(earlier)] = earlier
            if _returns_quietly(earlier) and abs(after[move] - before[old]) <= max(tolerance[old], tolerance[move]):
                echoes.add(move)
        # In noise, a change and its revert never list quite the same cells.
        for earlier in undone.values():
            _recover_stragglers(baseline, moves, earlier, later)
            echoes |= _faint_echoes(baseline, moves, earlier, later, echoes, tolerance)
        opposed = {id(earlier): earlier for earlier, _, _ in reversals}.values()
        if later.worse:
            for regression in fixed[place]:
                echoes |= _side_gains(baseline, moves, regression, later, opposed, tolerance)
        else:
            fixed[place] += opposed
        later.moves = [move for move in later.moves if move not in echoes]
        if not later.worse or later.event.column >= reported_from:
            for move in later.moves:
                standing[series[move], later.worse].append((later, move))


def _returns_quietly(earlier: Finding) -> bool:
    """Undoing an improvement is a regression, unless the improvement was too brief to be believed."""
    return earlier.worse or (not earlier.confirmed and earlier.runs < PERSISTENT_RUNS)


def _recover_stragglers(baseline: Baseline, moves: Moves, earlier: Finding, later: Finding) -> None:
    """Once most cells are back, so is any other whose level is within noise of its old one."""
    left = np.array([move for move in earlier.moves if move not in earlier.recovered], int)
    if 0 < len(left) <= len(earlier.recovered):
        cells, column = moves.series[left], later.event.column
        now = median(baseline.values[cells, column : column + GLANCE_COLUMNS])
        remaining = (now - moves.before[left]) * (1 if earlier.worse else -1)
        error = baseline.noise.sigma[cells] * np.sqrt(2 / min(max(later.runs, 1), GLANCE_COLUMNS))
        earlier.recovered.update(dict.fromkeys(left[remaining <= BACK_SIGMAS * error].tolist(), column))


def _faint_echoes(
    baseline: Baseline, moves: Moves, earlier: Finding, later: Finding, echoes: set[int], tolerance: list[float]
) -> set[int]:
    """Once most moves only undo the earlier finding, so does any other that ends where its cell was before it."""
    if not _returns_quietly(earlier) or not len(later.moves) / 2 <= len(echoes) < len(later.moves):
        return set()
    return _as_before(baseline, moves, earlier, later, tolerance)


def _side_gains(
    baseline: Baseline,
    moves: Moves,
    regression: Finding,
    fix: Finding,
    gains: Iterable[Finding],
    tolerance: list[float],
) -> set[int]:
    """A regression often speeds a few shapes up. Its revert may give that back unreported, if it was slight."""
    others = [one for one in gains if one.confirmed and one.event.column != regression.event.column]
    improved = {int(moves.series[move]) for one in others for move in one.moves}
    size, min_effect = moves.size, baseline.grid.min_effect[moves.series]
    slight = size < np.minimum(SLIGHT_EFFECTS * min_effect, SLIGHT_SHARE * size[regression.moves].max())
    returned = _as_before(baseline, moves, regression, fix, tolerance)
    return {move for move in returned if slight[move] and moves.series[move] not in improved}


def _as_before(baseline: Baseline, moves: Moves, earlier: Finding, later: Finding, tolerance: list[float]) -> set[int]:
    """The later finding's moves that end where their cell was before the earlier one."""
    stop = earlier.event.earliest
    then = median(baseline.values[moves.series[later.moves], max(stop - GLANCE_COLUMNS, 0) : stop])
    distance = np.abs(moves.after[later.moves] - then)
    return {move for move, far in zip(later.moves, distance, strict=True) if far <= tolerance[move]}
