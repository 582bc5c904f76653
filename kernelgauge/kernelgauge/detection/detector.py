"""Finds the steps in a window, and says how sure each is and what caused it.

    baseline      card offsets, noise, outliers and disturbed runs
    steps         in each series, and then in each slice of a matrix
    events        a benchmark's steps that belong together, and the cells that took part
    this module   suspected or confirmed, and the cause

It keeps no state. Time and memory are O(series × runs), and as much again for each step found.
"""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from kernelgauge.detection.arrays import Flags, between, concatenate
from kernelgauge.detection.baseline import Baseline
from kernelgauge.detection.events import Event, Moves, find_moves, find_plain_steps, gather_events
from kernelgauge.detection.steps import Steps, find_steps, step_sizes
from kernelgauge.detection.thresholds import T
from kernelgauge.detection.tracks import series_tracks, slice_tracks
from kernelgauge.detection.window import to_digits

Cause = Literal["code", "environment", "method", "unknown"]

ROUNDING = 1e-6  # a change of exactly the minimum effect counts


class CellChange(NamedTuple):
    """One series' part in a change. `before` and `after` are in its unit, on the card of `run`."""

    series: int
    before: float
    after: float
    change: float | None  # after / before - 1; None from zero
    interval: tuple[float, float] | None  # 95% for `change`
    worse: bool
    base_run: int  # the last run that measured this series without the change
    run: int  # the first with it


@dataclass(frozen=True)
class Change:
    """The cells of a benchmark that moved one way at one time. Series and runs are the window's columns and rows."""

    benchmark: str
    commit: int  # the first measured commit with the change
    base_commit: int  # the last one without it; the same, for a step between two runs of one commit
    worse: bool
    confirmed: bool
    cause: Cause
    cells: tuple[CellChange, ...]  # the largest move first
    runs: int  # that agree on the new level


class _Step(NamedTuple):
    log_odds: float
    lone_log_odds: float
    sigmas: float
    sharpness: float
    runs: int
    age: int


def detect(baseline: Baseline) -> list[Change]:
    """Return the changes in a window, oldest first. A step that undoes an earlier one is a change like any other."""
    tracks = series_tracks(baseline)
    steps = find_steps(tracks, baseline.start_prior)
    pooled, slices = slice_tracks(baseline, tracks, step_sizes(tracks, steps))
    if slices:
        pooled_steps = find_steps(pooled, baseline.start_prior)
        steps = concatenate([steps, replace(pooled_steps, track=pooled_steps.track + len(tracks.values))])
        tracks = concatenate([tracks, pooled])
    # A slice that moves by half the minimum effect may well hold cells that reach it.
    sizeable = np.abs(steps.size) >= baseline.grid.min_effect[tracks.leader[steps.track]] / 2
    events = gather_events(baseline, tracks, steps, np.flatnonzero(sizeable))
    changes = _changes(baseline, steps, events, find_moves(baseline, slices, steps, events)) if events else []
    known = np.zeros(baseline.values.shape, bool)
    for cell in (cell for change in changes if change.confirmed for cell in change.cells):
        at = int((baseline.grid.runs[cell.series] == cell.run).argmax())
        known[cell.series, max(at - 1, 0) : at + 2] = True
    events, moves = find_plain_steps(baseline, known)
    changes += _changes(baseline, steps, events, moves) if events else []
    return sorted(
        changes, key=lambda change: (change.commit, change.cells[0].run if change.base_commit == change.commit else 0)
    )


def _changes(baseline: Baseline, steps: Steps, events: list[Event], moves: Moves) -> list[Change]:
    """Turn each event into a change for each direction, with its cause and whether it is confirmed."""
    grid, series = baseline.grid, moves.series
    same_build = ~grid.rebuilt[series, moves.first]
    new_cards = _only_new_cards(baseline, moves) & same_build
    size = np.abs(grid.scale.relative_change(series, moves.before, moves.after))
    matters = ~(size + ROUNDING < np.maximum(np.expm1(grid.min_effect[series]), T.card_limit * new_cards))
    machine = new_cards | (_shared(baseline, moves, matters) & same_build)
    may_flip = _may_have_two_modes(baseline, moves) & same_build
    upgraded, rolling = _upgrades(baseline, moves)
    effects = np.abs(moves.size) / np.maximum(grid.min_effect[series], ROUNDING)
    columns = (steps.log_odds, steps.lone_log_odds, steps.size / steps.sigma, steps.sharpness, steps.runs_after)
    table = list(map(_Step, *(column.tolist() for column in (*columns, steps.age))))
    sides: dict[tuple[int, bool], list[int]] = defaultdict(list)
    for move in sorted(np.flatnonzero(matters).tolist(), key=(-np.abs(moves.size)).tolist().__getitem__):
        sides[int(moves.event[move]), bool(moves.after[move] > moves.before[move])].append(move)

    cells, changes = _cells(baseline, moves), []
    for (index, worse), own in sorted(sides.items()):
        event, first = events[index], grid.window.series[series[own[0]]]
        commit, base = int(grid.commits[event.column]), int(grid.commits[moves.base[own].max()])
        cause: Cause = "code"
        needed = T.confirm_runs_amid_outliers if baseline.outliers.seen[series[own[0]]] else T.confirm_runs
        lanes = np.array([grid.window.series[one].lane for one in series[own].tolist()])
        if all(upgraded[own][lanes == lane].mean() > 0.5 for lane in set(lanes.tolist())):
            # Where every run brings a new version, only a lane that did not move can clear the commit.
            alone = {one.lane for one in grid.window.series if one.benchmark == first.benchmark} <= set(lanes)
            cause = "unknown" if alone and base < commit and rolling[own].all() else "environment"
        elif base == commit or machine[own].mean() > 0.5:
            cause = "unknown"
        if machine[own].mean() > 0.5 or (base == commit and cause == "unknown"):
            needed = T.persistent_runs
        elif base == commit or (len(own) == 1 and may_flip[own[0]]):  # a new lane or mode looks the same at first
            needed = T.confirm_runs_amid_outliers
        evidence = [table[step] for step in event.steps if (table[step].sigmas > 0) == worse]
        runs = max((step.runs for step in evidence), default=T.plain_runs)
        shown, confirmed = _shown_and_confirmed(event, evidence, needed, effects[own[0]]) if evidence else (True, True)
        if shown and (base < commit or cause == "environment" or runs > 1):
            moved = tuple(cells[move] for move in own)
            changes.append(Change(first.benchmark, commit, base, worse, confirmed, cause, moved, runs))
    return changes


def _shown_and_confirmed(event: Event, evidence: list[_Step], needed_runs: int, effects: float) -> tuple[bool, bool]:
    """Whether a change is shown, and whether it is confirmed. `effects` is the size of its largest move."""
    strongest = max(evidence)
    fresh = strongest.age <= T.fresh_runs
    sharpness = statistics.median(step.sharpness for step in evidence if step.log_odds >= min(0, strongest.log_odds))
    certainty, sharp = event.certainty if sharpness > 0 else 0, sharpness >= T.sharp_log_odds
    sure = fresh and certainty >= T.sure_certainty and effects >= T.sure_effects

    def bar(runs: int) -> float:
        if not fresh:  # each look at it was another chance for noise to pass
            return T.confirm_log_odds + math.log(strongest.age / T.fresh_runs)
        least = T.persistent_log_odds if runs >= T.persistent_runs else T.confirm_log_odds
        return least - T.sure_log_odds * (sure and runs > T.confirm_runs)

    significant = [step for step in evidence if step.runs >= needed_runs and step.log_odds >= bar(step.runs)]
    clear = any(abs(step.sigmas) >= T.plain_sigmas and step.runs >= T.fresh_runs for step in significant)
    signs = (certainty >= T.late_certainty) + clear + (effects >= T.creep_effects)
    confirmed = bool(significant) and sharp and (signs >= 2 or (fresh and certainty >= T.fresh_certainty))
    newest = any(step.age == 1 and step.lone_log_odds >= T.show_lone_log_odds for step in evidence)
    likely = certainty >= T.likely and (newest or strongest.log_odds >= T.show_log_odds)
    stale = not significant and strongest.age > T.stale_runs
    return confirmed or ((likely or strongest.log_odds >= T.show_unplaced_log_odds) and not stale), confirmed


def _upgrades(baseline: Baseline, moves: Moves) -> tuple[Flags, Flags]:
    """By move: whether the environment changed with it, and whether it does at most of the series' observations."""
    environments, values = baseline.environments[moves.series], baseline.values[moves.series]
    each, time = np.arange(len(values)), np.arange(values.shape[1])
    old, new = environments[each, moves.base], environments[each, moves.first]
    # An old commit that is measured after an upgrade can bring either version to the other side.
    is_new = np.abs(values - moves.after[:, None]) < np.abs(values - moves.before[:, None])
    stayed = (environments == old[:, None]) & is_new & (time >= moves.first[:, None]) & (time < moves.stop[:, None])
    upgraded = (old != new) & (old != 0) & (new != 0) & ~stayed.any(1)
    versions = (np.diff(np.sort(environments, axis=1), axis=1) > 0).sum(1)
    return upgraded, versions >= T.rolling_share * np.isfinite(values).sum(1)


def _may_have_two_modes(baseline: Baseline, moves: Moves) -> Flags:
    """Whether a series that is one of several is too young to have shown a second mode, if it has one."""
    families, values = baseline.grid.families, baseline.values[moves.series]
    earlier = np.isfinite(values) & (np.arange(values.shape[1]) < moves.first[:, None])
    has_siblings = np.bincount(families)[families[moves.series]] > 1
    return np.asarray((earlier.sum(1) < T.young_runs) & has_siblings)


def _only_new_cards(baseline: Baseline, moves: Moves) -> Flags:
    """Whether the new level was only ever seen on cards that never ran before it."""
    cards, runs = baseline.cards, baseline.grid.runs
    _, first_run, card = np.unique(cards, return_index=True, return_inverse=True)
    joined = np.append(np.where(cards == 0, -1, first_run[card]), np.nan).astype(np.float32)
    oldest = np.fmin.reduce(between(joined[runs[moves.series]], moves.first, moves.stop), axis=1)
    return np.asarray(oldest > runs[moves.series, moves.base])


def _shared(baseline: Baseline, moves: Moves, matters: Flags) -> Flags:
    """Whether every other provider of the case, or many families, moved the same way in the same run."""
    grid = baseline.grid
    runs, worse = grid.runs[moves.series, moves.first].astype(int), (moves.size > 0).astype(int)
    moment, cases, families = 2 * runs + worse, grid.cases[moves.series], grid.families[moves.series]
    slot = np.unique((2 * moves.first + worse) * len(grid.cases) + cases, return_inverse=True)[1]
    providers = np.bincount(slot, matters)[slot]
    count = grid.families.max() + 1
    moved = np.bincount(np.unique(moment * count + families) // count, minlength=2 * len(baseline.cards))[moment]
    wide = moved >= np.maximum(T.wide_families, T.wide_share * baseline.families_in_run[runs])
    every_provider = (providers > 1) & (providers == np.bincount(grid.cases)[cases])
    return np.asarray(wide | baseline.shifted[worse, runs] | every_provider)


def _cells(baseline: Baseline, moves: Moves) -> list[CellChange]:
    grid, series = baseline.grid, moves.series
    margin = baseline.noise.margin[series] * np.sqrt(moves.weight)
    runs = grid.runs[series, moves.first]
    on_card = baseline.card_factors(series, baseline.cards[runs])
    columns = (
        series,
        *(to_digits(on_card * grid.scale.restore(series, level)) for level in (moves.before, moves.after)),
        grid.scale.relative_change(series, moves.before, moves.after),
        *grid.scale.interval(series, moves.before, moves.after, margin),
        moves.size > 0,
        grid.runs[series, moves.base],
        runs,
    )
    return [
        CellChange(index, before, after, change, (low, high), *rest)
        if math.isfinite(change + low + high)
        else CellChange(index, before, after, None, None, *rest)
        for index, before, after, change, low, high, *rest in zip(*(column.tolist() for column in columns), strict=True)
    ]
