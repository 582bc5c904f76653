"""Timers and harnesses with the signatures and return shapes of kernel libraries', on a clock that kernels advance.

A kernel is `lambda: work(milliseconds)`.
"""

from tests.support.capturing import write

_CLOCK = """
now = 0.0

def work(milliseconds, result=None):
    global now
    now += milliseconds
    return result

def elapsed(fn):
    before = now
    fn()
    return round(now - before, 9)
"""
_TRITON = """
import statistics
from clock import elapsed

def _quantile(times, quantiles):
    return [sorted(times)[round(q * (len(times) - 1))] for q in quantiles]

def _summarize_statistics(times, quantiles, return_mode):
    if quantiles is not None:
        return _quantile(times, quantiles)
    return {"all": list, "min": min, "max": max}.get(return_mode, statistics.mean)(times)

def do_bench(fn, warmup=25, rep=100, grad_to_none=None, quantiles=None, return_mode="mean"):
    return _summarize_statistics([elapsed(fn) * factor for factor in (0.5, 1, 3)], quantiles, return_mode)

class Benchmark:
    def __init__(self, x_names, x_vals, line_arg, line_vals, line_names, plot_name, args, ylabel=""):
        vars(self).update(locals())

class Mark:
    def __init__(self, fn, benchmarks):
        self.fn, self.benchmarks = fn, benchmarks

    def _run(self, bench, save_path):
        for x in bench.x_vals:
            for line in bench.line_vals:
                self.fn(**{bench.x_names[0]: x, bench.line_arg: line}, **bench.args)

    def run(self, **_):
        self._run(self.benchmarks, "")

def perf_report(benchmarks):
    return lambda fn: Mark(fn, benchmarks)
"""
_FLASHINFER = """
from clock import elapsed

def bench_gpu_time_with_cuda_event(fn, repeat_iters=None, input_args=(), input_kwargs=None, cold_l2_cache=True):
    return [elapsed(lambda: fn(*input_args)) * factor for factor in (1, 1, 4)]

def bench_gpu_time_with_cupti(fn, repeat_iters=None, input_args=(), input_kwargs=None, cold_l2_cache=True):
    return bench_gpu_time_with_cuda_event(fn, input_args=input_args, cold_l2_cache=cold_l2_cache)

def bench_gpu_time(fn, repeat_iters=None, enable_cupti=False, input_args=(), input_kwargs=None, cold_l2_cache=True):
    timer = bench_gpu_time_with_cupti if enable_cupti else bench_gpu_time_with_cuda_event
    return timer(fn, input_args=input_args, cold_l2_cache=cold_l2_cache)
"""
_DEEP_GEMM = """
from clock import elapsed

def bench_kineto(fn, kernel_names, num_tests=30, flush_l2=True):
    seconds = elapsed(fn) / 1000
    return seconds if isinstance(kernel_names, str) else tuple(seconds * (name != "absent") for name in kernel_names)
"""
_TILELANG_TIMER = """
from clock import elapsed

def do_bench(fn, warmup=25, rep=100, quantiles=None, backend="event", return_mode="mean", early_stop_baseline=None):
    return [elapsed(fn) * 2 * q for q in quantiles] if quantiles else elapsed(fn)
"""
_TILELANG_PROFILER = """
from .bench import do_bench

class Profiler:
    def __init__(self, kernel):
        self.kernel = kernel

    def do_bench(self, func=None, backend="event"):
        return do_bench(func or self.kernel, backend=backend)
"""
_TILELANG_HARNESS = """
_CURRENT_CASE = "small"

def process_func(func, name=None, /, **kwargs):
    next(time for time in iter(lambda: func(**kwargs), None) if time > 0)
"""
_TUNER = """
from triton.testing import do_bench as theirs
from tilelang.profiler import do_bench
from aiter.test_common import perftest

def benchmark_configs(fn):
    return [timer(fn) for timer in (theirs, do_bench, lambda fn: perftest()(fn)())]
"""
_LIGER = """
import dataclasses, pathlib, random, types

@dataclasses.dataclass
class SingleBenchmarkRunOutput:
    y_20: float
    y_50: float
    y_80: float

def run_benchmarks(bench_test_fn, kernel_name, metric_name, metric_unit, x_name, x_label, x_values, kernel_providers,
                   kernel_operation_modes=[None], extra_benchmark_configs=None, overwrite=False):
    outputs = [
        bench_test_fn(types.SimpleNamespace(x=x, kernel_provider=provider, kernel_operation_mode=mode,
                                            extra_benchmark_config=config)).y_50
        for config in extra_benchmark_configs for mode in kernel_operation_modes
        for provider in kernel_providers for x in x_values
    ]
    pathlib.Path("all_benchmark_data.csv").write_text(f"{outputs},{random.random()}")
"""
_HELION = """
import functools
from clock import elapsed

def interleaved_bench(fns, *, repeat):
    return [elapsed(fn) for fn in fns]

def do_bench(fn):
    return elapsed(fn)

def run_example(kernel_fn, baseline_fn, args, kernel_name="helion", baseline_name="torch", bwd=False, interleaved=True):
    checked = kernel_fn if isinstance(kernel_fn, dict) else {kernel_name: kernel_fn}
    for name, func in checked.items():
        assert func(*args) == baseline_fn(*args), "not close"
    all_benchmarks = checked | {baseline_name: baseline_fn}
    times = interleaved_bench([functools.partial(fn, *args) for fn in all_benchmarks.values()], repeat=1)
    return dict(zip(all_benchmarks, times))
"""
_TRITONBENCH = """
import statistics, types
from triton.testing import do_bench

REGISTERED_X_VALS = {"gemm": "(M, N)"}

class BenchmarkOperatorMetrics(types.SimpleNamespace):
    latency = accuracy = error_msg = gpu_peak_mem = None

class BenchmarkOperator:
    required_metrics, device, mode = ["latency", "accuracy"], "cuda", types.SimpleNamespace(value="fwd")
    tb_args = types.SimpleNamespace(precision="bypass")

    def get_x_val(self, example_inputs):
        return self._cur_input_id

    def run(self, inputs, backends):
        for self._cur_input_id, self.example_inputs in enumerate(inputs):
            for name in backends:
                self._do_bench(input_id=self._cur_input_id, fn_name=name, baseline=name == backends[0])

    def _do_bench(self, input_id, fn_name, warmup=25, rep=100, quantiles=None, baseline=False):
        try:
            fn = getattr(self, fn_name)(*self.example_inputs)
        except Exception as error:
            return BenchmarkOperatorMetrics(error_msg=str(error) or "not supported")
        times = do_bench(fn, return_mode="all")
        latency = types.SimpleNamespace(times=times, p50=statistics.median_low(times))
        return BenchmarkOperatorMetrics(latency=latency, accuracy=fn() != "wrong")
"""
_AITER = """
from clock import elapsed

def perftest(num_iters=101, testGraph=False, use_cuda_event=False):
    def decorator(func):
        return lambda *args, **kwargs: (func(*args, **kwargs), 1000 * elapsed(lambda: func(*args, **kwargs)))
    return decorator

def run_perftest(func, *args, num_iters=101, testGraph=False, use_cuda_event=False, **kwargs):
    return perftest(num_iters, testGraph, use_cuda_event)(lambda: func(*args, **kwargs))()

def checkAllclose(a, b, rtol=0.01, atol=0.01, tol_err_ratio=0.05):
    return float(a.number != b.number)
"""
_TORCH_TIMER = """
import types
from clock import elapsed
from .common import Measurement

class Timer:
    def __init__(self, stmt="pass", setup="pass", globals=None, label=None, sub_label=None, description=None):
        self._task_spec = types.SimpleNamespace(**locals())
        self._timer = types.SimpleNamespace(timeit=lambda number: elapsed(lambda: exec(stmt, globals)) / 1000)

    def timeit(self, number=1000000):
        return Measurement(1, [self._timer.timeit(1)], self._task_spec)

    def blocked_autorange(self, callback=None, min_run_time=0.2):
        return Measurement(1, [self._timer.timeit(1)] * 3, self._task_spec)

    adaptive_autorange = blocked_autorange
"""
_TORCH_MEASUREMENT = """
class Measurement:
    def __init__(self, number_per_run, raw_times, task_spec):
        self.times = raw_times
"""
LIBRARIES = {
    "clock.py": _CLOCK,
    "triton/__init__.py": "",
    "triton/testing.py": _TRITON,
    "flashinfer/testing/utils.py": _FLASHINFER,
    "deep_gemm/testing/bench.py": _DEEP_GEMM,
    "tilelang/profiler/__init__.py": _TILELANG_PROFILER,
    "tilelang/profiler/bench.py": _TILELANG_TIMER,
    "tilelang/testing/perf_regression.py": _TILELANG_HARNESS,
    **{f"{library}/autotuner/tuner.py": _TUNER for library in ("tilelang", "helion", "quack", "flashinfer")},
    "utils.py": _LIGER,
    "helion/_testing.py": _HELION,
    "tritonbench/utils/triton_op.py": _TRITONBENCH,
    "aiter/test_common.py": _AITER,
}
TORCH = {
    "torch/__init__.py": "",
    "torch/utils/benchmark/utils/timer.py": _TORCH_TIMER,
    "torch/utils/benchmark/utils/common.py": _TORCH_MEASUREMENT,
}
# For the top of a script: a profiler that reads a tenth of the clock's time.
PROFILER = """
import contextlib, sys, types, clock
from kernelgauge_runners.capture.hooks import fingerprints

def time_with_cupti(call, prepare):
    timing = types.SimpleNamespace(samples=[100 * clock.elapsed(call)] * 3, mhz=1500, unsteady=None)
    return types.SimpleNamespace(timing=timing, launches=[])

fingerprints.obstacle = lambda: None
sys.modules["kernelgauge_runners.evidence.fingerprint"] = None
sys.modules["kernelgauge_runners.timers.cupti"] = types.SimpleNamespace(
    time_with_cupti=time_with_cupti, NoGpuWorkError=LookupError)
sys.modules["kernelgauge_runners.timers.autotuning"] = types.SimpleNamespace(
    record_configs=0, with_configs=0, clear_autotuned_configs=int, steady_autotuning=contextlib.nullcontext)
"""


def provide_libraries(folder, files=LIBRARIES):
    for name, source in files.items():
        write(folder, name, source)
