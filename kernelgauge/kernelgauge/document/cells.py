"""What makes two measurements the same cell, and how a filter names a cell or a GPU model."""

from __future__ import annotations

import json
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import TypeGuard

Scalar = bool | int | float | str | None
Params = dict[str, Scalar]

_encode_sorted = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode
_FILTER_KEYWORDS = {"and", "or", "not", "in", "true", "false", "null", "none"}


def is_number(value: Scalar) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def normalise_params(params: Mapping[str, Scalar]) -> Params:
    """The same params, with whole floats as integers: `1024.0` is `1024`."""
    return {name: int(v) if isinstance(v, float) and v.is_integer() else v for name, v in params.items()}


def params_key(params: Mapping[str, Scalar]) -> str:
    """Canonical JSON. Unlike a dict it tells `true` from `1`."""
    return _encode_sorted(normalise_params(params))


def params_identity(params: Mapping[str, Scalar]) -> Hashable:
    """Equal where `params_key` is, for validated params, and several times as quick."""
    return frozenset(zip(params.items(), map(type, params.values()), strict=True))


def format_scalar(value: Scalar) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def format_params(params: Mapping[str, Scalar]) -> str:
    return ", ".join(f"{name}={format_scalar(value)}" for name, value in params.items())


@dataclass(frozen=True)
class Cell:
    """One benchmark at one point of its matrix, with one provider."""

    benchmark: str
    params: Params = field(compare=False)
    provider: str
    params_key: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "params_key", params_key(self.params))

    def __str__(self) -> str:
        case = f"{self.benchmark}({format_params(self.params)})" if self.params else self.benchmark
        return f"{case} [{self.provider}]" if self.provider else case


def filter_terms(fields: Mapping[str, Scalar]) -> list[str]:
    """Each field as `name=value` for a `--filter`. A text with both kinds of quote cannot be spelt, and is left out."""
    pairs = [(_filter_word(name), _filter_word(value)) for name, value in fields.items()]
    return [f"{name}={value}" for name, value in pairs if name and value]


def _filter_word(value: Scalar) -> str | None:
    if not isinstance(value, str) or (value.isidentifier() and value.lower() not in _FILTER_KEYWORDS):
        return format_scalar(value)
    return next((f"{quote}{value}{quote}" for quote in "\"'" if quote not in value), None)


def matching_names(text: str, names: Collection[str]) -> list[str]:
    """The exact name, or else those that have `text` as a part, in any case."""
    return [text] if text in names else [name for name in names if text.casefold() in name.casefold()]
