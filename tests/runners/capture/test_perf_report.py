"""The real `triton.testing`. Scripts return numbers of their own, or run its timers on a clock that they advance."""

import statistics

import pytest

from tests.support.capturing import REPORT, capture, write

pytest.importorskip("triton")
pytestmark = pytest.mark.with_triton

CLOCK = """
import triton
from triton.testing import do_bench

class Clock:
    now = 0.0

    def work(self, milliseconds):
        Clock.now += milliseconds * (1 + int(Clock.now) % 3 / 10)

    class Event:
        def __init__(self, enable_timing): pass
        def record(self): self.at = Clock.now
        def elapsed_time(self, end): return end.at - self.at

    def get_benchmarker(self): return triton.testing.do_bench
    def __getattr__(self, name): return lambda *_: self

clock = Clock()
triton.runtime.driver.set_active(clock)
"""

SHAPES = """
import enum, sys
import numpy as np

class Layout(enum.Enum):
    ROWS = 1

@perf_report(Benchmark(["m", "causal"], [(np.int64(8), True), (2.5, False)], "warps", [4], ["Four"], "typed",
                       {"layout": Layout.ROWS, "dtype": np.float16}, ylabel="Latency (ms)"))
def typed(m, causal, warps, layout, dtype, extra):
    return m / 3, 9, 1

@report("throughput", "GB/s (larger is better)", sizes=[1])
def throughput(n, provider):
    return map(float, (900, 950, 800))

@report("throughput", "Peak memory (MB)", sizes=[1])
def memory(n, provider):
    return 0

@report("", sizes=[0, -1, float("nan"), None])
def unavailable(n, provider):
    return n

def make(factor):
    return report("twice", sizes=[1])(lambda n, provider: factor)

print("arguments", sys.argv, __name__)
typed.run(print_data=True, save_path="not/yet/there", extra=(1, "x"))
for one in (throughput, memory, unavailable, make(1), make(2)):
    one.run()
print("torch" in sys.modules)
"""


def test_reports_in_many_shapes(tmp_path):
    captured = capture(tmp_path, write(tmp_path, "bench.py", SHAPES, REPORT))
    assert captured.returncode == 0, captured.stderr
    first, second, throughput, memory, *rest = captured.results
    assert first.params == {"m": 8, "causal": True, "layout": "ROWS", "dtype": "float16", "extra": "(1, x)"}
    assert (first.benchmark, first.provider, first.unit, first.value, first.samples) == (
        "typed",
        "4",
        "ms",
        8 / 3,
        None,
    )
    assert second.params["m"] == 2.5
    assert (throughput.metric, throughput.unit, throughput.better, throughput.value) == (
        "bandwidth",
        "GB/s",
        "higher",
        900,
    )
    assert (memory.cell, memory.metric, memory.better, memory.value) == (throughput.cell, "memory", "lower", 0)
    assert [(r.benchmark, r.status) for r in rest[:4]] == [("bench.unavailable", "skipped")] * 4
    assert [(r.benchmark, r.value) for r in rest[4:]] == [("twice", 1), ("twice#2", 2)]
    assert captured.stdout.startswith("arguments ['bench.py'] __main__\ntyped:\n")
    assert "\nFalse\n" in captured.stdout
    assert (tmp_path / "not/yet/there/typed.csv").exists()
    assert (captured.document.origin.command, captured.document.origin.sources["typed"]) == ("capture", "bench.py")
    assert captured.document.environment["triton"]


def test_samples_are_the_benchmarks_own_and_only_where_they_give_the_value(tmp_path):
    source = """
        class Kernel:
            fn = staticmethod(lambda: None)
            def run(self, *args, **options): clock.work(options["num_warps"])

        tuned = triton.runtime.Autotuner(Kernel(), [], [triton.Config({}, num_warps=w) for w in (4, 8)], [], None, None)

        @report("timed", sizes=[1], providers=["swapped", "per_layer", "mean", "unrelated", "only_tunes"])
        def timed(n, provider):
            if provider == "only_tunes":
                tuned.run()
                return 1000 * tuned.configs_timings[tuned.best_config][0]
            median, low, high = do_bench(lambda: clock.work(7), quantiles=[0.5, 0.2, 0.8])
            mean = do_bench(lambda: clock.work(11))
            return {
                "swapped": (1000 * median, 1000 * high, 1000 * low),
                "per_layer": (125 * median, 125 * high, 125 * low),
                "mean": 1000 * mean,
                "unrelated": 1000 * median - 5,
            }[provider]

        @report("rate", "GB/s", sizes=[1], providers=["with_bounds", "alone"])
        def rate(n, provider):
            rates = [640 / time for time in do_bench(lambda: clock.work(7), quantiles=[0.5, 0.2, 0.8])]
            return rates if provider == "with_bounds" else rates[0]
    """
    captured = capture(tmp_path, "--retime", write(tmp_path, "bench.py", source, REPORT + CLOCK))
    swapped, per_layer, mean, unrelated, only_tunes, rate, lone_rate = captured.results
    assert [r.timer for r in captured.results] == ["do_bench"] * 4 + [""] + ["do_bench"] * 2
    assert 640 / 7 >= statistics.median(rate.samples) == pytest.approx(rate.value, rel=0.005)
    assert 7000 <= statistics.median(swapped.samples) == pytest.approx(swapped.value)
    assert 1100 > statistics.median(per_layer.samples) == pytest.approx(per_layer.value)
    assert 11000 <= statistics.fmean(mean.samples) == pytest.approx(mean.value)
    assert unrelated.samples is only_tunes.samples is lone_rate.samples is None
    assert "--retime leaves the script's timers alone in a process that does not use a GPU." in captured.stderr


def test_an_unclear_label_asks_for_a_flag_and_costs_no_other_report(tmp_path):
    source = """
        for name, ylabel in (("clear", "ms"), ("blank", ""), ("rate", "tokens/s")):
            report(name, ylabel, sizes=[1])(lambda n, provider: 3).run()
    """
    script = write(tmp_path, "bench.py", source, REPORT)
    captured = capture(tmp_path, script)
    assert (captured.returncode, captured.outcomes) == (2, {"clear(n=1) [a]": 3})
    assert "The unit of blank cannot be told, as it has no ylabel; pass --unit." in captured.stderr
    assert captured.stderr.endswith("as its ylabel is 'tokens/s'; pass --better.\n")
    captured = capture(tmp_path, script, "--unit", "µs", "--better", "higher")
    assert [(r.unit, r.better) for r in captured.results] == [("ms", "lower"), ("us", "lower"), ("tokens/s", "higher")]


def test_a_line_that_names_its_own_unit_keeps_it(tmp_path):
    source = """
        lines = {"time": "Time_(ms)", "rate": "TFLOPS", "traffic": "Bandwidth (GB/s)"}
        for name, ylabel in (("several", "ms / TFLOPS / GB/s"), ("one", "TFLOPS"), ("vague", "Performance")):
            mark = report(name, ylabel, sizes=[1], providers=list(lines))(lambda n, provider: 3)
            mark.benchmarks.line_names = list(lines.values())
            mark.run()
        report("acronym", "ms", sizes=[1], providers=["Triton NS"])(lambda n, provider: 3).run()
    """
    captured = capture(tmp_path, write(tmp_path, "bench.py", source, REPORT))
    own = [("time", "ms", "lower"), ("rate", "TFLOPS", "higher"), ("traffic", "GB/s", "higher")]
    assert [(r.provider, r.unit, r.better) for r in captured.results] == [*own * 3, ("Triton NS", "ms", "lower")]


def test_a_report_is_run_for_a_script_that_cannot_run_it_itself(tmp_path):
    define = "bench = report('{}', sizes=[1])(lambda n, provider: 3)\n"
    scripts = [
        write(tmp_path, "defines.py", define.format("defined") + "def test_speed(): bench.run()", REPORT),
        write(tmp_path, "declines.py", define.format("declined") + "def main(): 0 and bench.run()\nmain()", REPORT),
        write(tmp_path, "exits.py", define.format("exited") + "import sys\nsys.exit(print())", REPORT),
        write(tmp_path, "leaves.py", define.format("left") + "import sys\nsys.exit()\nprint()", REPORT),
    ]
    captured = capture(tmp_path, *scripts)
    assert (captured.returncode, captured.outcomes) == (0, {"defined(n=1) [a]": 3, "exited(n=1) [a]": 3})
    assert captured.stdout.startswith("defined:\n")
    assert "No cells came from declines.py, leaves.py;" in captured.stderr


def test_a_filter_keeps_the_other_cells_from_running(tmp_path):
    source = """
        def measure(n, provider):
            print("ran", n, provider)
            return n, n, n

        for name in ("wanted", "other"):
            report(name, sizes=[1, 2, 3], providers=["a", "b"])(measure).run(print_data=True, save_path="plots")
    """
    script = write(tmp_path, "bench.py", source, REPORT)
    captured = capture(tmp_path, script, "--filter", "benchmark=wanted, n>1, provider=b")
    assert (captured.returncode, captured.outcomes) == (0, {"wanted(n=2) [b]": 2, "wanted(n=3) [b]": 3})
    assert [line for line in captured.stdout.splitlines() if line.startswith("ran")] == ["ran 2 b", "ran 3 b"]


def test_a_report_that_fails_keeps_the_cells_before_it(tmp_path):
    captured = capture(
        tmp_path, write(tmp_path, "bench.py", "x = report('r', sizes=[1, 0, 2])(lambda n, provider: 1 / n)", REPORT)
    )
    assert (captured.returncode, captured.outcomes) == (1, {"r(n=1) [a]": 1, "r(n=0) [a]": "error"})
    assert captured.results[1].message == "ZeroDivisionError: division by zero (bench.py, line 6)"
    assert "Traceback" in captured.stderr


def test_a_label_tells_free_memory_from_used(tmp_path):
    source = """
        for name, ylabel in enumerate(["Free memory (MiB)", "Memory (MiB)", "Free memory (MiB, lower is better)"]):
            report(f"b{name}", ylabel, sizes=[1])(lambda n, provider: 3).run()
    """
    results = capture(tmp_path, write(tmp_path, "bench.py", source, REPORT)).results
    assert [result.better for result in results] == ["higher", "lower", "lower"]
