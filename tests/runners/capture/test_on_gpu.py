"""The examples, and scripts that misbehave, on a real GPU. Only the last test needs the card to itself."""

import os
import shutil
import statistics
import sys
from importlib.metadata import entry_points

import pytest

from kernelgauge_runners.evidence.nvml import Card
from tests.support.capturing import MARKER_PATHS, REPORT, capture, provide_marker, real_markers, write
from tests.support.requirements import ROOT

pytestmark = pytest.mark.gpu

GPU_REPORT = f"import torch\nfrom triton.testing import do_bench, do_bench_cudagraph\n{REPORT}"


@pytest.fixture
def examples(tmp_path):
    return shutil.copytree(ROOT / "examples/capture", tmp_path, dirs_exist_ok=True)


def succeeded(captured):
    assert captured.returncode == 0, captured.stdout + captured.stderr
    return captured.results


def test_swapped_bounds_keep_their_samples_and_the_card_is_described(examples):
    import torch

    captured = capture(examples, "--full", "bench_latency.py")
    results = succeeded(captured)
    assert [(r.params["size"], r.provider) for r in results] == [
        (size, provider) for size in (2**16, 2**20, 2**24) for provider in ("triton", "torch")
    ]
    for result in results:
        assert (result.params["dtype"], result.timer, result.unit) == ("torch.bfloat16", "do_bench_cudagraph", "us")
        assert len(result.samples) == 10  # and not the autotuner's hundreds
        assert statistics.median(result.samples) == pytest.approx(result.value)
    document = captured.document
    assert document.device.name == torch.cuda.get_device_name()
    assert document.device.uuid
    assert document.device.copy_bandwidth > 0
    assert document.environment["torch"] == torch.__version__
    assert document.environment["driver"]
    assert document.conditions.before.sm_clock_mhz > 0


def test_bandwidth_and_memory_in_one_file(examples):
    results = succeeded(capture(examples, "bench_bandwidth_and_memory.py"))
    assert {(r.benchmark, r.metric, r.unit, r.better, r.timer, bool(r.samples)) for r in results} == {
        ("scale-bandwidth", "bandwidth", "GB/s", "higher", "do_bench", True),
        ("scale-memory", "memory", "MiB", "lower", "", False),
    }
    for result in results[:4]:
        assert statistics.median(result.samples) == pytest.approx(result.value, rel=1e-3)
    assert [result.value for result in results[4:]] == [4, 4, 128, 128]
    assert (examples / "plots/scale-memory.csv").exists()


def test_a_report_that_is_only_defined(examples):
    results = succeeded(capture(examples, "bench_only_defined.py"))
    assert [(r.unit, r.timer) for r in results] == [("ms", "do_bench")] * 2
    assert [statistics.fmean(r.samples) for r in results] == pytest.approx([r.value for r in results])


@pytest.mark.parametrize(("package", "module"), real_markers())
def test_the_real_marker_module(examples, package, module):
    provide_marker(examples, package, module)
    captured = capture(examples, "bench_marker.py")
    results = succeeded(captured)
    assert [result.status for result in results] == ["ok"] * 2 + ["skipped"] * 2 + ["ok"] * 4
    assert (results[0].benchmark, results[0].timer, results[0].bytes_moved) == (
        "bench_marker.scale",
        "marker-graph",
        2**22,
    )
    assert results[0].fingerprint.kernels[0].instructions
    assert statistics.median_high(results[0].samples) == pytest.approx(results[0].value)
    assert f"{results[0].value:.4f}" in captured.stdout.partition("bench_marker.scale")[0]


def test_retime_answers_the_benchmark_and_steadies_the_autotuner(examples):
    source = """
        from scale_kernel import scale, scale_kernel
        from triton.runtime import driver

        flushes = []  # only Triton's own timer clears the cache through the driver
        clear_cache = driver.active.clear_cache
        driver.active.clear_cache = lambda cache: flushes.append(clear_cache(cache))

        @report("retimed", sizes=[2**20, 2**24], providers=["eager", "graph"])
        def retimed(n, provider):
            x = torch.randn(n, device="cuda")
            timer = do_bench if provider == "eager" else do_bench_cudagraph
            flushes.clear()
            median, low, high = timer(lambda: scale(x, 2.0), quantiles=[0.5, 0.2, 0.8])
            print("Triton timed:", bool(flushes), "configurations:", len(scale_kernel.configs_timings))
            return 1000 * median, 1000 * high, 1000 * low

        @report("backward", "ms", sizes=[2**20])
        def backward(n, provider):
            x = torch.randn(n, device="cuda", requires_grad=True)
            y = (x * x).sum()
            return do_bench(lambda: y.backward(retain_graph=True), grad_to_none=[x])

        @report("no-gpu-work", "ms", sizes=[1])
        def idle(n, provider):
            return do_bench(lambda: None, rep=5)
    """
    captured = capture(examples, "--retime", write(examples, "bench.py", source, GPU_REPORT))
    *retimed, backward, idle = succeeded(captured)
    lines = [line for line in captured.stdout.splitlines() if line.startswith("Triton timed")]
    assert lines == ["Triton timed: False configurations: 2"] * 4
    assert len(retimed) == 4
    for result in retimed:
        assert (result.timer, result.timer_revision) == ("cupti-cold", 2)
        assert result.sm_clock_mhz > 0
        assert "num_warps=" in result.fingerprint.kernels[0].config
        assert statistics.median(result.samples) == pytest.approx(result.value)
        assert [(kernel.name, bool(kernel.code_hash)) for kernel in result.fingerprint.kernels] == [
            ("scale_kernel", True)
        ]
    assert (backward.timer, idle.timer, idle.timer_revision) == ("cupti-cold", "do_bench", 1)
    assert statistics.fmean(backward.samples) == pytest.approx(backward.value)


def test_retime_adds_nothing_to_the_memory_that_a_script_measures(examples):
    source = """
        import kernelgauge
        x = torch.ones(2**20, device="cuda")
        report("timed", "ms", sizes=[1])(lambda n, provider: do_bench(x.neg)).run()
        kernelgauge.record("held", torch.cuda.memory_allocated() / 2**20, unit="MiB")
    """
    timed, held = succeeded(capture(examples, "--retime", write(examples, "bench.py", source, GPU_REPORT)))
    assert (timed.timer, held.value) == ("cupti-cold", pytest.approx(4, abs=0.1))


def test_retime_reaches_recorded_values_and_a_markers_cell_that_uses_tritons_timer(examples):
    source = """
        import kernelgauge, types
        from sglang.kernels.jit.benchmark import marker

        x = torch.ones(2**20, device="cuda")

        @marker.parametrize("n", [1])
        @marker.benchmark("impl", ["torch"])
        def marked(n, impl):
            return types.SimpleNamespace(times=[do_bench(x.neg) / 1000], memory_footprint=None)

        @report("outer", "ms", sizes=[1])
        def outer(n, provider):
            kernelgauge.record("recorded", do_bench(x.neg), unit="ms")
            return 1

        marked.run()
        outer.run()
    """
    provide_marker(examples, MARKER_PATHS[0])
    results = succeeded(capture(examples, "--retime", write(examples, "bench.py", source, GPU_REPORT)))
    found = {result.benchmark: result for result in results}
    for result in (found["bench.marked"], found["recorded"]):
        assert (result.timer, result.timer_revision) == ("cupti-cold", 2)
        assert result.sm_clock_mhz > 0
    assert found["bench.marked"].value == pytest.approx(1000 * found["recorded"].value, rel=0.5)


def with_pytest(examples, *tests):
    is_installed = entry_points(group="pytest11", name="kernelgauge")  # a GPU host may have only a checkout
    plugin = [] if is_installed else ["-p", "kernelgauge_runners.capture.fixture.plugin"]
    return succeeded(capture(examples, "--", sys.executable, "-m", "pytest", *plugin, *tests))


def test_the_fixture_in_a_graph_and_with_the_profiler(examples):
    source = """
        import torch

        def test_closure(kernel_benchmark):
            x = torch.ones(2**20, device="cuda")
            kernel_benchmark(lambda: x + 1)

        def test_synchronising(kernel_benchmark):
            assert kernel_benchmark(lambda x: x.sum().item(), torch.ones(8, device="cuda")) == 8

        def test_in_place(kernel_benchmark):
            x = torch.ones(2**20, device="cuda")
            kernel_benchmark(torch.Tensor.add_, x, 1)
            assert (x == 2).all()
    """
    results = with_pytest(examples, "test_scale_speed.py", write(examples, "test_z.py", source))
    assert [r.timer for r in results] == ["graph-cold"] * 4 + ["cupti-cold", "cupti-cold", "graph-cold"]
    assert (str(results[0].cell), results[0].bytes_moved) == (
        "test_scale_speed.test_scale(size=1048576) [triton]",
        2**23,
    )
    assert results[0].fingerprint.kernels[0].name == "scale_kernel"


@pytest.mark.parametrize("switch", ["1", "0"])
def test_the_fixture_follows_the_switch_of_the_evidence(examples, monkeypatch, switch):
    source = """
        import pytest, torch

        @pytest.mark.parametrize("waits", [False, True])
        def test_two_kernels(kernel_benchmark, waits):
            def call(x):
                y = x.neg().exp()
                return torch.cuda.synchronize() if waits else y

            kernel_benchmark(call, torch.ones(2**20, device="cuda"))
    """
    monkeypatch.setenv("KERNELGAUGE_EVIDENCE", switch)
    results = with_pytest(examples, write(examples, "test_z.py", source))
    assert [result.timer for result in results] == ["graph-cold", "cupti-cold"]
    for result in results:
        hashes = [kernel.code_hash for kernel in result.fingerprint.kernels]
        assert [bool(evidence) for evidence in (result.kernel_shares, *hashes)] == [switch == "1"] * 3


def test_an_illegal_access_keeps_the_cells_before_it(examples):
    source = """
        from scale_kernel import scale_kernel

        @report("crashing", "ms", sizes=[1024, 2**30, 2048])
        def crashing(n, provider):
            x = torch.ones(2048, device="cuda")
            return do_bench(lambda: scale_kernel[(n // 512,)](x, x, 1.0, n), rep=5)
    """
    captured = capture(examples, write(examples, "bench.py", source, GPU_REPORT))
    assert captured.returncode == 1
    assert [result.status for result in captured.results] == ["ok", "error"]
    assert "illegal memory access" in captured.results[1].message


@pytest.mark.parametrize("flags", [[], ["--retime"]], ids=["own timers", "retimed"])
def test_bare_calls_of_tritons_and_torchs_timers(tmp_path, flags):
    source = """
        import torch
        from torch.utils.benchmark import Timer
        from triton.testing import do_bench, do_bench_cudagraph

        for size in (2**20, 2**26):
            x = torch.ones(size, device="cuda")
            eager_ms = do_bench(lambda: x + 1, rep=10)
            graph_ms = do_bench_cudagraph(lambda: x + 1, quantiles=[0.5, 0.2, 0.8])[0]
            assert Timer("x + 1", globals={"x": x}, description="wall").timeit(20).median > 0
    """
    results = succeeded(capture(tmp_path, *flags, write(tmp_path, "bench.py", source)))
    timers = {"eager": "do_bench", "graph": "do_bench_cudagraph", "wall": "torch.Timer"}
    assert [(r.params, r.provider, r.timer) for r in results] == [
        ({"size": size}, provider, "cupti-cold" if flags else timer)
        for size in (2**20, 2**26)
        for provider, timer in timers.items()
    ]
    assert all(small.value < large.value for small, large in zip(results[:3], results[3:], strict=True))


def test_a_script_that_dies_at_once_is_still_filed_under_the_gpu(tmp_path):
    captured = capture(tmp_path, write(tmp_path, "bench.py", "import absent_library"))
    assert captured.outcomes == {"bench": "error"}
    assert captured.document.device.uuid


@pytest.mark.skipif("PYTEST_XDIST_WORKER" in os.environ, reason="needs the card to itself")
def test_only_a_process_from_outside_taints_a_cell(tmp_path):
    # The shell's child is handed to init, which puts it outside the capture's tree of processes.
    holder = "import ctypes, sys\nd, c = ctypes.CDLL('libcuda.so.1'), ctypes.c_void_p()\n"
    holder += "assert d.cuInit(0) == d.cuDevicePrimaryCtxRetain(ctypes.byref(c), 0) == 0\nprint()\nsys.stdin.read()"
    source = """
        import subprocess, sys, time
        from subprocess import PIPE

        DETACH = ["sh", "-c", 'exec 3<&0; "$0" "$1" <&3 &']
        STARTS = {"child": [sys.executable, "holder"], "outsider": [*DETACH, sys.executable, "holder"]}
        # A launcher asks about the GPUs and uses none, which must not hide the outsider.
        asker = "import ctypes, sys; ctypes.CDLL('libcuda.so.1').cuInit(0); sys.stdin.read()"
        launcher = subprocess.Popen([sys.executable, "-c", asker], stdin=PIPE)
        held = []

        @report("company", "ms", sizes=[1], providers=["alone", "child", "outsider"])
        def company(n, provider):
            if provider in STARTS:
                held.append(subprocess.Popen(STARTS[provider], stdin=PIPE, stdout=PIPE))
                held[-1].stdout.readline()
            x = torch.ones(n, device="cuda")
            return do_bench(lambda: x + 1)

        for provider in ("alone", "child", "outsider"):
            company.benchmarks.line_vals = company.benchmarks.line_names = [provider]
            company.run()
            time.sleep(0.3)  # so that the next cell's company is not seen during this one's last look
    """
    write(tmp_path, "holder", holder)
    captured = capture(tmp_path, write(tmp_path, "bench.py", source, GPU_REPORT))
    results = succeeded(captured)
    if Card(captured.document.device.uuid).other_processes(0) != 0:
        pytest.skip("the card has other users, or NVML does not list them")
    assert [result.tainted for result in results] == [None, None, "another process was on the GPU"]
