"""The names of bare timer calls. Each script runs in this process, with a timer that only names its calls."""

import re
import runpy
import textwrap
import uuid
from types import FunctionType

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgauge.document.cells import Cell
from kernelgauge_runners.capture.inside.params import as_params
from kernelgauge_runners.capture.naming.calls import Hints, name_call
from kernelgauge_runners.capture.naming.stack import read_stack

PRELUDE = """
import dataclasses, functools, itertools, random, statistics, types
import numpy as np
def ours(*args, **kwargs): pass
def theirs(*args, **kwargs): pass
"""


def _do_bench(fn, warmup=25, rep=100):
    if stack := read_stack("timers", ("fn", "warmup", "rep")):
        calls.append(name_call(stack, Hints()))  # noqa: F821 - the copy's globals have it
    return 0.123456789 * (len(calls) + 1)  # noqa: F821


def named_calls(folder, source):
    script = folder / uuid.uuid4().hex / "bench.py"
    script.parent.mkdir()
    script.write_text(PRELUDE + textwrap.dedent(source))
    own = {**globals(), "__name__": "kernelgauge_runners.timer", "calls": []}
    timer = FunctionType(_do_bench.__code__, own, argdefs=_do_bench.__defaults__)
    runpy.run_path(str(script), {"do_bench": timer}, "__main__")
    return [(str(Cell(one.benchmark, as_params(one.params), one.provider)), one.origin) for one in own["calls"]]


def names(folder, source):
    return [name for name, _ in named_calls(folder, source)]


NAMED = {
    "the result's variable": (
        """
        def main():
            for m, n in [(1, 2)]:
                ours_ms = do_bench(lambda: ours(m))
                torch_latency_us = 1000 * do_bench(lambda: theirs(m))
        main()
        """,
        ["bench.main(m=1, n=2) [ours]", "bench.main(m=1, n=2) [torch]"],
    ),
    "the timed function": (
        """
        for n in [1]:
            t0 = do_bench(functools.partial(ours, n))
            fn = lambda: np.linalg.norm(n)
            ms = do_bench(fn)
            def run():
                theirs(n)
            print(do_bench(run))
        """,
        ["bench(n=1) [ours]", "bench(n=1) [linalg.norm]", "bench(n=1) [theirs]"],
    ),
    "a provider's variable, with exclusive branches": (
        """
        def measure(size, backend, warmup=5, device="cuda", out_path="a.csv", bias=None):
            if backend == "a":
                return do_bench(ours, warmup)
            return do_bench(theirs, warmup)
        for n, b in itertools.product([8], "ab"):
            measure(n, b)
        """,
        ["bench.measure(size=8) [a]", "bench.measure(size=8) [b]"],
    ),
    "two calls for each provider": (
        """
        for impl in ["a"]:
            fwd_ms = do_bench(ours)
            bwd_ms = do_bench(theirs)
        """,
        ["bench(call=fwd) [a]", "bench(call=bwd) [a]"],
    ),
    "two loops over the same providers": (
        """
        for backend in ["a"]:
            ms = do_bench(ours)
        for backend in ["a"]:
            ms = do_bench(theirs)
        """,
        ["bench(call=ours) [a]", "bench(call=theirs) [a]"],
    ),
    "two tables of the same providers": (
        """
        forward, backward = {"a": ours}, {"a": theirs}
        for name, fn in forward.items():
            ms = do_bench(fn)
        for name, fn in backward.items():
            ms = do_bench(fn)
        """,
        ["bench(call=forward) [a]", "bench(call=backward) [a]"],
    ),
    "text beside a function, in a comprehension": (
        """
        def sweep(dtype):
            return {(n, name): do_bench(fn) for n in (1, 2) for name, fn in {"x": ours}.items()}
        sweep(np.float16)
        """,
        ["bench.sweep(dtype=float16, n=1) [x]", "bench.sweep(dtype=float16, n=2) [x]"],
    ),
    "numpy's dtypes, and an optional argument": (
        """
        def check(dtype, window=None):
            print(do_bench(ours))
        check(np.dtype("int8"))
        check(np.dtype("int8"), window=4)
        """,
        ["bench.check(dtype=int8) [ours]", "bench.check(dtype=int8, window=4) [ours]"],
    ),
    "a table of functions": (
        """
        table = {"x": ours, "y": theirs}
        for key in table:
            do_bench(lambda: table[key](1))
        """,
        ["bench [x]", "bench [y]"],
    ),
    "functions and objects by their variables": (
        """
        compiled = functools.wraps(ours)(lambda: None)
        for fn in [ours, compiled]:
            do_bench(fn)
        old, new = types.SimpleNamespace(run=ours), types.SimpleNamespace(run=ours)
        a, b = (do_bench(lambda: wrapper.run()) for wrapper in [old, new])
        """,
        ["bench [ours]", "bench [compiled]", "bench [old]", "bench [new]"],
    ),
    "a wrapper, an alias and a partial": (
        """
        def median_us(fn, flops, repeats=3):
            return 1000 * do_bench(fn, rep=repeats)
        quick, timer = functools.partial(do_bench, rep=1), do_bench
        def compare(n):
            a_us = median_us(ours, 2 * n)
            fused = quick(ours)
            unfused = timer(theirs)
        compare(4)
        """,
        ["bench.compare(n=4) [ours]", "bench.compare(n=4) [fused]", "bench.compare(n=4) [unfused]"],
    ),
    "a wrapper that is given a label, or makes the input": (
        """
        def report(name, fn, n):
            x = np.ones(n)
            print(name, do_bench(lambda: fn(x)))
        report("cuBLAS", theirs, 4)
        report("cuBLAS", theirs, 8)
        """,
        ["bench(n=4) [cuBLAS]", "bench(n=8) [cuBLAS]"],
    ),
    "a wrapper with a loop": (
        """
        def sweep(fn, sizes):
            for n in sizes:
                do_bench(lambda: fn(n))
        sweep(ours, (1,))
        sweep(theirs, (1,))
        """,
        ["bench(n=1) [ours]", "bench(n=1) [theirs]"],
    ),
    "case functions, one of them decorated": (
        """
        def logged(function):
            def wrapper(*args, **kwargs):
                return function(*args, **kwargs)
            return wrapper
        @logged
        def bench_fused(n):
            times = do_bench(ours)
            return {"ms": float(times)}
        def bench_unfused(n, baseline_ms, block_M=64):
            return do_bench(theirs) / baseline_ms
        def main():
            for size in [4]:
                bench_unfused(size, bench_fused(size)["ms"])
        main()
        """,
        ["bench.main(n=4) [fused]", "bench.main(n=4) [unfused]"],
    ),
    "a decorator that times": (
        """
        def timed(function):
            def wrapper(*args):
                return do_bench(lambda: function(*args))
            return wrapper
        @timed
        def flash(n): pass
        for n in [1]:
            ms = flash(n)
        """,
        ["bench(n=1) [flash]"],
    ),
    "methods": (
        """
        class Base:
            def time(self, fn):
                return do_bench(fn)
            def sweep(self):
                for n in [1]:
                    self.time(self.forward)
            forward = ours
        class Norm(Base): pass
        class Rope(Base): pass
        Norm().sweep()
        Rope().sweep()
        """,
        ["bench.Norm.sweep(n=1) [forward]", "bench.Rope.sweep(n=1) [forward]"],
    ),
    "records, without the times that they are given": (
        """
        @dataclasses.dataclass
        class Shape:
            m: int
            speed: float | None = None
        for config in [{"k": 2, "iters": 9}]:
            for shape in [Shape(1)]:
                config["first"] = shape.speed = round(do_bench(ours), 2)
                config["second"] = do_bench(theirs)
        """,
        ["bench(k=2, m=1) [first]", "bench(k=2, m=1) [second]"],
    ),
    "positions in a list": (
        """
        shapes = [(1, 2)]
        for i, shape in enumerate(shapes):
            do_bench(ours)
        for i in range(len(shapes)):
            m, n = shapes[i]
            do_bench(theirs)
        """,
        ["bench(shape=(1, 2)) [ours]", "bench(m=1, n=2) [theirs]"],
    ),
    "a while loop, and a counter that is a size": (
        """
        n = 2
        while n < 5:
            do_bench(lambda: ours(n))
            n *= 2
        for power in range(3, 4):
            do_bench(lambda: theirs(2**power))
        """,
        ["bench(n=2) [ours]", "bench(n=4) [ours]", "bench(power=3) [theirs]"],
    ),
    "random lists and redrawn targets": (
        """
        for m, lengths, k in [(1, [random.random()], 3)]:
            k = random.randint(1, 10**9)
            do_bench(ours)
        for lengths in [[1, 2]]:
            do_bench(theirs)
        for k, lens in [(1, [3] * 2)]:
            fixed = do_bench(theirs)
        """,
        ["bench(m=1) [ours]", "bench(lengths=(1, 2)) [theirs]", "bench(k=1, lens=(3, 3)) [fixed]"],
    ),
    "a looped function that is timed twice": (
        """
        for fn in [ours]:
            fwd = do_bench(fn)
            bwd = do_bench(lambda: fn().backward())
        """,
        ["bench(call=fwd) [ours]", "bench(call=bwd) [ours]"],
    ),
    "a case function that is given a list, or other tensors": (
        """
        def run_ck(x, lse=False):
            return do_bench(ours)
        def check(lse):
            fp8_us = run_ck(np.eye(1), lse)
            bf16_us = run_ck(np.eye(2))
        check(False)
        for splits in [[3, 2]]:
            run_ck(splits)
        """,
        [
            "bench.check(lse=false, call=fp8) [ck]",
            "bench.check(lse=false, call=bf16) [ck]",
            "bench(splits=(3, 2), lse=false) [ck]",
        ],
    ),
    "a wrapper that passes arguments on": (
        """
        def timed(fn, *args, warmup=1):
            return do_bench(lambda: fn(*args), warmup)
        timed(ours, 128)
        timed(ours, 256)
        """,
        ["bench(call=128) [ours]", "bench(call=256) [ours]"],
    ),
    "warming up": (
        """
        do_bench(ours)
        ms = do_bench(ours)
        ms = do_bench(theirs, rep=1)
        ms = do_bench(theirs)
        """,
        ["bench [ours]", "bench [theirs]"],
    ),
    "ties": (
        """
        ms = do_bench(lambda: ours(1, causal=True))
        ms = do_bench(lambda: ours(1, causal=False), rep=5)
        def check(x):
            print(do_bench(lambda: theirs(x)))
        check(np.ones(4))
        check(np.ones(8))
        """,
        [
            "bench(call=causal=True) [ours]",
            "bench(call=causal=False) [ours]",
            "bench.check(x=float64[4]) [theirs]",
            "bench.check(x=float64[8]) [theirs]",
        ],
    ),
    "knobs that a loop or a second call varies": (
        """
        def case(n, num_stages):
            print(do_bench(ours))
        case(1, num_stages=2)
        case(1, num_stages=3)
        def swept(n, block_M):
            print(do_bench(ours))
        for block in [64]:
            swept(1, block)
        """,
        [
            "bench.case(n=1, call=num_stages=2) [ours]",
            "bench.case(n=1, call=num_stages=3) [ours]",
            "bench.swept(block=64, n=1) [ours]",
        ],
    ),
    "one function with two callers, and a LoRA's rank": (
        """
        def measure(rank):
            print(do_bench(ours))
        def prefill(rank):
            measure(rank)
        def decode(rank):
            measure(rank)
        prefill(8), decode(8)
        """,
        ["bench.measure(rank=8, call=prefill) [ours]", "bench.measure(rank=8, call=decode) [ours]"],
    ),
    "a script's own tuner": (
        """
        def autotune(n):
            return min((do_bench(ours), block) for block in (1, 2))
        class GemmTuner:
            def best(self):
                return do_bench(ours)
        def find_best_config():
            return do_bench(ours)
        def bench_autotuner():
            print(do_bench(theirs))
        autotune(1), GemmTuner().best(), find_best_config(), bench_autotuner()
        """,
        ["bench.bench_autotuner [theirs]"],
    ),
    "keys with a size or a unit in them": (
        """
        times = {"b": {}}
        for n in [1]:
            times[f"cuda_{n}"] = do_bench(ours)
            times["b"][n] = do_bench(ours)
            times["c", n] = do_bench(ours)
            times["Split K (ms)"] = do_bench(ours)
            row = dict(n=n, fused_us=do_bench(ours))
        """,
        [f"bench(n=1) [{provider}]" for provider in ("cuda", "b", "c", "Split K", "fused")],
    ),
    "labels with sizes in them": (
        """
        def report(label, fn):
            print(label, do_bench(fn))
        for n in [1]:
            report(f"triton (N={n}, k=2)", ours)
            report("torch, n=7", ours)
        """,
        ["bench(n=1, k=2) [triton]", "bench(n=1) [torch, n=7]"],
    ),
    "records within records, lists in records, and rows of an array": (
        """
        Shape, Case = dataclasses.make_dataclass("Shape", ["m"]), dataclasses.make_dataclass("Case", ["shape", "lens"])
        for case in [Case(Shape(1), [2, 3])]:
            do_bench(ours)
        for row in np.array([[4, 5]]):
            do_bench(theirs)
        """,
        ["bench(shape.m=1, lens=(2, 3)) [ours]", "bench(row=(4, 5)) [theirs]"],
    ),
    "fields that only look like times or counts": (
        """
        def run_experiment(config):
            return do_bench(ours)
        for config in [dict(T=512, S=2, block_size_iter=8, check_atol=0, ms=0)]:
            run_experiment(config)
        """,
        ["bench(T=512, S=2, block_size_iter=8) [ours]"],
    ),
    "an operation's name beside both its providers": (
        """
        for op, (fused, eager) in {"relu": (ours, theirs)}.items():
            speedup = do_bench(eager) / do_bench(fused)
        """,
        ["bench(op=relu) [eager]", "bench(op=relu) [fused]"],
    ),
    "a shape that the providers are made for": (
        """
        def check(shape):
            for name, fn in (lambda _: {"a": ours})(shape).items():
                do_bench(fn)
        check((1, 2))
        """,
        ["bench.check(shape=(1, 2)) [a]"],
    ),
    "targets that are named as their lists are": (
        """
        args = types.SimpleNamespace(m=[1], shape=[(2, 3)])
        def case(path):
            print(do_bench(ours))
        for m, shape in itertools.product(args.m, args.shape):
            case("fused")
        """,
        ["bench.case(m=1, shape=(2, 3), path=fused) [ours]"],
    ),
    "lists side by side": (
        """
        functions, labels = [ours, theirs], ["a", "b"]
        for i in range(2):
            print(labels[i], do_bench(lambda: functions[i]()))
        """,
        ["bench [a]", "bench [b]"],
    ),
    "tensors that a generator yields": (
        """
        def inputs():
            yield np.ones(2), 0.5
            yield np.ones(4), 0.5
        for given in inputs():
            do_bench(lambda: ours(*given))
        """,
        ["bench(given=(float64[2], 0.5)) [ours]", "bench(given=(float64[4], 0.5)) [ours]"],
    ),
    "two functions without telling names, and a provider around one": (
        """
        def bench_min(n): return do_bench(ours), do_bench(theirs)
        def bench_max(n): return do_bench(ours), do_bench(theirs)
        def main():
            for backend in ["a"]:
                bench_min(2)
        bench_min(1), bench_max(1)
        main()
        """,
        [f"bench.{name}(n=1) [{one}]" for name in ("bench_min", "bench_max") for one in ("ours", "theirs")]
        + [f"bench.main(n=2, call={one}) [a]" for one in ("ours", "theirs")],
    ),
    "constants that are sizes": (
        """
        HIDDEN, SPLITS = 2 * 4, 3
        def main():
            heads = 2
            drawn = random.randint(1, 9)
            for n in [1]:
                x, unused = np.ones((n, heads, HIDDEN, drawn)), 1
                other = np.ones(SPLITS)
                do_bench(lambda: ours(x, SPLITS))
        main()
        """,
        ["bench.main(n=1, HIDDEN=8, heads=2) [ours]"],
    ),
}


@pytest.mark.parametrize(("source", "expected"), NAMED.values(), ids=NAMED)
def test_a_name_is_readable_and_does_not_move_with_its_lines(tmp_path, source, expected):
    assert names(tmp_path, source) == expected
    assert names(tmp_path, "\n# A comment\nunused = 1\n" + textwrap.dedent(source).replace(":\n", ":\n\n")) == expected


CASE = "def case(given): print(do_bench(lambda: ours(given)))\n"
SWEEP = "def sweep(given):\n  for n in {}: do_bench(lambda: ours(n))\n"
# Each script has a further case or call where it says «so».
GROWING = {
    "a rival in a loop": ("for n in [1]:\n  ms = do_bench(ours)«; ms = do_bench(theirs)»", "bench(n=1)"),
    "a rival in a function that returns its times": (
        "def run_experiment(n):\n  ms = do_bench(ours)\n  return ms«, do_bench(theirs)»\n"
        "def sweep():\n  for n in [1]: run_experiment(n)\nsweep()",
        "bench.sweep(n=1)",
    ),
    "a list": (CASE + "case([1, 2])«; case([3, 4])»", "bench.case(given=(1, 2))"),
    "a dict": (CASE + "case({'m': 1})«; case({'m': 2})»", "bench.case(m=1)"),
    "a tensor": (CASE + "case(np.ones(4))«; case(np.ones(8))»", "bench.case(given=float64[4])"),
    "a record": (CASE + "C = dataclasses.make_dataclass('C', 'm')\ncase(C(1))«; case(C(2))»", "bench.case(m=1)"),
    "keywords": (CASE.replace("(given)", "(**given)") + "case(m=1)«; case(m=2)»", "bench.case(m=1)"),
    "an object": (
        "class B:\n  def __init__(self, m): self.m, self.calls = m, 0\n  def run(self): print(do_bench(ours))\n"
        "B(1).run()«; B(2).run()»",
        "bench.B.run(m=1)",
    ),
    "a constant": (
        "M = 1; x = np.ones(M); do_bench(lambda: ours(x))«\nM = 2; do_bench(lambda: ours(x))»",
        "bench(M=1)",
    ),
    "a second sweep": (SWEEP.format("given") + "sweep([1])«; sweep([2])»", "bench.sweep(n=1)"),
    "a range's end": (SWEEP.format("range(1, given)") + "sweep(2« + 1»)", "bench.sweep(n=1)"),
    "text with commas": (SWEEP.format("map(int, given.split(','))") + "sweep('1«,2»')", "bench.sweep(n=1)"),
    "a tuple passed on": (
        SWEEP.format("given") + "def main(sizes): sweep(list(sizes))\nmain((1,« 2»))",
        "bench.sweep(n=1)",
    ),
    "a record's sizes": (
        SWEEP.format("given['sizes']") + "for model in [{'k': 3, 'sizes': (1,« 2»)}]: sweep(model)",
        "bench.sweep(k=3, n=1)",
    ),
    "a model's shapes": (
        "for model, shapes in {'a': [(1, 2)«, (3, 4)»]}.items():\n  for k, n in sorted(shapes): do_bench(ours)",
        "bench(model=a, k=1, n=2)",
    ),
    "a list made from a limit": (
        "def sweep(last):\n  sizes = [2**i for i in range(last)]\n  for n in sizes: do_bench(ours)\nsweep(1« + 1»)",
        "bench.sweep(n=1)",
    ),
    "a counter": (
        "def case(no, n): print(do_bench(ours))\nk = 0\nfor n in [«2, »1]:\n  k += 1\n  case(f'#{k}', n)",
        "bench.case(n=1)",
    ),
    "a position in a list": (
        "sizes = [«2, »1]\ncount = len(sizes)\nfor i in range(count):\n  n = sizes[i]\n  do_bench(ours)",
        "bench(n=1)",
    ),
    "a position and a total": (
        "def case(k, total, n): print(do_bench(ours))\nsizes = [«2, »1]\n"
        "for i, n in enumerate(sizes): case(i + 1, len(sizes), n)",
        "bench.case(n=1)",
    ),
}


@pytest.mark.parametrize(("source", "expected"), GROWING.values(), ids=GROWING)
def test_a_further_case_renames_nothing(tmp_path, source, expected):
    assert names(tmp_path, re.sub("«[^»]*»", "", source)) == [f"{expected} [ours]"]
    grown = names(tmp_path, re.sub("[«»]", "", source))
    assert (len(set(grown)), f"{expected} [ours]" in grown) == (2, True)


def test_inputs_that_the_environment_sets_are_params_but_not_its_counts_ranks_or_lists(tmp_path, monkeypatch):
    source = """
        import os
        M = int(os.environ.get("M", 8))
        LOOPS = int(os.getenv("LOOPS", 3))
        card = int(os.getenv("LOCAL_RANK", 0))
        SIZES = os.getenv("SIZES", "1")
        JOB = os.getenv("JOB")
        def main():
            layout = os.getenv("LAYOUT", "nhd")
            for n in SIZES.split(","):
                x = np.ones((M, int(n)))
                print(JOB, do_bench(lambda: ours(x, layout, card), rep=LOOPS))
        main()
    """
    variables = dict.fromkeys(("M", "LOOPS", "LOCAL_RANK", "SIZES", "JOB"), "1") | {"LAYOUT": "hnd"}
    for name in variables:
        monkeypatch.delenv(name, raising=False)
    assert names(tmp_path, source) == ["bench.main(n=1) [ours]"]
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert names(tmp_path, source) == ["bench.main(n=1, M=1, layout=hnd) [ours]"]


def test_a_count_is_known_by_its_use_whatever_its_name(tmp_path):
    source = "def case(n, loops, k): print([do_bench(ours, rep=loops) for _ in range(k)])\ncase(8, 3, 1)"
    assert names(tmp_path, source) == ["bench.case(n=8) [ours]"]


@given(sizes=st.lists(st.integers(1, 99), min_size=2, max_size=4, unique=True), repeats=st.integers(1, 3))
def test_further_shapes_and_repeats_rename_nothing(tmp_path_factory, sizes, repeats):
    source = """
        def case(shape, rep):
            for trial in range(rep):
                print(trial, do_bench(lambda: ours(shape), rep=rep))
        def main(sizes, iters):
            for i, n in enumerate(sizes):
                case((n, n), iters)
        main({}, {})
    """
    found = names(tmp_path_factory.getbasetemp(), source.format(tuple(sizes), repeats))
    assert found == [f"bench.case(n={n}, shape=({n}, {n})) [ours]" for n in sizes for _ in range(repeats)]


@pytest.mark.parametrize(
    ("source", "are_repeats"),
    [
        ("for _ in range(2): do_bench(ours)", True),
        ("for n in [1, 1]: do_bench(ours)", True),
        ("for run in range(2):\n  np.random.seed(run)\n  do_bench(ours)", True),
        ("for n, _ in [(1, 'a')]:\n  [do_bench(ours) for i in range(2)]", True),
        ("for n, _ in [(1, 'a'), (1, 'b')]: do_bench(ours)", False),
        ("do_bench(ours)\ndo_bench(ours)", False),
        ("for job in [functools.partial(ours, np.ones(n)) for n in (1, 2)]: do_bench(job)", False),
        ("def make(n): return lambda: ours(n)\nfor job in [make(1), make(2)]: do_bench(job)", False),
        ("for case in [{'m': 1, 'x': np.ones(n)} for n in (1, 2)]: do_bench(ours)", False),
        ("cases = [{'m': 1}]\nfor _ in range(2):\n  for one in cases: one['t'] = round(do_bench(ours), 2)", True),
        ("sizes = iter([1, 2])\nfor _ in range(2):\n  x = np.ones(next(sizes))\n  do_bench(lambda: ours(x))", False),
        ("sizes = iter([1, 2])\nfor _ in range(2):\n  n = next(sizes)\n  do_bench(lambda: ours(n))", False),
        ("left = [ours, theirs]\nwhile left:\n  fn = left.pop()\n  do_bench(fn)", False),
        ("left = ['a', 'b']\nwhile left:\n  mode = left.pop()\n  do_bench(lambda: ours(mode))", False),
        ("for trial in range(2):\n  fn = lambda: ours(1)\n  ms = do_bench(fn)", True),
        ("import os\nfor _ in range(2):\n  os.environ['HIDDEN'] += 'x'\n  do_bench(ours)", False),
    ],
)
def test_calls_with_one_name_are_repeats_only_if_nothing_else_differs(tmp_path, monkeypatch, source, are_repeats):
    monkeypatch.setenv("HIDDEN", "")
    (first, one), (second, other) = named_calls(tmp_path, source)
    assert first == second
    assert (one.signature == other.signature) == are_repeats
