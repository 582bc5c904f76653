import runpy

import pytest

from kernelgauge_runners.evidence.triton_code import hash_machine_code

triton = pytest.importorskip("triton")

SOURCE = """
import triton
import triton.language as tl

@triton.jit
def scale(x):
    {comment}
    tl.store(x, tl.load(x) * {factor})
"""


def compile_for_hopper(path, factor, comment):
    from triton.backends.compiler import GPUTarget

    path.write_text(SOURCE.format(factor=factor, comment=comment))
    source = triton.compiler.ASTSource(runpy.run_path(str(path))["scale"], {"x": "*fp32"})
    return triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]


def test_the_hash_follows_the_code_but_not_paths_or_lines(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    first = compile_for_hopper(tmp_path / "first.py", 3.0, "")
    moved = compile_for_hopper(tmp_path / "moved_elsewhere.py", 3.0, "# a remark\n\n")
    changed = compile_for_hopper(tmp_path / "changed.py", 5.0, "")
    assert first != moved
    assert hash_machine_code(first) == hash_machine_code(moved) != hash_machine_code(changed)
