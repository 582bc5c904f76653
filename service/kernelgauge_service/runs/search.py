"""Finds benchmarks, commits and refs by a few typed words."""

from __future__ import annotations

import re
from dataclasses import dataclass

from sqlalchemy import Connection, exists, select

from kernelgauge_service.catalog.benchmarks import benchmark_names, renames
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.runs.refs import CommitRef, RefInfo, list_refs
from kernelgauge_service.storage.tables import commits, runs

_PULL_REQUEST = re.compile(r"#[0-9]+")
_JOINTS = re.compile(r"[-_\s]")


@dataclass(frozen=True)
class Matches:
    """All that was found, the best first."""

    benchmarks: list[str]
    commits: list[CommitRef]
    refs: list[RefInfo]


def search(connection: Connection, project: Project, text: str) -> Matches:
    """Find what has every word, in any order and case.

    A word may be a part of a name, of a commit's message or of its author, or the start of a sha.
    """
    if not (words := text.casefold().replace('"', " ").split()):
        return Matches([], [], [])
    patterns = [re.compile(re.escape(word) + ("(?![0-9])" if _PULL_REQUEST.fullmatch(word) else "")) for word in words]

    def has_every_word(*texts: str | None, sha: str = "") -> bool:
        folded = " ".join(filter(None, texts)).casefold()
        return all(sha.startswith(word) or one.search(folded) for word, one in zip(words, patterns, strict=True))

    joined = [_joined(word) or word for word in words]
    spellings = {name: name for name in benchmark_names(connection, project)} | renames(connection, project.id)
    benchmarks = {name for spelling, name in spellings.items() if all(w in _joined(spelling) for w in joined)}

    # Matched here, because SQLite ignores the case of ASCII letters only.
    measured = exists().where(runs.c.commit_id == commits.c.id)
    order = (~measured, commits.c.committed_at.is_(None), commits.c.committed_at.desc(), commits.c.sha)
    query = select(*commits.c["id", "sha", "message", "author"]).where(commits.c.project_id == project.id)
    found = [
        CommitRef(commit_id, sha)
        for commit_id, sha, message, author in connection.execute(query.order_by(*order)).all()
        if has_every_word(message, author, sha=sha.casefold())
    ]
    return Matches(
        benchmarks=sorted(benchmarks, key=lambda name: (not _joined(name).startswith(joined[0]), name)),
        commits=sorted(found, key=lambda commit: not commit.sha.casefold().startswith(words[0])),
        refs=[ref for ref in list_refs(connection, project) if has_every_word(ref.name, ref.ref)],
    )


def _joined(name: str) -> str:
    """One spelling for `rms_norm`, `rms-norm` and `RMSNorm`."""
    return _JOINTS.sub("", name.casefold())
