"""Ranks the causes of a slowdown by how much of it each can explain."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal, get_args

from pydantic import BaseModel, Field

from kernelgauge.diagnosis.causes import SYMPTOMS, Kind, find_causes
from kernelgauge.diagnosis.kernels import TRANSFERS, Evidence, Kernel, Matching, match_kernels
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
    found = sorted((*_of_added_kernels(matching, slowdown), *_within_kernels(matching, slowdown)), key=_rank)
    causes = [cause for cause in found if cause.explains >= _LEAST_PART and cause.kind not in SYMPTOMS][:_MOST_CAUSES]
    if found and found[0].kind in SYMPTOMS and found[0].explains >= _HALF:  # it explains the most
        causes = [found[0], *causes][:_MOST_CAUSES]
    if causes:
        return Diagnosis(outcome="causes", summary=_summary(causes[0]), causes=causes)
    if not (matching.gone or matching.added) and all(_is_identical(*pair) for pair in matching.pairs):
        return Diagnosis(outcome="identical", summary=_IDENTICAL)
    return Diagnosis(outcome="no cause", summary=f"No cause found{_what_is_known(matching)}.")


def _within_kernels(matching: Matching, slowdown: float) -> Iterator[Cause]:
    for old, new in matching.pairs:
        part = _part([old], [new], slowdown)
        for kind, text, factor in find_causes(old, new):
            most = max(old.share or 1, _SHARE_ERROR) * (factor - 1) / slowdown
            yield Cause(kind=kind, kernel=new.name, text=text, explains=round(max(min(part, most), 0), 2))


def _of_added_kernels(matching: Matching, slowdown: float) -> Iterator[Cause]:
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
    explains = round(_part(matching.gone, added, slowdown), 2)
    yield Cause(kind="extra kernel", kernel=added[0].name, text=text, explains=explains)


def _part(old: Sequence[Kernel], new: Sequence[Kernel], slowdown: float) -> float:
    """The most of the slowdown that can have come about in these kernels."""
    if any(one.share is None for one in (*old, *new)):
        return 1.0
    before, after = (sum(one.share or 0 for one in side) for side in (old, new))
    return min(max((after * (1 + slowdown) - before + _SHARE_ERROR) / slowdown, 0), 1)


def _rank(cause: Cause) -> tuple[float, int]:
    return -min(cause.explains, _LARGE_PART), get_args(Kind).index(cause.kind)


def _summary(first: Cause) -> str:
    rest = f" That explains at most {first.explains:.0%} of the slowdown." if first.explains < _HALF else ""
    return first.text + rest


def _is_identical(old: Kernel, new: Kernel) -> bool:
    is_known = old.launch.code_hash is not None or old.launch.name in TRANSFERS
    fields = ("name", "grid", "block", "shared_memory", "code_hash")
    return is_known and all(getattr(old.launch, name) == getattr(new.launch, name) for name in fields)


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
