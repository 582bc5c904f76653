"""Gives imported runs their commit and GPU: from the file, then from flags, and never from a guess.

A file may be older than the checkout, and come from another machine. So HEAD and this host's GPU are not assumed.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from kernelgauge.document.parsing import validate_document
from kernelgauge.document.schema import SCHEMA_VERSION, Commit, PullRequest, Purpose, Result, RunDocument
from kernelgauge.errors import DocumentError, UserError
from kernelgauge.importers.identity import content_id
from kernelgauge.importers.reading import FoundRun
from kernelgauge.importers.text import clean_name
from kernelgauge_runners.context.ci import detect_ci
from kernelgauge_runners.context.git import GitError, Repository
from kernelgauge_runners.context.run_context import NO_BRANCH, NO_COMMIT, Context, Overrides, detect_context

UNKNOWN_GPU = "unknown"
RELEASES_BRANCH = "(releases)"


@dataclass(frozen=True)
class _Place:
    """A run's place in history."""

    commit: Commit
    purpose: Purpose
    pull_request: PullRequest | None


class DocumentBuilder:
    """Makes run documents of the runs that an importer has found."""

    def __init__(self, overrides: Overrides, gpu: str | None) -> None:
        self._overrides = overrides
        self._gpu = gpu and gpu.strip()
        self._ci = detect_ci(os.environ)
        self._contexts: dict[Overrides, Context] = {}
        self._repository = None
        with suppress(GitError):
            self._repository = Repository.containing(Path.cwd())

    def document(self, run: FoundRun, results: list[Result], note: Callable[[str], None]) -> RunDocument:
        place = self._place(run, note)
        if run.gpu and self._gpu and run.gpu != self._gpu:
            note("The file names its GPUs, so --gpu was not used for them.")
        if not run.gpu and not self._gpu:
            note(f"The file names no GPU, so its series are kept under {UNKNOWN_GPU!r}; pass --gpu to name it.")
        gpu = clean_name(run.gpu or "") or self._gpu or UNKNOWN_GPU
        try:
            document = validate_document(
                {
                    "schema": SCHEMA_VERSION,
                    "id": "unset",
                    **vars(place),
                    "device": {"name": gpu, "host": clean_name(run.host or "") or None},
                    "measured_at": run.measured_at,
                    "imported": True,
                    "environment": run.environment,
                    "origin": {"command": "import"},
                    "results": results,
                }
            )
        except DocumentError as error:
            raise UserError(f"it does not make a valid run: {error}.") from None
        document.id = content_id(document, self._overrides.branch, None if run.dated_by_rows else run.measured_at)
        return document

    def _place(self, run: FoundRun, note: Callable[[str], None]) -> _Place:
        given = self._overrides
        if run.commit:
            if given.commit and not run.commit.sha.startswith(self._resolve(given.commit) or given.commit):
                note("The file names its commits, so --commit was not used for them.")
            if run.commit.dirty:
                note("The file says that the tree had uncommitted changes, so the run stays out of history.")
            return self._place_commit(run.commit, run.pull_request, note)
        if given.commit:
            if given.commit.startswith(("HEAD", "@")) and not self._resolve(given.commit):
                raise UserError(f"git cannot tell what --commit {given.commit} is here; pass the sha.")
            return self._place_commit(Commit(sha=given.commit), None, note)
        if run.release:
            if not given.branch:
                note(
                    f"The file names releases but no commits, so each release stands for one on {RELEASES_BRANCH}; "
                    "pass --branch main to track them, or --commit if all rows were measured at one."
                )
            commit = Commit(sha=clean_name(run.release)[:100], branch=given.branch or RELEASES_BRANCH)
            return _Place(commit, given.purpose or "history", None)
        note("The file names no commit, so the run stays out of history; pass --commit HEAD or --commit SHA.")
        return _Place(Commit(sha=NO_COMMIT, branch=NO_BRANCH), "local", None)

    def _place_commit(self, stated: Commit, pull_request: int | None, note: Callable[[str], None]) -> _Place:
        sha = self._resolve(stated.sha)
        # pytest-benchmark's "(detached head)" is no branch, but git or the CI system may know a better one.
        is_detached = (stated.branch or "").startswith("(")
        overrides = replace(
            self._overrides,
            commit=sha or stated.sha,
            branch=self._overrides.branch or (None if is_detached else stated.branch),
            pull_request=pull_request or self._overrides.pull_request,
        )
        is_ci_commit = self._is_ci_commit(sha or stated.sha)
        if sha or is_ci_commit or overrides.pull_request or overrides.base:
            if overrides not in self._contexts:
                environ = os.environ if is_ci_commit else {}
                self._contexts[overrides] = detect_context(overrides, environ=environ, measures_tree=False)
            context = self._contexts[overrides]
            known = context.commit.model_dump(exclude_defaults=True, exclude=None if sha else {"repository_url"})
            place = _Place(stated.model_copy(update=known), context.purpose, context.pull_request)
            if place.commit.branch == NO_BRANCH:
                note("Some runs are on no branch that this clone knows, so they form no history; --branch names one.")
        else:
            # Nothing of this checkout applies to a commit that it lacks. No branch means the tracked one.
            branch = overrides.branch or (NO_BRANCH if is_detached else None)
            place = _Place(stated.model_copy(update={"branch": branch}), overrides.purpose or "history", None)
            if not stated.committed_at and not stated.dirty:
                note("Git does not have the commit here, so it is ordered by when it was measured or imported.")
        return replace(place, purpose="local") if stated.dirty and place.purpose == "history" else place

    def _resolve(self, revision: str) -> str | None:
        return self._repository.resolve(revision) if self._repository and revision.isprintable() else None

    def _is_ci_commit(self, sha: str) -> bool:
        """Whether the CI job is of this commit. Its branch and pull request say nothing about other commits."""
        ci = self._ci
        return ci is not None and sha in (ci.sha, ci.request and ci.request.head, self._resolve("HEAD"))
