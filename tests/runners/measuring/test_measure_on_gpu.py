import subprocess
import sys

import pytest

from kernelgauge_runners.measuring import session
from tests.runners.measuring.running import Run, cells_of

pytestmark = pytest.mark.gpu

NEIGHBOUR = """
import torch
x = torch.randn(4096, 4096, device="cuda")
print("busy", flush=True)
while True:
    (x @ x).sum().item()
"""


@pytest.fixture(scope="module")
def run():
    cells = cells_of("gpu_suite.py", "doubling", "unchecked")
    return Run(cells, device="cuda", timers=("graph-cold", "graph-warm", "host"))


@pytest.fixture
def neighbour():
    with subprocess.Popen([sys.executable, "-c", NEIGHBOUR], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"busy\n"
        yield process
        process.kill()


def test_the_run_names_its_card_and_software(run):
    measurement = run.measurement
    assert measurement.device.uuid.startswith(("GPU-", "MIG-"))
    assert 50 < measurement.device.copy_bandwidth < 50_000
    assert all(measurement.environment[name] for name in ("driver", "cuda", "torch", "triton"))
    for state in (measurement.conditions.before, measurement.conditions.after):
        assert state.sm_clock_mhz > 0
        assert state.other_processes == 0
    assert not any(result.tainted for result in measurement.results)


def test_each_timer_is_a_series_of_its_own(run):
    series = run.by_series("doubling", "slow host")
    metrics = {"graph-cold": "latency", "graph-warm": "latency", "host": "launch_time", "peak_memory": "peak_memory"}
    assert {name: result.metric for name, result in series.items()} == metrics
    assert series["graph-warm"].value < series["graph-cold"].value < 500 <= series["host"].value
    assert (series["graph-cold"].bytes_moved, series["host"].bytes_moved) == (2**21, None)


def test_peak_memory_counts_temporaries_but_not_inputs(run):
    assert run.by_series("doubling", "torch")["peak_memory"].value == 2**20
    assert run.by_series("doubling", "three launches")["peak_memory"].value == 2**21
    assert run.by_series("unchecked", "in place")["peak_memory"].value < 2**15


@pytest.mark.parametrize("provider", ["triton", "synchronises"])
def test_a_triton_fingerprint_is_the_same_from_a_graph_and_from_the_profiler(run, provider):
    (kernel,) = run.first("doubling", provider).fingerprint.kernels
    assert (kernel.name, kernel.launches, kernel.grid, kernel.block) == ("_scale", 1, [256, 1, 1], [128, 1, 1])
    assert (kernel.spills, len(kernel.code_hash)) == (0, 16)
    assert kernel.registers > 0
    assert kernel == run.first("doubling", "triton").fingerprint.kernels[0]


def test_any_provider_has_a_fingerprint(run):
    add, negate = run.first("doubling", "three launches").fingerprint.kernels
    assert (add.launches, negate.launches, len(add.code_hash)) == (1, 2, 16)
    assert negate.instructions["load_128"] > 0
    assert sum(run.first("doubling", "three launches").kernel_shares) == pytest.approx(1, abs=0.01)
    assert "at::native::" in negate.name


@pytest.mark.parametrize("provider", ["reads a value", "synchronises", "default stream", "escapes"])
def test_what_a_graph_cannot_hold_falls_back(run, provider):
    series = run.by_series("doubling", provider)
    assert series.keys() == {"cupti-cold", "host", "peak_memory"}, run.first("doubling", provider).message
    assert series["cupti-cold"].message.startswith("Not timed in a CUDA graph: ")
    assert series["cupti-cold"].fingerprint.kernels


@pytest.mark.parametrize("provider", ["side stream", "escapes"])
def test_side_streams_are_timed_whole(run, provider):
    assert run.first("doubling", provider).value > 0.7 * run.first("doubling", "main stream").value


@pytest.mark.parametrize("provider", ["in place", "random", "pads"])
def test_results_that_vary_do_not_cause_a_fallback(run, provider):
    result = run.first("unchecked", provider)
    assert (result.timer, result.message) == ("graph-cold", None)


def test_wrong_and_absent_work_get_no_timing(run):
    assert [result.status for result in run.all("doubling", "wrong")] == ["incorrect"]
    assert ["no work on the GPU" in result.message for result in run.all("unchecked", "idle")] == [True]


def test_a_fault_a_hang_and_lack_of_memory_fail_only_their_cells():
    run = Run(cells_of("gpu_suite.py", "dangerous"), device="cuda", cell_timeout=8)
    first = {one.cell.provider: run.first("dangerous", one.cell.provider) for one in run.cells}
    statuses = {"before": "ok", "illegal access": "error", "hangs": "timeout", "greedy": "error", "after": "ok"}
    assert {provider: result.status for provider, result in first.items()} == statuses
    assert "illegal memory access" in first["illegal access"].message
    assert "out of memory" in first["greedy"].message
    assert not any(result.tainted for result in run.measurement.results)


def test_a_busy_neighbour_taints_cells_until_it_leaves(neighbour, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(session, "_PATIENCE_SECONDS", 0.2)
        stays = Run(cells_of("gpu_suite.py", "plain"), device="cuda").measurement
    assert {result.tainted for result in stays.results if result.timer} == {"another process was on the GPU"}
    assert stays.conditions.before.other_processes == 1

    leaves = Run(cells_of("gpu_suite.py", "plain"), lambda *_: neighbour.kill(), device="cuda")
    assert leaves.reported[0][1][0].tainted
    assert [result.tainted for result in leaves.measurement.results if result.timer] == [None, None]


def test_forked_graphs_and_a_passing_process_do_not_change_the_time_of_later_cells():
    cells = cells_of("gpu_suite.py", "tiny_then_forked")
    values = [result.value for result in Run(cells, device="cuda").all("tiny_then_forked", "tiny") if result.timer]
    assert len(values) == 20
    assert max(values) / min(values) < 1.1
