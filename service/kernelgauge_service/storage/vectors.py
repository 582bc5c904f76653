"""The binary forms of a whole run's values, samples, kernels' shares and fingerprints. All are stored formats."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import fields

import numpy as np
from sqlalchemy import Connection

from kernelgauge.detection.history import RunVector
from kernelgauge.document.schema import Fingerprint
from kernelgauge_service.storage.bulk import read_blobs
from kernelgauge_service.storage.tables import run_vectors

_COLUMN_TYPES = tuple(map(np.dtype, ("<f8", "<i4", "<f4", "<i4", "?")))  # in the order of RunVector's fields
_ROW_BYTES = sum(dtype.itemsize for dtype in _COLUMN_TYPES)
_WHOLE_SHARE = 250  # so that each step is a round number
# Never change it: stored fingerprints refer to it.
_USUAL_TEXT = (
    b"void at::native::vectorized_elementwise_kernel<reduce_kernel<ReduceOp<BinaryFunctor<gpu_kernel_impl_nocast<"
    b"at::native::(anonymous namespace)::(at::TensorIteratorBase&)::{lambda()#1}::operator()() const::c10::BFloat16, "
    b"c10::Half, float, unsigned int, std::array<char*, cutlass::"
    b'{"kernels":[{"name":"_kernel","launches":1,"grid":[1,1,1],"block":[128,1,1],"registers":,"shared_memory":0,'
    b'"spills":0,"code_hash":"","instructions":{"all":,"load_32":,"load_128":,"store_32":,"store_128":,"mma":,'
    b'"async_copy":,"barrier":,"special":},"blocks_per_sm":,"occupancy":0.,"limited_by":"registers","waves":0.,'
    b'"config":"BLOCK_SIZE=, num_warps=4, num_ctas=1, num_stages=3"}],"sm_count":132}'
)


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


def pack_shares(shares: Sequence[float] | None) -> bytes | None:
    """A byte for each kernel. A lone kernel's share goes without saying."""
    return bytes(round(share * _WHOLE_SHARE) for share in shares) if shares and len(shares) > 1 else None


def unpack_shares(packed: bytes | None) -> list[float] | None:
    return [byte / _WHOLE_SHARE for byte in packed] if packed else None


def pack_fingerprint(text: str) -> bytes:
    """Compress its JSON. Nearly every cell has one of its own, and torch's kernels have names of a thousand bytes."""
    compressor = zlib.compressobj(zdict=_USUAL_TEXT)
    return compressor.compress(text.encode()) + compressor.flush()


def unpack_fingerprint(packed: bytes | None) -> Fingerprint | None:
    if packed is None:
        return None
    return Fingerprint.model_validate_json(zlib.decompressobj(zdict=_USUAL_TEXT).decompress(packed))
