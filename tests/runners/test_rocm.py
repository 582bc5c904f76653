"""Torch's answers are scripted here, as a ROCm build gives them."""

from types import SimpleNamespace

import pytest
import torch

from kernelgauge_runners.agent.cards import _describe_cards
from kernelgauge_runners.timers.gpu import flush_bytes

MIB = 2**20


@pytest.fixture(autouse=True)
def two_cards(monkeypatch):
    cards = [
        SimpleNamespace(
            name="AMD Radeon Graphics", gcnArchName=arch, uuid=arch[:6], total_memory=1, L2_cache_size=4 * MIB
        )
        for arch in ("gfx942:sramecc+:xnack-", "gfx950")
    ]
    monkeypatch.setattr(torch.version, "hip", "6.4")
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", cards.__len__)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", cards.__getitem__)


def test_cards_of_one_name_and_two_architectures_are_two_models():
    models = [card.gpu for card in _describe_cards(None)]
    assert models == ["AMD Radeon Graphics (gfx942)", "AMD Radeon Graphics (gfx950)"]


@pytest.mark.parametrize(
    ("hip", "cuda", "numbers"), [("4, 6", "", "46"), ("4,6", "2,3", "46"), ("", "2,3", "23"), ("", "", "01")]
)
def test_a_job_is_kept_to_one_of_the_visible_cards(monkeypatch, hip, cuda, numbers):
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", hip)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", cuda)
    expected = [{"CUDA_VISIBLE_DEVICES": number, "HIP_VISIBLE_DEVICES": number} for number in numbers]
    assert [card.variables for card in _describe_cards(None)] == expected


def test_the_flush_covers_the_cache_behind_the_l2(monkeypatch):
    assert flush_bytes() == 512 * MIB
    monkeypatch.setattr(torch.version, "hip", None)
    assert flush_bytes() == 128 * MIB
