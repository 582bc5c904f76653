"""The address at which people reach the server, when a reverse proxy stands in front of it."""

from __future__ import annotations

import re
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Receive, Scope, Send

from kernelgauge.errors import UserError

_URL = re.compile(r"https?://[A-Za-z0-9.:\[\]_-]+(/[A-Za-z0-9._~-]+)*")


def check_public_url(text: str) -> str:
    if not _URL.fullmatch(url := text.rstrip("/")):
        raise UserError("The public URL must look like https://perf.example.org or https://example.org/kernelgauge.")
    return url


class PathPrefix:
    """Serves under the public URL's path, whether or not the proxy strips it from requests."""

    def __init__(self, app: ASGIApp, public_url: str) -> None:
        self.app = app
        self.prefix = urlsplit(public_url).path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and self.prefix:
            path = scope["path"]
            if path == self.prefix:
                path += "/"
            elif not path.startswith(f"{self.prefix}/"):
                path = self.prefix + path
            scope.update(root_path=self.prefix, path=path)
        await self.app(scope, receive, send)
