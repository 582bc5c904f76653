"""The agent's own clone, which decides what a job may run."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from filelock import FileLock

from kernelgauge.document.schema import DEFAULT_BRANCHES
from kernelgauge.errors import UserError
from kernelgauge.text import short_sha
from kernelgauge_runners.cache import lock_path
from kernelgauge_runners.context.git import GitError, Repository
from kernelgauge_runners.context.run_context import NO_BRANCH

DEFAULT_REFS = ("refs/heads/*",)

_BRANCHES = "refs/heads/"
_REF = re.compile(r"refs/[^\s~^:?\[\\*]*\*?[^\s~^:?\[\\*]*")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")
_FETCH_SETTINGS = ("-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=120", "-c", "gc.autoDetach=false")


class NotAllowedError(UserError):
    """No ref that this agent may run leads to the commit."""


def full_refs(patterns: Sequence[str]) -> tuple[str, ...]:
    """Return the patterns of `--ref` as full refs. Without any, all branches are allowed."""
    refs = tuple(one if one.startswith("refs/") else _BRANCHES + one for one in patterns)
    for pattern, ref in zip(patterns, refs, strict=True):
        if not pattern or not _REF.fullmatch(ref):
            raise UserError(f"--ref takes a branch or a ref with at most one *, such as release/*, not {pattern!r}.")
    return refs or DEFAULT_REFS


@dataclass(frozen=True)
class Mirror:
    """A bare clone in the cache. A job may run only the commits that its `refs` lead to."""

    url: str
    refs: tuple[str, ...]
    cache: Path

    @property
    def repository(self) -> Repository:
        identity = repr((_without_credentials(self.url), sorted(self.refs)))
        return Repository(self.cache / "mirrors" / hashlib.sha256(identity.encode()).hexdigest()[:12])

    def fetch(self) -> None:
        repository, shown = self.repository, _without_credentials(self.url)
        try:
            with FileLock(lock_path(repository.root)):
                repository.root.mkdir(exist_ok=True)
                # A name that no branch has: git does not fetch into the current one, nor count it as on no branch.
                repository.run("-c", "init.defaultBranch=kernelgauge-mirror", "init", "--quiet", "--bare")
                repository.run("config", "remote.origin.url", shown)  # for links, and for relative submodules
                wanted = ("--quiet", "--prune", "--update-shallow", "--", self.url, *(f"+{r}:{r}" for r in self.refs))
                repository.run(*_FETCH_SETTINGS, "fetch", *wanted, variables={"GIT_TERMINAL_PROMPT": "0"})
        except OSError as error:
            raise UserError(f"Cannot keep a clone in {self.cache}: {error.strerror}.") from error
        except GitError as error:
            raise UserError(f"Cannot fetch {shown}; {_without_credentials(str(error))}") from None

    def require(self, sha: str) -> None:
        if not self._refs_to(sha):
            raise NotAllowedError(
                f"{short_sha(sha)} is not on any ref that this agent may run: {', '.join(self.refs)}."
            )

    def branch_of(self, sha: str, claimed: str | None) -> str:
        """Return a branch whose first-parent line has the commit. The job's `claimed` one is checked, not trusted."""
        names = [ref.removeprefix(_BRANCHES) for ref in self._refs_to(sha) if ref.startswith(_BRANCHES)]
        # Each branch has the older commits of the one that it left on its line too.
        names.sort(key=lambda name: (name != claimed, name not in DEFAULT_BRANCHES))
        return next((name for name in names if self.repository.is_on_line_of(sha, name)), NO_BRANCH)

    def fork_point(self, sha: str, target: str | None) -> str | None:
        """Return a pull request's merge base with the branch that it goes into."""
        found = self.repository.merge_base(sha, _BRANCHES + target) if target else None
        return None if found == sha else found

    def _refs_to(self, sha: str) -> list[str]:
        if self.repository.resolve(sha) != sha:
            return []
        listed = self.repository.run("for-each-ref", "--format=%(refname)", "--contains", sha).splitlines()
        return [ref for ref in listed if any(fnmatchcase(ref, pattern) for pattern in self.refs)]


def _without_credentials(text: str) -> str:
    return _CREDENTIALS.sub("", text)
