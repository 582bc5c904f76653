"""`check --remeasure`: confirms the gate's findings by a paired A/B of their cells on this machine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

from kernelgauge.client import Client
from kernelgauge.compare.gate import Finding, Gate, is_worth_remeasuring, settled_by, undecided
from kernelgauge.compare.renames import NameRule, Renames
from kernelgauge.compare.report import Item
from kernelgauge.document import limits
from kernelgauge.document.cells import Cell
from kernelgauge.errors import UserError
from kernelgauge.redaction import redact
from kernelgauge.text import counted, short_sha
from kernelgauge_runners.ab.compare import Comparison, SideSpec, compare_commits
from kernelgauge_runners.api import Note
from kernelgauge_runners.api.ab import AbOptions, prepare
from kernelgauge_runners.context.git import resolve_here
from kernelgauge_runners.context.settings import load_settings


def remeasure_findings(gate: Gate, client: Client, suites: Sequence[str], note: Note) -> Gate:
    """The gate with each finding settled by the A/B. If that cannot be made, they are undecided."""
    suspects = [finding for finding in gate.findings if is_worth_remeasuring(finding)]
    if not suspects or gate.base is None:
        return gate
    try:
        model, items = _measure(gate.base, gate.commit, suspects, client, suites, note)
        name = next((gpu["name"] for gpu in client.items("/gpus") if model in gpu["aliases"]), model)
        elsewhere = f"this machine has {model}; check each model on its own machine, with --gpu"
        settled = [
            settled_by(one, items, lacks_series=gate.summary.missing > 0)
            if one.gpu == name
            else undecided(one, elsewhere)
            for one in suspects
        ]
    except UserError as error:
        settled = [undecided(finding, redact(str(error))) for finding in suspects]
    findings = [*settled, *(finding for finding in gate.findings if not is_worth_remeasuring(finding))]
    return gate.model_copy(update={"findings": sorted(findings, key=lambda finding: finding.rank)})


def compare_cells(
    base: SideSpec,
    head: SideSpec,
    timers: Mapping[Cell, Sequence[str]],
    client: Client,
    options: AbOptions,
    note: Note,
    *,
    explains: int = 0,
) -> list[Comparison]:
    """An A/B of cells that the server has named, for the suites and then for the scripts, until all are found.

    What to run comes from `options` or this machine's settings, never from the server.
    """
    cells = frozenset(timers)
    rules = client.get("/settings")
    renames = Renames(NameRule(**rule) for rule in client.items("/renames"))  # either commit may predate one

    def min_effect(cell: Cell) -> float:
        own = rules["benchmarks"].get(cell.benchmark, {}).get("min_effect")
        return float(options.min_effect or own or rules["min_effect"])

    with prepare(options, note) as (checkouts, workload, budget):
        workloads = [workload]
        if workload.suites and not options.suites and (scripts := load_settings().scripts):
            workloads.append(replace(workload, suites=(), scripts=tuple(scripts)))
        budget = replace(budget, min_effect=min_effect)
        comparisons = []
        for usual in workloads:
            formers = {old: cell for cell in cells for old in islice(renames.spellings(cell), 1, limits.ENTRIES)}
            narrowed = replace(usual, cells={*cells, *formers}, former_cells=formers)
            narrowed = narrowed.timed_by(timer for cell in cells for timer in timers[cell])
            comparisons.append(compare_commits(checkouts, base, head, narrowed, budget, explains=explains))
            if not (cells := cells - {item.cell for item in comparisons[-1].conclusive_items}):
                break
    return comparisons


def _measure(
    base: str, head: str, findings: Sequence[Finding], client: Client, suites: Sequence[str], note: Note
) -> tuple[str, list[Item]]:
    """The GPU model, and what the A/B found."""
    timers: dict[Cell, list[str]] = {}
    for item in (item for finding in findings for item in finding.cells):
        timers.setdefault(item.cell, []).append(item.timer or "")
    note(f"Measuring {counted(len(timers), 'cell')} again, in turn with {short_sha(base)}.")
    # At HEAD it is the working tree that was measured, with any changes that it has.
    head_side = SideSpec(None if resolve_here("HEAD") == head else head)
    comparisons = compare_cells(SideSpec(base), head_side, timers, client, AbOptions(suites), note)
    items = [item for comparison in comparisons for item in comparison.conclusive_items]
    return comparisons[-1].run.measurements[0][1].device.model, items
