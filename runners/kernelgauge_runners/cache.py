"""Folders in a cache that processes share. A lock ends with its process, so a crash blocks nobody."""

from __future__ import annotations

import fcntl
import itertools
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


def default_cache(environment: Mapping[str, str] = os.environ) -> Path:
    home = Path(environment.get("XDG_CACHE_HOME", ""))
    if not home.is_absolute():
        home = Path(os.path.expanduser("~/.cache")).absolute()  # noqa: PTH111 - Path raises without a home
    return home / "kernelgauge"


def lock_file(folder: Path) -> IO[str]:
    """Beside the folder, and never removed: whoever waits on a removed file would get a lock that nobody else sees."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    return folder.with_name(f"{folder.name}.lock").open("a+")


def try_lock(file: IO[str], *, shared: bool = False) -> bool:
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def free_slot(parent: Path) -> Iterator[Path]:
    """A path that is this process's alone. It may hold what a killed process has left."""
    for number in itertools.count():
        with lock_file(parent / str(number)) as lock:
            if try_lock(lock):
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
