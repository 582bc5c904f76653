"""Puts a change into words: its size, the slice of the matrix that has it, and what differs between its two sides."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from operator import and_, or_

from kernelgauge.diagnosis.causes import differing_settings
from kernelgauge.diagnosis.diagnosis import Diagnosis
from kernelgauge.document import limits
from kernelgauge.document.cells import Params, Scalar, format_scalar
from kernelgauge.document.schema import Fingerprint, KernelLaunch
from kernelgauge.document.units import TIME, format_change, format_value

_UNEVEN = 0.7  # if the typical cell moved by less than this share of the worst, a sentence says "up to"
_MOST_CONDITIONS = 4
_MOST_LISTED_VALUES = 3
_GOOD_FIT = 0.75  # the F1 score from which a slice describes the cells "mostly"

# Sets of cells are bit masks, so trying a condition costs one AND. The flag tells `true` from `1`.
_Axis = dict[tuple[bool, Scalar], int]
_FAILURES = {"incorrect": "wrong results", "error": "errors", "timeout": "timeouts"}

_LAUNCH_FIELDS = {
    "registers": "registers",
    "spills": "spills",
    "shared_memory": "shared memory",
    "grid": "grid",
    "block": "block",
    "launches": "launches",
}


@dataclass(frozen=True)
class _Condition:
    axis: int
    text: str
    cells: int


def describe_slice(matrix: Sequence[Params], chosen: Collection[int]) -> str:
    """Name the `chosen` indices of `matrix`, as in "for batch_size ≥ 256 and dim = 4096 (5 of 27 cells)"."""
    total, count = len(matrix), len(set(chosen))
    if count == total:
        return "in its only cell" if total == 1 else f"in all {total:,} cells"
    wanted, everything = _mask(chosen), (1 << total) - 1
    axes = _axes(matrix)
    box = _bounding_box(axes, wanted, everything)
    share = f"{count:,} of {total:,} cells"
    if box and _covered(box, everything) == wanted:
        return f"for {_join(box)} ({share})"
    candidates = [c for index, (name, axis) in enumerate(axes.items()) for c in _simple_conditions(index, name, axis)]
    best = _best_fit([*candidates, *box], wanted, everything)
    if best and _fit(_covered(best, everything), wanted) >= _GOOD_FIT:
        return f"mostly for {_join(best)} ({share})"
    return f"in some cells with {_join(box)} ({share})" if box else f"in {share}"


def rank_axes(matrix: Sequence[Params], chosen: Collection[int]) -> list[str]:
    """The axes that vary, first the one whose value tells most about whether a cell is chosen."""
    wanted = _mask(chosen)

    def explained(axis: _Axis) -> float:
        # The between-groups sum of squares, up to a constant. Rounded, so that ties keep the matrix's order.
        return round(sum((cells & wanted).bit_count() ** 2 / cells.bit_count() for cells in axis.values()), 6)

    axes = _axes(matrix)
    return sorted((name for name in axes if len(axes[name]) > 1), key=lambda name: -explained(axes[name]))


def _mask(indices: Collection[int]) -> int:
    return reduce(or_, (1 << index for index in indices), 0)


def _axes(matrix: Sequence[Params]) -> dict[str, _Axis]:
    axes: dict[str, _Axis] = defaultdict(lambda: defaultdict(int))
    for index, params in enumerate(matrix):
        bit = 1 << index
        for name, value in params.items():
            axes[name][isinstance(value, bool), value] |= bit
    return axes


def _numbers(axis: _Axis) -> list[tuple[float, int]] | None:
    """The values in rising order with their cells, if all are numbers."""
    numbers = [(v, cells) for (is_bool, v), cells in axis.items() if isinstance(v, int | float) and not is_bool]
    return sorted(numbers) if len(numbers) == len(axis) else None


def _bounding_box(axes: dict[str, _Axis], wanted: int, everything: int) -> list[_Condition]:
    """Few conditions that all wanted cells meet, and as few others as possible."""
    hulls = (_hull(index, name, axis, wanted) for index, (name, axis) in enumerate(axes.items()))
    return _best_fit([hull for hull in hulls if hull and hull.cells & wanted == wanted], wanted, everything)


def _hull(index: int, name: str, axis: _Axis, wanted: int) -> _Condition | None:
    hit = {key: cells for key, cells in axis.items() if cells & wanted}
    numbers = _numbers(axis)
    if numbers and len(hit) > 1:
        places = [place for place, (_, cells) in enumerate(numbers) if cells & wanted]
        span = numbers[places[0] : places[-1] + 1]
        if len(span) == len(hit) or len(hit) > _MOST_LISTED_VALUES:
            low, high = span[0][0], span[-1][0]
            text = f"{name} ≥ {low}" if high == numbers[-1][0] else f"{low} ≤ {name} ≤ {high}"
            text = f"{name} ≤ {high}" if low == numbers[0][0] else text
            return _Condition(index, text, reduce(or_, (cells for _, cells in span)))
    listed = [value for value, cells in numbers if cells & wanted] if numbers else [value for _, value in hit]
    names = [format_scalar(value) for value in listed]
    if not names or len(names) > _MOST_LISTED_VALUES:
        return None
    text = f"{name} = {names[0]}" if len(names) == 1 else f"{name} in ({', '.join(names)})"
    return _Condition(index, text, reduce(or_, hit.values()))


def _simple_conditions(index: int, name: str, axis: _Axis) -> Iterator[_Condition]:
    for (_, value), cells in axis.items():
        yield _Condition(index, f"{name} = {format_scalar(value)}", cells)
    rising = _numbers(axis) or []
    for sign, ordered in (("≤", rising), ("≥", rising[::-1])):
        for (value, _), cells in zip(ordered, accumulate((cells for _, cells in ordered), or_), strict=True):
            yield _Condition(index, f"{name} {sign} {value}", cells)


def _best_fit(candidates: list[_Condition], wanted: int, everything: int) -> list[_Condition]:
    """Greedily, at most one condition an axis, for as long as each improves the fit."""
    chosen: list[_Condition] = []
    while candidates and len(chosen) < _MOST_CONDITIONS:
        covered = _covered(chosen, everything)
        fits = [_fit(covered & candidate.cells, wanted) for candidate in candidates]
        if max(fits) <= _fit(covered, wanted):
            break
        chosen.append(candidates[fits.index(max(fits))])
        candidates = [candidate for candidate in candidates if candidate.axis != chosen[-1].axis]
    return chosen


def _covered(conditions: list[_Condition], everything: int) -> int:
    return reduce(and_, (condition.cells for condition in conditions), everything)


def _fit(covered: int, wanted: int) -> float:
    return 2 * (covered & wanted).bit_count() / (covered.bit_count() + wanted.bit_count())


def _join(conditions: list[_Condition]) -> str:
    return " and ".join(condition.text for condition in sorted(conditions, key=lambda condition: condition.axis))


def describe_effect(before: float, after: float, change: float | None, metric: str, unit: str) -> str:
    """Put a change into words, as in "12% slower" or "8.0% lower bandwidth". `change` is None if `before` is zero."""
    name, rose = metric.replace("_", " "), after > before
    if change is None:
        return f"{name} {'up' if rose else 'down'} from {format_value(before, unit)} to {format_value(after, unit)}"
    size = format_change(change)[1:]
    if metric == TIME.metric and unit == TIME.unit:
        if 0 < after <= before / 2:  # percentages run out here: a thousandfold gain would be "100% faster"
            return f"{before / after:,.{1 if before < 9.95 * after else 0}f}× faster"
        return f"{size} {'slower' if rose else 'faster'}"
    return f"{size} {'higher' if rose else 'lower'} {name}"


def describe_extent(changes: Sequence[float | None]) -> str:
    """What precedes the effect of the first of some cells, which is the worst."""
    typical = statistics.median(abs(change or 0) for change in changes)
    return "up to " if typical < _UNEVEN * abs(changes[0] or 0) else ""


def of_another_series(diagnosis: Diagnosis, effect: str) -> Diagnosis:
    """The diagnosis as it follows a summary of something else, such as memory. `effect` is its own series'."""
    return diagnosis.model_copy(update={"summary": f"Also {effect}. {diagnosis.summary}"[: limits.TEXT_LENGTH]})


def describe_failures(statuses: Collection[str]) -> str:
    """Name the kinds of failure, as in "wrong results and errors"."""
    *first, last = (words for status, words in _FAILURES.items() if status in statuses)
    return f"{', '.join(first)} and {last}" if first else last


@dataclass(frozen=True)
class Difference:
    name: str
    before: str | None
    after: str | None
    text: str  # as in "registers 64 → 72"
    field: str | None = None  # of a `KernelLaunch`, where one of its numbers or its code differs


def environment_differences(before: Mapping[str, Scalar], after: Mapping[str, Scalar]) -> list[Difference]:
    """A name that only one side reports is left out: its absence says nothing about the machine."""
    shared = sorted(before.keys() & after.keys())
    return [_difference(name, before[name], after[name]) for name in shared if before[name] != after[name]]


def fingerprint_differences(before: Fingerprint | None, after: Fingerprint | None) -> list[Difference]:
    if before is None or after is None:
        return []
    old, new = _by_name(before.kernels), _by_name(after.kernels)
    found = _kernel_differences([name for name in old if name not in new], [name for name in new if name not in old])
    for name in (name for name in old if name in new):
        prefix = f"{name}: " if len(old) > 1 or len(new) > 1 else ""
        if len(old[name]) != len(new[name]):
            launches = (sum(kernel.launches for kernel in side[name]) for side in (old, new))
            found.append(_difference(f"{prefix}launches", *launches, field="launches"))
            continue
        for pair in zip(old[name], new[name], strict=True):
            found.extend(_launch_differences(prefix, *pair))
    return [difference for difference in dict.fromkeys(found) if difference.before != difference.after]


def _kernel_differences(gone: list[str], added: list[str]) -> list[Difference]:
    old, new = ", ".join(gone) or None, ", ".join(added) or None
    if old and new:
        return [Difference("kernel", old, new, f"a different kernel is launched: {old} → {new}")]
    text = f"also launches {new}" if new else f"no longer launches {old}"
    return [Difference("kernel", old, new, text)] if old or new else []


def _launch_differences(prefix: str, old: KernelLaunch, new: KernelLaunch) -> list[Difference]:
    found = []
    if old.config and new.config:
        found.append(_difference(f"{prefix}autotuner's choice", *differing_settings(old.config, new.config)))
    for field, label in _LAUNCH_FIELDS.items():
        sides = [getattr(old, field), getattr(new, field)]
        if None not in sides and sides[0] != sides[1]:
            shown = ("×".join(map(str, side)) if isinstance(side, list) else side for side in sides)
            found.append(_difference(prefix + label, *shown, field=field))
    if old.code_hash and new.code_hash and old.code_hash != new.code_hash:
        text = f"{prefix}the compiled code changed"
        found.append(Difference(f"{prefix}code", old.code_hash, new.code_hash, text, "code_hash"))
    return found


def _by_name(kernels: Iterable[KernelLaunch]) -> dict[str, list[KernelLaunch]]:
    grouped: dict[str, list[KernelLaunch]] = {}
    for kernel in kernels:
        grouped.setdefault(kernel.name, []).append(kernel)
    return grouped


def _difference(name: str, *sides: Scalar, field: str | None = None) -> Difference:
    before, after = (None if side is None else format_scalar(side) for side in sides)
    return Difference(name, before, after, f"{name} {before or 'none'} → {after or 'none'}", field)
