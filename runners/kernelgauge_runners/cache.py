"""The cache folder that processes share, and locks on the folders in it.

A lock ends with its process, so a crash blocks nobody.
"""

from __future__ import annotations

import itertools
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs.unix import Unix


def default_cache() -> Path:
    """Return kernelgauge's folder in `$XDG_CACHE_HOME` or `~/.cache`, on macOS too."""
    return Unix("kernelgauge").user_cache_path.absolute()


def lock_path(folder: Path) -> Path:
    """Return the lock file of `folder`. It lies beside the folder, so that its holder can remove the folder."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    return folder.with_name(f"{folder.name}.lock")


@contextmanager
def try_lock(folder: Path) -> Iterator[bool]:
    """Lock `folder` for the block if nobody else has, and yield whether that succeeded."""
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(lock_path(folder), timeout=0))
            is_locked = True
        except Timeout:
            is_locked = False
        yield is_locked


@contextmanager
def free_slot(parent: Path) -> Iterator[Path]:
    """Lock and yield the first numbered folder in `parent` that is free. A killed process may have left files in it."""
    for number in itertools.count():
        with try_lock(parent / str(number)) as is_locked:
            if is_locked:
                yield parent / str(number)
                return


def remove_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # some tools make their folders read-only
        for parent, children, _ in os.walk(folder):
            for child in (Path(parent, name) for name in children if not Path(parent, name).is_symlink()):
                with suppress(OSError):
                    child.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)
