"""A function with its inputs, and what one trial call shows about the two."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from kernelgauge.suite import Function
from kernelgauge_runners.timers.copies import Arguments, Copies, Inputs, is_plain
from kernelgauge_runners.timers.nested import tensors

_MOST_CALLS = 32
_TRAFFIC_TO_COVER = 200e6
_MEMORY_FOR_COPIES = 4 * 2**30


@dataclass(frozen=True)
class Outcome:
    """What a call returned, and its arguments as it left them."""

    returned: Any
    arguments: Arguments
    written: frozenset[int]


@dataclass(frozen=True)
class Workload:
    function: Function
    inputs: Inputs
    written: frozenset[int]
    output_bytes: int
    temporary_bytes: int = 0

    @property
    def calls(self) -> int:
        """How many calls make one sample. It follows from sizes and never from times, so every run agrees on it."""
        footprint = max(self.inputs.nbytes + self.output_bytes, 1)
        # A lookup in a large table moves few bytes, and needs as many calls as any other short kernel.
        traffic = min(self.inputs.case.bytes_moved or footprint, footprint)
        wanted = min(max(int(_TRAFFIC_TO_COVER / traffic), 2), _MOST_CALLS)
        return max(min(wanted, _MEMORY_FOR_COPIES // footprint), 1)


@dataclass(frozen=True)
class Trial:
    workload: Workload
    outcome: Outcome
    peak_bytes: int | None


def call_once(function: Function, inputs: Inputs) -> Outcome:
    copies = Copies(inputs)
    returned = copies.sets[0].pass_to(function)
    return Outcome(returned, copies.sets[0], copies.written())


def try_out(function: Function, inputs: Inputs, device: str) -> Trial:
    """Call a function that has already compiled, tuned itself and made its workspaces."""
    copies = Copies(inputs)
    counts_memory = device == "cuda" and torch.cuda.get_allocator_backend() == "native"
    if counts_memory:
        torch.cuda.reset_peak_memory_stats()
        before = _requested_bytes("current")
    returned = copies.sets[0].pass_to(function)
    peak = _requested_bytes("peak") - before if counts_memory else None
    synchronize(device)
    outcome = Outcome(returned, copies.sets[0], copies.written())
    output_bytes = sum(tensor.nbytes for tensor in new_tensors(returned, copies))
    temporary_bytes = max((peak or 0) - output_bytes, 0)
    return Trial(Workload(function, inputs, outcome.written, output_bytes, temporary_bytes), outcome, peak)


def new_tensors(returned: Any, copies: Copies) -> list[torch.Tensor]:
    """The returned tensors that are not views of an argument."""
    return [tensor for tensor in tensors(returned) if is_plain(tensor) and not copies.holds(tensor)]


def synchronize(device: str) -> None:
    if device == "cuda":
        torch.cuda.synchronize()


def _requested_bytes(which: str) -> int:
    # Not the allocated bytes, which depend on the blocks that earlier cells left in the cache.
    return int(torch.cuda.memory_stats_as_nested_dict()["requested_bytes"]["all"][which])
