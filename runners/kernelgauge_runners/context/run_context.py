"""Finds a run's commit, branch, pull request and purpose: from flags first, then the CI system, then git."""

from __future__ import annotations

import os
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from kernelgauge import __version__
from kernelgauge.document import limits
from kernelgauge.document.parsing import dump_document, validate_document
from kernelgauge.document.schema import DEFAULT_BRANCHES, SCHEMA_VERSION, Commit, PullRequest, Purpose, RunDocument
from kernelgauge.errors import UserError
from kernelgauge.redaction import redact_document
from kernelgauge.text import short_sha
from kernelgauge_runners.context.ci import CiJob, Request, detect_ci
from kernelgauge_runners.context.git import ForeignCheckoutError, GitError, Repository, repository_name

# An absent branch means the tracked one, so whatever is on no branch gets a name that git forbids for a branch.
NO_BRANCH = "(no branch)"
NO_COMMIT = "unversioned"

_SHORTEST_SHA = 7


@dataclass(frozen=True)
class Overrides:
    """The commit, branch and so on that the user names, in place of those that would be detected."""

    commit: str | None = None
    branch: str | None = None
    pull_request: int | None = None
    base: str | None = None
    purpose: Purpose | None = None

    def __post_init__(self) -> None:
        for name in ("commit", "branch", "base"):
            check_name(f"--{name}", getattr(self, name))


def check_name(flag: str, text: str | None) -> None:
    """Refuse a flag's value that a run document could not hold as a name."""
    if text is not None and not (text.strip() and text.isprintable() and len(text) <= limits.NAME_LENGTH):
        raise UserError(f"{flag} needs a name of 1 to {limits.NAME_LENGTH} printable characters.")


@dataclass(frozen=True)
class Context:
    """A run's place in the repository's history."""

    commit: Commit
    purpose: Purpose
    pull_request: PullRequest | None
    ci: CiJob | None
    repository_name: str | None
    git_problem: str | None  # why git could not describe the commit

    def describe(self) -> str:
        """A phrase such as `at 9f2c41ab07 on main`, with the reason if the run will stay out of history."""
        if self.commit.sha == NO_COMMIT:
            return f"as a local run, with no commit ({self.git_problem})"
        place = f"at {short_sha(self.commit.sha)}"
        if self.pull_request:
            place += f" for pull request {self.pull_request.number}"
        elif self.commit.branch:
            place += " on no branch" if self.commit.branch == NO_BRANCH else f" on {self.commit.branch}"
        if self.commit.dirty:
            return f"{place} with uncommitted changes, so it stays out of history"
        if self.git_problem:
            place += f", without its ancestry ({self.git_problem})"
        return f"{place}, as a local run" if self.purpose == "local" else place

    def document(self, *, origin: Mapping[str, Any], interrupted: bool = False, **fields: Any) -> RunDocument:
        """A new run document at this place in history. `fields` are the rest of it, such as a `Measurement`'s."""
        facts = {"version": __version__, "ci_url": self.ci.url if self.ci else None, "interrupted": interrupted}
        document = validate_document(
            {
                "schema": SCHEMA_VERSION,
                "id": str(uuid.uuid4()),
                "commit": self.commit,
                "purpose": self.purpose,
                "pull_request": self.pull_request,
                "measured_at": datetime.now(timezone.utc),
                "origin": {**facts, **origin},
                **fields,
            }
        )
        return _within_the_size_limit(redact_document(document))


def _within_the_size_limit(document: RunDocument) -> RunDocument:
    """Drop the largest fingerprints of a run that no server would take. An eager call's can be 100 kB."""
    found = [(one, one.fingerprint) for one in document.results if one.fingerprint]
    if not found or (excess := len(dump_document(document).encode()) - limits.BODY_BYTES) <= 0:
        return document
    sized = [(len(fingerprint.model_dump_json(exclude_defaults=True)), one) for one, fingerprint in found]
    for size, result in sorted(sized, key=lambda pair: -pair[0]):
        result.fingerprint = result.kernel_shares = None
        if (excess := excess - size) <= 0:
            break
    return document


def detect_context(
    overrides: Overrides | None = None,
    *,
    folder: Path | None = None,
    environ: Mapping[str, str] = os.environ,
    measures_tree: bool = True,
) -> Context:
    """The context of a run in `folder`. Call this before measuring, which may itself change tracked files.

    Without `measures_tree` the results come from elsewhere, and the working tree's state does not matter.
    """
    overrides = overrides or Overrides()
    ci = detect_ci(environ)
    repository, problem = _open_repository(folder or Path.cwd())
    if isinstance(problem, ForeignCheckoutError) and ci and measures_tree and not overrides.commit:
        # The CI system's sha alone could put a changed tree, or another commit, into history.
        raise UserError(f"The commit is unknown: {str(problem).rstrip('.')}; list it there, or pass --commit.")
    commit, in_git = _find_commit(overrides.commit, repository, ci)
    if measures_tree and repository and overrides.commit:
        _require_checked_out(commit.sha, in_git, repository)
    known = repository if in_git else None
    commit.changes = repository.changes() if measures_tree and repository else None
    commit.dirty = commit.changes is not None
    commit.repository_url = _repository_url(repository, ci)
    request = _find_request(overrides, commit, known, ci)
    commit.branch = overrides.branch or _find_branch(commit, known, ci, request)
    if commit.branch is None and measures_tree and repository and (head := repository.resolve("HEAD")):
        commit.branch = _branch_from_git(head, repository, ci)  # whatever it is called, we measure HEAD

    purpose: Purpose = overrides.purpose or ("pull_request" if request else "history")
    if purpose == "history" and (commit.dirty or commit.sha == NO_COMMIT):
        purpose = "local"
    return Context(
        commit=commit,
        purpose=purpose,
        pull_request=_pull_request(request, overrides.base, commit, known) if request else None,
        ci=ci,
        repository_name=_repository_name(repository, ci),
        git_problem=None if in_git else str(problem or "this clone does not have it").rstrip("."),
    )


def local_changes() -> str | None:
    """The digest of this working tree's uncommitted changes, as a run of it would state it."""
    repository = _open_repository(Path.cwd())[0]
    return repository.changes() if repository else None


def local_repository_name() -> str | None:
    """The default project, for a command that needs no commit."""
    return _repository_name(_open_repository(Path.cwd())[0], detect_ci(os.environ))


def _repository_name(repository: Repository | None, ci: CiJob | None) -> str | None:
    return repository_name(_repository_url(repository, ci) or "") or (repository.name() if repository else None)


def _repository_url(repository: Repository | None, ci: CiJob | None) -> str | None:
    """The CI system's URL if this is the job's repository, since the remote may be a mirror or a fork."""
    if repository is None:
        return ci.repository_url if ci else None
    if ci and ci.repository_url and (ci.request or repository.resolve(ci.sha or "HEAD")):
        return ci.repository_url
    return repository.web_url()


def _open_repository(folder: Path) -> tuple[Repository | None, GitError | None]:
    try:
        repository = Repository.containing(folder)
    except GitError as error:
        return None, error
    return repository, None if repository.resolve("HEAD") else GitError("the repository has no commit yet.")


def _find_commit(named: str | None, repository: Repository | None, ci: CiJob | None) -> tuple[Commit, bool]:
    """The commit, and whether git has it. HEAD wins over the CI system's sha: a job may check out something else."""
    if repository and (sha := repository.resolve(named or "HEAD")):
        return repository.commit(sha), True
    return Commit(sha=named or (ci and ci.sha) or NO_COMMIT), False


def _require_checked_out(sha: str, in_git: bool, repository: Repository) -> None:
    """Refuse a commit of this repository other than HEAD. An unknown one is taken for another repository's."""
    head = repository.resolve("HEAD")
    if head is None or sha == head:
        return
    # A shallow clone knows of the commit before its own, though it lacks it, and HEAD~2 is no other repository's.
    is_parent = len(sha) >= _SHORTEST_SHA and any(one.startswith(sha) for one in repository.parents(head)[:1])
    if in_git or is_parent or sha.startswith(("HEAD~", "HEAD^")):
        raise UserError(
            f"--commit names {short_sha(sha)}, but {short_sha(head)} is checked out and would be measured; "
            "check that commit out first, or leave --commit out."
        )


def _find_request(
    overrides: Overrides, commit: Commit, repository: Repository | None, ci: CiJob | None
) -> Request | None:
    request = ci.request if ci and not _is_base_of_request(commit, repository, ci) else None
    if overrides.pull_request is not None:
        request = replace(request, number=overrides.pull_request) if request else Request(overrides.pull_request)
    if overrides.base and request is None:
        raise UserError("--base is the base of a pull request, so it needs --pull-request.")
    return request


def _is_base_of_request(commit: Commit, repository: Repository | None, ci: CiJob) -> bool:
    """Whether a pull request's job has checked out the target branch, to measure the other side."""
    if ci.request is None:
        return False
    merge = repository.resolve(ci.sha) if repository and ci.sha and ci.sha != ci.request.head else None
    parents = repository.parents(merge) if repository and merge else []
    return commit.sha == ci.request.base or parents == [commit.sha, ci.request.head]


def _find_branch(
    commit: Commit, repository: Repository | None, ci: CiJob | None, request: Request | None
) -> str | None:
    if request:
        branch = ci.branch if ci and ci.request else repository and repository.current_branch()
        # A fork's branch is often called main too.
        usable = branch and branch not in (*_default_branches(repository, ci), request.target_branch)
        return branch if branch and usable else f"pull/{request.number}"
    if ci and ci.request:
        target = None if ci.request.queued else ci.request.target_branch
        return target or _branch_from_git(commit.sha, repository, ci)
    if ci and (repository is None or commit.sha == (ci.sha or repository.resolve("HEAD"))):
        if ci.tag:
            return f"tags/{ci.tag}"
        return ci.branch or _branch_from_git(commit.sha, repository, ci)
    if repository is None and commit.sha != NO_COMMIT:
        return None  # the user named a commit that git cannot place, and no branch: the tracked one
    return _branch_from_git(commit.sha, repository, ci)


def _default_branches(repository: Repository | None, ci: CiJob | None) -> list[str]:
    names = (ci and ci.default_branch, *DEFAULT_BRANCHES, repository and repository.default_branch())
    return [name for name in names if name]


def _branch_from_git(sha: str, repository: Repository | None, ci: CiJob | None) -> str:
    if repository is None:
        return NO_BRANCH
    current = repository.current_branch()
    if current and sha == repository.resolve("HEAD"):
        return current
    candidates = dict.fromkeys([*_default_branches(repository, ci), current])
    return next((name for name in candidates if name and repository.is_on_line_of(sha, name)), NO_BRANCH)


def _pull_request(request: Request, base: str | None, commit: Commit, repository: Repository | None) -> PullRequest:
    # GitHub's merge for the request has the head as its second parent, should the event not have named it.
    head = request.head or (commit.parents[-1] if request.merge == commit.sha and commit.parents else commit.sha)
    if base:
        base = (repository and repository.resolve(base)) or base
    elif commit.parents[1:] == [head]:
        base = commit.parents[0]  # a merge made for the request; the base in the CI system's event can be older
    elif repository:
        branches = [request.target_branch] if request.target_branch else _default_branches(repository, None)
        tips = [
            request.base,
            *(f"{place}/{name}" for place in ("refs/remotes/origin", "refs/heads") for name in branches),
        ]
        # Given a base that this clone lacks, a stale local branch would name a worse one.
        found = (repository.merge_base(commit.sha, tip) for tip in (tips[:1] if request.base else tips[1:]) if tip)
        base = next((sha for sha in found if sha and sha != commit.sha), None)
    return PullRequest(number=request.number, head=head, base=base or request.base)
