import torch

from kernelgauge_runners.measuring.worker.fresh_state import restoring_settings


def test_the_default_device_is_restored_case_after_case_as_torch_2_6_needs(monkeypatch):
    monkeypatch.setattr(torch, "get_default_device", lambda: torch._GLOBAL_DEVICE_CONTEXT.device_context.device)
    for _ in range(2):
        with restoring_settings():
            torch.set_default_device("meta")
        assert torch.ones(1).device.type == "cpu"


def test_cudnns_flags_are_restored():
    with restoring_settings():
        torch.backends.cudnn.benchmark = True
    assert not torch.backends.cudnn.benchmark
