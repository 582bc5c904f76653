"""The tensors that a function reaches without being passed them: in closures, globals, partials and its own object.

The function cannot be copied, so while a graph is captured each such tensor is pointed at another copy for each call.
"""

from __future__ import annotations

import gc
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

import torch

from kernelgauge_runners.timers.copies import Slab, as_base_tensor, has_storage, nodes_before, storage_key, storages_of
from kernelgauge_runners.timers.nested import SCALARS, is_stdlib_or_triton, is_transparent, parts, referents

_Call = TypeVar("_Call")

_MOST_OBJECTS = 50_000
_FRAMEWORKS = {"torch", "kernelgauge", "kernelgauge_kernels"}  # their globals hold none of a case's tensors
_CACHED_FUNCTION = type(cache(print))


class Closure:
    """The tensors reachable from `roots`: the function, and the arguments that are not copied.

    `leaves` are the tensors in which a backward pass would add up gradients.
    """

    def __init__(self, roots: Mapping[str, Any]) -> None:
        self.tensors = dict(_find_tensors(roots))
        found = (leaf for tensor in self.tensors.values() if tensor.requires_grad for leaf in _leaves_behind(tensor))
        self.leaves = list(found)
        self.movable = [tensor for tensor in self.tensors.values() if tensor.grad_fn is None and has_storage(tensor)]
        self.storages = storages_of(self.movable)
        self.nbytes = sum(content.numel() for content in self.storages.values())

    def drop_gradients_of(self, call: Callable[[], object]) -> None:
        """Clear the gradients that the call writes. One that it leaves alone is an input, as for an optimizer."""
        before = [(leaf, leaf.grad, leaf.grad._version) for leaf in self.leaves if leaf.grad is not None]
        if before:
            call()
        kept = {
            id(leaf) for leaf, gradient, version in before if leaf.grad is gradient and gradient._version == version
        }
        self.leaves = [leaf for leaf in self.leaves if id(leaf) not in kept]
        for leaf in self.leaves:
            leaf.grad = None


class Rotation:
    """Copies of a closure's storages for `count` calls, the smallest first, as far as they fit in `room` bytes.

    `not_rotated` names the tensors that all calls share.
    """

    def __init__(self, closure: Closure, count: int, room: int) -> None:
        slabs = {}
        for key, content in sorted(closure.storages.items(), key=lambda item: item[1].numel()):
            room -= (count - 1) * content.numel()
            if count > 1 and room >= 0 and not content.is_pinned():
                slabs[key] = Slab(content, count - 1)
        moved = [tensor for tensor in closure.movable if storage_key(tensor) in slabs]
        # The last call has the tensor's own memory, since that is where its outcome is looked for.
        self._memory = [
            (tensor, [*slabs[storage_key(tensor)].views(tensor, count - 1), as_base_tensor(tensor).detach()])
            for tensor in moved
        ]
        rotated = set(map(id, moved))
        self.not_rotated = [
            name
            for name, tensor in closure.tensors.items()
            if count > 1 and tensor.is_cuda and id(tensor) not in rotated and _has_values(tensor)
        ]

    def each(self, calls: Sequence[_Call]) -> Iterator[_Call]:
        """Gives the calls in turn, each with the tensors pointed at its copies."""
        for index, call in enumerate(calls):
            self._point_at(index)
            yield call

    def reset(self) -> None:
        self._point_at(-1)

    def _point_at(self, index: int) -> None:
        for tensor, memory in self._memory:
            with torch._C.DisableTorchFunctionSubclass():
                tensor.data = memory[index]


def _has_values(tensor: torch.Tensor) -> bool:
    """False for a wrapper subclass, whose values are in other tensors that are found separately."""
    return tensor.grad_fn is not None or has_storage(tensor) or (type(tensor) is torch.Tensor and tensor.numel() > 0)


def _leaves_behind(tensor: torch.Tensor) -> list[torch.Tensor]:
    behind = (getattr(node, "variable", None) for node in nodes_before([tensor]))
    return [leaf for leaf in behind if isinstance(leaf, torch.Tensor)] if tensor.grad_fn else [tensor]


def _find_tensors(roots: Mapping[str, Any]) -> Iterator[tuple[str, torch.Tensor]]:
    seen: dict[int, Any] = {}
    pending = deque(roots.items())
    while pending and len(seen) < _MOST_OBJECTS:
        path, value = pending.popleft()
        if isinstance(value, SCALARS) or id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, torch.Tensor):
            yield path, value
        if isinstance(value, FunctionType):
            pending += _variables(value)
        else:
            pending += [(path + step, part) for step, part in _reached_from(value)]


def _reached_from(value: Any) -> list[tuple[str, Any]]:
    kind = type(value)
    if isinstance(value, MethodType):
        return [("", value.__self__), ("", value.__func__)]
    if isinstance(value, staticmethod | classmethod):
        return [("", value.__func__)]
    if kind is _CACHED_FUNCTION:  # it does not offer what it has cached
        return [("()", part) for part in gc.get_referents(value)]
    if isinstance(value, torch.jit.ScriptModule):
        return [(f".{name}", tensor) for name, tensor in (*value.named_parameters(), *value.named_buffers())]
    if isinstance(value, type):
        own = (base for base in value.__mro__ if _is_project_code(base.__module__))
        return [(f".{name}", part) for base in own for name, part in vars(base).items()]
    if isinstance(value, ModuleType) or (not is_transparent(value) and _is_framework(kind.__module__)):
        return []
    return [*parts(value), ("", kind)]


def _variables(function: FunctionType) -> Iterator[tuple[str, Any]]:
    yield from referents(function).items()
    # An installed library's globals are workspaces and tables, which are as warm here as in a model.
    if _is_project_code(function.__globals__.get("__name__")):
        yield from _named_in(function.__globals__, _names(function.__code__), "", set())


def _named_in(namespace: dict[str, Any], names: list[str], prefix: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    seen.add(id(namespace))
    for name in filter(namespace.__contains__, names):
        if not isinstance(value := namespace[name], ModuleType):
            yield prefix + name, value
        elif _is_project_code(value.__name__) and id(vars(value)) not in seen:
            yield from _named_in(vars(value), names, f"{prefix}{name}.", seen)


@cache
def _names(code: CodeType) -> list[str]:
    inner = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant))
    return list(dict.fromkeys([*code.co_names, *inner]))


@cache
def _is_framework(module: str | None) -> bool:
    return is_stdlib_or_triton(module) or str(module).partition(".")[0] in _FRAMEWORKS


@cache
def _is_project_code(module: str | None) -> bool:
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    return not _is_framework(module) and {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
