"""Reports what changed between two releases."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Annotated, get_args

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection, select

from kernelgauge.document.schema import Name
from kernelgauge.reports.release import MOST_ANCESTORS, Release, ReleaseChange, ReleaseReport, Standing
from kernelgauge.text import counted, short_sha
from kernelgauge_service.catalog.commits import commit_facts
from kernelgauge_service.catalog.gpus import all_gpus, find_gpu
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.errors import NotFoundError, RefusalError
from kernelgauge_service.runs.analysis_queue import pending_gpus
from kernelgauge_service.runs.history import tracked_branches
from kernelgauge_service.runs.lineage import lineage_of
from kernelgauge_service.runs.refs import CommitRef, find_ref, list_refs
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import commits, runs
from kernelgauge_service.verdicts.reports.changes import Ancestry, Step, describe_step, load_steps, place_steps
from kernelgauge_service.verdicts.reports.means import Levels
from kernelgauge_service.verdicts.reports.picked_fixes import add_picked_fixes

_KINDS = ("failure", "regression", "improvement")


class ReleaseRef(BaseModel):
    """Names a release, with what the caller's clone knows of it."""

    model_config = ConfigDict(extra="forbid")

    name: Annotated[Name, Field(description="A tag, a branch or a sha. It is looked up if no ancestor is known.")]
    ancestry: list[Name] = Field(
        default=[], max_length=MOST_ANCESTORS, description="Its sha and its ancestors', children before parents."
    )


def report_release(
    connection: Connection, project: Project, base: ReleaseRef, head: ReleaseRef, gpus: Sequence[str] = ()
) -> ReleaseReport:
    """The confirmed changes after `base` up to `head`, and the geometric means on each GPU model."""
    chosen = dict.fromkeys(find_gpu(connection, project, name) for name in gpus) or all_gpus(connection, project)
    branches = tracked_branches(connection, project)
    found = [_find_release(connection, project, ref) for ref in (base, head)]
    old, new = (
        Ancestry(short_sha(ref.name), lineage_of(connection, project, branches, commit))
        for ref, commit in zip((base, head), found, strict=True)
    )
    if old.contains(new.commit_id) and old.commit_id != new.commit_id:
        raise RefusalError(422, f"{new.name} comes before {old.name}; name the older release first.", field="head")
    if old.lineage.line[0] != new.lineage.line[0]:
        raise RefusalError(422, f"{old.name} and {new.name} share no known commit; `kernelgauge compare` needs none.")
    report = ReleaseReport(
        base=Release(name=base.name, commit=found[0].sha),
        head=Release(name=head.name, commit=found[1].sha),
        means=[],
        changes=[],
        added=[],
        removed=[],
        notes=[*_notes_on_release(base, old), *_notes_on_release(head, new)],
    )
    if old.commit_id == new.commit_id:
        report.notes.append(f"{old.name} and {new.name} are the same commit.")
        return report
    at_base: set[str] = set()
    at_head: set[str] = set()
    every_step: list[Step] = []
    for gpu in chosen:
        every_step += (steps := load_steps(connection, project, gpu, branches[0], (old, new)))
        for release in (old, new):
            add_picked_fixes(connection, project, gpu, release, steps)
        levels = Levels(connection, project, gpu, old, new, steps)
        placed = place_steps(steps, old, new, levels.is_level)
        report.changes += (describe_step(connection, project, gpu, *one, old, new) for one in placed)
        report.means += levels.means
        report.notes += (f"{gpu.name}: {note}." for note in levels.notes)
        at_base, at_head = at_base | levels.at_base, at_head | levels.at_head
    report.changes.sort(key=_gravest_first)
    report.added, report.removed = sorted(at_head - at_base), sorted(at_base - at_head)
    report.notes += _notes_on_left_out(every_step, old, new)
    if pending_gpus(connection, runs.c.project_id == project.id):
        report.notes.append("Some runs have yet to be judged, so ask again in a moment.")
    return report


def previous_tag(connection: Connection, project: Project, head: str) -> str | None:
    """The newest tag before `head`, by their commits' times."""
    commit = _find_release(connection, project, ReleaseRef(name=head))
    time = commit_facts(connection, project, [commit.id])[commit.id].committed_at
    tags = (ref for ref in list_refs(connection, project) if ref.kind == "tag" and ref.commit != commit.sha)
    return next((tag.name for tag in tags if not (time and tag.updated_at and tag.updated_at > time)), None)


def _find_release(connection: Connection, project: Project, ref: ReleaseRef) -> CommitRef:
    """A tag is often made after its commit was measured, or on a commit that only raises the version."""
    query = select(commits.c.sha, commits.c.id).where(commits.c.project_id == project.id, commits.c.from_history)
    known = dict(rows_among(connection, query, commits.c.sha, ref.ancestry))
    if sha := next((sha for sha in ref.ancestry if sha in known), None):
        return CommitRef(known[sha], sha)
    if found := find_ref(connection, project, ref.name):
        return found
    if ref.ancestry:
        raise NotFoundError(
            f"{project.name} knows neither {ref.name!r} nor an ancestor of it. "
            "It may be older than the history, or the clone may be too shallow."
        )
    raise NotFoundError(
        f"No commit, tag or branch of {project.name} matches {ref.name!r}. A tag that was made after its commit was "
        "measured is unknown here: give its sha, or run `kernelgauge report` in a clone that has it."
    )


def _notes_on_release(ref: ReleaseRef, release: Ancestry) -> Iterator[str]:
    lineage = release.lineage
    sha = lineage.line[lineage.position].sha
    if sha in ref.ancestry[1:]:
        unknown = counted(ref.ancestry.index(sha), "commit")
        yield f"{release.name} is taken as its ancestor {short_sha(sha)}, without {unknown} that no run has seen."
    if (own := lineage.position + 1 - lineage.shared) > 0:
        yield (
            f"{release.name} has {counted(own, 'commit')} on a branch that is not tracked, where no change is "
            "confirmed. Add the branch to tracked_branches."
        )


def _notes_on_left_out(steps: Sequence[Step], base: Ancestry, head: Ancestry) -> Iterator[str]:
    new = [step.alert for step in steps if step.standing(base, head) == "introduced"]
    if count := sum(alert.triage == "noise" for alert in new):
        yield f"Left out: {counted(count, 'alert')} that a maintainer marked as noise."
    if count := sum(alert.status == "suspected" and alert.triage != "noise" for alert in new):
        yield f"Left out: {counted(count, 'alert')} that further runs have yet to confirm. Measure {head.name} again."


def _gravest_first(change: ReleaseChange) -> tuple[int, int, float, str, str]:
    place = get_args(Standing).index(change.standing), _KINDS.index(change.kind)
    return *place, -abs(change.change or 0), change.benchmark, change.gpu
