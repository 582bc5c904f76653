"""A branch's history: its commits in order, each with its runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, bindparam, exists, func, or_, select

from kernelgauge.document.schema import DEFAULT_BRANCHES
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.catalog.settings import is_tracked
from kernelgauge_service.runs.commit_order import Times, order_commits
from kernelgauge_service.storage.tables import commits, exclusions, runs

RUN_TIME = func.coalesce(runs.c.measured_at, runs.c.received_at)

# Conditions on `runs`; the first also needs `exclusions`.
EXCLUSION_COVERS_RUN = and_(
    exclusions.c.project_id == runs.c.project_id,
    or_(exclusions.c.run_id == runs.c.id, exclusions.c.card == runs.c.card),
    or_(exclusions.c.since.is_(None), exclusions.c.since <= RUN_TIME),
    or_(exclusions.c.until.is_(None), exclusions.c.until >= RUN_TIME),
)
IS_EXCLUDED = exists().where(EXCLUSION_COVERS_RUN)
IS_CLEAN_HISTORY = and_(runs.c.purpose == "history", ~runs.c.dirty, ~runs.c.held)


class RunHeader(NamedTuple):
    """A stored run, without its results."""

    id: int
    document_id: str
    commit_id: int
    gpu_id: int
    card: str | None
    imported: bool
    measured_at: datetime | None
    received_at: datetime
    branch: str | None
    committed_at: datetime | None
    excluded: bool

    @property
    def time(self) -> float:
        """The run's time in seconds. Its arrival is the last resort, so that the order of arrival seldom matters."""
        return (self.measured_at or self.committed_at or self.received_at).timestamp()


_HEADERS = select(*runs.c[RunHeader._fields[:-2]], commits.c.committed_at, IS_EXCLUDED).join_from(runs, commits)
_HISTORY = _HEADERS.where(
    runs.c.project_id == bindparam("project_id"),
    IS_CLEAN_HISTORY,
    func.coalesce(runs.c.branch, bindparam("default", type_=runs.c.branch.type)).in_(bindparam("names")),
)
_BRANCH_NAMES = select(runs.c.branch).where(runs.c.project_id == bindparam("project_id"), IS_CLEAN_HISTORY).distinct()


def on_branch(project: Project, branch: str) -> ColumnElement[bool]:
    """A condition on `runs`: the run is of this branch, under any of its names."""
    return func.coalesce(runs.c.branch, project.branch_name(None)).in_(_names_of(project, branch))


def _names_of(project: Project, branch: str) -> list[str]:
    return list(project.default_names) if project.branch_name(branch) == project.branch_name(None) else [branch]


def find_runs(connection: Connection, project: Project, *conditions: ColumnElement[bool]) -> list[RunHeader]:
    """The runs that meet conditions on the `runs` table, in an order that does not depend on arrival."""
    return _in_order(connection.execute(_HEADERS.where(runs.c.project_id == project.id, *conditions)).all())


def _in_order(rows: Iterable[Any]) -> list[RunHeader]:
    return sorted(
        map(RunHeader._make, rows),
        key=lambda run: (run.measured_at is not None, run.measured_at or run.received_at, run.document_id),
    )


class BranchCommit(NamedTuple):
    """A commit at its position on a branch, with its history runs."""

    position: int  # from 0. It shifts when older commits arrive, so never store it
    id: int
    sha: str
    first_parent: str | None
    committed_at: datetime | None
    runs: Sequence[RunHeader]  # of every GPU, excluded ones too; none if the commit is known only as an ancestor


class PlacedRun(NamedTuple):
    """A run with the position of its commit."""

    position: int
    run: RunHeader


@dataclass(frozen=True)
class Branch:
    """A branch's commits in order. Any but the default begins with the default's commits up to where it forked."""

    name: str
    commits: list[BranchCommit]  # oldest first
    own_from: int  # the position of the first commit that is not inherited

    @cached_property
    def position_of_sha(self) -> dict[str, int]:
        return {commit.sha: commit.position for commit in self.commits}

    @cached_property
    def position_of_id(self) -> dict[int, int]:
        return {commit.id: commit.position for commit in self.commits}

    def between(self, base: str, head: str) -> list[BranchCommit]:
        """The commits after `base` up to `head`; none if either has left the branch."""
        if base not in self.position_of_sha or head not in self.position_of_sha:
            return []
        return self.commits[self.position_of_sha[base] + 1 : self.position_of_sha[head] + 1]

    def history(self, gpu_id: int) -> list[PlacedRun]:
        """The runs on one GPU model that are not excluded, oldest commit first."""
        return [
            PlacedRun(commit.position, run)
            for commit in self.commits
            for run in commit.runs
            if run.gpu_id == gpu_id and not run.excluded
        ]


def window_runs(history: Sequence[PlacedRun], commits: int, last: int | None = None) -> list[PlacedRun]:
    """The runs of the newest measured commits, up to the position `last`."""
    kept = set(sorted({position for position, _ in history if last is None or position <= last})[-commits:])
    return [placed for placed in history if placed.position in kept]


def branch_names(connection: Connection, project: Project) -> list[str]:
    """The name of the default branch, followed by those of the other branches that have clean history runs."""
    stored = connection.scalars(_BRANCH_NAMES, {"project_id": project.id})
    return list(dict.fromkeys([project.branch_name(None), *sorted(map(project.branch_name, stored))]))


def tracked_branches(connection: Connection, project: Project) -> list[Branch]:
    """Load the default branch, and then the other tracked ones by name."""
    names = [name for name in branch_names(connection, project) if is_tracked(project, name)]
    return list(load_branches(connection, project, names).values())


def load_branch(connection: Connection, project: Project, name: str | None = None) -> Branch:
    """Load a branch, the default one unless named. Only clean `history` runs are on it; an unknown one is empty."""
    name = project.branch_name(name)
    return load_branches(connection, project, [name])[name]


def load_branches(connection: Connection, project: Project, names: Collection[str]) -> dict[str, Branch]:
    """Load several branches. The default one comes first, and the others follow by name."""
    default = project.branch_name(None)

    @cache
    def known() -> dict[str, _Commit]:
        return {row[1]: _Commit._make(row) for row in connection.execute(_KNOWN, {"project_id": project.id}).all()}

    @cache
    def line_of(name: str) -> _Line:
        wanted = {"project_id": project.id, "default": default, "names": _names_of(project, name)}
        found = _in_order(connection.execute(_HISTORY, wanted).all())
        line = _line(known(), found, name) if found else []
        formers = [former for former in DEFAULT_BRANCHES if not is_tracked(project, former)]
        if name == default and line and formers:  # under another name now, it keeps the history that it had
            found = find_runs(connection, project, IS_CLEAN_HISTORY, runs.c.branch.in_(formers))
            line = _graft(line, _line(known(), found, formers[0]))[0] if found else line
        return line

    branches = {}
    for name in sorted(names, key=lambda name: (name != default, name)):
        line, own_from = line_of(project.branch_name(name)), 0
        if line and project.branch_name(name) != default:
            line, own_from = _graft(line, line_of(default))
        placed = [BranchCommit(index, *commit, found) for index, (commit, found) in enumerate(line)]
        branches[name] = Branch(name, placed, own_from)
    return branches


class _Commit(NamedTuple):
    id: int
    sha: str
    first_parent: str | None
    committed_at: datetime | None


_KNOWN = select(*commits.c[_Commit._fields]).where(
    commits.c.project_id == bindparam("project_id"), commits.c.from_history
)
_Line = list[tuple[_Commit, Sequence[RunHeader]]]


def _line(known: dict[str, _Commit], found: list[RunHeader], name: str) -> _Line:
    """Put the commits of some runs in order, together with their known ancestors."""
    runs_of: dict[int, list[RunHeader]] = defaultdict(list)
    for run in found:
        runs_of[run.commit_id].append(run)
    measured = {
        sha: Times(
            commit.committed_at,
            min(run.measured_at or run.received_at for run in runs_of[commit.id]),
            min(run.received_at for run in runs_of[commit.id]),
            [run.measured_at for run in runs_of[commit.id] if run.measured_at],
            any(run.branch in (None, name) for run in runs_of[commit.id]),
        )
        for sha, commit in known.items()
        if commit.id in runs_of
    }
    order = order_commits(measured, {sha: c.first_parent for sha, c in known.items() if c.first_parent in known})
    return [(known[sha], runs_of.get(known[sha].id, ())) for sha in order]


def _graft(line: _Line, trunk: _Line) -> tuple[_Line, int]:
    """Replace what precedes the branch's first run with the trunk, up to the last commit that both have."""
    on_trunk = {commit.id: index for index, (commit, _) in enumerate(trunk)}
    first_run = next(index for index, (_, found) in enumerate(line) if found)
    for index in reversed(range(first_run + 1)):
        if (fork := on_trunk.get(line[index][0].id)) is not None:
            shared = index < first_run
            own = line[index + shared :]
            own_ids = {commit.id for commit, _ in own}
            inherited = [entry for entry in trunk[: fork + shared] if entry[0].id not in own_ids]
            return inherited + own, len(inherited)
    return line, 0
