import time

import pytest

from kernelgauge_runners.capture.evidence import Evidence
from kernelgauge_runners.capture.options import CaptureOptions, Job
from kernelgauge_runners.capture.supervisor import capture
from tests.support.capturing import MARKER_PATHS, MARKER_STAND_IN, provide_marker, write

WAITS_FOR_LEAVE = """
import pathlib, time

@marker.benchmark("impl", ["jit"], unit="ms")
def speed(impl):
    pathlib.Path("began").touch()
    while not pathlib.Path("leave").exists():
        time.sleep(0.01)
    return marker.BenchResult((0.5,), marker._process_metrics([0.001], (0.5,)), 4096)

speed.run()
"""
FAILS = """
@marker.benchmark("impl", ["jit"], unit="ms")
def speed(impl):
    raise RuntimeError({!r})

speed.run()
"""


def test_a_cell_that_ends_during_a_slow_look_at_the_card_has_not_timed_out(tmp_path, monkeypatch):
    provide_marker(tmp_path, MARKER_PATHS[0], MARKER_STAND_IN)
    script = write(tmp_path, "bench.py", WAITS_FOR_LEAVE, f"from {MARKER_PATHS[0]} import marker\n")
    options = CaptureOptions(cell_timeout=2, directory=tmp_path, probes=False)
    looks_since_it_began = []

    def look(_):
        if (tmp_path / "began").exists():
            looks_since_it_began.append(None)
        if len(looks_since_it_began) == 2:  # by which time its beginning has been read
            (tmp_path / "leave").touch()
            time.sleep(options.cell_timeout)

    monkeypatch.setattr(Evidence, "poll", look)
    captured = capture([Job((str(script),))], options, print)
    assert [result.status for result in captured.measurement.results] == ["ok"]


@pytest.mark.parametrize(("error", "tainted"), [("CUDA out of memory", "a neighbour"), ("bad shape", None)])
def test_a_failure_is_tainted_only_if_another_process_can_have_caused_it(tmp_path, monkeypatch, error, tainted):
    provide_marker(tmp_path, MARKER_PATHS[0], MARKER_STAND_IN)
    script = write(tmp_path, "bench.py", FAILS.format(error), f"from {MARKER_PATHS[0]} import marker\n")
    monkeypatch.setattr(Evidence, "disturbance_since", lambda *_: "a neighbour")
    captured = capture([Job((str(script),))], CaptureOptions(directory=tmp_path, probes=False), print)
    assert [(result.status, result.tainted) for result in captured.measurement.results] == [("error", tainted)]
