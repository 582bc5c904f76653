"""Checks a provider's outcome against the reference's, and a graph's replay against a plain call."""

from __future__ import annotations

import math
import numbers
import re
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from kernelgauge.suite import Case
from kernelgauge_runners.timers.capture import NotCapturableError
from kernelgauge_runners.timers.copies import Copies, Inputs, as_base_tensor, has_storage, is_plain
from kernelgauge_runners.timers.graph import GraphSampler, poison, poison_for
from kernelgauge_runners.timers.nested import leaves, tensors, walk
from kernelgauge_runners.timers.workload import Outcome, Trial, new_tensors

_RTOL = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 2e-2}
_PRIVATE = re.compile(r"\._[^.]*$")  # in a path, its last attribute
_PACKED = re.compile(r"torch\.(float4|u?int[1-7]$)")  # dtypes that torch cannot compute with
_CHUNK = 2**26  # elements compared at once, which bounds the memory that a check needs


def find_difference(actual: Outcome, expected: Outcome, inputs: Inputs) -> str | None:
    """Return a sentence on the first thing that disagrees, or None if nothing does."""
    got, wanted = dict(leaves(actual.returned)), dict(leaves(expected.returned))
    if got.keys() != wanted.keys() or any((got[path] is None) != (wanted[path] is None) for path in got):
        return f"It returns {_outline(got)}, but the reference returns {_outline(wanted)}."
    pairs = [pair for path in got for pair in _pairs(f"The result{path}", got[path], wanted[path])]
    for path, right in expected.tensors.items():
        if _must_agree(path, actual, expected, inputs):
            pairs.append((f"After the call, {path}", actual.tensors.get(path), right))
    compared = set()
    for name, left, right in pairs:
        if (id(left), id(right)) not in compared and (problem := _compare(left, right, inputs.case)):
            return f"{name} {problem}."
        compared.add((id(left), id(right)))
    # An optimizer's step may be smaller than the tolerance.
    for path in sorted((expected.changed - actual.changed) & actual.tensors.keys()):
        if _must_agree(path, actual, expected, inputs) and _differ_widely(actual.tensors[path], expected.tensors[path]):
            return f"It leaves {path} as it was, but the reference writes to it."
    return _find_gradient_difference(actual, expected, inputs)


def _pairs(name: str, actual: Any, expected: Any) -> list[tuple[str, Any, Any]]:
    """Pair up two returned values, and the tensors within them."""
    alike, is_tensor = type(actual) is type(expected), isinstance(expected, torch.Tensor)
    if is_tensor and (type(expected) is torch.Tensor or not alike):
        return [(name, actual, expected)]
    left = dict(walk(actual, name))
    inner = {path: one for path, one in walk(expected, name) if isinstance(one, torch.Tensor) and has_storage(one)}
    public = [path for path in inner if not _PRIVATE.search(path) and not path.endswith(".grad")]
    # A tensor that wraps others, as a quantized one does, has all its values in them.
    wraps = is_tensor and not has_storage(expected)
    paths = [path for path in (public if public and not wraps else inner) if path in left or (alike and not wraps)]
    found = [(path, left.get(path), inner[path]) for path in paths]
    return found if found and alike else [(name, actual, expected), *found]


def _must_agree(path: str, actual: Outcome, expected: Outcome, inputs: Inputs) -> bool:
    original = inputs.copied.get(path)
    if _PRIVATE.search(path) and (original is None or path not in expected.changed):
        return False  # a private attribute may be one side's workspace or cache
    if original is not None and original.requires_grad and inputs.case.passes != "forward":
        return False  # a backward kernel may use its input's memory for the gradient
    return path in actual.changed or path in expected.changed or path not in actual.tensors


def _differ_widely(actual: torch.Tensor, expected: torch.Tensor) -> bool:
    """Whether more elements differ than a rounding here and there explains."""
    inexact = actual.dtype in _RTOL and has_storage(actual) and has_storage(expected)
    return inexact and int((~_same(as_base_tensor(actual), as_base_tensor(expected))).sum()) >= 32


def _find_gradient_difference(actual: Outcome, expected: Outcome, inputs: Inputs) -> str | None:
    returned = tensors(actual.returned)
    for path, right in expected.gradients.items():
        left, case = actual.gradients.get(path), _for_gradient(path, actual, expected, inputs)
        if left is None and case.passes == "forward" and any(not _compare(one, right, case) for one in returned):
            continue  # it returns its gradients, as torch.autograd.grad does
        if problem := _compare(left, right, case):
            return f"After the call, {path}.grad {problem}."
    return None


def _for_gradient(path: str, actual: Outcome, expected: Outcome, inputs: Inputs) -> Case:
    """Widen the tolerances for a gradient. It is a sum over the batch, with large rounding errors even near zero."""
    case, right = inputs.case, expected.gradients[path]
    rtol = _rtol(actual.gradients.get(path, right), right, case)
    if case.rtol is None:  # under autocast, a float32 weight's gradient is only as exact as the activations
        rtol = max(rtol, *(_RTOL.get(one.dtype, 0) for one in (*tensors(actual.returned), *inputs.copied.values())), 0)
    # A bias before a normalisation has a gradient of zero, but the rounding errors of its weight's.
    weight = expected.gradients.get(re.sub(r"\.bias$", ".weight", path), right)
    size = max(_mean_magnitude(one, 2) for one in {right, weight})
    return replace(case, rtol=rtol, atol=max(case.atol or 0, 2 * rtol * size))  # it has the errors of both passes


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
    if isinstance(value, torch.Tensor) and value.is_quantized:
        return value.dequantize()
    if isinstance(value, torch.Tensor) and value.layout == torch.jagged:
        return value.detach().values()
    if isinstance(value, torch.Tensor) and _PACKED.match(str(value.dtype)):
        return as_base_tensor(value).view(torch.uint8)
    if isinstance(value, torch.Tensor):
        return as_base_tensor(value).detach() if value.layout == torch.strided else value.detach().to_dense()
    if isinstance(value, np.ndarray | np.bool_ | numbers.Number):
        return torch.from_numpy(np.array(value))
    return None


def _compare_tensors(actual: torch.Tensor, expected: torch.Tensor, case: Case) -> str | None:
    if actual.shape != expected.shape:
        return f"has the shape {list(actual.shape)}, but the reference's has {list(expected.shape)}"
    if _is_identical(actual, expected):
        return None
    rtol = _rtol(actual, expected, case)
    flat, flat_expected = actual.reshape(-1), expected.reshape(-1)
    wrong, example = 0, ""
    for start in range(0, flat.numel(), _CHUNK):
        left, right = _comparable(flat[start : start + _CHUNK], flat_expected[start : start + _CHUNK], rtol, case.atol)
        atol = rtol * min(_mean_magnitude(right), 1) if case.atol is None else case.atol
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


def _rtol(actual: torch.Tensor, expected: torch.Tensor, case: Case) -> float:
    return max(_default_rtol(actual.dtype), _default_rtol(expected.dtype)) if case.rtol is None else case.rtol


def _default_rtol(dtype: torch.dtype) -> float:
    if dtype.is_complex:
        dtype = dtype.to_real()
    return (_RTOL.get(dtype) or torch.finfo(dtype).eps) if dtype.is_floating_point else 0.0


def _mean_magnitude(tensor: torch.Tensor, power: int = 1) -> float:
    """Return the scale of the default `atol`. A fixed one would pass zeros in place of a softmax's small values.

    Zeros do not count, as most of a cache may be unwritten.
    """
    values = _as_tensor(tensor)
    assert values is not None
    powers = values.abs().float().nan_to_num(0, 0, 0)
    if power > 1:
        powers.pow_(power)
    mean = float(powers.sum() / powers.count_nonzero())
    return float(mean ** (1 / power)) if math.isfinite(mean) else 0.0


def check_replay(sampler: GraphSampler, trial: Trial) -> None:
    """Raise NotCapturableError unless a replay into poisoned outputs gives what a plain call gave.

    A graph that lacks some of the call's work would look fast.
    """
    replayed = sampler.replay_with_poisoned_outputs()
    if find_difference(replayed, trial.outcome, trial.workload.inputs) is None:
        return
    if not (_poisoned(replayed) <= _poisoned(trial.outcome) and _disagrees_with_itself(trial)):
        raise NotCapturableError("a replay does not give the result that a plain call gives")


def _disagrees_with_itself(trial: Trial) -> bool:
    """Whether two plain calls differ, as when they draw random numbers or leave padding unwritten."""
    workload = trial.workload
    copies = Copies(workload.inputs)

    def call_again() -> Outcome:
        (call,) = workload.calls_on(copies)
        copies.restore(workload.written)
        call.prepare()
        return call.outcome(call.run(), copies, workload.written)

    poison(new_tensors(call_again().returned, copies))  # the next call is given this memory again
    return find_difference(call_again(), trial.outcome, workload.inputs) is not None


def _poisoned(outcome: Outcome) -> set[int]:
    """Return the positions of the returned tensors and gradients that hold nothing but poison."""
    returned = [tensor for tensor in tensors([outcome.returned, outcome.gradients]) if is_plain(tensor)]
    return {
        index
        for index, tensor in enumerate(returned)
        if ((tensor != tensor) | (tensor == poison_for(tensor))).all()  # NaN alone differs from itself
    }
