"""A whole measurement: every cell once, and those that were disturbed once more."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from kernelgauge.cells import Cell
from kernelgauge.document import Conditions, Result
from kernelgauge_runners.measuring.interruption import StoppedError
from kernelgauge_runners.measuring.ledger import OnCell
from kernelgauge_runners.measuring.options import Measurement, MeasureOptions
from kernelgauge_runners.measuring.session import Session, open_session
from kernelgauge_runners.planning.suites import PlannedCell

_PATIENCE_SECONDS = 10


def measure(cells: Sequence[PlannedCell], options: MeasureOptions, on_cell: OnCell) -> Measurement:
    """`on_cell` hears of each cell once. Results that are tainted then may be replaced in the measurement."""
    results: dict[Cell, list[Result]] = {}

    def keep(cell: Cell, found: list[Result]) -> None:
        results[cell] = found
        on_cell(cell, found)

    with open_session(options, (planned.source for planned in cells)) as session:
        before = session.gpu_state()
        try:
            session.measure(cells, keep)
            repeat_tainted(session, cells, results)
            interrupted = False
        except StoppedError:
            interrupted = True
        after = session.gpu_state()
    return Measurement(
        device=session.described.device,
        environment=session.described.environment.versions,
        local_builds=session.described.environment.local_builds,
        conditions=Conditions(before=before, after=after) if before else None,
        results=[result for planned in cells for result in results.get(planned.cell, ())],
        interrupted=interrupted,
    )


def repeat_tainted(session: Session, cells: Sequence[PlannedCell], results: dict[Cell, list[Result]]) -> None:
    def keep_if_clean(cell: Cell, found: list[Result]) -> None:
        if not _is_tainted(found):
            results[cell] = found

    tainted = [planned for planned in cells if _is_tainted(results[planned.cell])]
    if tainted and session.wait_for_calm(_PATIENCE_SECONDS):
        print(f"Measuring {len(tainted):,} of the cells again, now that the GPU is undisturbed.", file=sys.stderr)
        session.measure(tainted, keep_if_clean)


def _is_tainted(results: list[Result]) -> bool:
    return any(result.tainted for result in results)
