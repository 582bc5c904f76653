"""Triton's real timers under `--retime`, with the profiler's samples scripted."""

import pytest

from tests.support.capturing import REPORT, capture, write

SOURCE = """
    import statistics
    from triton.testing import do_bench, do_bench_cudagraph
    from kernelgauge_runners.capture.hooks import fingerprints
    from kernelgauge_runners.timers import cupti

    fingerprints.obstacle = lambda: None
    timing = cupti.Timing([1.0, 2.0, 4.0, 9.0], 1500, "the clock varied")
    cupti.time_with_cupti = lambda call, prepare: cupti.Profiled(timing, [cupti.Launch("k")])

    ways = {
        "mean": lambda: do_bench(int),
        "quantiles": lambda: do_bench_cudagraph(int, quantiles=[0.5, 0.2, 0.8]),
        "all": lambda: statistics.median(do_bench(int, return_mode="all")),
    }
    report("b", "ms", sizes=[1], providers=list(ways))(lambda n, provider: ways[provider]()).run()
"""


@pytest.mark.any_triton
def test_each_kind_of_summary_is_made_of_the_profilers_samples(tmp_path):
    results = capture(tmp_path, "--retime", write(tmp_path, "bench.py", SOURCE, REPORT)).results
    assert [(result.status, result.timer) for result in results] == [("ok", "cupti-cold")] * 3
    assert {(r.timer_revision, r.sm_clock_mhz, r.tainted) for r in results} == {(2, 1500, "the clock varied")}
    assert [result.value for result in results] == pytest.approx([0.004, 0.003, 0.003])
    assert [result.samples for result in results] == [pytest.approx([0.001, 0.002, 0.004, 0.009])] * 3


def test_a_recorded_value_keeps_what_the_profiler_found(tmp_path):
    recording = SOURCE.rpartition("ways = {")[0] + (
        "import kernelgauge\n"
        '    measure = lambda n, provider: kernelgauge.record("own", do_bench(int), unit="ms") or 1\n'
        '    report("b", "ms", sizes=[1], providers=["p"])(measure).run()\n'
    )
    results = capture(tmp_path, "--retime", write(tmp_path, "bench.py", recording, REPORT)).results
    (own,) = (result for result in results if result.benchmark == "own")
    assert (own.timer, own.timer_revision, own.sm_clock_mhz, own.tainted) == ("cupti-cold", 2, 1500, "the clock varied")
