"""Keeps the gap between a graph's kernels from changing in the middle of a run."""

from __future__ import annotations

from functools import cache

import torch

_LAUNCHES = 500


@cache
def settle_launch_gap(device_index: int) -> None:
    """Once a second stream has launched a few hundred kernels, the driver widens the gap by 0.35 µs, for good.

    That would read as a 25% regression of a small kernel, caused by whichever cells ran before it. So it is brought
    about before the first one.
    """
    for stream in (torch.cuda.current_stream(), torch.cuda.default_stream(device_index)):
        with torch.cuda.stream(stream):
            scratch = torch.zeros(8, device=f"cuda:{device_index}")
            for _ in range(_LAUNCHES):
                scratch.neg_()
        torch.cuda.synchronize()
