"""Walks the tuples, lists, dicts and dataclasses that hold a call's arguments and results."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import torch

_SCALARS = (int, float, str, type(None))


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Everything that is no container, with its path, such as `[0]['scale']`."""
    if isinstance(value, tuple | list):
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, f"{path}[{key!r}]")
    elif names := _field_names(value):
        for name in names:
            yield from leaves(getattr(value, name, None), f"{path}.{name}")
    else:
        yield path, value


def tensors(value: Any) -> list[torch.Tensor]:
    return [leaf for _, leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


def map_tensors(change: Callable[[torch.Tensor], Any], value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, _SCALARS):  # a shortcut: this runs for every argument of every copy
        return value
    if isinstance(value, tuple | list):
        items = [map_tensors(change, item) for item in value]
        return getattr(value, "_make", type(value))(items)  # _make builds a named tuple
    if isinstance(value, dict):
        changed = copy.copy(value)
        changed.update({key: map_tensors(change, item) for key, item in value.items()})
        return changed
    if (names := _field_names(value)) and tensors(value):
        changed = copy.copy(value)
        for name in names:
            object.__setattr__(changed, name, map_tensors(change, getattr(value, name, None)))
        return changed
    return value


def _field_names(value: Any) -> list[str]:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [field.name for field in dataclasses.fields(value)]
    return []
