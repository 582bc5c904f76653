"""Tells the values that describe a case from the data, functions and measurements beside them."""

from __future__ import annotations

import dataclasses
import enum
import functools
import hashlib
import numbers
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import FunctionType
from typing import Any

from kernelgauge_runners.capture.inside.params import as_name
from kernelgauge_runners.capture.inside.recorder import rank_and_world_size
from kernelgauge_runners.capture.naming import words

_FILE = re.compile(r"^(/|\./|\.\./|~)|\.(csv|jsonl?|txt|log|md|png|html|pkl|pt|ya?ml|toml)$")
_LONGEST = 80
_MOST_FIELDS = 32
_MOST_AXES = 8
_DEEPEST = 2

# A script may write its times into the record that it loops over. Holding the record keeps its id from being reused.
_first_seen: dict[int, tuple[object, dict[str, Any]]] = {}
_MOST_REMEMBERED = 4096


def is_scalar(value: Any) -> bool:
    kind = type(value)
    is_dtype = kind.__name__.lower().endswith(("dtype", "datatype", "scalartype"))
    is_dtype |= isinstance(value, type) and value.__module__.partition(".")[0] in (
        "numpy",
        "jax",
        "ml_dtypes",
        "cutlass",
    )
    is_enum = isinstance(value, enum.Enum) or hasattr(kind, "__members__")  # pybind11's too
    return value is None or isinstance(value, str | numbers.Real) or is_dtype or is_enum


def is_shape(value: Any) -> bool:
    return isinstance(value, tuple) and bool(value) and all(isinstance(item, numbers.Integral) for item in value)


def is_plain(value: Any) -> bool:
    """Whether it is a scalar, or nested lists and tuples of them."""
    return all(map(is_plain, value)) if isinstance(value, tuple | list) else is_scalar(value)


def is_tensor(value: Any) -> bool:
    return hasattr(type(value), "shape") and hasattr(type(value), "dtype") and not is_scalar(value)


def is_array(value: Any) -> bool:
    """Whether it is a tensor with axes, which is described by its shape and not by its contents."""
    return is_tensor(value) and len(value.shape) > 0


def is_function(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(map(is_function, value))
    is_launched = hasattr(type(value), "run") and hasattr(type(value), "__getitem__")  # a Triton kernel
    return (callable(value) or is_launched) and not is_scalar(value) and not is_tensor(value)


def describes_case(name: str, value: Any) -> bool:
    """Whether an argument, option or field says what is measured. One that is None is as good as absent."""
    if value is None or words.is_incidental(name) or not (is_scalar(value) or is_shape(value)):
        return False
    if name == "rank" and value == rank_and_world_size()[0]:  # the process's, and not LoRA's
        return False
    if isinstance(value, float) and not value.is_integer():
        return not words.is_measured(name) and float(f"{value:.6g}") == value  # nobody types more digits
    return not is_path(value)


def is_path(value: Any) -> bool:
    return isinstance(value, os.PathLike) or (isinstance(value, str) and bool(_FILE.search(value)))


def fields_of(record: Any) -> dict[str, Any]:
    """Return the fields that a dict or plain object had when it was first seen, or none for anything else."""
    if id(record) in _first_seen and not _has_changed(_first_seen[id(record)][1], _fields(record)):
        return _first_seen[id(record)][1]
    fields = _fields(record)
    if fields and all(is_plain(value) or is_function(value) for value in fields.values()):  # never hold a tensor
        if len(_first_seen) >= _MOST_REMEMBERED:
            _first_seen.clear()
        _first_seen[id(record)] = (record, fields)
    return fields


def described_fields(record: Any, depth: int = 0) -> dict[str, Any]:
    """Return the fields that say what is measured, with those of the records within, as in `shape.m`."""
    found = {}
    for name, value in fields_of(record).items():
        is_short = isinstance(value, list) and len(value) <= _MOST_AXES and is_shape(tuple(value))
        is_time = words.is_measured(name) and (isinstance(value, float | list) or (type(value) is int and not value))
        if is_time or words.is_incidental(name):  # but `T=512` is a size
            continue
        if is_short or describes_case(name, value):
            found[name] = tuple(value) if is_short else value
        elif depth < _DEEPEST and (dataclasses.is_dataclass(value) or isinstance(value, dict | tuple)):
            found |= {f"{name}.{key}": one for key, one in described_fields(value, depth + 1).items()}
    return found


def outline(value: Any, depth: int = 0) -> object:
    """Return all that could make two cases differ, even if it is no good for a name, but not the times they hold."""
    if is_scalar(value) or is_tensor(value):
        is_time = isinstance(value, float) and not describes_case("", value)
        return None if is_time or (is_tensor(value) and not is_array(value)) else as_name(value)
    if depth > _DEEPEST:
        return None
    if isinstance(value, functools.partial):
        value = [value.func, *value.args, *value.keywords.values()]
    elif isinstance(value, FunctionType):
        value = [value.__code__.co_firstlineno, *(value.__defaults__ or ()), *_closed_over(value)]
    elif not isinstance(value, list | tuple):
        value = list((fields_of(value) or getattr(value, "__dict__", {})).values())
    return [found for one in value if (found := outline(one, depth + 1))]


def own_name(function: Any) -> str:
    """Return a function's name, with a partial's scalar arguments, or the class of any other callable."""
    if isinstance(function, functools.partial):
        given = [as_name(one) for one in function.args if is_scalar(one)]
        given += [f"{name}={as_name(one)}" for name, one in function.keywords.items() if is_scalar(one)]
        return f"{own_name(function.func)}({', '.join(given)})" if given else own_name(function.func)
    name = getattr(function, "__name__", None)
    return name if isinstance(name, str) else type(function).__name__


def shortened(text: str) -> str:
    if len(text) <= _LONGEST:
        return text
    return f"{text[: _LONGEST - 12]}… {hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}"


def _closed_over(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that has no value yet
            if is_scalar(value := cell.cell_contents) or is_tensor(value):  # anything else may change with each call
                yield value


def _fields(record: Any) -> dict[str, Any]:
    if isinstance(record, Mapping):
        found = dict(record)
    elif isinstance(record, tuple) and hasattr(record, "_fields"):
        found = dict(zip(record._fields, record, strict=True))
    elif dataclasses.is_dataclass(record) and not isinstance(record, type):
        found = {field.name: getattr(record, field.name, None) for field in dataclasses.fields(record)}
    elif callable(record) or is_tensor(record) or is_scalar(record):
        found = {}
    else:
        found = dict(getattr(record, "__dict__", {}))
    named = {name: value for name, value in found.items() if isinstance(name, str) and name[:1] not in ("", "_")}
    return named if len(named) <= _MOST_FIELDS else {}


def _has_changed(before: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    """Whether a record has been reused for another case. Filling in an empty field does not count."""
    return any(
        value is not None and not isinstance(value, float) and is_scalar(value) and now.get(name) != value
        for name, value in before.items()
    )
