"""The order in which pages show GPU models."""

from __future__ import annotations

from collections.abc import Sequence

from kernelgauge_service.catalog.reporting import GpuInfo

_RARE_SHARE = 0.1  # of the busiest model's runs


def regulars_first(gpus: Sequence[GpuInfo]) -> list[GpuInfo]:
    """A model that somebody tried once goes last. The others keep their order, so that rows stay put."""
    most = max((gpu.run_count for gpu in gpus), default=0)
    return sorted(gpus, key=lambda gpu: gpu.run_count < _RARE_SHARE * most)
