"""Makes a checkout's processes import the project from that checkout.

It is linked as `sitecustomize` into a folder on PYTHONPATH, so that every Python process runs it first.

Editable installs work through .pth files, finders or trees of links, and all lead to the folder that was installed.
So this asks the other finders where an import would go, and takes the checkout's counterpart instead. At the end the
process reports where its modules and libraries really came from.

It uses os.path, and only the standard library, since it is part of every start.
"""
# ruff: noqa: PTH105, PTH111, PTH112, PTH113, PTH117, PTH118, PTH120, PTH123, PTH206, PTH208

from __future__ import annotations

import atexit
import json
import os
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from importlib.machinery import ModuleSpec
    from typing import Any

MODULE_NAME = "kernelgauge_import_guard"
PLAN_FILE = "plan.json"
REPORT_SUFFIX = ".report"

_FOLDER = os.path.dirname(__file__)
_TOOLS = ("kernelgauge", "kernelgauge_runners", "sitecustomize", MODULE_NAME)  # the supervisor's, on every side
_INSTALLED = {"site-packages", "dist-packages"}
_COMPILER_CACHES = {
    "XDG_CACHE_HOME": "~/.cache",
    "TRITON_CACHE_DIR": "~/.triton",
    "TRITON_HOME": "",
    "TORCHINDUCTOR_CACHE_DIR": "",
    "TVM_FFI_CACHE_DIR": "",
    "FLASHINFER_WORKSPACE_BASE": "",
    "TMPDIR": "",
}


def _is_inside(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


def _is_installed(path: str) -> bool:
    return not _INSTALLED.isdisjoint(path.split(os.sep)) or _is_inside(path, os.path.dirname(os.__file__))


def _holds_distributions(folder: str) -> bool:
    """Whether packages are installed in the folder, as by `pip install --target`."""
    with suppress(OSError):
        return any(name.endswith(".dist-info") for name in os.listdir(folder))
    return False


def _file_of(spec: ModuleSpec | None) -> str | None:
    return spec.origin if spec and spec.origin and os.path.isabs(spec.origin) else None


def _attribute(module: object, name: str) -> Any:
    """Return a module's attribute without making a lazy module load."""
    try:
        return object.__getattribute__(module, "__dict__").get(name)
    except AttributeError:
        return None


class _Places:
    """Tells which checkout a path belongs to, from the plan that `guard_setup.py` has written."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self.checkout: str = plan["checkout"]
        self.roots: list[str] = plan["roots"]
        self.roots_go_first: bool = plan["roots_go_first"]
        self._build: str | None = plan["build"]
        self.packages: list[str] = plan["packages"]
        self._others: list[str] = sorted(plan["others"], key=len, reverse=True)
        self._cache: str = plan["cache"]
        # What may lie inside a checkout without being part of it: environments, and what compilers keep.
        apart = [sys.prefix, sys.base_prefix, *filter(_holds_distributions, sys.path), os.path.dirname(_FOLDER)]
        apart += [os.path.expanduser(os.environ.get(name, usual)) for name, usual in _COMPILER_CACHES.items()]
        self._apart = [os.path.realpath(folder) for folder in apart if folder]

    def is_own(self, path: str) -> bool:
        return _is_inside(path, self.checkout)

    def is_foreign(self, path: str) -> bool:
        """Whether the path is in another checkout."""
        if self.is_own(path) or _is_installed(path):
            return False
        holder = max((one for one in (*self._others, self._cache) if _is_inside(path, one)), key=len, default=None)
        return holder is not None and not any(len(one) > len(holder) and _is_inside(path, one) for one in self._apart)

    def is_built(self, path: str) -> bool:
        return self._build is not None and _is_inside(path, self._build)

    def counterparts(self, folder: str) -> Iterator[str]:
        """Yield where the checkout may have what `folder` has. In an unknown clone, any parent may be the root."""
        for other in self._others:
            if _is_inside(folder, other):
                yield os.path.normpath(os.path.join(self.checkout, os.path.relpath(folder, other)))
                return
        parts = folder.strip(os.sep).split(os.sep)
        yield from (os.path.join(self.checkout, *parts[start:]) for start in range(len(parts)))


class _Finder:
    """An import finder that prefers the checkout's copy of a module, and refuses another checkout's."""

    def __init__(self, places: _Places) -> None:
        self.places = places
        self.refused: set[str] = set()
        self._asking: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        top, parent = name.partition(".")[0], name.rpartition(".")[0]
        if top in _TOOLS or top in sys.stdlib_module_names or name in self._asking:
            return None
        parent_file = _attribute(sys.modules.get(parent), "__file__")
        if parent_file and not self.places.is_own(parent_file):
            return None
        own_folders = [folder for folder in path or () if self.places.is_own(folder)]
        if _file_of(spec := PathFinder.find_spec(name, own_folders)):
            return spec
        return self._choose(name, self._ask_others(name, path, target), in_own_package=bool(parent_file))

    def _choose(self, name: str, usual: ModuleSpec | None, *, in_own_package: bool) -> ModuleSpec | None:
        file = _file_of(usual)
        real = file and os.path.realpath(file)
        folders = [os.path.join(root, *name.split(".")[:-1]) for root in self.places.roots]
        if self.places.roots_go_first and _file_of(named := PathFinder.find_spec(name, folders)):
            return named
        if real and self.places.is_own(real):
            return usual
        if usual and real and not _is_installed(real):
            holder = os.path.dirname(real if usual.submodule_search_locations is None else os.path.dirname(real))
            folders = [*self.places.counterparts(holder), *folders]
        own = PathFinder.find_spec(name, [folder for folder in folders if os.path.isdir(folder)])
        if _file_of(own):
            return own
        if real and self.places.is_foreign(real):  # a package may be installed under another name than its folder's
            twin = next(self.places.counterparts(real))
            if os.path.isfile(twin):
                return spec_from_file_location(name, twin)
        if real and (in_own_package or self.places.is_foreign(real)):
            self.refused.add(name)
            hint = "if it is compiled or generated, set the build command"
            raise ModuleNotFoundError(f"No module named {name!r} in this checkout, only at {file}; {hint}", name=name)
        return usual or own  # either may be a namespace package, whose modules come by here again

    def _ask_others(self, name: str, path: Any, target: Any) -> ModuleSpec | None:
        self._asking.add(name)  # some finders delegate too
        try:
            later = sys.meta_path[sys.meta_path.index(self) + 1 :]
            return next(
                filter(None, (one.find_spec(name, path, target) for one in later if hasattr(one, "find_spec"))), None
            )
        finally:
            self._asking.discard(name)


def report() -> None:
    """Write down where this process's modules and shared libraries came from."""
    finder = next(one for one in sys.meta_path if isinstance(one, _Finder))
    places = finder.places
    own, installed, foreign = set(), set(), []
    for name, module in list(sys.modules.items()):
        top, file = name.partition(".")[0], _attribute(module, "__file__")
        if top in _TOOLS or not (isinstance(file, str) and os.path.isabs(file)):
            continue
        if _is_installed(file) and not places.is_own(file):
            installed.add(top)
        elif places.is_own(real := os.path.realpath(file)):
            own.add(top)
        elif places.is_foreign(real):
            foreign.append(real)
    foreign += [path for path in _libraries() if places.is_foreign(path) and not places.is_built(path)]
    found = {"own": own, "installed": installed.intersection(places.packages), "refused": finder.refused}
    path = os.path.join(_FOLDER, os.urandom(8).hex())
    with suppress(FileNotFoundError):  # a process that has outlived its checkout
        with open(path, "w") as output:
            json.dump({"foreign": foreign, **{kind: sorted(names) for kind, names in found.items()}}, output)
        os.replace(path, path + REPORT_SUFFIX)


def report_from_worker() -> None:
    """Have the active guard report now, since a worker is killed and never reaches `atexit`."""
    if MODULE_NAME not in sys.modules:
        from kernelgauge.errors import UserError

        raise UserError(f"{sys.executable} did not run sitecustomize from PYTHONPATH, so it may import any checkout.")
    sys.modules[MODULE_NAME].report()


def _libraries() -> Iterable[str]:
    with suppress(OSError), open("/proc/self/maps", errors="surrogateescape") as maps:
        rows = [line.rstrip("\n").split(maxsplit=5) for line in maps]
        return sorted({row[5] for row in rows if len(row) == 6 and "x" in row[1] and row[5].startswith(os.sep)})
    return ()


def _start() -> None:
    with open(os.path.join(_FOLDER, PLAN_FILE)) as plan:
        places = _Places(json.load(plan))
    sys.modules[MODULE_NAME] = sys.modules[__name__]
    # For what only this commit has, and for code that walks the path by itself.
    for entry in [entry for entry in sys.path if places.is_foreign(os.path.realpath(entry))]:
        if own := next(filter(os.path.isdir, places.counterparts(os.path.realpath(entry))), None):
            sys.path.insert(sys.path.index(entry), own)
    # Behind the finder of a capture, which must see the modules that this one chooses.
    sys.meta_path.insert(int(type(sys.meta_path[0]).__module__ == "sitecustomize"), _Finder(places))
    atexit.register(report)


if __name__ == "sitecustomize":
    if sys.version_info >= (3, 10):  # noqa: UP036 - a script may start an older Python
        try:
            _start()
        except Exception as error:  # Python would only mention it, and go on to measure the wrong code
            print(f"Cannot guard this checkout's imports: {error!r}", file=sys.stderr, flush=True)
            os._exit(1)
    _hidden = PathFinder.find_spec(__name__, sys.path[sys.path.index(_FOLDER) + 1 :])  # the user's or the system's
    if _hidden and _hidden.loader:
        sys.modules[__name__] = module_from_spec(_hidden)
        _hidden.loader.exec_module(sys.modules[__name__])
