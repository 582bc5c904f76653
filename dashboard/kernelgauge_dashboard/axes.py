"""The axes of a benchmark's matrix, and slices through it. A matrix may be ragged, and its axes may be linked."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from kernelgauge.document.cells import Params, Scalar, format_scalar, is_number

_LITERAL_STARTS = tuple('0123456789-"')


@dataclass(frozen=True)
class Selector:
    """A drop-down list that fixes one axis."""

    axis: str
    options: list[str]  # as `value_key` writes them
    chosen: str


def value_key(value: Scalar) -> str:
    """A value as a URL holds it. Text that could be taken for something else is quoted: `"1"` is not `1`."""
    if isinstance(value, str) and (
        value in ("", "true", "false", "null") or value.startswith(_LITERAL_STARTS) or not value.isprintable()
    ):
        return json.dumps(value)
    return format_scalar(value)


def axis_values(cases: Iterable[Params], axis: str) -> dict[str, Scalar]:
    """Each value by its key: numbers in rising order, then the rest as first seen. An absent value counts as null."""
    distinct = {(type(value), value): value for value in (case.get(axis) for case in cases)}
    found = {value_key(value): value for value in distinct.values()}
    numbers = sorted((float(value), key) for key, value in found.items() if is_number(value))
    return {key: found[key] for _, key in numbers} | found


def varying_axes(cases: Sequence[Params]) -> list[str]:
    names = dict.fromkeys(name for case in cases for name in case)
    return [name for name in names if len(axis_values(cases, name)) > 1]


def constant_params(cases: Sequence[Params]) -> Params:
    varying = varying_axes(cases)
    return {name: value for name, value in cases[0].items() if name not in varying}


def linked_axes(cases: Sequence[Params], axis: str) -> list[str]:
    """The other varying axes whose value follows from that of `axis`, as N and K do from M in a list of shapes."""
    count = len(axis_values(cases, axis))
    return [
        other
        for other in varying_axes(cases)
        if other != axis and len({(value_key(case.get(axis)), value_key(case.get(other))) for case in cases}) == count
    ]


@dataclass(frozen=True)
class Steps:
    """The places along an axis. Each has a value of that axis, and then one of each axis that is linked to it."""

    axes: list[str]
    values: dict[str, list[Scalar]]  # by the key of the first

    @classmethod
    def along(cls, cases: Sequence[Params], axis: str | None) -> Steps:
        if axis is None:
            return cls([], {value_key(None): []} if cases else {})
        axes = [axis, *linked_axes(cases, axis)]
        samples = {value_key(case.get(axis)): case for case in cases}
        return cls(axes, {key: [samples[key].get(name) for name in axes] for key in axis_values(cases, axis)})

    def key_of(self, params: Params) -> str:
        return value_key(params.get(self.axes[0]) if self.axes else None)

    @property
    def title(self) -> str:
        return ", ".join(self.axes)

    @property
    def labels(self) -> list[str]:
        return [", ".join(map(format_scalar, values)) for values in self.values.values()]

    @property
    def sweep(self) -> list[float]:
        """The axis' numbers, if a line through them means something: no linked axis of numbers goes up and down."""
        columns = [[float(v) for v in column if is_number(v)] for column in zip(*self.values.values(), strict=True)]
        is_steady = all(column in (sorted(column), sorted(column, reverse=True)) for column in columns)
        return columns[0] if len(self.values) > 1 and len(columns[0]) == len(self.values) and is_steady else []


def longest_axis(cases: Sequence[Params], axes: Sequence[str]) -> str:
    """The best axis to draw lines over: numbers before text, and then the one with the most values."""

    def rank(axis: str) -> tuple[bool, int]:
        count = sum(map(is_number, axis_values(cases, axis).values()))
        return count > 1, count if count > 1 else len(axis_values(cases, axis))

    return max(axes, key=rank)


def case_of(cases: Sequence[Params], wanted: Mapping[str, str]) -> Params | None:
    """The case that has exactly the wanted axes and values, as in a link to a cell."""
    alike = (case for case in cases if case.keys() == wanted.keys())
    return next((case for case in alike if all(value_key(case[axis]) == wanted[axis] for axis in case)), None)


def select_line(cases: Sequence[Params], x: str, wanted: Mapping[str, str]) -> tuple[list[Selector], list[int]]:
    """Fix the axes other than `x`, and return the indices of the cases that remain.

    Each selector offers only what the ones before it left, so no choice gives an empty plot.
    """
    selectors = []
    varying = varying_axes(cases)
    # A case of another sweep has no place on this line. One that is on no sweep at all is on each.
    kept = [index for index, case in enumerate(cases) if x in case or case.keys().isdisjoint(varying)]
    for axis in (axis for axis in varying if axis != x):
        groups: dict[str, list[int]] = defaultdict(list)
        for index in kept:
            groups[value_key(cases[index].get(axis))].append(index)
        reach = {key: {value_key(cases[index].get(x)) for index in group} for key, group in groups.items()}
        if len(groups) > 1 and sum(map(len, reach.values())) == len(set().union(*reach.values())):
            continue  # it follows from x, so fixing it would cut the line short
        values = axis_values((cases[index] for index in kept), axis)
        # Unless told, the longest line; among equals the largest size, or the first name.
        preferred = reversed(values) if all(map(is_number, values.values())) else iter(values)
        chosen = wanted[axis] if wanted.get(axis) in values else max(preferred, key=lambda key: len(reach[key]))
        selectors.append(Selector(axis, list(values), chosen))
        kept = groups[chosen]
    return selectors, kept
