"""Checks commits out and builds them. None of this touches a GPU, and any number of processes may share a cache."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from kernelgauge.errors import UserError
from kernelgauge.text import short_sha
from kernelgauge_runners.ab import worktrees
from kernelgauge_runners.ab.builds import BuildCache, Recipe
from kernelgauge_runners.ab.guard_setup import Guard, guard_imports
from kernelgauge_runners.ab.interpreters import search_path
from kernelgauge_runners.cache import default_cache, free_slot, remove_folder, try_lock
from kernelgauge_runners.context.git import Repository
from kernelgauge_runners.interruption import Interruption


@dataclass(frozen=True)
class Checkout:
    """A built commit of the repository at `origin`. A process that gets `variables` imports the project from `root`."""

    sha: str
    root: Path
    origin: Path
    python: str
    variables: dict[str, str]
    guard: Guard
    borrowed: set[str] = field(default_factory=set)  # suites and scripts that the commit lacks


@dataclass(frozen=True)
class CheckoutCache:
    """Makes built checkouts of a repository, which may be bare, under the folder `cache`.

    A build prints to standard error, and ends with StoppedError once `stop` is asked.
    """

    repository: Repository
    recipe: Recipe
    note: Callable[[str], None]
    stop: Interruption = field(default_factory=Interruption)
    cache: Path = field(default_factory=default_cache)

    @contextmanager
    def checkout(self, sha: str, python: str = sys.executable) -> Iterator[Checkout]:
        """Yield a checkout, or raise BuildError. The worktree is removed after the block, and the build is kept."""
        with ExitStack() as stack:
            try:
                checkout = self._prepare(sha, python, stack)
            except OSError as error:
                raise UserError(f"Cannot make a checkout in {self.cache}: {error.strerror or error}.") from error
            yield checkout

    def _prepare(self, sha: str, python: str, stack: ExitStack) -> Checkout:
        identity = hashlib.sha256(os.fsencode(worktrees.common_folder(self.repository))).hexdigest()[:12]
        home = self.cache.resolve() / identity
        slot = stack.enter_context(free_slot(home / "checkouts"))
        (home / ".gitignore").write_text("*\n")  # CI systems keep their caches inside the repository
        _clear(slot)
        _clear_abandoned(slot.parent)
        stack.callback(_clear, slot)
        tree = worktrees.add_worktree(self.repository, sha, slot / "tree")
        build, recipe = None, self.recipe.at(tree.root)
        if recipe != self.recipe:
            self.note(f"{short_sha(sha)} has another build command, and is built by its own.")
        if recipe.command:
            builds = BuildCache(home / "builds", self.repository, recipe, self.note, self.stop)
            build = stack.enter_context(builds.built(tree, sha, python))
        guard = guard_imports(slot / "guard", tree, self.repository, recipe.import_roots, home, build)
        # Torch and FlashInfer keep what they compile under a name alone: the sides would overwrite each other's.
        variables = {**guard.variables, "PATH": search_path(python), "TORCH_EXTENSIONS_DIR": str(slot / "extensions")}
        if (tree.root / "flashinfer").is_dir():
            variables["FLASHINFER_WORKSPACE_BASE"] = str(slot)
        return Checkout(sha, tree.root, self.repository.root.resolve(), python, variables, guard)


def _clear(slot: Path) -> None:
    worktrees.remove_worktree(slot / "tree")
    remove_folder(slot)


def _clear_abandoned(parent: Path) -> None:
    for slot in filter(Path.is_dir, parent.iterdir()):
        with try_lock(slot) as is_abandoned:
            if is_abandoned:
                _clear(slot)
