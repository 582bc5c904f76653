import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from kernelgauge.document.parsing import parse_document
from tests.support.capturing import capture, write
from tests.support.commands import KERNELGAUGE
from tests.support.paired import CostedProject

pytestmark = pytest.mark.gpu

LIBRARIES = ["eager", "cublas", "cudnn", "flash", "cutlass", "inductor"]
NOBODY = 65534
SCRIPT = """
import torch
from triton.testing import do_bench

x = torch.randn(4096, 4096, device="cuda")
y = torch.empty_like(x)
for rows in (2048, 4096):
    print(do_bench(lambda: torch.mul(x{}[:rows], 2, out=y[:rows])))
    with torch.profiler.profile() as profile:
        y.sum().item()
    print("profiled", any(event.device_time_total for event in profile.key_averages()))
"""
PROTON_SCRIPT = """
import torch
from triton.testing import do_bench

x = torch.randn(2**24, device="cuda")
before_ms = do_bench(lambda: x + 1)
import triton.profiler as proton
proton.start("profile")
during_ms = do_bench(lambda: x + 1)
with proton.scope("later"):
    x.sin()
torch.cuda.synchronize()
proton.finalize()
after_ms = do_bench(lambda: x + 1)
"""


@pytest.fixture(scope="module")
def libraries():
    script = Path(__file__).with_name("libraries_on_gpu.py")
    finished = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout.splitlines()[-1])


def kernels_of(fingerprint):
    return [kernel for kernel in fingerprint["kernels"] if kernel["grid"]]


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_code_is_what_cupti_saw_loaded_and_the_occupancy_is_the_drivers(libraries, library):
    found = libraries[library]
    assert kernels_of(found["graph"])
    for kernel in kernels_of(found["graph"]):
        assert kernel["code_hash"] in found["hashes"]
        assert kernel["blocks_per_sm"] == found["blocks"][kernel["name"]]


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_real_call_has_the_kernels_of_its_graph_also_between_two_profiles(libraries, library):
    found = libraries[library]
    assert kernels_of(found["captured"]) == kernels_of(found["graph"])
    assert kernels_of(found["traced"]) == kernels_of(found["traced after"]) == kernels_of(found["graph"])
    names = {kernel["name"] for kernel in kernels_of(found["graph"])}
    assert names <= found["profiled"].keys() & found["profiled again"].keys()


@pytest.mark.parametrize("source", ["graph", "captured", "traced"])
def test_shares_are_near_the_profilers(libraries, source):
    times, fingerprint = libraries["eager"]["profiled"], libraries["eager"][source]
    for kernel, share in zip(fingerprint["kernels"], fingerprint["shares"], strict=True):
        assert share == pytest.approx(times.get(kernel["name"], 0) / sum(times.values()), abs=0.06)


def test_a_kernel_is_timed_on_its_own_stream(libraries):
    assert libraries["side stream"]["shares"][-1] > 0.8


def test_an_ordinary_user_captures_machine_code_beside_the_scripts_own_profiler():
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o777)
        (folder / "bench.py").write_text(SCRIPT.format(""))
        finished = subprocess.run(
            [*KERNELGAUGE, "capture", "bench.py", "--output", "run.json"],
            cwd=folder,
            env={**os.environ, "HOME": name, "XDG_STATE_HOME": name, "XDG_CACHE_HOME": name},
            user=NOBODY if os.getuid() == 0 else None,
            capture_output=True,
            text=True,
        )
        assert (finished.returncode, finished.stdout.count("profiled True")) == (0, 2), finished.stderr
        results = parse_document((folder / "run.json").read_bytes()).results
    assert [result.fingerprint.kernels[0].instructions["load_128"] > 0 for result in results] == [True, True]


def test_tritons_profiler_starts_after_a_timer_call_and_keeps_its_trace_across_one(tmp_path):
    captured = capture(tmp_path, write(tmp_path, "bench.py", PROTON_SCRIPT))
    assert captured.returncode == 0, captured.stdout + captured.stderr
    before, during, after = captured.results
    assert before.fingerprint.kernels[0].code_hash
    assert (during.fingerprint, after.fingerprint) == (None, before.fingerprint)
    assert after.value == pytest.approx(before.value, rel=0.05)
    assert "sin_kernel" in (tmp_path / "profile.hatchet").read_text()


def test_a_graph_timers_fingerprint_leaves_the_scripts_results_and_memory_alone(tmp_path):
    source = """
        import torch
        from triton.testing import do_bench_cudagraph

        x, kept = torch.rand(1024, 1024, device="cuda", requires_grad=True), {}
        for repeat in range(3):
            forward_ms = do_bench_cudagraph(lambda: kept.update(sine=x.detach().sin()), rep=2)
            backward_ms = do_bench_cudagraph(lambda: (x * x).sum().backward(), rep=2, grad_to_none=[x])
            torch.testing.assert_close([kept["sine"], x.grad], [x.detach().sin(), 2 * x.detach()])
            print("allocated", torch.cuda.memory_allocated())
    """
    script = write(tmp_path, "bench.py", source)
    captured = capture(tmp_path, script)
    assert captured.returncode == 0, captured.stdout + captured.stderr
    assert all(result.fingerprint.kernels[0].code_hash for result in captured.results)
    assert subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True) in captured.stdout


def test_a_script_is_explained_with_counters(tmp_path):
    project = CostedProject.start(tmp_path / "project")
    for view in ("", ".T"):
        project.commit(files={"bench.py": SCRIPT.format(view).partition("    with")[0]})
    finished = project.kernelgauge("explain", "HEAD^", "HEAD", "--filter", "rows=4096")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert "Another kernel is launched: elementwise_kernel<MulFunctor>" in finished.stdout
    page = (project.path / "explanation.html").read_text()
    assert "<td>LDG.E.128" in page
    assert ("global sectors, over the ideal" in page) == bool(shutil.which("ncu")), finished.stdout
