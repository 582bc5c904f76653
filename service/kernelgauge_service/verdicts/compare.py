"""Compares two commits, or two GPU models: chooses the baseline, and explains it in notes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from kernelgauge.compare.descriptions import environment_differences
from kernelgauge.compare.report import Item, Report, Side, build_report
from kernelgauge.compare.sides import rank_lanes
from kernelgauge.detection.lanes import Environment
from kernelgauge.document.shards import describe_missing, join_shards
from kernelgauge.text import counted, short_sha
from kernelgauge_service.catalog.benchmarks import existing_name
from kernelgauge_service.catalog.gpus import Gpu, chosen_gpus, find_gpu
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.runs.history import Branch, PlacedRun, branch_names, tracked_branches
from kernelgauge_service.runs.lineage import (
    CommitRuns,
    Lineage,
    default_base,
    lineage_of,
    measured_runs,
    nearest_runs,
    stated_base,
)
from kernelgauge_service.runs.loading import load_environments, load_timeline
from kernelgauge_service.runs.refs import CommitRef, resolve_ref
from kernelgauge_service.verdicts.sides import Comparer


@dataclass(frozen=True)
class Baseline:
    """The commit that a head is compared with, and the history behind it."""

    connection: Connection
    project: Project
    lineage: Lineage | None
    branch: Branch | None  # the tracked one that the head is on
    head: int | None  # its position there
    stated: str | None  # the merge base that a pull request's run names, which may be newer than any known commit
    is_usual: bool = True  # it is the merge base or the commit before, so the difference is due to the head

    @classmethod
    def of(
        cls,
        connection: Connection,
        project: Project,
        head: CommitRef,
        measured: Sequence[CommitRuns],
        named: CommitRef | None = None,
    ) -> Baseline:
        """The baseline of a stored head: the `named` commit, or else the default base."""
        branches = tracked_branches(connection, project)
        usual = default_base(connection, project, branches, head, measured)
        base = named or usual
        lineage = lineage_of(connection, project, branches, base) if base else None
        if lineage and not named and base == head:
            lineage = replace(lineage, own={})  # a changed working tree is no baseline for itself
        branch = next((one for one in branches if head.id in one.position_of_id and usual != head), None)
        position = branch.position_of_id[head.id] if branch else None
        return cls(
            connection, project, lineage, branch, position, None if branch else stated_base(measured), base == usual
        )

    @property
    def commit(self) -> CommitRef | None:
        return self.lineage.line[self.lineage.position] if self.lineage else None

    @property
    def is_behind_stated(self) -> bool:
        return bool(self.is_usual and self.commit and self.stated and self.stated != self.commit.sha)

    def comparer(self, gpu: Gpu) -> Comparer:
        exact = (self.lineage.position + self.is_behind_stated if self.lineage else 0) if self.is_usual else None
        if self.lineage and self.branch and self.head and self.lineage.branch is self.branch:
            # On a tracked branch, the head is responsible for every commit since the last measured one.
            last = [position for position, _ in nearest_runs(self.branch.history(gpu.id), self.head - 1)][:1]
            exact = last[0] if last and last[0] <= self.lineage.position < self.head else exact
        return Comparer(self.connection, self.project, gpu, self.lineage, exact)

    def notes(self) -> Iterator[str]:
        if self.lineage is None:
            yield f"No baseline: {self.why_none(None)}"
        elif self.is_behind_stated and self.commit:
            unmeasured = f"The merge base {short_sha(str(self.stated))} has not been measured"
            yield f"{unmeasured}; its branch is known up to {short_sha(self.commit.sha)}."

    def why_none(self, gpu: Gpu | None) -> str:
        """A sentence that says why there is no baseline, and what to do about it."""
        default = self.project.branch_name(None)
        branches = tracked_branches(self.connection, self.project)
        if not any(branch.commits for branch in branches):
            others = branch_names(self.connection, self.project)[1:4]
            hint = f" If {' or '.join(others)} is the main branch, set the project's default_branch." if others else ""
            return f"nothing has been measured on {default} yet. Run the benchmarks on its pushes too.{hint}"
        if self.lineage is None and self.branch:
            return f"this is the first known commit of {self.branch.name}. The next one will have a baseline."
        if self.lineage is None or gpu is None:
            return (
                "none of the head's ancestors is known on a tracked branch. If the clone is shallow, fetch about 100 "
                f"commits; if the head is older than the first measured commit of {default}, rebase it."
            )
        name = self.lineage.branch.name if self.lineage.branch else default
        if self.lineage.history(gpu.id):
            return f"{name} has no untainted run on this GPU model up to the base. Measure the base, or rebase."
        return f"{name} has never been measured on this GPU model. Measure the base on it."

    def notes_on_gpu(self, gpu: Gpu, environments: Sequence[Environment]) -> Iterator[str]:
        """Notes on how far back the baseline is, and on how it differs from the head's `environments`."""
        if not self.lineage:
            return
        history, position = self.lineage.history(gpu.id), self.lineage.position
        if not (rows := nearest_runs(history, position)):
            yield f"neither the base nor an ancestor of it was measured: {self.why_none(gpu).rstrip('.')}"
            return
        yield from _notes_on_distance(self.lineage, rows, "the base")
        timeline = load_timeline(self.connection, self.project, history)
        earlier = [run for run in timeline.runs if run.commit <= position]
        for environment in dict.fromkeys(one.without(timeline.own_packages) for one in environments):
            lanes = rank_lanes(environment, earlier, position)[:1]
            own = [run for run in earlier if run.lane in lanes]
            nearest = [run.environment for run in own if run.commit == own[-1].commit]
            if nearest and all(one.differs_from(environment) for one in nearest):
                changes = environment_differences(nearest[-1].by_name, environment.by_name)
                yield f"the environment differs: {', '.join(change.text for change in changes)}"

    def notes_on_runs(self, gpu: Gpu, head: CommitRuns | None) -> Iterator[str]:
        own = load_environments(self.connection, [run.id for run in head.runs] if head else [])
        yield from self.notes_on_gpu(gpu, list(own.values()))
        if head is None:
            yield "the head was not measured"
        elif head.dirty:
            yield "the head was measured with uncommitted changes"
        elif head.has_later_changes:
            yield "a later run with uncommitted changes is left out; `kernelgauge check` in that tree judges it"


def compare_commits(
    connection: Connection,
    project: Project,
    base: str | None,
    head: str,
    *,
    gpu: str | None = None,
    benchmark: str | None = None,
) -> Report:
    """Compare two refs. The default `base` is the merge base, or on a tracked branch the commit before."""
    head_ref, gpus = resolve_ref(connection, project, head), chosen_gpus(connection, project, gpu)
    name = existing_name(connection, project, benchmark) if benchmark else None
    measured = {gpu_id: found for (_, gpu_id), found in measured_runs(connection, project, [head_ref.id]).items()}
    own = [measured[one.id] for one in gpus if one.id in measured]
    baseline = Baseline.of(connection, project, head_ref, own, resolve_ref(connection, project, base) if base else None)
    items: list[Item] = []
    notes = [*baseline.notes(), *_notes_on_named_base(baseline, head_ref, own)]
    for one in gpus:
        found = measured.get(one.id)
        items += (of_gpu := _of_benchmark(baseline.comparer(one).with_stored(found, baseline.branch), name))
        if of_gpu or found or gpu:
            shards = (
                f"the head's {describe_missing(g)}" for g in join_shards(found.shards if found else ()) if g.missing
            )
            notes += [f"{one.name}: {note}." for note in (*shards, *baseline.notes_on_runs(one, found))]
    base_side = Side(name=base or baseline.commit.sha, commit=baseline.commit.sha) if baseline.commit else None
    return build_report(base_side, Side(name=head, commit=head_ref.sha), items, notes, as_gate=baseline.is_usual)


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
    """Compare two GPU models, each at its newest measured commit up to its ref.

    `head` is the default branch unless given, and `base` is the head unless given.
    """
    head = head or project.branch_name(None)
    branches, only = tracked_branches(connection, project), benchmark and existing_name(connection, project, benchmark)
    sides, measured, notes = [], [], []
    for name, ref in ((base_gpu, base or head), (head_gpu, head)):
        gpu = find_gpu(connection, project, name)
        lineage = lineage_of(connection, project, branches, resolve_ref(connection, project, ref))
        found = nearest_runs(lineage.history(gpu.id), lineage.position)
        measured.append((gpu, lineage))
        commit = lineage.line[found[0].position if found else lineage.position]
        sides.append(Side(name=ref, commit=commit.sha, gpu=gpu.name))
        notes += [f"{gpu.name}: {note}." for note in _notes_on_distance(lineage, found, "the commit")]
    items = Comparer(connection, project, *measured[0]).with_other_model(*measured[1])
    return build_report(sides[0], sides[1], _of_benchmark(items, only), notes)


def _of_benchmark(items: list[Item], name: str | None) -> list[Item]:
    """Keep one benchmark's items. All are compared first, so that a filter never changes a cell's verdict."""
    return [item for item in items if item.benchmark == name] if name else items


def _notes_on_named_base(baseline: Baseline, head: CommitRef, measured: Sequence[CommitRuns]) -> Iterator[str]:
    lineage = baseline.lineage
    if lineage and lineage.branch and not (baseline.is_usual or baseline.branch):
        usual = default_base(baseline.connection, baseline.project, [lineage.branch], head, measured)
        positions: Mapping[int, int] = lineage.branch.position_of_id
        if usual and (gained := positions.get(lineage.line[lineage.position].id, -1) - positions[usual.id]) > 0:
            lacking = f"The base has {counted(gained, 'commit')} that the head lacks"
            yield f"{lacking}; leave it out to compare with the merge base."


def _notes_on_distance(lineage: Lineage, rows: Sequence[PlacedRun], what: str) -> Iterator[str]:
    if not rows:
        yield f"neither {what} nor an ancestor of it was measured"
        return
    nearest = lineage.line[rows[0].position]
    if back := lineage.position - rows[0].position:
        ancestor = f"{short_sha(nearest.sha)}, {counted(back, 'commit')} back"
        yield f"{what} was not measured; its nearest measured ancestor is {ancestor}"
    elif (own := lineage.own.get((nearest.id, rows[0].run.gpu_id))) and own.dirty and own.runs[0] == rows[0].run:
        yield f"{what} was measured with uncommitted changes"
