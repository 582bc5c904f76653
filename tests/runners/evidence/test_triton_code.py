import runpy
from types import SimpleNamespace

import pytest

from kernelgauge_runners.evidence import triton_code
from kernelgauge_runners.evidence.machine_code import code_in_file
from kernelgauge_runners.evidence.triton_code import code_of, identify, watch_kernel_loads
from kernelgauge_runners.timers import cuda_driver
from kernelgauge_runners.timers.cuda_driver import Launch

triton = pytest.importorskip("triton")
pytestmark = pytest.mark.any_triton

SOURCE = """
import triton
import triton.language as tl

@triton.jit
def scale(x):
    {comment}
    tl.store(x, tl.load(x) * {factor})
"""


@pytest.fixture(autouse=True)
def driver(tmp_path, monkeypatch):
    """Triton compiles for Hopper, and loads and launches nothing."""
    from triton.backends.compiler import GPUTarget

    handles = (1, 77, 16, 0) if triton.__version__.startswith(("3.2.", "3.3.")) else (1, 77, 16, 0, 1024)
    driver = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        launcher_cls=lambda *_: lambda *_: None,
        utils=SimpleNamespace(
            get_device_properties=lambda device: {"max_shared_mem": 2**16},
            load_binary=lambda *_: handles,
            unload_module=lambda module: None,
        ),
    )
    drivers = triton.runtime.driver
    monkeypatch.setattr(drivers, "_active" if hasattr(drivers, "_active") else "active", driver)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)


def launch_scale(path, factor, comment=""):
    import torch

    path.write_text(SOURCE.format(factor=factor, comment=comment))
    return runpy.run_path(str(path))["scale"][(1,)](torch.ones(1))


def test_the_hash_follows_the_code_but_not_paths_or_lines(tmp_path):
    first = launch_scale(tmp_path / "first.py", 3.0).asm["cubin"]
    moved = launch_scale(tmp_path / "moved_elsewhere.py", 3.0, "# a remark\n\n").asm["cubin"]
    changed = launch_scale(tmp_path / "changed.py", 5.0).asm["cubin"]
    assert first != moved
    assert code_in_file(first, "scale") == code_in_file(moved, "scale")
    assert code_in_file(first, "scale").hash != code_in_file(changed, "scale").hash


def test_a_launch_gets_the_hash_of_the_kernel_that_triton_loaded(tmp_path, monkeypatch):
    kernel_type, launched = triton.compiler.CompiledKernel, []
    monkeypatch.setattr(kernel_type, "_init_handles", kernel_type._init_handles)
    monkeypatch.setattr(triton_code, "_codes", {})
    monkeypatch.setattr(cuda_driver, "_attribute", lambda function, which: 0)
    watch_kernel_loads()
    profiled = [Launch("memset"), Launch("scale")]
    launches = identify(profiled, lambda: launched.append(launch_scale(tmp_path / "scale.py", 3.0)))
    other, ours = map(code_of, launches)
    assert (other, len(ours.hash)) == (None, 16)
    assert ours == code_in_file(launched[0].asm["cubin"], "scale")
