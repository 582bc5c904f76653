"""Compares two commits, or two GPU models."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sqlalchemy import Connection

from kernelgauge.comparing.report import Item, Report, Side, build_report
from kernelgauge.explanations.differences import environment_differences
from kernelgauge.shards import describe_missing, join_shards
from kernelgauge.wording import counted, short_sha
from kernelgauge_service.benchmarks.names import existing_name
from kernelgauge_service.catalog.gpus import Gpu, chosen_gpus, find_gpu
from kernelgauge_service.commits.evidence import (
    Lineage,
    Measured,
    lineage_of,
    measured_runs,
    nearest_runs,
    tracked_branches,
    usual_base,
)
from kernelgauge_service.compare.judging import Judge
from kernelgauge_service.history.branches import Branch, PlacedRun
from kernelgauge_service.history.refs import CommitRef, resolve_ref
from kernelgauge_service.history.windows import load_versions
from kernelgauge_service.projects import Project
from kernelgauge_service.settings.model import Rules


def compare_commits(
    connection: Connection,
    project: Project,
    base: str | None,
    head: str,
    *,
    gpu: str | None = None,
    benchmark: str | None = None,
) -> Report:
    """Without `base`: the merge base, or on a tracked branch the commit before."""
    head_ref = resolve_ref(connection, project, head)
    branches, gpus = tracked_branches(connection, project), chosen_gpus(connection, project, gpu)
    measured = {gpu_id: found for (_, gpu_id), found in measured_runs(connection, project, [head_ref.id]).items()}
    usual = usual_base(connection, project, branches, head_ref, [measured[g.id] for g in gpus if g.id in measured])
    base_ref = resolve_ref(connection, project, base) if base else usual
    lineage = lineage_of(connection, project, branches, base_ref) if base_ref else None
    if lineage and not base and base_ref == head_ref:
        lineage = replace(lineage, own={})  # a changed working tree is no baseline for itself

    judge = _judge(connection, project, benchmark)
    items: list[Item] = []
    notes = list(_notes_on_base(branches, base_ref, usual, head_ref))
    for one in gpus:
        found = measured.get(one.id)
        items += (of_gpu := judge.against_ancestors(one, lineage, found.runs if found else []))
        if of_gpu or found or gpu:
            notes += [f"{one.name}: {note}." for note in notes_on_gpu(connection, project, one, lineage, found)]
    base_side = Side(name=base or base_ref.sha, commit=base_ref.sha) if base_ref else None
    return build_report(base_side, Side(name=head, commit=head_ref.sha), items, notes)


def compare_gpus(
    connection: Connection,
    project: Project,
    base_gpu: str,
    head_gpu: str,
    *,
    base: str | None = None,
    head: str | None = None,
    benchmark: str | None = None,
) -> Report:
    """Each GPU at its newest measured commit up to its ref. `head` is the default branch, and `base` the head."""
    head = head or project.branch_name(None)
    branches = tracked_branches(connection, project)
    sides, measured, notes = [], [], []
    for name, ref in ((base_gpu, base or head), (head_gpu, head)):
        gpu = find_gpu(connection, project, name)
        lineage = lineage_of(connection, project, branches, resolve_ref(connection, project, ref))
        found = nearest_runs(lineage.history(gpu.id), lineage.position)
        measured.append((gpu, lineage))
        sides.append(
            Side(name=ref, commit=lineage.line[found[0].position if found else lineage.position].sha, gpu=gpu.name)
        )
        notes += [f"{gpu.name}: {note}." for note in notes_on_distance(lineage, found, "the commit")]
    items = _judge(connection, project, benchmark).against_other_gpu(*measured[0], *measured[1])
    return build_report(sides[0], sides[1], items, notes)


def _judge(connection: Connection, project: Project, benchmark: str | None) -> Judge:
    name = existing_name(connection, project, benchmark) if benchmark else None
    return Judge(connection, project, Rules.of(project), name)


def _notes_on_base(
    branches: Sequence[Branch], base: CommitRef | None, usual: CommitRef | None, head: CommitRef
) -> Iterator[str]:
    if base is None:
        yield "No baseline: no commit before the head is known on a tracked branch."
        return
    positions: Mapping[int, int] = next((b.position_of_id for b in branches if base.id in b.position_of_id), {})
    if usual and usual.id in positions and head.id not in positions and positions[base.id] > positions[usual.id]:
        gained = counted(positions[base.id] - positions[usual.id], "commit")
        yield f"The base has {gained} that the head lacks; leave it out to compare with the merge base."


def notes_on_gpu(
    connection: Connection, project: Project, gpu: Gpu, base: Lineage | None, head: Measured | None
) -> Iterator[str]:
    base_rows = nearest_runs(base.history(gpu.id), base.position) if base else []
    if base:
        yield from notes_on_distance(base, base_rows, "the base")
    if head is None:
        yield "the head was not measured"
        return
    if head.dirty:
        yield "the head was measured with uncommitted changes"
    if head.has_later_changes:
        yield "a later run with uncommitted changes is left out; save it with --output, and give it to check --results"
    yield from (f"the head's {describe_missing(group)}" for group in join_shards(head.shards) if group.missing)
    if base_rows:
        before, after = base_rows[-1].run.id, head.runs[-1].id
        versions = load_versions(connection, project, (before, after))
        if changes := environment_differences(versions[before], versions[after]):
            yield f"the environment differs: {', '.join(change.text for change in changes)}"


def notes_on_distance(lineage: Lineage, rows: Sequence[PlacedRun], what: str) -> Iterator[str]:
    if not rows:
        yield f"neither {what} nor an ancestor of it was measured"
        return
    nearest = lineage.line[rows[0].position]
    if back := lineage.position - rows[0].position:
        ancestor = f"{short_sha(nearest.sha)}, {counted(back, 'commit')} back"
        yield f"{what} was not measured; its nearest measured ancestor is {ancestor}"
    elif (own := lineage.own.get((nearest.id, rows[0].run.gpu_id))) and own.dirty and own.runs[0] == rows[0].run:
        yield f"{what} was measured with uncommitted changes"
