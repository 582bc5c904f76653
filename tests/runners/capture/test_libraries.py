"""Each library's hooks, on stand-ins."""

import sys
import textwrap
from dataclasses import replace

import pytest

from kernelgauge.errors import UserError
from kernelgauge_runners.capture.options import CaptureOptions, Job
from kernelgauge_runners.capture.supervisor import capture
from tests.support.capturing import write
from tests.support.library_stand_ins import LIBRARIES, PROFILER, TORCH, provide_libraries

PRELUDE = "from clock import work\nfrom triton.testing import Benchmark, do_bench, perf_report\n"
TIMERS = """
from flashinfer.testing.utils import bench_gpu_time as gpu_time
from deep_gemm.testing.bench import bench_kineto
from tilelang import profiler
from torch.utils.benchmark.utils.timer import Timer
from aiter.test_common import perftest, run_perftest

@perftest()
def run_ck(n):
    return work(n, "output")

for n in [2]:
    mean = do_bench(lambda: work(n))
    tails = do_bench(lambda: work(n), quantiles=[0.2, 0.8])
    cupti = gpu_time(work, enable_cupti=True, input_args=(n,))
    warm = gpu_time(lambda: work(n), cold_l2_cache=False)
    deep = bench_kineto(lambda: work(n), ("gemm", "absent"))
    tile = profiler.Profiler(lambda: work(n)).do_bench(backend="cupti")
    ordered = profiler.do_bench(lambda: work(n), quantiles=[0.2, 0.5])
    timer = Timer("work(n)", globals=globals(), description="eager").blocked_autorange()
    out, asm_us = run_perftest(work, n, result="output")
    assert run_ck(n)[0] == out == "output"
    assert min(mean, tails[1], cupti[0], warm[0], deep[0], tile, ordered[1], timer.times[0], asm_us) > 0
"""
HARNESSES = """
import utils
from helion._testing import run_example
from tilelang.testing.perf_regression import process_func
from tritonbench.utils.triton_op import BenchmarkOperator

def speed(case):
    low, median, high = do_bench(lambda: work(case.x), quantiles=[0.2, 0.5, 0.8])
    return utils.SingleBenchmarkRunOutput(low, median, high)

sweep = dict(kernel_name="rms", x_name="T", x_label="", x_values=[2], kernel_providers=["liger"],
             kernel_operation_modes=["full"], extra_benchmark_configs=[{"eps": 0.5, "bsz": 1, "seq_len": 64}])
utils.run_benchmarks(speed, metric_name="speed", metric_unit="ms", **sweep)
utils.run_benchmarks(lambda _: utils.SingleBenchmarkRunOutput(1, 3, 5), metric_name="memory", metric_unit="MB", **sweep)

def check(m):
    assert len(run_example(work, lambda m: work(2 * m), (m,))) == 2
check(2)

class Operator(BenchmarkOperator):
    name = "gemm"
    def get_x_val(self, inputs): return inputs
    def aten(self, m, n): return lambda: work(m)
Operator().run([(2, 8)], ["aten"])

failing = [0]
process_func(lambda n: failing.pop() if failing else do_bench(lambda: work(n), return_mode="min") * 2, "conv", n=2)
"""


@pytest.fixture
def captured(tmp_path):
    # The hooks need none of kernelgauge's dependencies.
    provide_libraries(tmp_path, {**LIBRARIES, "pydantic.py": "raise ImportError"})

    def run(source, *jobs, prelude="", **options):
        write(tmp_path, "bench.py", source, PRELUDE + prelude)
        run.notes = []
        jobs = [Job(tuple(job.split()), is_script=job.split()[0].endswith(".py")) for job in jobs or ["bench.py"]]
        with (tmp_path / "log").open("w") as log:
            usual = CaptureOptions(directory=tmp_path, probes=False, output=log.fileno())
            return capture(jobs, replace(usual, **options), run.notes.append)

    return run


def series(captured):
    return {
        str(one.cell) + ("" if one.metric in (None, "latency") else f" {one.metric}"): (
            (pytest.approx(one.value), one.unit, one.timer) if one.status == "ok" else one.status
        )
        for one in captured.measurement.results
    }


def test_each_timer_gives_its_median_in_its_own_unit(captured, tmp_path):
    provide_libraries(tmp_path, TORCH)
    found = captured(TIMERS)
    assert series(found) == {
        "bench(n=2) [work]": (2, "ms", "do_bench"),
        "bench(n=2) [tails]": (2, "ms", "do_bench"),
        "bench(n=2) [cupti]": (2, "ms", "bench_gpu_time_with_cuda_event"),
        "bench(n=2) [warm]": (2, "ms", "bench_gpu_time_with_cuda_event-warm"),
        "bench(n=2) [deep:gemm]": (0.002, "s", "bench_kineto"),
        "bench(n=2) [deep:absent]": "skipped",
        "bench(n=2) [tile]": (2, "ms", "tilelang-cupti"),
        "bench(n=2) [ordered]": (2, "ms", "tilelang-event-median"),
        "bench(n=2) [eager]": (0.002, "s", "torch.Timer"),
        "bench(n=2) [asm]": (2000, "us", "perftest"),
        "bench(n=2) [ck]": (2000, "us", "perftest"),
    }
    assert found.measurement.results[0].samples == [1, 2, 6]
    assert (found.sources, found.problems) == ({"bench": "bench.py"}, [])


def test_each_harness_names_its_cells_and_its_timer_calls_give_no_others(captured):
    found = captured(HARNESSES)
    assert series(found) == {
        "rms(T=2, sweep=T, operation_mode=full, eps=0.5, bsz=1) [liger]": (2, "ms", "do_bench"),
        "rms(T=2, sweep=T, operation_mode=full, eps=0.5, bsz=1) [liger] memory": (3, "MiB", "max_memory_allocated"),
        "bench.check(m=2) [helion]": (2, "ms", "helion.interleaved_bench"),
        "bench.check(m=2) [torch]": (4, "ms", "helion.interleaved_bench"),
        "gemm(M=2, N=8, mode=fwd) [aten]": (2, "ms", "do_bench"),
        "conv(case=small, n=2) [tilelang]": (2, "ms", "do_bench"),
    }
    assert found.measurement.results[0].samples == [1, 2, 6]


@pytest.mark.parametrize("source", [TIMERS, HARNESSES], ids=["timers", "harnesses"])
def test_retime_answers_in_each_timers_own_shape(captured, tmp_path, source):
    provide_libraries(tmp_path, TORCH)
    usual, retimed = (series(captured(source, prelude=PROFILER, retime=flag)) for flag in (False, True))
    left_alone = ("bench(n=2) [deep:gemm]", "bench(n=2) [deep:absent]")
    for name, found in retimed.items():
        if name in left_alone or name.endswith("memory"):
            assert found == usual[name]
        else:
            factor = 0.2 if name.startswith("conv") else 0.1  # which doubles the least of its samples
            assert found == (usual[name][0].expected * factor, usual[name][1], "cupti-cold"), name
    assert retimed.keys() == usual.keys()


@pytest.mark.parametrize(("source", "provider"), [(TIMERS, "warm"), (HARNESSES, "torch")], ids=["timers", "harnesses"])
def test_a_script_gets_answers_for_the_cells_that_a_filter_leaves_out(captured, tmp_path, source, provider):
    provide_libraries(tmp_path, TORCH)
    (result,) = captured(source, cell_filter=f"provider={provider}").measurement.results
    assert (result.provider, result.status) == (provider, "ok")


def test_failed_wrong_and_unsupported_providers(captured):
    source = """
        from aiter.test_common import checkAllclose, run_perftest
        from helion._testing import run_example
        from tritonbench.utils.triton_op import BenchmarkOperator

        def fail(error):
            raise error

        for name, fn in {"broken": lambda: 1 / 0, "absent": lambda: fail(NotImplementedError())}.items():
            try:
                do_bench(fn)
            except Exception:
                pass

        class Tensor:
            shape, dtype = (1,), "f"
            def __init__(self, number): self.number = work(1, number)

        expected, ref_us = run_perftest(Tensor, 1)
        for backend, number in [("ck", 1), ("asm", 2)]:
            checkAllclose(expected, run_perftest(Tensor, number)[0])

        class Operator(BenchmarkOperator):
            name = "add"
            def wrong(self, n): return lambda: work(n, "wrong")
            def absent(self, n): raise NotImplementedError
            def broken(self, n): raise ValueError("no kernel")
        Operator().run([(2,)], ["wrong", "absent", "broken"])

        run_example({"good": abs, "bad": int}, abs, (-1,))
    """
    assert {name: found for name, found in series(captured(source)).items() if isinstance(found, str)} == {
        "bench [broken]": "error",
        "bench [absent]": "skipped",
        "bench(number=2) [asm]": "incorrect",
        "add(inputs=2, mode=fwd) [wrong]": "incorrect",
        "add(inputs=2, mode=fwd) [absent]": "skipped",
        "add(inputs=2, mode=fwd) [broken]": "error",
        "bench [bad]": "incorrect",
    }


def test_repeats_are_pooled_and_collisions_reported(captured):
    source = """
        from tritonbench.utils.triton_op import BenchmarkOperator
        times = iter([1, 1, 1, 4, 4, 4])
        for _ in range(2):
            pooled = do_bench(lambda: work(next(times)))
        for n, _ in [(1, "a"), (1, "b"), (2, "a")]:
            hidden = do_bench(lambda: work(n))

        class Operator(BenchmarkOperator):
            name = "norm"
            def get_x_val(self, inputs): return inputs[0]
            def aten(self, m, n): return lambda: work(n)
        Operator().run([(1, 2), (1, 4)], ["aten"])
    """
    found = captured(source)
    assert series(found) == {"bench [pooled]": (2.5, "ms", "do_bench"), "bench(n=2) [hidden]": (2, "ms", "do_bench")}
    assert len(found.measurement.results[0].samples) == 6
    bare, operator = found.problems
    assert "collide under one name, such as bench(n=1) [hidden] (bench.py, line 9)" in bare
    assert "norm(x_val=1, mode=fwd) [aten] (inputs 1, 2; inputs 1, 4)" in operator


def test_no_autotuners_call_is_recorded(captured, tmp_path):
    write(tmp_path, "site-packages/kernels.py", "def matmul(fn):\n  return do_bench(fn)", PRELUDE)
    source = """
        import importlib, sys
        sys.path.append("site-packages")
        import kernels
        libraries = "tilelang", "helion", "quack", "flashinfer"
        tuners = [importlib.import_module(f"{one}.autotuner.tuner") for one in libraries]
        for tuner in tuners:
            tuner.benchmark_configs(lambda: work(9))
        kernels.matmul(lambda: work(9))
        tuned = do_bench(lambda: work(2, tuners and tuners.pop().benchmark_configs(int)))
    """
    (result,) = captured(source).measurement.results
    assert (str(result.cell), result.samples) == ("bench [tuned]", [1, 2, 6])


def test_options_that_say_what_is_measured_become_params(captured, tmp_path):
    source = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--sizes", default="1")
        parser.add_argument("--dtype", default="fp16")
        parser.add_argument("--iters", type=int, default=1)
        parser.add_argument("--save")
        parser.add_argument("--loops", type=int, default=1)
        parser.add_subparsers(dest="kind").add_parser("dense").add_argument("-k", type=int, default=8)
        args = parser.parse_args()
        for n in map(int, args.sizes.split(",")):
            do_bench(lambda: work(n), rep=args.loops)
    """
    write(tmp_path, "raw.py", "import sys\ndo_bench(lambda: work(int(sys.argv[1])))", PRELUDE)
    jobs = "bench.py --sizes 1,2 --iters 5 --loops 7 --save a.csv", "bench.py --dtype fp8 dense", "raw.py 3 --warmup 2"
    assert list(series(captured(source, *jobs))) == [
        "bench(n=1) [work]",
        "bench(n=2) [work]",
        "bench(n=1, dtype=fp8, kind=dense) [work]",
        "raw(arguments=3) [work]",
    ]


def test_helper_modules_threads_and_child_processes(captured, tmp_path):
    helpers = """
        def median_us(fn):
            return 1000 * do_bench(fn)

        def sweep():
            for n in [1]:
                fused = median_us(lambda: work(n))
    """
    write(tmp_path, "helpers.py", helpers, PRELUDE)
    write(tmp_path, "child.py", "import helpers\nhelpers.sweep()")
    source = """
        import multiprocessing, subprocess, sys, threading
        from helpers import median_us, sweep

        def case(n):
            ours = median_us(lambda: work(n))

        if __name__ == "__main__":
            sweep()
            subprocess.run([sys.executable, "child.py"])
            for n, kind in [(1, threading.Thread), (2, multiprocessing.get_context("spawn").Process)]:
                worker = kind(target=case, args=(n,))
                worker.start(), worker.join()
    """
    assert list(series(captured(source))) == [
        "bench.helpers.sweep(n=1) [fused]",
        "child.helpers.sweep(n=1) [fused]",
        *(f"bench.case(n={n}) [ours]" for n in (1, 2)),
    ]


def test_a_tests_parametrization_names_its_calls(captured, tmp_path):
    source = """
        import pytest

        def fast(n): work(n)
        def slow(n): work(2 * n)

        @pytest.mark.parametrize("kernel", [fast, slow])
        @pytest.mark.parametrize("shape", [{"n": 2}])
        def test_speed(kernel, shape, tmp_path):
            assert do_bench(lambda: kernel(shape["n"])) > 0
    """
    found = captured(source, f"{sys.executable} -m pytest --disable-plugin-autoload -p no:cacheprovider bench.py")
    assert series(found) == {
        "bench.test_speed(n=2) [fast]": (2, "ms", "do_bench"),
        "bench.test_speed(n=2) [slow]": (4, "ms", "do_bench"),
    }


QUACK = """
def runner(M, provider, dtype):
    ms = do_bench(lambda: work(M / 300), quantiles=[0.5])[0]
    return {"ms": round(ms, 3), "GB/s": round(M / ms), "note": "text"}

reports = [Benchmark(["M"], [1], "provider", ["a", "b"], "AB", dtype, {"dtype": dtype}) for dtype in "xy"]
mark = perf_report(reports)(runner)
for bench in mark.benchmarks:
    for line in bench.line_vals:
        assert list(mark.fn(M=1, provider=line, **bench.args)) == ["ms", "GB/s", "note"]
"""


def test_a_report_without_its_runner_gives_a_series_for_each_unit(captured):
    assert series(captured(QUACK, cell_filter="benchmark=y, provider=b")) == {
        "y(M=1, dtype=y) [b]": (1 / 300, "ms", "do_bench"),
        "y(M=1, dtype=y) [b] bandwidth": (300, "GB/s", "do_bench"),
    }


def test_a_script_that_names_its_results_keeps_its_series(captured, tmp_path):
    (tmp_path / "pydantic.py").unlink()
    source = """
        import kernelgauge as kg
        from flashinfer.testing.utils import bench_gpu_time

        kg.record("own", 1000 * do_bench(lambda: work(2)), unit="us")
        report = Benchmark(["n"], [2], "provider", ["a"], ["A"], "report", {}, "ms")
        perf_report(report)(lambda n, provider: bench_gpu_time(lambda: work(n))[1]).run()
        further = do_bench(lambda: work(5))
    """
    expected = {"own": (3000, "us", ""), "report(n=2) [a]": (2, "ms", ""), "bench [further]": (5, "ms", "do_bench")}
    assert series(captured(source, prelude=PROFILER, retime=True)) == expected
    assert series(captured(source, cell_filter="benchmark=own")) == {"own": expected["own"]}


HOOK = """
from kernelgauge_runners.capture import hooks

def install(module):
    hooks.watch_timer(module, "time_us", unit="us")
    hooks.replace(module, "run_case", run_case)

def run_case(original, name, size):
    with hooks.cell(name, {"size": size}, "ours") as cell:
        if cell.wanted:
            cell.record(original(name, size), unit="us", timer="events")
"""
OWN_HARNESS = "def time_us(fn): return [1, 2, 9]\ndef run_case(name, size): return size + time_us(int)[0]"


@pytest.mark.parametrize("is_installed", [False, True])
def test_a_teams_own_hook(captured, tmp_path, monkeypatch, is_installed):
    write(tmp_path, "timing.py", OWN_HARNESS)
    write(tmp_path, "site/own_hook.py", HOOK)
    write(tmp_path, "site/own-1.dist-info/METADATA", "Name: own\nVersion: 1")
    write(tmp_path, "site/own-1.dist-info/entry_points.txt", "[kernelgauge.capture]\ntiming = own_hook")
    if is_installed:
        monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / "site")])
    source = "from timing import *\nfused = time_us(int)\nrun_case('norm', 4)"
    found = captured(source, hooks={} if is_installed else {"timing": "site/own_hook.py"})
    assert series(found) == {"bench [fused]": (2, "us", "time_us"), "norm(size=4) [ours]": (5, "us", "events")}


def test_a_hook_for_a_timer_that_the_script_defines(captured, tmp_path):
    write(tmp_path, "hook.py", HOOK)
    source = f"{OWN_HARNESS}\nif __name__ == '__main__':\n  fused = time_us(int)\n  run_case('norm', 4)"
    found = captured(source, hooks={"bench": "hook.py"})
    assert series(found) == {"bench [fused]": (2, "us", "time_us"), "norm(size=4) [ours]": (5, "us", "events")}
    with pytest.raises(UserError, match="script's name"):
        captured(source, hooks={"__main__": "hook.py"})


def test_a_name_does_not_depend_on_what_launches_the_script(tmp_path):
    provide_libraries(tmp_path)
    test = "import pytest\n@pytest.mark.parametrize('n', [2])\ndef test_speed(n): do_bench(lambda: work(n))"
    write(tmp_path, "test_norm.py", test, PRELUDE)
    write(tmp_path, "venv/bin/pytest", "import sys, pytest\nsys.exit(pytest.main(sys.argv[1:]))")
    write(tmp_path, "rope/__main__.py", "do_bench(lambda: work(3))", PRELUDE)
    commands = ["venv/bin/pytest -q -W error test_norm.py", "-m rope"]
    jobs = [Job((sys.executable, *command.split()), is_script=False) for command in commands]
    options = CaptureOptions(directory=tmp_path, variables={"PYTHONPATH": str(tmp_path)}, probes=False)
    assert list(series(capture(jobs, options, print))) == ["test_norm.test_speed(n=2) [work]", "rope [work]"]


def test_a_faulty_hook_is_named(captured, tmp_path):
    write(tmp_path, "hook.py", textwrap.dedent(HOOK).replace('unit="us")', 'unit="GB")'))
    write(tmp_path, "timing.py", OWN_HARNESS)
    assert (
        "hook.py failed: ValueError: 'GB' is no unit"
        in captured("import timing", hooks={"timing": "hook.py"}).problems[0]
    )
    for hooks, cause in [({"timing": "absent.py"}, "not a Python file"), ({"a/b.py": "hook.py"}, "name of a module")]:
        with pytest.raises(UserError, match=cause):
            captured("", hooks=hooks)
