"""Judges a paired A/B: gives each series a verdict from its rounds, and names the cells that need another round."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kernelgauge.compare.outcomes import Outcome, is_crash, is_same_error, standing_outcomes
from kernelgauge.compare.report import Item, ItemVerdict, Report, Verdict, to_diagnose
from kernelgauge.compare.sequential import decide
from kernelgauge.detection.arrays import Floats
from kernelgauge.detection.window import DEFAULT_MIN_EFFECT, Scale, Series
from kernelgauge.diagnosis.diagnosis import diagnose
from kernelgauge.diagnosis.kernels import Evidence
from kernelgauge.document.cells import Cell
from kernelgauge.document.schema import FAILED_STATUSES, Result, RunDocument
from kernelgauge.document.units import parse_unit

BASE, HEAD = "base", "head"  # a document's `pair.side`
FINISHED = "finished"  # the metric by which a side tells that a script ran to its end

MinEffect = Callable[[Cell], float]

_VERDICTS: dict[int, ItemVerdict] = {1: "regressed", 0: "same", -1: "improved"}
_TRANSIENT_STATUSES = ("error", "timeout")
_TRIES_OF_A_FAILURE = 2
_ROUNDS_WITHOUT_PAIR = 3  # in a row, after which a series is given up

_Key = tuple[Cell, str, str, str, str]  # with metric, timer, unit and better


class Round(NamedTuple):
    """What one fresh process on each side measured, one right after the other."""

    base: Sequence[Result]
    head: Sequence[Result]


@dataclass(frozen=True)
class Judgement:
    """An item for each series, and for each cell that has none. `open_cells` may be decided by more rounds."""

    items: list[Item]
    open_cells: frozenset[Cell]


def rounds_of(documents: Iterable[RunDocument]) -> list[Round]:
    """The documents of one A/B, in any order. A round's two share their `pair.id`; half a round is left out."""
    sides: dict[str, dict[str, Sequence[Result]]] = defaultdict(dict)
    for document in documents:
        if document.pair:
            sides[document.pair.id][document.pair.side] = document.results
    in_order = (sides[name] for name in sorted(sides, key=lambda name: (len(name), name)))
    return [Round(found[BASE], found[HEAD]) for found in in_order if BASE in found and HEAD in found]


def judge_rounds(rounds: Sequence[Round], gpu: str, min_effect: MinEffect = lambda _: DEFAULT_MIN_EFFECT) -> Judgement:
    """A pair with a tainted half is left out. Later rounds may hold fewer cells than the first."""
    base, head = _Side([one.base for one in rounds]), _Side([one.head for one in rounds])
    keys = list(dict.fromkeys([*head.values, *base.values]))
    items, open_cells = [], set()
    for key, item, may_go_on in _judge_series(keys, base, head, gpu, min_effect):
        if key in base.values and key in head.values and item.cell not in head.outcomes:
            items.append(item)
            open_cells |= {item.cell} if may_go_on else set()
        else:
            items.append(_without_pair(item, base, head))
    with_series = {key[0] for key in keys}
    for cell in dict.fromkeys([*head.outcomes, *base.outcomes, *head.spoiled, *base.spoiled]):
        if cell not in with_series:
            items.append(
                _without_pair(Item("missing", gpu, cell.benchmark, cell.params, cell.provider, True), base, head)
            )
    for item in to_diagnose(items):
        before, after = evidence_of(item.cell, rounds)
        item.diagnosis = diagnose(before, after, item.worsening)
    open_cells |= (base.to_retry() & head.measured) | head.to_retry()
    return Judgement(items, frozenset(open_cells))


def evidence_of(cell: Cell, rounds: Sequence[Round]) -> list[Evidence | None]:
    """The base's and the head's, over all rounds."""
    return [
        Evidence.of(
            result
            for results in side
            for result in results
            if result.benchmark == cell.benchmark and result.cell == cell
        )
        for side in zip(*rounds, strict=True)
    ]


def overall_verdict(report: Report, min_effect: MinEffect) -> Verdict:
    """A change takes more rounds than its absence, so a budget that cut it short must not read as a pass. Nor may
    exact metrics, such as memory, speak for timings of which none was decided."""
    if report.verdict not in ("clean", "improved", "unknown"):
        return report.verdict
    undecided = [item for item in report.items if item.verdict == "unknown"]
    for item in undecided:
        sign = 1 if item.better == "lower" else -1
        if all(end is not None and sign * end >= min_effect(item.cell) for end in (item.low, item.high)):
            return "suspected"
    decided = {item.metric for item in report.items if item.verdict in _VERDICTS.values()}
    return report.verdict if all(item.metric in decided for item in undecided) else "unknown"


def ran_at_head(item: Item) -> bool:
    """Whether the head is known to have run the cell to its end."""
    if item.verdict == "missing":
        return item.reason not in ("skipped", "not measured")
    return item.verdict != "failed" and item.head is not None


class _Side:
    def __init__(self, rounds: Sequence[Sequence[Result]]) -> None:
        self.rounds = len(rounds)
        self.values: dict[_Key, dict[int, float]] = {}
        self.taints: dict[_Key, str] = {}
        self._failures: dict[Cell, int] = defaultdict(int)  # since the cell last ran
        # Since then too: the rounds in which a neighbour may have taken its memory or its time, with the taint.
        self.spoiled: dict[Cell, dict[int, str]] = {}
        outcomes = []
        for number, results in enumerate(rounds):
            for result in results:
                cell = result.cell
                if result.status == "ok":
                    self._add(number, cell, result)
                    self._failures.pop(cell, None)
                    self.spoiled.pop(cell, None)
                elif result.tainted and result.status in _TRANSIENT_STATUSES:
                    self.spoiled.setdefault(cell, {})[number] = result.tainted
                else:
                    outcomes.append(Outcome(number, cell, cell, result.status, result.message))
                    self._failures[cell] += 1
        self.measured = {key[0] for key in self.values}
        working = {cell for cell in self.measured if self._failures[cell] < _TRIES_OF_A_FAILURE}
        self.outcomes = {one.cell: one for one in standing_outcomes(outcomes, working).values()}

    def _add(self, number: int, cell: Cell, result: Result) -> None:
        unit = parse_unit(result.unit or "")
        key = cell, result.metric or "", result.timer, unit.stored, result.better or "lower"
        values = self.values.setdefault(key, {})
        if result.tainted:
            self.taints[key] = result.tainted
        else:
            values[number] = (result.value or 0.0) * unit.scale

    def table(self, keys: Sequence[_Key]) -> Floats:
        return np.array([[self.values.get(key, {}).get(n, math.nan) for n in range(self.rounds)] for key in keys])

    def to_retry(self) -> set[Cell]:
        """A crash or a hang may be an accident."""
        latest = (outcome for outcome in self.outcomes.values() if outcome.run == self.rounds - 1)
        accidents = (outcome.cell for outcome in latest if outcome.status in _TRANSIENT_STATUSES)
        again = {cell for cell, at in self.spoiled.items() if self.rounds - 1 in at and len(at) < _ROUNDS_WITHOUT_PAIR}
        return again | {cell for cell in accidents if self._failures[cell] < _TRIES_OF_A_FAILURE}

    def has_failed(self, cell: Cell) -> bool:
        return cell in self.outcomes and self.outcomes[cell].status in FAILED_STATUSES


def _judge_series(
    keys: Sequence[_Key], base: _Side, head: _Side, gpu: str, min_effect: MinEffect
) -> Iterator[tuple[_Key, Item, bool]]:
    if not keys:
        return
    series = [
        Series(cell.benchmark, cell.params, cell.provider, metric, timer, "lower" if better == "lower" else "higher")
        for cell, metric, timer, _, better in keys
    ]
    families: dict[tuple[str, str, str], int] = {}
    family = np.array([families.setdefault((one.benchmark, one.metric, one.timer), len(families)) for one in series])
    before, after = base.table(keys), head.table(keys)
    scale = Scale.fit(series, np.hstack([before, after]))
    found = decide(scale.apply(before), scale.apply(after), np.log1p([min_effect(key[0]) for key in keys]), family)

    every, levels = np.arange(len(keys)), (found.level, found.level + found.change)
    with np.errstate(over="ignore"):  # two wild pairs give an interval without an end
        numbers = [scale.restore(every, level) for level in levels]
        numbers += [scale.relative_change(every, *levels), *scale.interval(every, *levels, found.margin)]
    recent_pairs = np.isfinite(before + after)[:, -_ROUNDS_WITHOUT_PAIR:]
    for row, (key, one) in enumerate(zip(keys, series, strict=True)):
        verdict = _VERDICTS[found.direction[row]] if found.decided[row] else "unknown"
        item = Item(verdict, gpu, one.benchmark, one.params, one.provider, True)
        item.metric, item.timer, item.unit, item.better = one.metric, one.timer, key[3], one.better
        item.base, item.head, item.change, item.low, item.high = (
            float(column[row]) if math.isfinite(column[row]) else None for column in numbers
        )
        if verdict == "unknown":
            taint = head.taints.get(key) or base.taints.get(key)
            item.note = f"tainted: {taint}" if taint else f"undecided after {found.pairs[row]} of {base.rounds} rounds"
        yield key, item, verdict == "unknown" and (base.rounds < _ROUNDS_WITHOUT_PAIR or bool(recent_pairs[row].any()))


def _without_pair(item: Item, base: _Side, head: _Side) -> Item:
    cell = item.cell
    item.base = item.head = item.change = item.low = item.high = None
    item.verdict = "failed" if head.has_failed(cell) else "missing"
    item.already_failed = head.has_failed(cell) and base.has_failed(cell) and not _crashes_anew(cell, base, head)
    if cell in head.outcomes:
        item.status, item.note = head.outcomes[cell].status, head.outcomes[cell].note
        item.reason = "skipped" if item.status == "skipped" else None
    elif spoiled := head.spoiled.get(cell) or base.spoiled.get(cell):
        item.verdict, item.note = "unknown", f"tainted: {spoiled[max(spoiled)]}"
    elif cell in base.outcomes:
        item.note = f"at the base, {base.outcomes[cell].note}"
    elif cell in base.measured and cell in head.measured:
        item.note = "the sides differ in metric, timer or unit"
    else:
        item.note = f"only at the {HEAD if cell in head.measured else BASE}"
        item.reason = None if cell in head.measured else "not measured"
    return item


def _crashes_anew(cell: Cell, base: _Side, head: _Side) -> bool:
    """A script that gets further before it meets another error has been mended, not broken."""
    before, after = base.outcomes[cell], head.outcomes[cell]
    differs = is_crash(cell, after.status) and not is_same_error(before.message, after.message)
    return differs and not head.measured > base.measured
