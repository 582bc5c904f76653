"""The tests marked `any_triton`, under the Triton of each older torch that the `gpu` extra allows."""

import os
import platform
import sys
from pathlib import Path

import pytest

from tests.support.installing import call
from tests.support.requirements import ROOT, missing

TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kernelgauge-ci")  # .ci/run fills it


@pytest.mark.end_to_end
@pytest.mark.skipif(platform.machine() != "x86_64", reason="these have wheels only for x86-64")
@pytest.mark.parametrize("version", ["3.2.0", "3.3.1", "3.4.0"])
def test_under(version):
    folder = TOOLS / f"triton-{version}"
    if not (folder / "triton").is_dir():
        missing(f"Triton {version}")
    marked = [path for path in (ROOT / "tests").glob("*/**/test_*.py") if "mark.any_triton" in path.read_text()]
    environment = os.environ | {"PYTHONPATH": str(folder)}
    call(sys.executable, "-m", "pytest", "-m", "any_triton", *marked, cwd=ROOT, env=environment)
