"""One attempt at one delivery."""

from __future__ import annotations

from typing import NamedTuple

import httpx

from kernelgauge import __version__
from kernelgauge.client import retry_after_seconds
from kernelgauge_service.notifications.addresses import PrivateAddressError, PublicTransport
from kernelgauge_service.notifications.destinations import DestinationKind
from kernelgauge_service.notifications.webhook import signed_headers
from kernelgauge_service.storage.columns import now

TIMEOUT_SECONDS = 15
_DETAIL_LENGTH = 200
_SLACK_REFUSALS = (400, 403, 404)
_GONE = 410


class Message(NamedTuple):
    kind: DestinationKind
    url: str
    secret: str | None
    message_id: str
    body: str


class Answer(NamedTuple):
    status: int | None
    detail: str
    final: bool = False  # another attempt would end alike
    retry_after: float = 0

    @property
    def delivered(self) -> bool:
        return self.status is not None and httpx.codes.is_success(self.status)

    @property
    def gone(self) -> bool:
        return self.status == _GONE


def send(message: Message, *, allow_private: bool) -> Answer:
    # No compression: only the answer's first bytes are read.
    headers = {"content-type": "application/json", "user-agent": f"kernelgauge/{__version__}", "accept-encoding": ""}
    if message.secret:
        headers |= signed_headers(message.secret, message.message_id, message.body, now())
    try:
        with (
            httpx.Client(transport=None if allow_private else PublicTransport(), timeout=TIMEOUT_SECONDS) as client,
            client.stream("POST", message.url, content=message.body.encode(), headers=headers) as response,
        ):
            status, start = response.status_code, next(response.iter_raw(), b"") if response.is_error else b""
    except PrivateAddressError as error:
        return Answer(None, str(error), final=True)
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        return Answer(None, _safe_to_show(f"{type(error).__name__}: {error}", message))
    detail = _safe_to_show(start.decode(errors="replace"), message) or response.reason_phrase
    final = status == _GONE or (message.kind == "slack" and status in _SLACK_REFUSALS)
    return Answer(status, detail, final, retry_after_seconds(response) or 0)


def _safe_to_show(text: str, message: Message) -> str:
    """Error pages quote the path that was asked for, which is the secret part of a URL."""
    url = httpx.URL(message.url)
    for secret in (url.raw_path.decode(), url.path):
        text = text.replace(secret, "/…") if secret != "/" else text
    return "".join(c if c.isprintable() else " " for c in text[:_DETAIL_LENGTH]).strip()
