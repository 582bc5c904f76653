"""Tells what a run tried and got no answer for, which keeps the gate from passing, from what is merely new."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from kernelgauge.compare.report import REASON_NOTES, Item, Reason
from kernelgauge.detection.window import Series

# These keep the gate from passing if the cell looks slower, and the others whatever its value.
IF_SLOWER: tuple[Reason, ...] = ("disturbed", "other environment", "distant baseline", "tainted baseline", "tainted")
_ALWAYS: tuple[Reason, ...] = ("skipped", "other timer", "no baseline")


def mark_unjudged(items: Sequence[Item], known: Iterable[Series], *, is_gated: bool) -> None:
    """Also says why a series has no baseline. `known` are those that have one, at the base or before."""
    open_ones = {item.benchmark for item in items if item.reason and item.reason != "not measured"}
    of_benchmark: dict[str, tuple[list[Item], list[Series]]] = defaultdict(lambda: ([], []))
    for item in (item for item in items if item.benchmark in open_ones):
        of_benchmark[item.benchmark][0].append(item)
    for series in (series for series in known if series.benchmark in open_ones):
        of_benchmark[series.benchmark][1].append(series)
    for own, own_series in of_benchmark.values():
        _mark_benchmark(own, own_series)
        for item in own:
            item.unjudged &= item.gates and is_gated


def _mark_benchmark(items: Sequence[Item], known: Sequence[Series]) -> None:
    axes = {frozenset(series.params) for series in known}
    timed = set(map(_without_timer, known))
    timed -= {_without_timer(item) for item in items if item.base is not None and item.head is not None}
    tried = [item for item in items if item.gates and item.reason not in ("not measured", "skipped at the base")]
    answered = {item.metric for item in tried if _is_answered(item)}
    unanswered = bool(axes) and not answered
    lacks_some = any(item.reason == "not measured" for item in items)
    for item in tried:
        if item.reason == "new" and _without_timer(item) in timed:
            item.reason = "other timer"
        elif item.reason == "new" and axes and frozenset(item.params) not in axes and (unanswered or lacks_some):
            item.reason, item.unjudged = "other axes", True
        elif item.reason == "new" and unanswered:
            item.reason = "no baseline"
        item.unjudged |= unanswered or item.reason in _ALWAYS
        item.unjudged |= item.reason == "tainted baseline" and item.base is None
        item.unjudged |= item.reason == "tainted" and item.base is not None and item.metric not in answered
        item.note = item.note if item.status or not item.reason else REASON_NOTES[item.reason]


def _without_timer(one: Item | Series) -> object:
    return frozenset(one.params.items()), one.provider, one.metric


def _is_answered(item: Item) -> bool:
    if item.reason in ("unconfirmed", "disturbed", "other environment", "distant baseline", "tainted baseline"):
        return item.worsening < 0
    return item.reason in (None, "inherited", "timer revised") or item.already_failed
