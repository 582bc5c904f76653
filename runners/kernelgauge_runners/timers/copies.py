"""Copies of a case's arguments that keep their strides, and keep views of one storage together."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from typing import Any, NamedTuple

import torch

from kernelgauge.suite import Case, Function
from kernelgauge_runners.timers.nested import map_tensors, tensors

_ALIGNMENT = 512  # that of torch's CUDA allocator


class Arguments(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def pass_to(self, function: Function) -> Any:
        return function(*self.args, **self.kwargs)


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether a storage, a shape and strides say all there is to say about it."""
    special = tensor.is_quantized or tensor.is_nested or tensor.is_meta or tensor.is_conj() or tensor.is_neg()
    return type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided and not special


def storage_key(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _is_copied(tensor: torch.Tensor) -> bool:
    # A copy would cut a tensor from the autograd graph that a backward benchmark is there to run.
    return is_plain(tensor) and tensor.grad_fn is None and tensor.numel() > 0


class Inputs:
    """A case's own arguments. Nothing is ever called with them, so they stay as the case made them."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.arguments = Arguments(tuple(case.args), dict(case.kwargs))
        self.copied = list(filter(_is_copied, tensors(self.arguments)))
        self.storages = {
            storage_key(tensor): torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())
            for tensor in self.copied
        }
        self.nbytes = sum(content.numel() for content in self.storages.values())


class Copies:
    """`count` sets of arguments. The storages in `shared` are copied only once, for all sets."""

    def __init__(self, inputs: Inputs, count: int = 1, *, shared: Collection[int] = ()) -> None:
        self._slabs = {key: _Slab(content, 1 if key in shared else count) for key, content in inputs.storages.items()}
        views = {id(tensor): self._slabs[storage_key(tensor)].views(tensor, count) for tensor in inputs.copied}

        def pick(index: int, tensor: torch.Tensor) -> torch.Tensor:
            return views[id(tensor)][index] if id(tensor) in views else tensor

        self.sets: list[Arguments] = [map_tensors(partial(pick, index), inputs.arguments) for index in range(count)]

    def written(self) -> frozenset[int]:
        """The keys of the storages whose first copy no longer has the case's bytes."""
        return frozenset(key for key, slab in self._slabs.items() if not slab.is_pristine())

    def restore(self, keys: Collection[int]) -> None:
        for key in keys:
            self._slabs[key].restore()

    def holds(self, tensor: torch.Tensor) -> bool:
        return any(slab.holds(tensor.data_ptr()) for slab in self._slabs.values())


class _Slab:
    """All copies of one storage in one allocation, so that a single kernel fills them."""

    def __init__(self, content: torch.Tensor, count: int) -> None:
        size = content.numel()
        step = -(-size // _ALIGNMENT) * _ALIGNMENT
        pinned = content.is_cpu and content.is_pinned()
        memory = torch.empty((count, step), dtype=torch.uint8, device=content.device, pin_memory=pinned)
        # Wide elements copy and compare several times faster than bytes.
        word = torch.int64 if size % 8 == 0 else torch.uint8
        self._content = content.view(word)
        self._rows = memory.view(word)[:, : self._content.numel()]
        self._addresses = range(memory.data_ptr(), memory.data_ptr() + count * step)
        whole = memory.untyped_storage()
        self._storages = [whole[start : start + size] for start in range(0, count * step, step)]
        self.restore()

    def restore(self) -> None:
        self._rows.copy_(self._content)

    def is_pristine(self) -> bool:
        return torch.equal(self._rows[0], self._content)

    def holds(self, address: int) -> bool:
        return address in self._addresses

    def views(self, like: torch.Tensor, count: int) -> list[torch.Tensor]:
        layout = (like.storage_offset(), tuple(like.shape), like.stride())
        views = [like.new_empty(0).set_(storage, *layout) for storage in self._storages]
        if like.requires_grad:
            views = [view.requires_grad_() for view in views]
        return views * (count // len(views))
