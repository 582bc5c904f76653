"""Makes and removes git worktrees with their submodules, and saves the working tree as a commit."""

from __future__ import annotations

import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kernelgauge_runners.cache import remove_folder
from kernelgauge_runners.context.git import GitError, Repository

_LARGEST_UNTRACKED_BYTES = 16 * 2**20
_SUBMODULE = "160000"
_NOBODY = {
    f"GIT_{role}_{part}": text
    for role in ("AUTHOR", "COMMITTER")
    for part, text in (("NAME", "kernelgauge"), ("EMAIL", "kernelgauge@localhost"))
}


def add_worktree(repository: Repository, sha: str, folder: Path) -> Repository:
    """Check out a commit in `folder`, replacing whatever is there."""
    remove_worktree(folder)
    common = common_folder(repository)
    # Twice forced, git takes over the record of a worktree whose folder is gone, even one that it was killed making.
    with _locking_worktree_records(common):
        repository.run(
            "worktree", "add", "--quiet", "--force", "--force", "--no-checkout", "--detach", str(folder), sha
        )
    tree = Repository(folder)
    tree.run("reset", "--quiet", "--hard", "--no-recurse-submodules")
    _add_submodules(tree, common)
    return tree


def remove_worktree(folder: Path) -> None:
    forget_worktree(folder)
    remove_folder(folder)


def forget_worktree(folder: Path) -> None:
    """Make a worktree a plain folder. `git worktree prune` would also forget a user's own on an unmounted disk."""
    with suppress(OSError, ValueError):
        record = folder / (folder / ".git").read_text().removeprefix("gitdir: ").rstrip("\n")
        if (record / (record / "gitdir").read_text().rstrip("\n")).resolve() == (folder / ".git").resolve():
            with _locking_worktree_records(record.parent.parent):
                remove_folder(record)
            (folder / ".git").unlink()


def common_folder(repository: Repository) -> Path:
    return (repository.root / repository.run("rev-parse", "--git-common-dir")).resolve()


def working_folders(repository: Repository) -> list[Path]:
    """Return the folders of all the repository's worktrees, any of which an editable install may point to."""
    with _locking_worktree_records(common_folder(repository)):
        entries = [entry.splitlines() for entry in repository.run("worktree", "list", "--porcelain").split("\n\n")]
    return [Path(lines[0].removeprefix("worktree ")).resolve() for lines in entries if lines and "bare" not in lines]


def list_files(tree: Repository, *options: str) -> list[str]:
    return [name for name in tree.run("ls-files", "-z", *options).split("\0") if name]


def submodules(tree: Repository) -> Iterator[str]:
    for entry in list_files(tree, "--stage"):
        if entry.startswith(_SUBMODULE):
            yield entry.partition("\t")[2]


def snapshot(repository: Repository, note: Callable[[str], None]) -> str:
    """Commit the working tree on no branch, leaving the index alone. Return it, or HEAD if nothing differs."""
    head = repository.run("rev-parse", "HEAD")
    with tempfile.TemporaryDirectory(prefix="kernelgauge-") as scratch:
        index, listing = Path(scratch, "index"), Path(scratch, "untracked")
        with suppress(FileNotFoundError):  # with its time, by which git knows which files to read again
            shutil.copy2(repository.root / repository.run("rev-parse", "--git-path", "index"), index)
        variables = {"GIT_INDEX_FILE": str(index), "GIT_LITERAL_PATHSPECS": "1", **_NOBODY}
        # A lower-case tag marks a file that git has been told not to look at.
        for entry in (entry for entry in list_files(repository, "-v") if entry.startswith("h ")):
            repository.run("update-index", "--no-assume-unchanged", "--", entry[2:], variables=variables)
        repository.run("add", "--update", variables=variables)
        if untracked := list(_untracked_sources(repository, note)):
            listing.write_text("\0".join(untracked), "utf-8")
            repository.run("add", f"--pathspec-from-file={listing}", "--pathspec-file-nul", variables=variables)
        tree = repository.run("write-tree", variables=variables)
    for path in submodules(repository):
        if (repository.root / path / ".git").exists() and Repository(repository.root / path).is_dirty():
            note(f"Uncommitted changes inside the submodule {path} are left out.")
    if tree == repository.run("rev-parse", "HEAD^{tree}"):
        return head
    return repository.run("commit-tree", "--no-gpg-sign", "-p", head, "-m", "The working tree", tree, variables=_NOBODY)


@contextmanager
def _locking_worktree_records(common: Path) -> Iterator[None]:
    """Lock the records of worktrees, since git fails on one that is half written and has no lock of its own.

    The lock is on the git folder itself. FileLock would leave a file in the user's repository.
    """
    descriptor = os.open(common, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS locks no folders
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _untracked_sources(repository: Repository, note: Callable[[str], None]) -> Iterator[str]:
    for name in list_files(repository, "--others", "--exclude-standard"):
        path = repository.root / name
        if name.endswith("/") or "__pycache__" in path.parts or _is_in_an_environment(path, repository.root):
            continue
        with suppress(FileNotFoundError):
            if path.lstat().st_size <= _LARGEST_UNTRACKED_BYTES:
                yield name
            else:
                note(f"{name} is large and untracked, so it is left out; `git add` it if the benchmarks need it.")


def _is_in_an_environment(path: Path, root: Path) -> bool:
    return any((root / folder / "pyvenv.cfg").exists() for folder in list(path.relative_to(root).parents)[:-1])


def _add_submodules(tree: Repository, original: Path) -> None:
    """Check out the submodules, from the clones in the `original` git folder, or else over the network."""
    if not (tree.root / ".gitmodules").exists():
        return
    present = set(submodules(tree))
    for entry in tree.run("config", "--null", "--file", ".gitmodules", "--list").split("\0"):
        key, _, path = entry.partition("\n")
        if not (key.endswith(".path") and path in present):
            continue
        name = key.removeprefix("submodule.").removesuffix(".path")
        local = original / "modules" / name
        if ".." in Path(name).parts or Path(name).is_absolute() or not _clone_locally(tree, path, local):
            tree.run("submodule", "--quiet", "update", "--init", "--checkout", "--", path)
        _add_submodules(Repository(tree.root / path), local)


def _clone_locally(tree: Repository, path: str, local: Path) -> bool:
    try:
        tree.run("clone", "--quiet", "--shared", "--no-checkout", "--", str(local), path)
        Repository(tree.root / path).run("checkout", "--quiet", "--detach", tree.run("rev-parse", f"HEAD:{path}"))
    except GitError:
        remove_folder(tree.root / path)
        return False
    return True
