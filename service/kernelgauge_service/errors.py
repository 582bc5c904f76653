"""Errors that refuse a request. The app turns each into an answer with its status."""

from __future__ import annotations

from collections.abc import Mapping

from kernelgauge.errors import UserError


class RefusalError(UserError):
    """An error that is answered with this HTTP status. `field` is the path of the input at fault."""

    def __init__(
        self, status: int, detail: str, *, field: str | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(detail)
        self.status = status
        self.field = field
        self.headers = headers


class NotFoundError(RefusalError):
    def __init__(self, detail: str) -> None:
        super().__init__(404, detail)
