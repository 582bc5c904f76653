"""Compares a provider's outcome with the reference's."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from kernelgauge.suite import Case
from kernelgauge_runners.timers.copies import Arguments, Inputs, is_plain, storage_key
from kernelgauge_runners.timers.nested import leaves
from kernelgauge_runners.timers.workload import Outcome

_RTOL = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 2e-2}
_CHUNK = 2**26  # elements compared at once, which bounds the memory that a check needs


def find_difference(actual: Outcome, expected: Outcome, inputs: Inputs) -> str | None:
    """One sentence on the first thing that disagrees, if anything does."""
    got, wanted = dict(leaves(actual.returned)), dict(leaves(expected.returned))
    if got.keys() != wanted.keys() or any((got[path] is None) != (wanted[path] is None) for path in got):
        return f"It returns {_outline(got)}, but the reference returns {_outline(wanted)}."
    pairs = [(f"The result{path}", got[path], wanted[path]) for path in got]
    written = actual.written | expected.written
    sides = (_named(inputs.arguments), _named(actual.arguments), _named(expected.arguments))
    for (path, original), (_, left), (_, right) in zip(*sides, strict=False):
        if isinstance(original, torch.Tensor) and is_plain(original) and storage_key(original) in written:
            pairs.append((f"After the call, {path}", left, right))
    compared = set()
    for name, left, right in pairs:
        if (id(left), id(right)) not in compared and (problem := _compare(left, right, inputs.case)):
            return f"{name} {problem}."
        compared.add((id(left), id(right)))
    return None


def find_gradient_difference(actual: Outcome, expected: Outcome, inputs: Inputs) -> str | None:
    """A backward pass leaves its result in `.grad`. Only for single calls, since gradients add up."""
    for (path, left), (_, right) in zip(_named(actual.arguments), _named(expected.arguments), strict=False):
        if not (isinstance(right, torch.Tensor) and right.is_leaf and right.grad is not None):
            continue
        gradient = getattr(left, "grad", None)
        if gradient is None and expected.returned is not None:
            continue  # it may return its gradients, as torch.autograd.grad does
        if problem := _compare(gradient, right.grad, inputs.case):
            return f"After the call, {path}.grad {problem}."
    return None


def _named(arguments: Arguments) -> Iterator[tuple[str, Any]]:
    yield from leaves(arguments.args, "args")
    yield from leaves(arguments.kwargs, "kwargs")


def _outline(values: dict[str, Any]) -> str:
    parts = [f"{path} {'None' if value is None else type(value).__name__}".strip() for path, value in values.items()]
    return ", ".join(parts[:8]) or "nothing"


def _compare(actual: Any, expected: Any, case: Case) -> str | None:
    left, right = _as_tensor(actual), _as_tensor(expected)
    if left is not None and right is not None:
        return _compare_tensors(left, right.to(left.device), case)
    if left is not None or right is not None:
        return f"is a {type(actual).__name__}, but the reference's is a {type(expected).__name__}"
    if isinstance(expected, str | bytes) and actual != expected:
        return f"is {actual!r}, but the reference's is {expected!r}"
    return None  # other objects, such as handles, have no values to compare


def _as_tensor(value: Any) -> torch.Tensor | None:
    if isinstance(value, torch.Tensor):
        return value.detach() if value.layout == torch.strided else value.detach().to_dense()
    if isinstance(value, np.ndarray | np.bool_ | numbers.Number):
        return torch.from_numpy(np.array(value))
    return None


def _compare_tensors(actual: torch.Tensor, expected: torch.Tensor, case: Case) -> str | None:
    if actual.shape != expected.shape:
        return f"has the shape {list(actual.shape)}, but the reference's has {list(expected.shape)}"
    if _is_identical(actual, expected):
        return None
    rtol = max(_default_rtol(actual.dtype), _default_rtol(expected.dtype)) if case.rtol is None else case.rtol
    flat, flat_expected = actual.reshape(-1), expected.reshape(-1)
    wrong, example = 0, ""
    for start in range(0, flat.numel(), _CHUNK):
        left, right = _comparable(flat[start : start + _CHUNK], flat_expected[start : start + _CHUNK], rtol, case.atol)
        atol = rtol * _typical_size(right) if case.atol is None else case.atol
        close = torch.isclose(left, right, rtol, atol, equal_nan=True) if rtol or atol else _same(left, right)
        if close.all():
            continue
        wrong += int((~close).sum())
        first = int(close.byte().argmin())
        index = [int(part) for part in np.unravel_index(start + first, actual.shape)]
        values = f"it is {left[first].item():.7g}, not {right[first].item():.7g}"
        example = example or f"at {index} {values} (rtol {rtol:.2g}, atol {atol:.2g})"
    return f"differs from the reference in {wrong:,} of {flat.numel():,} elements: {example}" if wrong else None


def _is_identical(actual: torch.Tensor, expected: torch.Tensor) -> bool:
    if actual.dtype != expected.dtype:
        return False
    if actual.element_size() == 1:  # torch cannot compare 8-bit floats
        return torch.equal(actual.view(torch.uint8), expected.view(torch.uint8))
    return torch.equal(actual, expected)


def _comparable(
    actual: torch.Tensor, expected: torch.Tensor, rtol: float, atol: float | None
) -> tuple[torch.Tensor, torch.Tensor]:
    if actual.is_complex() or expected.is_complex():
        return actual.to(torch.complex128), expected.to(torch.complex128)
    if actual.is_floating_point():
        # The best that a provider can do is the reference rounded to its dtype, overflow included.
        common = torch.float64 if actual.dtype == torch.float64 else torch.float32
        return actual.to(common), expected.to(actual.dtype).to(common)
    common = torch.float64 if expected.is_floating_point() or rtol or atol else torch.int64
    return actual.to(common), expected.to(common)


def _same(actual: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    return (actual == expected) | (actual.isnan() & expected.isnan())


def _default_rtol(dtype: torch.dtype) -> float:
    if dtype.is_complex:
        dtype = dtype.to_real()
    return (_RTOL.get(dtype) or torch.finfo(dtype).eps) if dtype.is_floating_point else 0.0


def _typical_size(values: torch.Tensor) -> float:
    """The scale of the default `atol`. A fixed one would pass zeros in place of a softmax's small values."""
    return min(float(values.abs().float().nan_to_num(0, 0, 0).mean()), 1.0)
