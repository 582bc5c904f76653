"""Asks git about a checkout, which may be a shallow clone."""

from __future__ import annotations

import hashlib
import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from kernelgauge.document import limits
from kernelgauge.document.schema import Commit
from kernelgauge.errors import UserError
from kernelgauge_runners.context.outputs import OUTPUTS_FILE, unchanged_outputs

RECENT_ANCESTORS = 500

_REMOTE = re.compile(r"(?:(?P<scheme>[a-z+]+)://)?(?:[^/]*@)?(?P<host>[^/:@]+)(?P<port>:\d+(?=/))?[:/](?P<path>[^?#]+)")
_RELATIVE_REVISION = re.compile(r"^HEAD$|[~^@]")


class GitError(UserError):
    """Git is missing or refused."""


class ForeignCheckoutError(GitError):
    """The checkout belongs to another user, as it often does in a container."""


@dataclass(frozen=True)
class Repository:
    """A git clone, worktree or bare repository."""

    root: Path

    @classmethod
    def containing(cls, folder: Path) -> Repository:
        return cls(Path(_git(folder, "rev-parse", "--show-toplevel")))

    def resolve(self, revision: str) -> str | None:
        """The full sha, if this clone has the commit."""
        return self._ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    def commit(self, sha: str) -> Commit:
        """The commit as a run document has it, but for the branch and the dirty state, which belong to a run."""
        shown = _git(
            self.root, "log", "-1", "--no-show-signature", "--encoding=UTF-8", "--format=%ct%n%aN%n%B", sha, "--"
        )
        timestamp, author, message = f"{shown}\n\n".split("\n", 2)
        chain = _git(self.root, "rev-list", "--first-parent", f"--max-count={RECENT_ANCESTORS}", sha, "--").split()
        tags = _git(self.root, "tag", "--no-column", "--points-at", sha).splitlines()
        return Commit(
            sha=sha,
            parents=self.parents(sha),
            ancestors=chain[1:] + self.parents(chain[-1])[:1],
            tags=[tag for tag in tags if len(tag) <= limits.NAME_LENGTH][: limits.ENTRIES],
            committed_at=_time(timestamp),
            message=message.strip()[: limits.TEXT_LENGTH],
            author=author[: limits.NAME_LENGTH],
        )

    def ancestry(self, sha: str, count: int) -> list[str]:
        """The commit and its newest ancestors, each before its parents."""
        return _git(self.root, "rev-list", "--date-order", f"--max-count={count}", sha, "--").split()

    def parents(self, sha: str) -> list[str]:
        # From the raw object, because `git log` shows no parents at the edge of a shallow clone.
        header = _git(self.root, "cat-file", "commit", sha).partition("\n\n")[0]
        return re.findall(r"^parent (\w+)$", header, re.MULTILINE)

    def current_branch(self) -> str | None:
        ref = self._ask("symbolic-ref", "--quiet", "HEAD")
        return ref and ref.removeprefix("refs/heads/")

    def default_branch(self) -> str | None:
        ref = self._ask("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD")
        return ref and ref.removeprefix("refs/remotes/origin/")

    def is_dirty(self) -> bool:
        """Whether a tracked file has changed, in a submodule too."""
        return bool(self.changed_files())

    def changed_files(self) -> list[str]:
        """The tracked files and submodules that have changed, but for the results that captured scripts wrote."""
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules=untracked")
        names = [line[3:] for line in _git(self.root, "status", *options).split("\0") if line]
        outputs = unchanged_outputs(self.outputs_file(), self.root) if names else set()
        return [name for name in names if name not in outputs]

    def outputs_file(self) -> Path:
        return self.root / _git(self.root, "rev-parse", "--git-path", OUTPUTS_FILE)

    def changes(self) -> str | None:
        """A digest of the uncommitted changes, if there are any."""
        if not self.is_dirty():
            return None
        options = ("--no-ext-diff", "--no-textconv", "--no-color", "--binary", "--submodule=diff")
        outputs = [f":(exclude,literal){name}" for name in unchanged_outputs(self.outputs_file(), self.root)]
        diff = self._ask("diff", *options, "HEAD", "--", *outputs) or ""
        return hashlib.sha256(diff.encode(errors="replace")).hexdigest()[:16]

    def is_on_line_of(self, sha: str, branch: str) -> bool:
        """Whether `sha` is on the branch's first-parent chain. The commits of a merged side branch are not."""
        return any(
            sha in (self._ask("rev-list", "--first-parent", tip, "--not", f"{sha}^@", "--") or "").split()
            for tip in (f"refs/remotes/origin/{branch}", f"refs/heads/{branch}")
        )

    def merge_base(self, sha: str, other: str) -> str | None:
        """The best common ancestor, or None if a shallow clone does not reach it."""
        return self._ask("merge-base", "--end-of-options", sha, other)

    def web_url(self) -> str | None:
        return web_url(self._origin())

    def name(self) -> str:
        """The name on the forge, which unlike the folder's is the same in every clone."""
        return repository_name(self._origin()) or self._main_folder().name

    def run(self, *arguments: str, variables: Mapping[str, str] | None = None) -> str:
        """Run a git command on this folder and without hooks, even when a hook or `git bisect run` has called us."""
        environment = {**without_git_location(os.environ), **(variables or {})}
        return _git(self.root, "-c", f"core.hooksPath={os.devnull}", *arguments, environment=environment)

    def _main_folder(self) -> Path:
        """The folder of the clone itself, even if this is one of its linked worktrees."""
        shared = (self.root / (self._ask("rev-parse", "--git-common-dir") or ".git")).resolve()
        return shared.parent if shared.name == ".git" else self.root

    def _origin(self) -> str:
        return self._ask("config", "--get", "remote.origin.url") or ""

    def _ask(self, *arguments: str) -> str | None:
        try:
            return _git(self.root, *arguments)
        except GitError:
            return None


def resolve_relative(revision: str) -> str:
    """The sha of a revision such as `HEAD~2`, which means something only in the working directory's clone.

    Any other is returned as it is, for a server to resolve: its branches and tags are the newer.
    """
    return (_RELATIVE_REVISION.search(revision) and resolve_here(revision)) or revision


def resolve_here(revision: str) -> str | None:
    """The sha of a revision in the working directory's clone, if there are both."""
    try:
        return Repository.containing(Path.cwd()).resolve(revision)
    except GitError:
        return None


def without_git_location(environment: Mapping[str, str]) -> dict[str, str]:
    located = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
    return {name: value for name, value in environment.items() if name not in located}


def web_url(remote: str) -> str | None:
    """A remote's page, without the credentials that CI systems put in its URL."""
    match = _REMOTE.match(remote)
    if match is None or "://" in match["path"] or remote.startswith(("file:", ".")):
        return None
    if "@" in match["path"]:
        return None  # the rest of a password with a slash in it
    if match["scheme"] is None and remote[match.start("path") - 1] != ":":
        return None  # a relative path, not host:path
    over_http = match["scheme"] in ("http", "https")
    site = f"{match['scheme']}://{match['host']}{match['port'] or ''}" if over_http else f"https://{match['host']}"
    return f"{site}/{match['path'].strip('/').removesuffix('.git')}"[: limits.NAME_LENGTH]


def repository_name(remote: str) -> str:
    return Path((web_url(remote) or remote).rstrip("/").removesuffix(".git")).name.strip(".")


def _time(timestamp: str) -> datetime | None:
    try:
        return datetime.fromtimestamp(int(timestamp), timezone.utc)
    except (ValueError, OverflowError, OSError):  # git takes any date, or none
        return None


def _git(folder: Path, *arguments: str, environment: Mapping[str, str] = os.environ) -> str:
    try:
        finished = subprocess.run(
            ["git", "--no-optional-locks", *arguments],  # shards share a checkout, and must not fight over its index
            cwd=folder,
            env={**environment, "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
    except OSError as error:
        raise GitError(f"git cannot be run: {error.strerror}.") from error
    if finished.returncode:
        complaint = finished.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")
        # Git exits with 128 for every fatal error, so only its text, which LC_ALL fixes, tells these apart.
        if complaint.startswith("not a git repository"):
            raise GitError("this is not a git repository.")
        if complaint.startswith(("detected dubious ownership", "unsafe repository")):
            raise ForeignCheckoutError("git refuses another user's checkout until safe.directory lists it.")
        raise GitError(f"git says: {complaint.rstrip('.')}.")
    return finished.stdout.decode(errors="replace").removesuffix("\n")
