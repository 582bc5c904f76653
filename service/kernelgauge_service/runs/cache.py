"""Caches values that are derived from a project's series and are costly to compute."""

from __future__ import annotations

import json
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, Engine, func, insert, select

from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.storage.tables import series_rewrites

_Value = TypeVar("_Value")


class ProjectCache(Generic[_Value]):
    """Keeps one value for each of the `size` subjects last asked about. Values are shared, so change none."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.Lock()
        self._kept: WeakKeyDictionary[Engine, OrderedDict[Hashable, tuple[object, _Value]]] = WeakKeyDictionary()

    def recall(
        self, connection: Connection, project: Project, subject: Hashable, inputs: object, work: Callable[[], _Value]
    ) -> _Value:
        """`inputs` is whatever else the value depends on, as this transaction sees it."""
        rewrites = connection.scalar(select(func.count()).where(series_rewrites.c.project_id == project.id))
        state = (project.id, rewrites, json.dumps(project.settings), inputs)
        with self._lock:
            kept = self._kept.setdefault(connection.engine, OrderedDict())
            entry = kept.get(subject)
        if entry is None or entry[0] != state:
            entry = (state, work())
        with self._lock:
            kept[subject] = entry
            kept.move_to_end(subject)
            if len(kept) > self._size:
                kept.popitem(last=False)
        return entry[1]


def invalidate_caches(connection: Connection, project: Project) -> None:
    """For a transaction that renames, merges or moves series."""
    connection.execute(insert(series_rewrites).values(project_id=project.id))
