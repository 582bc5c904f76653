"""What a GPU is called. This file needs none of kernelgauge's dependencies, as a captured script may lack them."""

from __future__ import annotations


def gpu_name(index: int) -> str:
    """On ROCm it includes the architecture, since many different cards are all "AMD Radeon Graphics"."""
    import torch

    properties = torch.cuda.get_device_properties(index)
    if not torch.version.hip:
        return str(properties.name)
    return f"{properties.name} ({properties.gcnArchName.partition(':')[0]})".strip()  # as in gfx942:sramecc+:xnack-
