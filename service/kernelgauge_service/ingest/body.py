"""A request's body, decompressed and parsed within the limits."""

from __future__ import annotations

import gzip
import zlib
from typing import IO, Any

from kernelgauge import limits
from kernelgauge.document_json import load_json
from kernelgauge_service.errors import RefusalError
from kernelgauge_service.ingest.outline import check_outline
from kernelgauge_service.request_limits import too_large

_GZIP_MAGIC = b"\x1f\x8b"
_PIECE_BYTES = 2**20


def decode_body(body: IO[bytes], content_encoding: str) -> bytes:
    encoding = content_encoding.strip().lower()
    if encoding in ("gzip", "x-gzip"):
        return _decompress(body)
    if encoding not in ("", "identity"):
        raise RefusalError(415, f"Content-Encoding must be gzip or absent, not {encoding!r}.")
    data = body.read()
    if data.startswith(_GZIP_MAGIC):
        raise RefusalError(400, "The body is compressed, but the header `Content-Encoding: gzip` is missing.")
    return data


def parse_body(data: bytes) -> Any:
    check_outline(data)
    return load_json(data)


def _decompress(body: IO[bytes]) -> bytes:
    try:
        with gzip.GzipFile(fileobj=body, mode="rb") as stream:
            # Measured first and kept second, so that refusing a bomb takes no memory.
            while stream.read(_PIECE_BYTES):
                if stream.tell() > limits.BODY_BYTES:
                    raise RefusalError(413, too_large(limits.BODY_BYTES, " once decompressed"))
            stream.seek(0)
            return stream.read()
    except (OSError, EOFError, zlib.error) as error:
        raise RefusalError(400, f"The body is not valid gzip: {error}.") from error
