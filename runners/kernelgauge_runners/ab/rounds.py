"""Measures two sides in turn until every cell is decided or the budget is spent."""

from __future__ import annotations

import math
import random
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from kernelgauge.compare.paired import BASE, HEAD, Judgement, MinEffect, Round, judge_rounds
from kernelgauge.compare.renames import renamed
from kernelgauge.detection.window import DEFAULT_MIN_EFFECT
from kernelgauge.document.cells import Cell
from kernelgauge.document.schema import Commit, Pair, RunDocument
from kernelgauge.errors import UserError
from kernelgauge.text import counted
from kernelgauge_runners.ab.sides import Side
from kernelgauge_runners.context.run_context import Context
from kernelgauge_runners.interruption import StoppedError
from kernelgauge_runners.measuring.options import Measurement


@dataclass(frozen=True)
class Budget:
    """The limits of an A/B. No round begins once `seconds` have passed since the sides were ready."""

    rounds: int = 16
    seconds: float = math.inf
    min_effect: MinEffect = field(default=lambda _: DEFAULT_MIN_EFFECT)


@dataclass(frozen=True)
class PairedRun:
    """The outcome of all rounds. `measurements` has the base's and the head's of each.

    `formers` gives the current name of each cell that a side may know by an older one.
    """

    judgement: Judgement
    measurements: list[tuple[Measurement, Measurement]]
    interrupted: bool
    formers: Mapping[Cell, Cell]

    def documents(self, base: Commit, head: Commit) -> Iterator[RunDocument]:
        """Yield two documents a round, from which `rounds_of` gets the rounds back."""
        group = uuid.uuid4()
        for number, pair in enumerate(self.measurements):
            for side, commit, found in zip((BASE, HEAD), (base, head), pair, strict=True):
                yield Context(commit, "paired", None, None, None, None).document(
                    origin={"command": "ab"}, pair=Pair(id=f"{group}/{number}", side=side), **vars(found)
                )


def alternate(
    base: Side, head: Side, budget: Budget, note: Callable[[str], None], formers: Mapping[Cell, Cell] | None = None
) -> PairedRun:
    """Run the rounds. An interruption keeps the finished ones, or raises StoppedError if there is none."""
    formers = formers or {}
    measurements: list[tuple[Measurement, Measurement]] = []
    judgement = Judgement([], frozenset())
    cells: frozenset[Cell] | None = None
    deadline = math.inf
    try:
        for number, head_first in zip(range(budget.rounds), _orders(), strict=False):
            for side in (base, head):
                side.start(number)
            for side in (base, head):
                side.wait()
            deadline = min(deadline, time.monotonic() + budget.seconds)
            found = {
                side: _current(side.measure(cells), formers) for side in ((head, base) if head_first else (base, head))
            }
            _check_same_card(found[base], found[head])
            measurements.append((found[base], found[head]))
            rounds = [Round(one.results, other.results) for one, other in measurements]
            judgement = judge_rounds(rounds, found[head].device.model, budget.min_effect)
            cells = judgement.open_cells | {old for old, new in formers.items() if new in judgement.open_cells}
            note(f"Round {number + 1}: {counted(len(judgement.open_cells), 'cell')} still open.")
            if not cells or time.monotonic() >= deadline:
                break
    except StoppedError:
        if not measurements:
            raise
        return PairedRun(judgement, measurements, True, formers)
    return PairedRun(judgement, measurements, False, formers)


def _current(found: Measurement, formers: Mapping[Cell, Cell]) -> Measurement:
    """The measurement under the cells' current names. A side that has both names means two things by them."""
    present = {result.cell for result in found.results} if formers else set()
    moved = {old: new for old, new in formers.items() if new not in present}
    return replace(
        found, results=[renamed(one, moved[one.cell]) if one.cell in moved else one for one in found.results]
    )


def _orders() -> Iterator[bool]:
    """Yield whether the head goes first: at random, but once in each two rounds, so that a short run is fair too."""
    while True:
        yield from random.SystemRandom().sample((False, True), 2)


def _check_same_card(base: Measurement, head: Measurement) -> None:
    ran = all(any(result.status == "ok" for result in side.results) for side in (base, head))
    if ran and (base.device.model != head.device.model or len({base.device.uuid, head.device.uuid} - {None}) > 1):
        devices = [" ".join(filter(None, (side.device.model, side.device.uuid))) for side in (base, head)]
        raise UserError(f"The base ran on {devices[0]} and the head on {devices[1]}, which do not compare.")
