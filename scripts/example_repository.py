"""Builds the repository whose history the demo shows. Its shas are the same on every machine."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path

from pydantic import BaseModel

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/recorded_history"
# The example must not pick up a real server, token, CI job or repository.
_OUTSIDE = ("KERNELGAUGE_", "GIT", "CI_", "BUILDKITE")
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(_OUTSIDE)}

_FIRST_COMMIT_AT = datetime(2026, 10, 5, 9, tzinfo=timezone.utc)
_BETWEEN_COMMITS = timedelta(hours=25)


class Edit(BaseModel):
    file: str
    old: str = ""
    new: str


class Commit(BaseModel):
    message: str
    edits: list[Edit] = []
    reverts: str | None = None  # a subject
    tag: str | None = None
    branch: str = "main"
    pull_request: int | None = None
    sha: str = ""

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


def git(folder: Path, *arguments: str, stdin: bytes = b"") -> str:
    command = ["git", "-c", "core.autocrlf=false", *arguments]
    return subprocess.check_output(command, cwd=folder, input=stdin, env=ENVIRONMENT).decode().strip()


def build(folder: Path) -> list[Commit]:
    """Leaves `main` checked out in `folder`, which may hold an earlier build."""
    commits = [Commit(**fields) for fields in tomllib.loads((EXAMPLE / "commits.toml").read_text())["commits"]]
    by_subject = {commit.subject: commit for commit in commits}
    for commit in commits:
        if commit.reverts:
            commit.edits = [Edit(file=e.file, old=e.new, new=e.old) for e in by_subject[commit.reverts].edits]
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "--quiet", "--template=", "--object-format=sha1")
    # Unlike `git commit`, this heeds no setting of the user's, such as a name, a hook or a signing key.
    git(folder, "fast-import", "--quiet", "--force", stdin="".join(_import_stream(commits)).encode())
    git(folder, "checkout", "--quiet", "--force", "main")
    for commit, sha in zip(commits, git(folder, "rev-list", "--reverse", commits[-1].branch).split(), strict=True):
        commit.sha = sha
    return commits


def _import_stream(commits: list[Commit]) -> Iterator[str]:
    start = EXAMPLE / "start"
    files = {p.relative_to(start).as_posix(): p.read_text() for p in start.rglob("*") if p.suffix in (".py", ".toml")}
    for index, commit in enumerate(commits):
        for edit in commit.edits:
            files[edit.file] = _edited(files.get(edit.file, ""), edit)
        when = _FIRST_COMMIT_AT + index * _BETWEEN_COMMITS
        yield f"commit refs/heads/{commit.branch}\nmark :{index + 1}\n"
        yield f"committer example <example@example.invalid> {when.timestamp():.0f} +0000\n"
        yield _data(commit.message.strip() + "\n") + (f"from :{index}\n" if index else "")
        yield from (f"M 644 inline {name}\n{_data(text)}" for name, text in files.items())
        if commit.tag:
            yield f"reset refs/tags/{commit.tag}\nfrom :{index + 1}\n"


def _edited(text: str, edit: Edit) -> str:
    if edit.old and text.count(edit.old) != 1:
        raise ValueError(f"{edit.file} must hold {edit.old!r} exactly once.")
    return text.replace(edit.old, edit.new) if edit.old else text + edit.new


def _data(text: str) -> str:
    return f"data {len(text.encode())}\n{text}\n"
