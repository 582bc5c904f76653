import ctypes
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from kernelgauge_runners.evidence import launches
from kernelgauge_runners.timers import cupti_library

torch = pytest.importorskip("torch")

REFUSED = 39


@pytest.fixture
def cupti(monkeypatch):
    """Torch's and Triton's copies of CUPTI, with a stand-in for the card."""
    copies = mock.Mock(**{f"{owner}.cuptiSubscribe.return_value": 0 for owner in ("torch", "triton")})
    for module in (launches, cupti_library):
        monkeypatch.setattr(module, "torchs_cupti", lambda: copies.torch)
    monkeypatch.setattr(launches, "preferred_cupti", lambda: copies.triton)
    monkeypatch.setattr(launches, "_kinds", lambda _: {})
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", int, raising=False)
    monkeypatch.setattr(torch, "cuda", SimpleNamespace(synchronize=int, current_device=int, _sleep=int))
    return copies


def called(copies):
    return [name.replace(".cupti", " ") for name, _, _ in copies.method_calls]


def test_cupti_is_detached_after_a_call_even_if_it_raises(cupti):
    assert launches.trace_launches(int) == []
    with pytest.raises(ZeroDivisionError):
        launches.trace_launches(lambda: 1 / 0)
    assert called(cupti) == ["triton Subscribe", "triton Unsubscribe", "triton Finalize"] * 2


def test_an_idle_profiler_of_torch_makes_way(cupti):
    cupti.triton.cuptiSubscribe.return_value = REFUSED
    cupti.torch.cuptiSubscribe.side_effect = [REFUSED, 0]
    assert launches.trace_launches(int) == []
    assert called(cupti)[2:] == ["torch Finalize", "torch Subscribe", "torch Unsubscribe", "torch Finalize"]


def test_tritons_profiler_is_left_alone_where_it_may_be_the_subscriber(cupti, monkeypatch):
    monkeypatch.setitem(sys.modules, "triton.profiler", mock.Mock())
    cupti.triton.cuptiSubscribe.return_value = cupti.torch.cuptiSubscribe.return_value = REFUSED
    assert launches.trace_launches(pytest.fail) is None
    assert called(cupti) == ["triton Subscribe", "torch Subscribe", "torch Subscribe"]


@pytest.mark.parametrize(("cuda", "is_profiling"), [("12.4", False), (None, False), ("13.0", True)])
def test_cupti_is_not_attached_where_it_would_have_to_stay(cupti, monkeypatch, cuda, is_profiling):
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch._C._autograd, "_profiler_enabled", lambda: is_profiling)
    assert launches.trace_launches(pytest.fail) is None
    assert called(cupti) == []


@pytest.mark.parametrize(("cuda", "is_tritons"), [("12.8", False), ("13.0", True)])
def test_version_12_is_preferred(cupti, monkeypatch, cuda, is_tritons):
    pytest.importorskip("triton")
    monkeypatch.setattr(torch.version, "cuda", cuda)
    assert isinstance(cupti_library.preferred_cupti.__wrapped__(), ctypes.CDLL) == is_tritons


@pytest.mark.parametrize(
    ("in_graph", "captured", "kind"), [(True, 1, "graph"), (True, 0, "cupti"), (False, 1, "cupti")]
)
def test_a_graph_is_tried_first_where_it_can_hold_the_call(monkeypatch, in_graph, captured, kind):
    monkeypatch.setattr(launches, "capture_launches", lambda _: ["graph"] * captured)
    monkeypatch.setattr(launches, "trace_launches", lambda _: ["cupti"])
    assert launches.launches_of(int, int, [], in_graph=in_graph) == [kind]
