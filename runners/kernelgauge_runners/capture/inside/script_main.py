"""Runs a script as `python SCRIPT` would, and then the reports of a script that only defines them."""

from __future__ import annotations

import ast
import os
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from kernelgauge_runners.capture.inside.recorder import current_recorder
from kernelgauge_runners.capture.journal import FOLDER_VARIABLE


def main() -> None:
    del sys.argv[0]
    path = Path(sys.argv[0]).absolute()
    if sys.path[0] == "":
        del sys.path[0]
    sys.path.insert(0, str(path.resolve().parent))
    recorder = current_recorder()
    recorder.identify_script()  # it exists already if Python imported Triton while it started
    # Unlike runpy's, this module stays `__main__` until the process ends.
    sys.modules["__main__"] = script = ModuleType("__main__")
    script.__file__, script.__loader__ = str(path), SourceFileLoader("__main__", str(path))
    source = path.read_bytes()
    try:
        exec(compile(_with_hooks(source, path), path, "exec", dont_inherit=True), vars(script))
    except SystemExit as ending:
        if ending.code or not _is_from_last_statement(ending, ast.parse(source)):
            raise
    if not recorder.has_run_a_report:
        reports = {name: one for name, one in vars(script).items() if type(one) in recorder.report_types}
        if not reports.keys() & _names_in_use(ast.parse(source)):
            for report in dict.fromkeys(reports.values()):
                report.run(**{"print_data": True} if hasattr(report, "benchmarks") else {})


def _with_hooks(source: bytes, path: Path) -> bytes | ast.Module:
    """Have a script that defines its own timer install the team's hooks for it, right after its last definition."""
    listed = os.fsdecode(Path(os.environ[FOLDER_VARIABLE], "hooks.txt").read_bytes()).splitlines()
    hooks = [hook for name, _, hook in (line.partition(" ") for line in listed) if name == path.stem]
    if not (files := [hook for hook in hooks if hook.endswith(".py")]):
        return source
    module = ast.parse(source, path)
    ends = [index + 1 for index, node in enumerate(module.body) if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    if ends:
        install = "__import__('kernelgauge_runners.capture.hooks.patching', fromlist=['']).install_file"
        calls = "".join(f"{install}({file!r}, __import__('__main__'))\n" for file in files)
        module.body[ends[-1] : ends[-1]] = ast.parse(calls).body
    return module


def _is_from_last_statement(ending: SystemExit, module: ast.Module) -> bool:
    """Whether the script ran to its end, as with `sys.exit(main())`. One that exits earlier wants nothing run."""
    in_script = ending.__traceback__ and ending.__traceback__.tb_next
    return in_script is not None and in_script.tb_lineno >= module.body[-1].lineno


def _names_in_use(module: ast.Module) -> set[str]:
    """Return the names that the script's top level can reach.

    A script that could have run a report and did not had a reason: no suitable GPU, or it has left it to torchrun.
    """
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    waiting: list[ast.AST] = [node for node in module.body if not isinstance(node, ast.FunctionDef)]
    used: set[str] = set()
    while waiting:
        names = (node for node in ast.walk(waiting.pop()) if isinstance(node, ast.Name))
        found = {name.id for name in names if isinstance(name.ctx, ast.Load)} - used
        used |= found
        waiting += [functions[name] for name in found if name in functions]
    return used
