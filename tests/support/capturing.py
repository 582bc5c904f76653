"""Scripts to capture, and the command that captures them."""

import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

from kernelgauge.document.parsing import parse_document
from kernelgauge.document.schema import RunDocument
from tests.support.commands import kernelgauge

MARKER_PATHS = ["sglang.kernels.jit.benchmark", "sglang.jit_kernel.benchmark"]
MARKER_STAND_IN = Path(__file__).with_name("marker_stand_in.py")

# What the real marker module imports from the rest of SGLang, which needs a whole serving stack.
_SGLANG_SURROUNDINGS = {
    "utils.py": "import os\ndef is_in_ci(): return os.environ.get('SGLANG_IS_IN_CI') == 'true'",
    "srt/environ.py": """
        import os, types

        class Variables:
            def __getattr__(self, name): return types.SimpleNamespace(get=lambda: os.environ.get(name, ""))

        envs = Variables()
    """,
    "kernels/arch.py": """
        import torch, types

        def current_arch():
            return types.SimpleNamespace(l2_cache_bytes=torch.cuda.get_device_properties().L2_cache_size)
    """,
    "kernels/jit/utils.py": "from functools import cache as cache_once",
    "jit_kernel/utils.py": "from functools import cache as cache_once",
}

REPORT = """
from triton.testing import Benchmark, perf_report

def report(name, ylabel="us", sizes=(1, 2), providers=("a",), **args):
    return perf_report(Benchmark(["n"], sizes, "provider", providers, providers, name, args, ylabel=ylabel, y_log=True))
"""


@dataclass
class Captured:
    returncode: int
    stdout: str
    stderr: str
    document: RunDocument | None

    @property
    def results(self):
        assert self.document, self.stdout + self.stderr
        return self.document.results

    @property
    def outcomes(self):
        """Each cell's value, or else its status."""
        return {str(result.cell): result.value if result.status == "ok" else result.status for result in self.results}


def write(folder, name, source, prelude=""):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(prelude + textwrap.dedent(source))
    return name


def capture(folder, *arguments, env=None):
    output = folder / "run.json"
    output.unlink(missing_ok=True)
    finished = kernelgauge("capture", "--output", output, *arguments, cwd=folder, env=env)
    document = parse_document(output.read_bytes()) if output.exists() else None
    (folder / "capture.log").write_text(finished.stdout + finished.stderr)
    return Captured(finished.returncode, finished.stdout, finished.stderr, document)


def real_markers():
    """SGLang's own module, from each version that is installed or on PYTHONPATH, with the package that holds it."""
    return [
        pytest.param(package, path.resolve(), id=f"{Path(entry).name}-{package}")
        for entry in sys.path
        for package in MARKER_PATHS
        for path in (Path(entry, *package.split("."), name) for name in ("marker.py", "marker"))
        if path.exists()
    ]


def provide_marker(folder, package, module=MARKER_STAND_IN):
    """Makes `package.marker` importable for scripts in the folder."""
    for name, source in _SGLANG_SURROUNDINGS.items():
        write(folder / "sglang", name, source)
    write(folder / "sglang", "__init__.py", "")
    link = Path(folder, *package.split("."), f"marker{module.suffix}")
    link.parent.mkdir(parents=True)
    link.symlink_to(module)
