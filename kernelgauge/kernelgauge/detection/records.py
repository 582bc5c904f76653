"""Dataclasses of parallel arrays, handled as tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from kernelgauge.detection.window import Flags, Ints

Table = TypeVar("Table")


def select(table: Table, rows: Flags | Ints) -> Table:
    return type(table)(**{name: column[rows] for name, column in vars(table).items()})


def concatenate(tables: Sequence[Table]) -> Table:
    names = vars(tables[0])
    return type(tables[0])(**{name: np.concatenate([getattr(table, name) for table in tables]) for name in names})
