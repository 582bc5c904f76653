"""Names a GPU. It imports none of kernelgauge's dependencies, which a captured script's interpreter may lack."""

from __future__ import annotations


def gpu_name(index: int) -> str:
    """Return the name, on ROCm with the architecture, since many different cards are "AMD Radeon Graphics"."""
    import torch

    properties = torch.cuda.get_device_properties(index)
    if not torch.version.hip:
        return str(properties.name)
    return f"{properties.name} ({properties.gcnArchName.partition(':')[0]})".strip()  # as in gfx942:sramecc+:xnack-
