"""Ranks the causes of a slowdown by how much of it each can explain."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal, get_args

from pydantic import BaseModel, Field

from kernelgauge.diagnosis.causes import SYMPTOMS, Kind, find_causes
from kernelgauge.diagnosis.kernels import (
    TRANSFERS,
    Evidence,
    Kernel,
    Matching,
    is_identical,
    match_kernels,
    may_be_edited,
)
from kernelgauge.document.schema import Text
from kernelgauge.text import counted

_LEAST_PART = 0.25
_HALF = 0.5
_LARGE_PART = 0.75  # from here on a cause is enough by itself, given how rough the bounds are
_SHARE_ERROR = 0.02  # a share comes from one call
_MOST_CAUSES = 5
_MOST_NAMES = 3
_LARGEST_SLOWDOWN = 1e6
_OTHER_METRICS = ("memory", "peak_memory")
_HOST_TIMERS = ("host", "cpu-wall")

_IDENTICAL = (
    "The machine code and launches are identical, which points to the machine, unless the kernels' arguments changed."
)


class Cause(BaseModel):
    kind: Kind
    kernel: Text = Field(description="Its short name at the head.")
    text: Text
    explains: float = Field(ge=0, le=1, description="The part of the slowdown that it can explain, at most.")


class Diagnosis(BaseModel):
    """Why a cell got slower. Its texts hold the names of users' kernels."""

    outcome: Literal["causes", "identical", "no cause"]
    summary: Text = Field(description="The first finding, in a sentence or two.")
    causes: list[Cause] = Field(default=[], max_length=_MOST_CAUSES, description="The likeliest first.")


def is_diagnosable(metric: str | None, timer: str | None) -> bool:
    """Whether a series depends on how fast the kernels are."""
    return metric is not None and metric not in _OTHER_METRICS and timer not in _HOST_TIMERS


def diagnose(before: Evidence | None, after: Evidence | None, slowdown: float) -> Diagnosis | None:
    """`slowdown` is 0.38 for 38% more time. There is no diagnosis without one, or unless both sides have evidence."""
    if not (before and after and slowdown > 0 and before.fingerprint.kernels and after.fingerprint.kernels):
        return None
    slowdown = min(slowdown, _LARGEST_SLOWDOWN)
    matching = match_kernels(before, after)
    machine = _machines_factor(matching, slowdown)
    found = [*_of_added_kernels(matching, slowdown, machine), *_within_kernels(matching, slowdown, machine)]
    found.sort(key=_rank)
    causes = [cause for cause in found if cause.explains >= _LEAST_PART and cause.kind not in SYMPTOMS][:_MOST_CAUSES]
    enough = [cause for cause in found if cause.explains >= _HALF]
    if enough and all(cause.kind in SYMPTOMS for cause in enough):
        causes = [found[0], *causes][:_MOST_CAUSES]
    if causes:
        return Diagnosis(outcome="causes", summary=_summary(causes[0]), causes=causes)
    if not (matching.gone or matching.added) and all(is_identical(*pair) for pair in matching.pairs):
        return Diagnosis(outcome="identical", summary=_IDENTICAL)
    return Diagnosis(outcome="no cause", summary=f"No cause found{_what_is_known(matching)}.")


def _within_kernels(matching: Matching, slowdown: float, machine: float) -> Iterator[Cause]:
    for old, new in matching.pairs:
        part = _part([old], [new], slowdown, 1 if is_identical(old, new) else machine)
        causes = []
        for kind, text, factor in find_causes(old, new):
            most = max(old.share or 1, _SHARE_ERROR) * (factor - 1) / slowdown
            causes.append(Cause(kind=kind, kernel=new.name, text=text, explains=round(max(min(part, most), 0), 2)))
        # Of a kernel that was renamed or got other template arguments, what the edit did says more than its name.
        telling = [one for one in causes if one.kind not in ("other kernel", *SYMPTOMS)]
        if may_be_edited(old, new) and any(one.explains >= _LARGE_PART * part for one in telling):
            causes = [one for one in causes if one.kind != "other kernel"]
        yield from causes


def _of_added_kernels(matching: Matching, slowdown: float, machine: float) -> Iterator[Cause]:
    if not (added := matching.added):
        return
    known = {old.launch.name for old, _ in matching.pairs}
    names = [f"{one.name}{' again' if one.launch.name in known else ''}" for one in added]
    count = sum(one.launch.launches for one in added)
    if all(one.is_copy for one in added):
        what = "an extra copy or cast" if count == 1 else f"{count} extra copies or casts"
    else:
        what = "an extra kernel" if count == 1 else f"{count} extra kernels"
    share = sum(one.share or 0 for one in added)
    cost = f", which take{'s' * (count == 1)} {share:.0%} of its time" if share >= _SHARE_ERROR else ""
    text = f"The call now launches {what}{cost}: {_listed(names)}."
    explains = round(_part(matching.gone, added, slowdown, machine), 2)
    yield Cause(kind="extra kernel", kernel=added[0].name, text=text, explains=explains)


def _machines_factor(matching: Matching, slowdown: float) -> float:
    """By how much, at least, the kernels that did not change got slower. The others would have too."""
    same = [pair for pair in matching.pairs if is_identical(*pair)]
    before, after = (sum(pair[side].share or 0 for pair in same) for side in (0, 1))
    return max((after - _SHARE_ERROR) * (1 + slowdown) / before, 1) if before else 1


def _part(old: Sequence[Kernel], new: Sequence[Kernel], slowdown: float, machine: float) -> float:
    """The most of the slowdown that changes to these kernels can have brought about."""
    if any(one.share is None for one in (*old, *new)):
        return 1.0
    before, after = (sum(one.share or 0 for one in side) for side in (old, new))
    time = after * (1 + slowdown)
    return min(max(min(time - before * machine + _SHARE_ERROR, time) / slowdown, 0), 1)


def _rank(cause: Cause) -> tuple[float, int]:
    return -min(cause.explains, _LARGE_PART), get_args(Kind).index(cause.kind)


def _summary(first: Cause) -> str:
    rest = f" That explains at most {first.explains:.0%} of the slowdown." if first.explains < _HALF else ""
    return first.text + rest


def _what_is_known(matching: Matching) -> str:
    hashes = [(new.name, old.launch.code_hash, new.launch.code_hash) for old, new in matching.pairs]
    if rebuilt := [name for name, old, new in hashes if old and new and old != new]:
        return f", though the machine code of {_listed(rebuilt)} changed"
    if unknown := [name for name, old, new in hashes if not (old and new) and name not in TRANSFERS]:
        return f": the machine code of {_listed(unknown)} is not known on both sides"
    return ", though the launches changed"


def _listed(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - _MOST_NAMES
    return ", ".join(distinct[:_MOST_NAMES]) + (f" and {counted(more, 'other')}" if more > 0 else "")
