"""Walks the containers and objects that hold a call's arguments and results."""

from __future__ import annotations

import dataclasses
import sys
from argparse import Namespace
from collections import UserDict, deque
from collections.abc import Iterator
from functools import cache, partial
from types import MemberDescriptorType, MethodType, SimpleNamespace
from typing import Any

import torch

SCALARS = (int, float, str, bytes, type(None), torch.dtype, torch.device)
CONTAINERS = (tuple, list, dict, set, frozenset, deque)

_TRANSPARENT_TYPES = (*CONTAINERS, torch.Tensor, partial, MethodType, SimpleNamespace, Namespace, UserDict)
_MODULE_DICTS = ("_parameters", "_buffers", "_modules")


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Everything that is no tuple, list, dict or dataclass, with its path, such as `[0]['scale']`."""
    if isinstance(value, tuple | list):
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, f"{path}[{key!r}]")
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        for field in dataclasses.fields(value):
            yield from leaves(getattr(value, field.name, None), f"{path}.{field.name}")
    else:
        yield path, value


def tensors(value: Any) -> list[torch.Tensor]:
    return [leaf for _, leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


def walk(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The value and all that is within it, but for scalars. What is reached twice is entered once."""
    entered = set()
    pending = [(path, value)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, SCALARS):
            continue
        yield path, value
        if id(value) not in entered and not is_simple_tensor(value) and is_transparent(value):
            entered.add(id(value))
            pending += [(path + step, part) for step, part in reversed(parts(value))]


def is_simple_tensor(value: Any) -> bool:
    """Whether it is a tensor without a subclass, attributes or a part in autograd, as most are."""
    return type(value) is torch.Tensor and not (value.requires_grad or vars(value)) and value.grad is None


def is_transparent(value: Any) -> bool:
    """Whether it consists of its items and attributes, so that a copy of those is a copy of it.

    That is not so for a handle to something outside Python, or for an object that releases one when it dies.
    """
    kind: Any = type(value)
    if issubclass(kind, _TRANSPARENT_TYPES):
        return True
    if hasattr(kind, "__del__") or kind.__new__ is not object.__new__ or issubclass(kind, torch.jit.ScriptModule):
        return False
    return dataclasses.is_dataclass(kind) or not is_stdlib_or_triton(kind.__module__)


def is_stdlib_or_triton(module: object) -> bool:
    """Their objects, such as loggers and compiled kernels, are not searched: they hold none of a case's tensors."""
    package = str(module).partition(".")[0]
    return package == "triton" or package in sys.stdlib_module_names


def parts(value: Any) -> list[tuple[str, Any]]:
    """What is directly within a value, each with the step that leads to it."""
    found: list[tuple[str, Any]] = []
    if isinstance(value, dict):
        for index, (key, item) in enumerate(value.items()):
            if isinstance(key, SCALARS):
                found.append((f"[{key!r}]", item))
            else:  # an optimizer's state is keyed by tensors
                found += [(f".keys()[{index}]", key), (f".values()[{index}]", item)]
    elif isinstance(value, CONTAINERS):
        found += [(f"[{index}]", item) for index, item in enumerate(value)]
    if type(value) in CONTAINERS:
        return found
    named = attributes(value)
    if isinstance(value, torch.nn.Module):
        named = {name: item for register in _MODULE_DICTS for name, item in named.pop(register).items()} | named
    elif isinstance(value, torch.Tensor) and value.is_leaf:
        named["grad"] = value.grad
    return found + [(f".{name}", item) for name, item in named.items()]


def attributes(value: Any) -> dict[str, Any]:
    kind: type = type(value)
    slots = {name: getattr(value, name) for name in _slots(kind) if hasattr(value, name)}
    return slots | (vars(value) if kind.__dictoffset__ else {})


@cache
def _slots(kind: type) -> list[str]:
    members = (item for base in kind.__mro__ for item in vars(base).items())
    names = [name for name, member in members if isinstance(member, MemberDescriptorType)]
    return [name for name in names if name == "__self__" or not name.endswith("__")]
