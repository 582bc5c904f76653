"""Finds a repository's suites and benchmark scripts by reading them. Nothing is imported or run."""

from __future__ import annotations

import ast
import re
import shlex
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernelgauge_runners.ab.guard_setup import VENDORED
from kernelgauge_runners.planning.paths import is_benchmark_folder

# The ends of the calls' names that `capture` has a hook for.
_REPORTS = {"perf_report", "marker.benchmark", "marker.mark_benchmark"}
_TIMERS = re.compile(
    r"\b(do_bench(_cudagraph)?|bench_gpu_time\w*|(blocked|adaptive)_autorange|benchmark\.Timer"
    r"|utils\.run_benchmark(s|_no_cudagraph)?)$"
)
# Only benchmarks call these, so they count in any folder. Helion's are in examples/, and DeepGEMM's in tests/.
_HARNESSES = {
    "_testing.run_example",
    "bench_kineto",
    "kernelgauge.record",
    "perftest",
    "run_perftest",
    "testing.process_func",
}
_SEVERAL_GPUS = {"init_process_group", "init_distributed_environment", "mp.spawn", "multiprocessing.spawn"}
_ARRAY_LIBRARIES = {"cupy", "jax", "torch", "triton"}
_FIXTURE = "kernel_benchmark"
_TELLING_WORDS = {_FIXTURE.encode(), b"kernelgauge", b"run_example", b"bench_kineto", b"perftest", b"process_func"}
_NAMED_AS_ONE = re.compile(r"bench|perf(?![a-z])", re.IGNORECASE)


@dataclass
class Found:
    """Entries for the settings. `doubtful` are scripts that need a person first, each with the reason."""

    suites: list[str] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    doubtful: dict[str, str] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)  # of the suites and scripts


class _Source:
    """What one Python file imports and calls. A name is spelt out, as `kernelgauge.record` is for `kg.record`."""

    def __init__(self, path: Path, tree: ast.Module) -> None:
        self.path, self._tree = path, tree
        self._nodes = list(ast.walk(tree))
        self._imported: dict[str, str] = {}
        for node in self._nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) and node.module else ""
                self._imported |= {one.asname or one.name: prefix + one.name for one in node.names}
        self._calls = [(self._name(node.func), node) for node in self._nodes if isinstance(node, ast.Call)]
        self._names = {name for name, _ in self._calls}

    def _name(self, node: ast.expr) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._name(node.value)}.{node.attr}"
        if isinstance(node, ast.Call):
            return self._name(node.func)
        return self._imported.get(node.id, node.id) if isinstance(node, ast.Name) else ""

    def calls(self, endings: set[str]) -> bool:
        return any(f".{name}".endswith(f".{ending}") for name in self._names for ending in endings)

    @property
    def imports(self) -> set[str]:
        return {part for name in self._imported.values() for part in name.split(".")}

    def imports_file(self, path: Path) -> bool:
        """Whether it imports that file, from its own folder or by the name of a package."""
        names = [Path(*name.split(".")) for name in self._imported.values()]
        modules, wanted = {*names, *(name.parent for name in names)}, path.with_suffix("")
        return any(self.path.parent / one == wanted or (one.parent.name and wanted.match(str(one))) for one in modules)

    @property
    def is_suite(self) -> bool:
        return "kernelgauge.benchmark" in self._names

    @property
    def has_relative_imports(self) -> bool:
        return any(isinstance(node, ast.ImportFrom) and node.level for node in self._nodes)

    @property
    def uses_the_fixture(self) -> bool:
        return any(isinstance(node, ast.arg) and node.arg == _FIXTURE for node in self._nodes)

    @property
    def times(self) -> bool:
        return self.calls(_HARNESSES | _REPORTS) or any(map(_TIMERS.search, self._names))

    @property
    def is_script(self) -> bool:
        """Whether running it does more than define things. `capture` runs the reports that a script only defines."""
        return self.calls(_REPORTS) or any(map(self._does_work, self._tree.body))

    def _does_work(self, node: ast.stmt) -> bool:
        if isinstance(node, ast.If):
            return "__main__" in ast.unparse(node.test) and not self.calls({"unittest.main", "pytest.main"})
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            return not self._name(node.value.func).startswith(("sys.", "os.", "logging.", "warnings.", "torch."))
        return isinstance(node, ast.For | ast.While | ast.With)

    @property
    def required_argument(self) -> str | None:
        for name, call in self._calls:
            if name.endswith(".add_argument") and call.args and isinstance(first := call.args[0], ast.Constant):
                given = {keyword.arg: ast.unparse(keyword.value) for keyword in call.keywords}
                is_positional = not str(first.value).startswith("-") and given.get("nargs") not in ("'?'", "'*'")
                if is_positional or given.get("required") == "True":
                    return str(first.value)
        return None


def find_benchmarks(root: Path, files: Sequence[Path]) -> Found:
    """Sort `files`, which are relative to `root`, into suites, scripts and the rest."""
    found, tests = Found(), []
    sources = list(_read(root, files))
    timing = [source for source in sources if source.times]
    for source in sources:
        name = source.path.as_posix()
        if source.is_suite:
            found.suites.append(_module(source.path, files) if source.has_relative_imports else name)
        elif source.uses_the_fixture and source.path.name != "conftest.py":
            tests.append(name)
        elif not (source.is_script and (source.calls(_HARNESSES) or _is_meant_as_a_benchmark(source.path))):
            continue
        elif not _is_timed(source, timing):
            if _NAMED_AS_ONE.match(source.path.stem) and (source.imports & _ARRAY_LIBRARIES or not timing):
                found.doubtful[name] = "calls no timer that kernelgauge knows; add kernelgauge.record"
            continue
        elif reason := _obstacle(source):
            found.doubtful[name] = reason
            continue
        else:
            module = _module(source.path, files)
            found.scripts.append(f"python -m {module}" if source.has_relative_imports else name)
        found.files.append(source.path)
    found.scripts += [shlex.join(["pytest", name]) for name in tests]
    return found


def _read(root: Path, files: Sequence[Path]) -> Iterator[_Source]:
    for path in files:
        if path.suffix != ".py" or VENDORED.intersection(path.parts) or not str(path).isprintable():
            continue
        try:
            text = (root / path).read_bytes()
            if _is_meant_as_a_benchmark(path) or any(word in text for word in _TELLING_WORDS):
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # about their escape sequences
                    tree = ast.parse(text)
                yield _Source(path, tree)
        except (OSError, SyntaxError, ValueError, RecursionError):  # deleted, or not for this Python
            continue


def _is_meant_as_a_benchmark(path: Path) -> bool:
    folders = (part for part in path.parts[:-1] if not part.lower().startswith("test"))
    return bool(_NAMED_AS_ONE.search(path.stem)) or any(map(is_benchmark_folder, folders))


def _is_timed(source: _Source, timing: Sequence[_Source]) -> bool:
    """Whether it calls a timer, or imports a helper that does."""
    return source.times or any(source.imports_file(one.path) for one in timing if not one.is_script)


def _obstacle(source: _Source) -> str | None:
    if source.calls(_SEVERAL_GPUS):
        return "needs several GPUs; put its launcher, such as torchrun, in front"
    if argument := source.required_argument:
        return f"needs the argument {argument!r}"
    return None


def _module(path: Path, files: Sequence[Path]) -> str:
    """Return a file's dotted name, from the outermost package around it."""
    packages = [folder for folder in path.parents if folder.name and folder / "__init__.py" in files]
    return ".".join(path.with_suffix("").relative_to(packages[-1].parent if packages else Path()).parts)
