"""Walks and copies the containers and objects that hold a call's arguments and results."""

from __future__ import annotations

import dataclasses
import sys
import weakref
from argparse import Namespace
from collections import OrderedDict, UserDict, deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from operator import itemgetter
from types import BuiltinFunctionType, CellType, FunctionType, MemberDescriptorType, MethodType, SimpleNamespace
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
    """In the order of their paths, which a dict's own order does not change."""
    return [leaf for _, leaf in sorted(leaves(value), key=itemgetter(0)) if isinstance(leaf, torch.Tensor)]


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
    if issubclass(kind, (*_TRANSPARENT_TYPES, torch.fx.GraphModule)):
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
    return [
        name
        for base in kind.__mro__
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType)
        if name == "__self__" or not name.endswith("__") or "__slots__" in vars(base)
    ]


def referents(value: Any) -> dict[str, Any]:
    """What a function, a method or a weak reference is bound to. `walk` does not go there."""
    if isinstance(value, MethodType):
        return {"__func__": value.__func__, "__self__": value.__self__}
    if type(value) is weakref.ref:
        return {"__call__()": value()}
    if not isinstance(value, FunctionType):
        return {}
    code = value.__code__
    found = dict(zip(reversed(code.co_varnames[: code.co_argcount]), reversed(value.__defaults__ or ()), strict=False))
    for name, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            found[name] = cell.cell_contents
    return found | (value.__kwdefaults__ or {}) | {f"{value.__name__}.{name}": one for name, one in vars(value).items()}


def copy_of(value: Any, memo: dict[int, Any]) -> Any:
    """A copy, part for part. `memo` has, by id, the tensors' copies and what is to stay as it is.

    `deepcopy` would keep only what pickling does, and so lose `Module.compile` and an optimizer's own attributes.
    """
    if id(value) in memo or isinstance(value, (*SCALARS, torch.Tensor)):
        return memo.get(id(value), value)
    if isinstance(value, FunctionType):
        return _copy_of_function(value, memo)
    if isinstance(value, MethodType | weakref.ref):
        return memo.setdefault(id(value), type(value)(*[copy_of(part, memo) for part in referents(value).values()]))
    return _copy_of_object(value, memo)


def _copy_of_object(value: Any, memo: dict[int, Any]) -> Any:
    kind: type = type(value)
    base = _builtin_base(kind)
    made: Any
    if base is partial:
        made = base.__new__(
            kind, copy_of(value.func, memo), *copy_of(value.args, memo), **copy_of(value.keywords, memo)
        )
    elif issubclass(base, tuple | frozenset):
        made = base.__new__(kind, [copy_of(item, memo) for item in value])
    else:
        made = base.__new__(kind)
    if (first := memo.setdefault(id(value), made)) is not made:  # one of its parts has led back to it
        return first
    if issubclass(base, dict):
        for key, item in value.items():
            base.__setitem__(made, copy_of(key, memo), copy_of(item, memo))
    elif base in (list, set, deque):
        base.__init__(made, [copy_of(item, memo) for item in value], *([value.maxlen] if base is deque else []))
    if kind not in CONTAINERS:
        copy_attributes(value, made, memo)
    return made


def copy_attributes(value: Any, onto: Any, memo: dict[int, Any]) -> None:
    kind: type = type(value)
    for name, part in attributes(value).items():
        if name not in _slots(kind):
            vars(onto)[name] = copy_of(part, memo)
        elif not isinstance(value, partial | tuple):  # whose fields are set when they are made
            object.__setattr__(onto, name, copy_of(part, memo))


@cache
def _builtin_base(kind: type) -> Any:
    """The nearest class that makes its instances in C, and so runs none of the user's code."""
    makers = (base for base in kind.__mro__ if isinstance(vars(base).get("__new__"), BuiltinFunctionType))
    return OrderedDict if issubclass(kind, OrderedDict) else next(makers)


def _copy_of_function(function: FunctionType, memo: dict[int, Any]) -> FunctionType:
    bound = referents(function)
    cells = {name: CellType() for name in function.__code__.co_freevars}
    made = FunctionType(function.__code__, function.__globals__, function.__name__, None, tuple(cells.values()))
    memo[id(function)] = made
    for name in cells.keys() & bound.keys():
        cells[name].cell_contents = copy_of(bound[name], memo)
    made.__defaults__ = copy_of(function.__defaults__, memo)
    made.__kwdefaults__ = copy_of(function.__kwdefaults__, memo)
    copy_attributes(function, made, memo)
    return made
