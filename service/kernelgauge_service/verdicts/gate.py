"""Decides whether a commit passes CI, from its stored runs or from run documents such as a fork's."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from sqlalchemy import Connection, select

from kernelgauge.compare.gate import (
    Acceptance,
    Gap,
    Gate,
    RunFacts,
    Scope,
    describe_coverage,
    gaps_in_runs,
    judge_items,
    with_acceptance,
)
from kernelgauge.compare.report import Item, Summary
from kernelgauge.detection.lanes import Environment
from kernelgauge.document.schema import Origin, PullRequest, RunDocument, Shard
from kernelgauge_service.catalog.cell_names import CellNames
from kernelgauge_service.catalog.gpus import Gpu, all_gpus, by_spelling, find_gpu
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.errors import NotFoundError, RefusalError
from kernelgauge_service.runs.analysis_queue import pending_gpus
from kernelgauge_service.runs.history import tracked_branches
from kernelgauge_service.runs.lineage import CommitRuns, Lineage, measured_runs
from kernelgauge_service.runs.refs import CommitRef, find_ref
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import runs
from kernelgauge_service.verdicts.acceptances import list_acceptances, merged_requests
from kernelgauge_service.verdicts.compare import Baseline

_NO_GPU = -1  # the id of a model that the project has not seen
_NOT_THIS_TREE = "no run is of this changed working tree. Run it, or pass --commit to check the commit."
_ONLY_TREES = "the commit's only runs have uncommitted changes."


def check_commit(
    connection: Connection,
    project: Project,
    commit: str,
    gpu_names: Sequence[str] = (),
    request: int | None = None,
    changes: str | None = None,
) -> Gate:
    """The gate's verdict on a commit's stored runs.

    It covers the GPU models named, each of which must have measured the commit, or else all that did. With `changes`,
    the working tree with that digest is judged instead.
    """
    head = find_ref(connection, project, commit)
    found = measured_runs(connection, project, [head.id], changes) if head else {}
    measured, absent = _chosen(connection, project, {gpu_id: one for (_, gpu_id), one in found.items()}, gpu_names)
    if head is None or not measured:
        gaps = absent or [Gap(kind="no results", detail=_NOT_THIS_TREE if changes else None)]
        return Gate(commit=head.sha if head else commit, pull_request=request, gaps=gaps)

    baseline = Baseline.of(connection, project, head, list(measured.values()))
    items = {gpu: baseline.comparer(gpu).with_stored(one, baseline.branch) for gpu, one in measured.items()}
    gaps = [*absent, *(gap for gpu, one in measured.items() for gap in _gaps(connection, baseline, head.id, gpu, one))]
    notes = [f"{gpu.name}: {note}." for gpu, one in measured.items() for note in baseline.notes_on_runs(gpu, one)]
    stated = next((one.pull_request for one in measured.values() if one.pull_request), None)
    scopes = {gpu: _scope(connection, one) for gpu, one in measured.items()}
    gate = _gate(baseline, head.sha, _number(request, stated), items, gaps, notes, scopes)
    if gate.verdict == "pass" and not changes:  # somebody's changed tree does not show that the commit passes
        only_trees = (gpu for gpu, one in measured.items() if one.dirty and not one.pull_request)
        gate.gaps += [Gap(kind="no results", gpu=gpu.name, detail=_ONLY_TREES) for gpu in only_trees]
    return gate


def check_documents(
    connection: Connection, project: Project, documents: Sequence[RunDocument], request: int | None
) -> Gate:
    """The gate's verdict on run documents of one commit, which are not stored."""
    if len(shas := {document.commit.sha for document in documents}) != 1:
        raise RefusalError(422, f"The runs are of {len(shas)} commits, and a check is of one.", field="runs")
    first, items, gaps, notes, scopes = documents[0], {}, [], [], {}
    baseline = _find_baseline(connection, project, first)
    for gpu, own in _by_gpu(connection, project, documents).items():
        items[gpu] = baseline.comparer(gpu).with_documents(own)
        scopes[gpu] = Scope.of([(run.origin, len(run.results)) for run in own])
        gaps += gaps_in_runs(
            gpu.name, [RunFacts(run.shard, bool(run.origin and run.origin.interrupted)) for run in own]
        )
        remarks = [*baseline.notes_on_gpu(gpu, [Environment.of(run.environment, run.local_builds, {}) for run in own])]
        remarks += ["the head was measured with uncommitted changes"] if first.commit.dirty else []
        notes += [f"{gpu.name}: {note}." for note in remarks]
    return _gate(baseline, first.commit.sha, _number(request, first.pull_request), items, gaps, notes, scopes)


def _number(given: int | None, stated: PullRequest | None) -> int | None:
    return stated.number if given is None and stated else given


def _gate(
    baseline: Baseline,
    commit: str,
    request: int | None,
    items: Mapping[Gpu, list[Item]],
    gaps: list[Gap],
    notes: list[str],
    scopes: Mapping[Gpu, Scope],
) -> Gate:
    """Turn each GPU model's compared items into findings and gaps, and apply the accepted slowdowns."""
    everything = [item for own in items.values() for item in own]
    base = (baseline.stated or baseline.commit.sha) if baseline.commit else None
    if baseline.branch:  # the head is responsible for every commit since the last measured one
        base = min(((i.commits_back, i.base_commit) for i in everything if i.base_commit), default=(0, base))[1]
    gate = Gate(
        commit=commit,
        base=base,
        pull_request=request,
        gpus=[gpu.name for gpu in items],
        summary=Summary.model_validate(Counter(item.verdict for item in everything)),
        gaps=gaps,
        notes=[*describe_coverage(everything), *(baseline.notes() if baseline.lineage else ()), *notes],
    )
    accepted = list_acceptances(baseline.connection, baseline.project)

    def acceptance_of(benchmark: str | None, since: str | None) -> Acceptance | None:
        """The largest acceptance of this pull request, or of one that was merged after the commit `since`."""
        own = {one.pull_request: one for one in reversed(accepted) if one.benchmark == benchmark}
        numbers, last_merged = {request}, commit if baseline.branch else base
        if own and last_merged:
            numbers |= merged_requests(baseline.connection, baseline.project, since, last_merged, own)
        return max((one for number, one in own.items() if number in numbers), key=lambda one: one.up_to, default=None)

    for gpu, own in items.items():
        findings, more = ([], []) if scopes[gpu].is_empty else judge_items(gpu.name, own)
        if left_out := scopes[gpu].unaffected:
            gate.notes.append(f"{gpu.name}: left out, as the changes cannot affect them: {', '.join(left_out)}.")
        for finding in findings:
            acceptance = acceptance_of(finding.benchmark, finding.cells[0].base_commit)
            gate.findings.append(with_acceptance(finding, acceptance) if acceptance else finding)
        for gap in more:
            gap.detail, gap.acceptance = (
                baseline.why_none(gpu) if gap.kind == "no baseline" else None,
                acceptance_of(gap.benchmark, base),
            )
            (gate.waived if gap.acceptance else gate.gaps).append(gap)
    gate.findings.sort(key=lambda finding: finding.rank)
    return gate


def _chosen(
    connection: Connection, project: Project, by_id: dict[int, CommitRuns], names: Sequence[str]
) -> tuple[dict[Gpu, CommitRuns], list[Gap]]:
    """The runs of the GPU models to check, and a gap for each named model that has none."""
    wanted, unknown = [] if names else [gpu for gpu in all_gpus(connection, project) if gpu.id in by_id], []
    for name in names:
        try:
            wanted.append(find_gpu(connection, project, name))
        except NotFoundError:  # its first run may be on its way
            unknown.append(name)
    absent = dict.fromkeys([*unknown, *(gpu.name for gpu in wanted if gpu.id not in by_id)])
    return {gpu: by_id[gpu.id] for gpu in wanted if gpu.id in by_id}, [Gap(kind="no results", gpu=n) for n in absent]


def _gaps(connection: Connection, baseline: Baseline, commit_id: int, gpu: Gpu, measured: CommitRuns) -> Iterator[Gap]:
    """What keeps a commit's runs from giving an answer: missing shards, an interruption or a pending analysis."""
    query = select(runs.c.details["shard"], runs.c.details["origin"])
    for own in (measured.runs, [] if baseline.branch else measured.proposed):
        facts = [
            RunFacts(Shard(**shard) if shard else None, bool(origin and origin.get("interrupted")))
            for shard, origin in rows_among(connection, query, runs.c.id, (run.id for run in own))
        ]
        yield from gaps_in_runs(gpu.name, facts)
    if measured.is_history and gpu.id in pending_gpus(connection, runs.c.commit_id == commit_id):
        yield Gap(kind="not analysed", gpu=gpu.name)


def _scope(connection: Connection, measured: CommitRuns) -> Scope:
    ids = (run.id for run in (*measured.runs, *measured.proposed))
    rows = rows_among(connection, select(runs.c.details["origin"], runs.c.result_count), runs.c.id, ids)
    return Scope.of([(Origin(**origin) if origin else None, count) for origin, count in rows])


def _find_baseline(connection: Connection, project: Project, run: RunDocument) -> Baseline:
    """The baseline of a run document: its newest ancestor on a tracked branch."""
    commit, stated = run.commit, run.pull_request.base if run.pull_request else None
    branches = tracked_branches(connection, project)
    for sha in (stated, commit.sha if commit.dirty else None, *commit.parents[:1], *commit.ancestors):
        for branch in branches:
            if sha in branch.position_of_sha and (commit.dirty or sha != commit.sha):
                at = None if commit.dirty else branch.position_of_sha.get(commit.sha)
                merged = () if sha == stated or at is not None else commit.parents[1:]
                position = max(branch.position_of_sha.get(ancestor or "", -1) for ancestor in (sha, *merged))
                line = [CommitRef(c.id, c.sha) for c in branch.commits]
                lineage = Lineage(line, position, branch, len(line), {})
                return Baseline(
                    connection, project, lineage, None if at is None else branch, at, stated if at is None else None
                )
    return Baseline(connection, project, None, None, None, stated)


def _by_gpu(connection: Connection, project: Project, documents: Sequence[RunDocument]) -> dict[Gpu, list[RunDocument]]:
    """Group run documents by GPU model, with the names that ingest would give their models and cells."""
    spellings, names = by_spelling(all_gpus(connection, project)), CellNames(connection, project.id)
    grouped: dict[Gpu, list[RunDocument]] = defaultdict(list)
    for run in {run.id: run for run in documents}.values():  # a run given twice is no repeat
        run.results = names.of_run(connection, run)
        if run.origin:
            run.origin.sources = {
                names.benchmarks.get(name, name): source for name, source in run.origin.sources.items()
            }
        grouped[spellings.get(run.device.model) or Gpu(_NO_GPU, run.device.model)].append(run)
    return grouped
