"""Serves static files, read and compressed once. A file's URL holds a version, so a browser may cache it for good."""

from __future__ import annotations

import gzip
import hashlib
from functools import cache
from importlib import metadata, resources
from importlib.util import find_spec
from pathlib import Path

from fastapi import APIRouter, Request, Response

from kernelgauge_service.errors import NotFoundError

router = APIRouter()

_PLOTLY = "plotly.min.js"
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@router.get("/static/{version}/{name}")
def static_file(request: Request, version: str, name: str) -> Response:
    if name != _PLOTLY and name not in _own_files():
        raise NotFoundError("There is no such file.")
    headers = {
        # While replicas are upgraded one by one, a page may ask another version for its files.
        "Cache-Control": "public, max-age=31536000, immutable" if version == _version(name) else "no-store",
        "Vary": "Accept-Encoding",
        "X-Content-Type-Options": "nosniff",
    }
    media_type = _MEDIA_TYPES[Path(name).suffix]
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(_compressed(name), media_type=media_type, headers={**headers, "Content-Encoding": "gzip"})
    return Response(_read(name), media_type=media_type, headers=headers)


def static_path(name: str) -> str:
    return f"/static/{_version(name)}/{name}"


@cache
def _own_files() -> dict[str, bytes]:
    folder = resources.files("kernelgauge_dashboard") / "static"
    return {file.name: file.read_bytes() for file in folder.iterdir() if Path(file.name).suffix in _MEDIA_TYPES}


@cache
def _version(name: str) -> str:
    if name == _PLOTLY:
        return metadata.version("plotly")
    # One for all, because the scripts import each other by relative URL.
    return hashlib.sha256(repr(sorted(_own_files().items())).encode()).hexdigest()[:12]


def _read(name: str) -> bytes:
    if name != _PLOTLY:
        return _own_files()[name]
    package = find_spec("plotly")  # importing it would only cost time and memory
    if package is None or package.origin is None:
        raise NotFoundError("The plotly package is not installed.")
    return (Path(package.origin).parent / "package_data" / _PLOTLY).read_bytes()


@cache
def _compressed(name: str) -> bytes:
    return gzip.compress(_read(name), compresslevel=6)
