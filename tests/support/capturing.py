"""Scripts to capture, and the command that captures them."""

import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from kernelgauge.document import RunDocument
from kernelgauge.document_json import parse_document
from tests.support.commands import kernelgauge

MARKER_PATHS = ["sglang.kernels.jit.benchmark", "sglang.jit_kernel.benchmark"]

# What the real marker module imports from the rest of SGLang, which needs a whole serving stack.
_SGLANG_SURROUNDINGS = {
    "utils.py": "import os\ndef is_in_ci(): return os.environ.get('SGLANG_IS_IN_CI') == 'true'",
    "srt/environ.py": "class Off:\n def __getattr__(self, _): return self\n def get(self): return False\nenvs = Off()",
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


def real_marker(package):
    """SGLang's own module, if a version that has it at this path is installed or on PYTHONPATH."""
    files = (Path(entry, *package.split("."), "marker.py") for entry in sys.path)
    return next((file.resolve() for file in files if file.is_file()), None)


def provide_marker(folder, package):
    """Makes `package.marker` importable for scripts in the folder: the real module, or else a stand-in."""
    for name, source in _SGLANG_SURROUNDINGS.items():
        write(folder / "sglang", name, source)
    write(folder / "sglang", "__init__.py", "")
    link = Path(folder, *package.split("."), "marker.py")
    link.parent.mkdir(parents=True)
    link.symlink_to(real_marker(package) or Path(__file__).with_name("marker_stand_in.py"))
