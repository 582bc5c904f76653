import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from kernelgauge_runners.evidence import launches
from kernelgauge_runners.timers import cupti_library

torch = pytest.importorskip("torch")


@pytest.fixture
def cupti(monkeypatch):
    """The calls that attach and detach CUPTI, with a stand-in for the card."""
    library = mock.Mock(**{"cuptiSubscribe.return_value": 0})
    for module in (launches, cupti_library):
        monkeypatch.setattr(module, "load_cupti", lambda: library)
    monkeypatch.setattr(launches, "_kinds", dict)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", int, raising=False)
    monkeypatch.setattr(torch, "cuda", SimpleNamespace(synchronize=int, current_device=int, _sleep=int))
    return library


def called(library):
    return [name.removeprefix("cupti") for name, _, _ in library.method_calls]


def test_cupti_is_detached_after_a_call_even_if_it_raises(cupti):
    assert launches.trace_launches(int) == []
    with pytest.raises(ZeroDivisionError):
        launches.trace_launches(lambda: 1 / 0)
    assert called(cupti) == ["Subscribe", "Unsubscribe", "Finalize"] * 2


def test_an_idle_profiler_makes_way(cupti):
    cupti.cuptiSubscribe.side_effect = [39, 0]
    assert launches.trace_launches(int) == []
    assert called(cupti) == ["Subscribe", "Finalize", "Subscribe", "Unsubscribe", "Finalize"]


@pytest.mark.parametrize(("refusal", "calls"), [(0, ["Subscribe", "Unsubscribe", "Finalize"]), (39, ["Subscribe"] * 2)])
def test_tritons_profiler_is_left_alone_where_it_may_be_the_subscriber(cupti, monkeypatch, refusal, calls):
    monkeypatch.setitem(sys.modules, "triton.profiler", mock.Mock())
    cupti.cuptiSubscribe.return_value = refusal
    assert launches.trace_launches(int) == (None if refusal else [])
    assert called(cupti) == calls


@pytest.mark.parametrize(("cuda", "is_profiling"), [("12.4", False), (None, False), ("13.0", True)])
def test_cupti_is_not_attached_where_it_would_have_to_stay(cupti, monkeypatch, cuda, is_profiling):
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch._C._autograd, "_profiler_enabled", lambda: is_profiling)
    assert launches.trace_launches(pytest.fail) is None
    assert called(cupti) == []
