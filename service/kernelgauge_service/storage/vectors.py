"""The binary forms of samples and of a whole run's values. Both are stored formats."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from dataclasses import fields

import numpy as np
from sqlalchemy import Connection

from kernelgauge.detection.history import RunVector
from kernelgauge_service.storage.bulk import read_blobs
from kernelgauge_service.storage.tables import run_vectors

_COLUMN_TYPES = tuple(map(np.dtype, ("<f8", "<i4", "<f4", "<i4", "?")))  # in the order of RunVector's fields
_ROW_BYTES = sum(dtype.itemsize for dtype in _COLUMN_TYPES)


def pack_vector(vector: RunVector) -> bytes:
    order = np.argsort(vector.series_ids)
    columns = (getattr(vector, column.name) for column in fields(vector))
    return b"".join(c[order].astype(dtype).tobytes() for c, dtype in zip(columns, _COLUMN_TYPES, strict=True))


def _unpack_vector(packed: bytes) -> RunVector:
    count = len(packed) // _ROW_BYTES
    columns, offset = [], 0
    for dtype in _COLUMN_TYPES:
        columns.append(np.frombuffer(packed, dtype, count, offset))
        offset += count * dtype.itemsize
    return RunVector(*columns)


def load_vectors(connection: Connection, run_ids: Iterable[int]) -> dict[int, RunVector]:
    """The packed values of these runs, by run id."""
    return {run_id: _unpack_vector(packed) for run_id, packed in read_blobs(connection, run_vectors, run_ids)}


def pack_samples(samples: Sequence[float]) -> bytes:
    return struct.pack(f"<{len(samples)}f", *samples)


def unpack_samples(packed: bytes | None) -> list[float]:
    # By way of text, so that 4.19 comes back as 4.19 and not as 4.190000057.
    return [float(str(sample)) for sample in np.frombuffer(packed or b"", "<f4")]
