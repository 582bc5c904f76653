from types import SimpleNamespace

import pytest
import torch

import kernelgauge as kg
from kernelgauge_runners.measuring.messages import Measure
from kernelgauge_runners.measuring.worker.case import measure_case
from kernelgauge_runners.measuring.worker.fresh_state import restoring_settings


def test_the_default_device_is_restored_case_after_case_as_torch_2_6_needs(monkeypatch):
    monkeypatch.setattr(torch, "get_default_device", lambda: torch._GLOBAL_DEVICE_CONTEXT.device_context.device)
    for _ in range(2):
        with restoring_settings():
            torch.set_default_device("meta")
        assert torch.ones(1).device.type == "cpu"


def test_the_backends_flags_are_restored():
    cuda = torch.backends.cuda
    with restoring_settings():
        torch.backends.cudnn.benchmark = True
        cuda.matmul.allow_bf16_reduced_precision_reduction = False
        cuda.enable_flash_sdp(False)
    assert not torch.backends.cudnn.benchmark
    assert cuda.matmul.allow_bf16_reduced_precision_reduction
    assert cuda.flash_sdp_enabled()


@pytest.mark.parametrize("place", ["case", "build"])
def test_each_provider_is_checked_and_timed_with_its_own_settings(place):
    seen = {"tuned": [], "default": []}

    def choose(provider, here):
        if (provider, here) == ("tuned", place):
            torch.backends.cudnn.benchmark = True

    def build(provider):
        choose(provider, "build")
        return lambda: seen[provider].append(torch.backends.cudnn.benchmark)

    def of_its_own(provider):
        choose(provider, "case")
        return kg.Case()

    def shared():
        return kg.Case()

    declare = kg.benchmark(providers=dict.fromkeys(seen, kg.Provider(build=build)))
    benchmark = declare(of_its_own if place == "case" else shared)
    cells = tuple(SimpleNamespace(benchmark=benchmark, cell=cell) for cell in benchmark.cells())
    measure_case(Measure(cells, "cpu", ("cpu-wall",)), lambda _: None)
    assert {name: set(flags) for name, flags in seen.items()} == {"tuned": {True}, "default": {False}}
    assert min(map(len, seen.values())) > 6
    assert not torch.backends.cudnn.benchmark
