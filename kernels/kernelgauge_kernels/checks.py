"""Argument checks. A kernel sees only addresses, so whatever passes here must be safe to read and write."""

from __future__ import annotations

from collections.abc import Sequence

import torch

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (*HALVES, torch.float32)
INDICES = (torch.int32, torch.int64)


def check_tensor(
    name: str,
    tensor: torch.Tensor,
    dtypes: Sequence[torch.dtype],
    shape: Sequence[int | None] | None = None,
    device: torch.device | None = None,
    *,
    strided_rows: bool = False,
) -> None:
    """`None` in `shape` is any length. With `strided_rows` there may be gaps along the first axis."""
    if not isinstance(tensor, torch.Tensor):
        raise ValueError(f"{name} must be a tensor, not {type(tensor).__name__}.")
    if tensor.dtype not in dtypes:
        raise ValueError(f"{name} must be {' or '.join(map(str, dtypes))}, not {tensor.dtype}.")
    if shape is not None and not _fits(tensor.shape, shape):
        wanted = ", ".join("any" if length is None else str(length) for length in shape)
        raise ValueError(f"{name} must have shape [{wanted}], not {list(tensor.shape)}.")
    if device is not None and tensor.device != device:
        raise ValueError(f"{name} must be on {device} like the other tensors, not on {tensor.device}.")
    if tensor.is_contiguous():
        return
    if not strided_rows:
        raise ValueError(f"{name} must be contiguous, but has strides {list(tensor.stride())}.")
    if not tensor[0].is_contiguous() or tensor.stride(0) < tensor[0].numel():
        raise ValueError(f"{name} must have contiguous, separate rows, but has strides {list(tensor.stride())}.")


def check_whole(name: str, number: int, least: int, most: int = 2**31 - 1) -> None:
    if type(number) is not int or not least <= number <= most:
        raise ValueError(f"{name} must be an int from {least} to {most}, not {number!r}.")


def half_width(name: str, tensor: torch.Tensor) -> int:
    """Half the length of the last axis."""
    if tensor.dim() == 0 or tensor.shape[-1] == 0 or tensor.shape[-1] % 2:
        raise ValueError(f"The last axis of {name} must have an even length, 2 or more, in shape {list(tensor.shape)}.")
    return tensor.shape[-1] // 2


def output(out: torch.Tensor | None, like: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """The caller's `out`, checked, or a new tensor."""
    if out is None:
        return like.new_empty(shape)
    check_tensor("out", out, [like.dtype], shape, like.device)
    return out


def _fits(actual: Sequence[int], wanted: Sequence[int | None]) -> bool:
    return len(actual) == len(wanted) and all(want in (None, have) for have, want in zip(actual, wanted, strict=True))
