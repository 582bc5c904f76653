import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from kernelgauge.document.schema import RunDocument
from kernelgauge.errors import UserError
from kernelgauge_runners.measuring import compile_ahead, session
from tests.runners.measuring.running import Run, cells_of
from tests.support.forking import WITH_TORCH

BENCHMARKS = "doubling in_place draws own_case skipped_case broken_reference dangerous crashing_case crowded"


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    return tmp_path_factory.mktemp("notes")


@pytest.fixture(scope="module")
def run(notes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NOTES", str(notes))
        cells = cells_of("cpu_suite.py", *BENCHMARKS.split())
        return Run(cells, device="cpu", cell_timeout=5, packages=("numpy",))


def is_gone(pid):
    status = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True, check=False)
    return status.stdout.strip()[:1] in ("", "Z")


def test_every_cell_is_reported_once_and_makes_a_valid_document(run):
    planned = [one.cell for one in run.cells]
    assert sorted(map(str, planned)) == sorted(str(cell) for cell, _ in run.reported)
    measurement = run.measurement
    assert [result.cell for result in measurement.results] == planned
    assert not measurement.interrupted
    assert measurement.check_revision == 2
    RunDocument(schema=1, id="x", commit={"sha": "a"}, device=measurement.device, results=measurement.results)
    assert {"python", "torch", "triton", "numpy"} == measurement.environment.keys()
    assert measurement.conditions is None


def test_a_timing_has_its_timer_samples_and_work(run):
    right = run.first("doubling", "right")
    assert (right.status, right.timer, right.metric, right.unit) == ("ok", "cpu-wall", "latency", "us")
    assert (right.bytes_moved, right.flops, right.tainted) == (800, 100, None)
    assert len(right.samples) >= 6
    assert right.timer_revision == 2
    assert run.first("doubling", "slow").value >= 2000


@pytest.mark.parametrize(
    ("benchmark", "provider", "status", "message"),
    [
        ("doubling", "wrong", "incorrect", "The result differs from the reference in"),
        ("doubling", "clobbers", "incorrect", "After the call, args[0] differs"),
        ("doubling", "raises", "error", "ValueError: bad  shape ? (cpu_suite.py, line"),
        ("doubling", "exits", "error", "SystemExit: 3"),
        ("doubling", "unbuildable", "error", "ZeroDivisionError"),
        ("doubling", "lacks a module", "error", "Skipped: could not import 'absent_library'"),
        ("doubling", "skips", "skipped", "not this shape"),
        ("doubling", "gpu", "skipped", "needs a GPU"),
        ("in_place", "idle", "incorrect", "After the call, args[0] differs"),
        ("skipped_case", "b", "skipped", "too large"),
        ("broken_reference", "b", "error", "In the reference: IndexError"),
        ("dangerous", "segfault", "error", "The worker crashed: Segmentation fault"),
        ("dangerous", "segfault", "error", "cpu_suite.py"),
        ("dangerous", "deep", "error", "assertion in the launcher\nFatal Python error: Segmentation fault"),
        ("dangerous", "deep", "error", " in string_at\n"),
        ("dangerous", "vanishes", "error", "exited with code 7"),
        ("dangerous", "hangs", "timeout", "No answer within 5 s."),
        ("dangerous", "greedy", "error", "allocate"),
        ("dangerous", "crashes while timed", "error", "Segmentation fault"),
        ("crashing_case", "a", "error", "In the case function: The worker crashed: Abort"),
        ("crashing_case", "b", "error", "In the case function: The worker crashed: Abort"),
    ],
)
def test_a_cell_without_a_timing_says_why(run, benchmark, provider, status, message):
    (result,) = run.all(benchmark, provider)
    assert (result.status, result.value) == (status, None)
    assert message in result.message


@pytest.mark.parametrize(
    ("benchmark", "provider"),
    [
        ("in_place", "right"),
        ("draws", "same draws"),
        ("dangerous", "before"),
        ("dangerous", "after"),
        ("crowded", "hoards"),
        ("crowded", "needs room"),
    ],
)
def test_innocent_cells_are_timed(run, benchmark, provider):
    result = run.first(benchmark, provider)
    assert (result.status, result.message) == ("ok", None)


def test_a_case_that_names_the_provider_is_made_for_each(run):
    assert [run.first("own_case", provider).flops for provider in ("rows", "columns")] == [9, 8]


@pytest.mark.usefixtures("run")
def test_what_a_hung_worker_started_is_killed_with_it(notes):
    assert is_gone((notes / "child").read_text())


def test_what_a_case_sets_for_the_whole_process_does_not_reach_the_next():
    results = Run(cells_of("cpu_suite.py", "meddling"), device="cpu").measurement.results
    assert [(result.status, result.message) for result in results] == [("ok", None)] * 3


def test_torch_compile_sees_each_shape_afresh_and_prints_go_to_standard_error(monkeypatch, capfd):
    cells = cells_of("cpu_suite.py", "recompiled", "doubling")
    monkeypatch.setenv("WITH_DYNAMO", "1")
    run = Run(cells, device="cpu")
    assert [result.message for result in run.all("recompiled", "compile")] == [None] * 3
    output = capfd.readouterr()
    assert "a word from the provider" in output.err
    assert output.out == ""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_what_was_measured(number, monkeypatch, tmp_path):
    monkeypatch.setenv("NOTES", str(tmp_path))
    hangs = [one for one in cells_of("cpu_suite.py", "dangerous") if one.cell.provider == "hangs"]
    handler = signal.getsignal(number)
    run = Run([*cells_of("cpu_suite.py", "draws"), *hangs], lambda *_: os.kill(os.getpid(), number), device="cpu")
    assert run.measurement.interrupted
    assert [(result.benchmark, result.status) for result in run.measurement.results] == [("draws", "ok")]
    assert signal.getsignal(number) is handler


def test_workers_die_with_a_supervisor_that_is_killed(tmp_path):
    script = WITH_TORCH + (
        "from tests.runners.measuring.running import *\n"
        "Run([one for one in cells_of('cpu_suite.py', 'dangerous') if one.cell.provider == 'hangs'], device='cpu')"
    )
    root, note = Path(__file__).parents[3], tmp_path / "child"
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=root, env=os.environ | {"NOTES": str(tmp_path)}
    ) as parent:
        while not (note.exists() and note.read_text()):
            assert parent.poll() is None
            time.sleep(0.05)
        parent.kill()
    deadline = time.monotonic() + 30
    while not is_gone(note.read_text()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_cold_cache_is_filled_in_parallel_while_nothing_is_timed(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("NOTES", str(tmp_path))
    monkeypatch.setattr(compile_ahead, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(session, "worker_count", lambda cells, device: 2)
    cells = cells_of("cpu_suite.py", "compiled")
    assert {result.status for result in Run(cells, device="cpu").measurement.results} == {"ok"}
    assert "Compiling 9 cells in 2 processes." in capsys.readouterr().err
    callers = (tmp_path / "calls").read_text().split()
    compilers = {(tmp_path / f"kernel-{size}").read_text() for size in range(4, 13)}
    assert compilers.isdisjoint({callers[0], callers[-1]})
    positions = [index for index, pid in enumerate(callers) if pid in compilers]
    assert positions == list(range(positions[0], positions[0] + 9))

    Run(cells, device="cpu")
    assert "Compiling" not in capsys.readouterr().err


def test_no_cells_still_describe_the_device():
    measurement = Run([], device="cpu").measurement
    assert measurement.device.name
    assert measurement.results == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"timers": ("sundial",)}, "no timer called 'sundial'"),
        ({"timers": ("graph-cold",), "device": "cpu"}, "graph-cold does not work on cpu"),
        ({"device": "cuda"}, "Cannot measure on cuda: torch"),
        ({"python": "/no/such/python"}, "/no/such/python: No such file"),
        ({"python": "false"}, "exited with code 1"),
    ],
)
def test_bad_options_are_refused_in_one_line(options, cause, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(UserError, match=cause) as refusal:
        Run([], **options)
    assert "\n" not in str(refusal.value)
