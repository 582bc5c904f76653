"""Against a stand-in, and SGLang's own module where it is installed."""

import sys
import venv

import pytest

from tests.support.capturing import MARKER_PATHS, MARKER_STAND_IN, capture, provide_marker, real_markers, write

SCRIPT = """
import os, signal, time

def Result(times, memory_footprint, samples):
    return type("Result", (), {**locals(), "gbps": lambda _: None, "tflops": lambda _: None})()

@marker.parametrize("size", [1, 2], [2])
@marker.benchmark("impl", ["jit", "aot"], unit="ms")
def speed(size, impl):
    if (size, impl) == (1, "aot"):
        marker.skip("too small")
    if impl == "aot" and os.environ.get("TROUBLE") == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if impl == "aot" and os.environ.get("TROUBLE") == "hang":
        time.sleep(60)
    metrics = (0.5, "avg")
    if "samples" in marker.BenchResult._fields or os.environ.get("SAMPLES_IN_RESULT"):
        return Result([4e-6 * size, 5e-6], 4096, [1e-6, 4e-6 * size, 9e-6])
    return marker.BenchResult(metrics, marker._process_metrics([0.001, 0.004 * size, 0.009], metrics), 4096)
"""


def marker_script(folder, package=MARKER_PATHS[0], module=MARKER_STAND_IN, ending="speed.run()"):
    provide_marker(folder, package, module)
    return write(folder, "bench_norm.py", SCRIPT + ending, f"from {package} import marker\n")


@pytest.mark.parametrize(("package", "module"), [*((path, MARKER_STAND_IN) for path in MARKER_PATHS), *real_markers()])
def test_cells_samples_and_skips_under_both_paths(tmp_path, package, module):
    is_newest = (package, module) == (MARKER_PATHS[0], MARKER_STAND_IN)
    script = marker_script(tmp_path, package, module, ending="speed.run()" if is_newest else "")
    captured = capture(tmp_path, script, env={"SAMPLES_IN_RESULT": "1"} if is_newest else None)
    assert captured.returncode == 0, captured.stderr
    assert captured.outcomes == {
        "bench_norm.speed(size=1) [jit]": pytest.approx(4),
        "bench_norm.speed(size=2) [jit]": pytest.approx(8),
        "bench_norm.speed(size=1) [aot]": "skipped",
        "bench_norm.speed(size=2) [aot]": pytest.approx(8),
    }
    first, _, skipped, _ = captured.results
    assert (first.unit, first.samples, first.bytes_moved, skipped.message) == ("us", [1, 4, 9], 4096, "too small")


@pytest.mark.parametrize(("package", "module"), [(MARKER_PATHS[0], MARKER_STAND_IN), *real_markers()])
def test_quick_and_full_sweeps_are_separate_series(tmp_path, package, module):
    script = marker_script(tmp_path, package, module)
    forced = {"SGLANG_JIT_BENCHMARK_FORCE_FULL": "1"}
    quick = capture(tmp_path, script, "--quick", "--filter", "provider=jit", env=forced)
    full = capture(tmp_path, script, "--full", "--filter", "provider=jit", env={"SGLANG_IS_IN_CI": "true"})
    assert [(r.params["size"], r.timer) for r in quick.results] == [(2, "quick")]
    assert [(r.params["size"], r.timer) for r in full.results] == [(1, ""), (2, "")]
    assert (quick.document.origin.quick, full.document.origin.quick) == (True, False)


@pytest.mark.parametrize(("trouble", "status", "cause"), [("crash", "error", "SIGKILL"), ("hang", "timeout", "2 s")])
@pytest.mark.parametrize("launcher", [(), ("--", "sh", "-c")], ids=["script", "command"])
def test_the_cell_in_which_a_process_is_lost_is_to_blame(tmp_path, trouble, status, cause, launcher):
    script = marker_script(tmp_path)
    target = f"{sys.executable} {script}; echo went on" if launcher else script
    captured = capture(tmp_path, "--cell-timeout", 2, *launcher, target, env={"TROUBLE": trouble})
    assert (captured.returncode, [r.status for r in captured.results]) == (1, ["ok", "ok", "skipped", status])
    assert "went on" in captured.stdout if launcher else cause in captured.results[-1].message


def test_an_interpreter_with_none_of_our_dependencies(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    script = marker_script(tmp_path, ending="import kernelgauge_runners.capture.libraries.triton; speed.run()")
    captured = capture(tmp_path, "--filter", "size=2", "--", tmp_path / "bare/bin/python", script)
    assert (captured.returncode, [result.value for result in captured.results]) == (0, pytest.approx([8, 8]))
