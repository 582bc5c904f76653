from dataclasses import replace

import pytest
import torch

from kernelgauge.suite import Case
from kernelgauge_kernels.providers import our_kernel
from kernelgauge_runners.timers import cuda_driver
from kernelgauge_runners.timers.capture import timing_stream
from kernelgauge_runners.timers.copies import Inputs
from kernelgauge_runners.timers.graph import GraphSampler
from kernelgauge_runners.timers.workload import run_trial

pytestmark = pytest.mark.gpu

MIB = 2**20


@pytest.fixture(autouse=True)
def on_timing_stream():
    with torch.cuda.stream(timing_stream()):
        yield


def capture(function, call_us=0):
    inputs = Inputs(Case(args=(torch.ones(8, device="cuda"),), bytes_moved=32))
    return GraphSampler(replace(run_trial(function, inputs, "cuda").workload, call_us=call_us), cold=True)


def filled(size):
    return torch.ones(size, dtype=torch.uint8, device="cuda")


def reuse_of_addresses():
    """For each temporary, the first one that had its address."""
    addresses = []

    def with_temporaries(x):
        for size in (12 * MIB, 30 * MIB, 20 * MIB):
            if torch.cuda.is_current_stream_capturing():
                addresses.append(filled(size).data_ptr())
            else:
                filled(size)

    capture(with_temporaries)
    return [addresses.index(address) for address in addresses]


def test_temporaries_reuse_addresses_alike_whatever_ran_before():
    before = reuse_of_addresses()
    capture(lambda x: filled(20 * MIB))
    assert reuse_of_addresses() == before


def test_only_calls_that_are_long_on_the_gpu_shorten_the_graph():
    assert capture(torch.neg, call_us=10**6).calls == 32
    assert capture(lambda x: torch.cuda._sleep(10**7), call_us=10**6).calls == 1


def test_the_pools_of_earlier_graphs_do_not_fill_the_card():
    total = torch.cuda.mem_get_info()[1]
    for _ in range(12):
        capture(lambda x: filled(total // 8)[0].clone())
    assert torch.cuda.memory_reserved() < total * 0.8
    torch.cuda.empty_cache()


def test_a_driver_that_cannot_name_functions_gives_the_same_launches(monkeypatch):
    def several(x):
        return our_kernel("relu2", "relu2")(x.clone().sin()).sum()

    named = capture(several).launches
    monkeypatch.setattr(cuda_driver, "_can_name_functions", lambda: False)
    assert len(named) == 4
    assert capture(several).launches == named
