"""NVML is scripted here, since no test may throttle a real card. The GPU tests meet a real neighbour."""

import time
from types import SimpleNamespace

import pynvml
import pytest

from kernelgauge.document.cells import Cell
from kernelgauge.document.schema import GpuState
from kernelgauge_runners.evidence import nvml
from kernelgauge_runners.evidence.monitor import GpuMonitor
from kernelgauge_runners.evidence.other_processes import CudaUsers, OtherProcesses
from kernelgauge_runners.measuring.failures import result_of
from kernelgauge_runners.measuring.messages import Finished
from kernelgauge_runners.measuring.pending import PendingResults

CELL = Cell("copy", {}, "torch")


@pytest.fixture
def card(monkeypatch):
    state = SimpleNamespace(mask=0x1, processes=1, hot_ns=5)

    def unsupported(*_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    for name in dir(pynvml):
        if name.startswith("nvmlDeviceGet"):
            monkeypatch.setattr(pynvml, name, unsupported)
    answers = {
        "HandleByUUID": lambda uuid: "handle",
        "CurrentClocksEventReasons": lambda handle: state.mask,
        "ComputeRunningProcesses": lambda handle: [object()] * state.processes,
        "FieldValues": lambda handle, fields: [
            SimpleNamespace(fieldId=fields[0], nvmlReturn=0, value=SimpleNamespace(ullVal=state.hot_ns))
        ],
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, f"nvmlDeviceGet{name}", answer)
    monkeypatch.setattr(nvml, "_start", lambda: True)
    return state


@pytest.fixture
def monitor(card):
    watched = nvml.Card("GPU-1")
    monitor = GpuMonitor(watched, lambda: watched.other_processes(1))
    monitor.poll()
    return monitor


def test_a_card_that_nvml_does_not_know_is_all_unknown():
    unknown = nvml.Card("GPU-00000000-0000-0000-0000-000000000000")
    assert unknown.state(unknown.other_processes(1)) == GpuState()


@pytest.mark.parametrize(("listed", "others"), [(0, None), (1, 0), (3, 2)])
def test_each_query_fails_alone_and_a_list_without_us_is_unknown(card, listed, others):
    card.processes, card.mask = listed, 0x5
    known = nvml.Card("GPU-1")
    expected = GpuState(throttle_reasons=["software_power_cap"], other_processes=others)
    assert known.state(known.other_processes(1)) == expected


@pytest.mark.parametrize(
    ("change", "trouble"),
    [
        ({"mask": 0x4 | 0x2}, None),
        ({"mask": 0x8}, "the GPU was throttled (hardware slowdown)"),
        ({"hot_ns": 6}, "the GPU was throttled (software thermal slowdown)"),
        ({"processes": 2}, "another process was on the GPU"),
    ],
)
def test_timings_are_tainted_by_trouble_that_is_seen_only_afterwards(card, monitor, change, trouble):
    reported = []
    pending = PendingResults(monitor, ("graph-cold",), lambda cell, results: reported.extend(results))
    results = [result_of(CELL, timer="graph-cold", unit="us", value=1.0), result_of(CELL, unit="B", value=1.0)]
    pending.add(Finished(CELL, results), time.monotonic())
    assert reported == []
    vars(card).update(change)
    pending.flush()
    assert [result.tainted for result in reported] == [trouble, None]


def test_trouble_lasts_until_the_first_calm_look(card, monitor):
    card.processes = 2
    assert not monitor.wait_until_undisturbed(0, lambda: None)
    card.processes = 1
    meanwhile = time.monotonic()
    assert monitor.wait_until_undisturbed(0, lambda: None)
    afterwards = time.monotonic()
    monitor.poll()
    assert monitor.disturbance_since(meanwhile)
    assert monitor.disturbance_since(afterwards) is None


def test_a_cell_that_was_not_captured_is_reported_once_with_the_profilers_timing(monitor):
    reported = []
    pending = PendingResults(monitor, ("graph-cold",), lambda cell, results: reported.append(results))
    memory = result_of(CELL, unit="B", value=1.0)
    pending.add(Finished(CELL, [memory], not_captured="it synchronises"), 0.0)
    pending.flush()
    assert pending.awaiting("cupti-cold") == {CELL}
    pending.add(Finished(CELL, [result_of(CELL, timer="cupti-cold", unit="us", value=1.0), memory]), 0.0)
    pending.close()
    ((timing, kept),) = reported
    assert (timing.timer, timing.message, kept) == ("cupti-cold", "Not timed in a CUDA graph: it synchronises", memory)


def test_under_wsl_neighbours_are_unknown_and_taint_nothing(card, tmp_path, monkeypatch):
    card.processes = 2
    monkeypatch.setattr(nvml, "_WSL_DEVICE", tmp_path)
    known = nvml.Card("GPU-1")
    for count in (
        lambda: known.other_processes(1),
        OtherProcesses(known.count_processes, lambda: CudaUsers(0, 0)).count,
    ):
        assert GpuMonitor(known, count).wait_until_undisturbed(0, lambda: None)
        assert count() is None


def test_late_timers_are_joined_and_keep_their_own_taint(monitor):
    reported = []
    pending = PendingResults(monitor, ("sustained", "graph-cold"), lambda cell, results: reported.append(results))
    for timer, tainted in (("graph-cold", "the clock varied"), ("sustained", None)):
        assert (pending.awaiting("cupti-cold"), reported) == (set(), [])
        results = [
            result_of(CELL, timer=timer, unit="us", value=1.0, tainted=tainted),
            result_of(CELL, unit="B", value=1.0),
        ]
        pending.add(Finished(CELL, results), time.monotonic())
        pending.flush()
    assert [[(result.timer, result.tainted) for result in results] for results in reported] == [
        [("graph-cold", "the clock varied"), ("", None), ("sustained", None)]
    ]
