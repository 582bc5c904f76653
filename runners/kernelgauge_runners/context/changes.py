"""Decides which benchmarks a pull request can affect, by `paths` in the settings. In doubt, it affects all of them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from kernelgauge.document.schema import DEFAULT_BRANCHES
from kernelgauge.text import short_sha
from kernelgauge_runners.context.git import GitError, Repository
from kernelgauge_runners.context.run_context import Context
from kernelgauge_runners.context.settings import Settings
from kernelgauge_runners.planning.paths import from_root, matches, named_paths

_ALWAYS_IGNORED = ("*.md", "*.rst", "*.png", "*.jpg", "*.svg", "docs", "LICENSE*", "**/test_*.py")
# As it is spelt, so that two copies of a template or a variable count as one name.
_REPORT_NAME = re.compile(rb"""(?:\bplot_name\s*=\s*f?["']?|\brecord\(\s*f?["'])([^"',)\n]+)""")


class _UndecidedError(Exception):
    """Its text is a clause that says why no benchmark can be left out."""


@dataclass(frozen=True)
class Candidate:
    """A suite's benchmark or a script. `source` is the suite, or the script's command line."""

    name: str
    source: str


def find_unaffected(
    candidates: Iterable[Candidate], context: Context, settings: Settings, note: Callable[[str], None]
) -> list[str]:
    """Return the names of the candidates that the changes since the merge base cannot affect."""
    try:
        if not (settings.paths and settings.folder):
            raise _UndecidedError("the settings have no paths")
        repository = Repository.containing(Path.cwd())
        base = _find_base(repository, context)
        unaffected = _Changes(repository, base, settings, settings.folder, note).unaffected(list(candidates))
    except (_UndecidedError, GitError) as error:
        note(f"Measuring everything, because {str(error).rstrip('.')}.")
        return []
    left_out = ", ".join(unaffected) or "nothing"
    note(f"Leaving out what the changes since {short_sha(base)} cannot affect: {left_out}.")
    return unaffected


def _find_base(repository: Repository, context: Context) -> str:
    if context.pull_request:
        stated = context.pull_request.base
        if not (stated and (base := repository.resolve(stated))):
            raise _UndecidedError("this clone lacks the pull request's base; fetch more commits")
        base = repository.merge_base("HEAD", base) or base
    else:
        defaults = [name for name in (repository.default_branch(), *DEFAULT_BRANCHES) if name]
        if context.purpose == "history" and (context.ci or context.commit.branch in defaults):
            raise _UndecidedError("this is no pull request, and its run may be the baseline of one")
        tips = (f"{place}/{name}" for name in defaults for place in ("refs/remotes/origin", "refs/heads"))
        base = next(filter(None, (repository.merge_base("HEAD", tip) for tip in tips)), "")
    if not base or (base == repository.resolve("HEAD") and not context.commit.dirty):
        raise _UndecidedError("no earlier commit is known as the base; pass --pull-request and --base")
    return base


class _Changes:
    """The files that differ between `base` and the working tree. All paths here are from the repository's root."""

    def __init__(
        self, repository: Repository, base: str, settings: Settings, folder: Path, note: Callable[[str], None]
    ) -> None:
        def files(*arguments: str) -> list[str]:
            return [name for name in repository.run(*arguments).split("\0") if name]

        self._root, self._note, self._settings = repository.root, note, settings
        self._folder, self._here = (place.relative_to(repository.root) for place in (folder, Path.cwd()))
        committed = files("diff", "-z", "--name-only", "--no-renames", "--ignore-submodules=none", base, "HEAD", "--")
        self._changed = [*committed, *repository.changed_files()]
        self._untracked = files("ls-files", "-z", "--others", "--exclude-standard")
        self._files = {*files("ls-files", "-z"), *self._changed, *self._untracked}
        self._paths = {key: from_root(patterns, self._folder) for key, patterns in settings.paths.items()}

    def unaffected(self, candidates: Sequence[Candidate]) -> list[str]:
        known = [pattern for patterns in self._paths.values() for pattern in patterns]
        sources = [*self._settings.suites, *self._settings.scripts, *(one.source for one in candidates)]
        own_files = {source: named_paths(source, self._here, self._files) for source in sources}
        known += [*_ALWAYS_IGNORED, *from_root(self._settings.ignored_paths, self._folder)]
        known += [name for names in own_files.values() for name in names]
        if unknown := next((name for name in self._changed if not matches(name, known)), None):
            raise _UndecidedError(f"{unknown} has changed, which neither paths nor ignored_paths in the settings list")
        affected = [one for one in candidates if self._can_be_affected(one, own_files[one.source])]
        # Reports of one name are told apart only when they are captured together.
        reports = {one: self._report_names(own_files[one.source]) for one in candidates}
        measured = {name for one in affected for name in reports[one]}
        return [one.name for one in candidates if one not in affected and measured.isdisjoint(reports[one])]

    def _report_names(self, own_files: list[str]) -> set[bytes]:
        paths = (self._root / name for name in own_files)
        return {name for path in paths if path.is_file() for name in _REPORT_NAME.findall(path.read_bytes())}

    def _can_be_affected(self, candidate: Candidate, own_files: list[str]) -> bool:
        names = {candidate.name, candidate.source}
        names.update(one for path in own_files for one in (os.path.relpath(path, self._folder), Path(path).stem))
        keys = [key for key in self._paths if any(key == name or fnmatchcase(name, key) for name in names)]
        if not keys:
            self._note(f"{candidate.name} has no entry in paths, so it is measured.")
            return True
        patterns = [pattern for key in keys for pattern in self._paths[key]]
        if idle := next((one for one in patterns if not any(matches(name, [one]) for name in self._files)), None):
            self._note(f"{idle} in paths matches no file, so {candidate.name} is measured.")
            return True
        return any(matches(name, [*patterns, *own_files]) for name in (*self._changed, *self._untracked))
