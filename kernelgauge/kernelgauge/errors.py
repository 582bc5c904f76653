"""Errors that a user can act on."""

from __future__ import annotations


class UserError(Exception):
    """Bad usage, input or connection. The message is one sentence and is shown without a traceback."""


class DocumentError(UserError):
    """A run document is invalid at `field`, a path such as `results[3].unit`."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}" if field else problem)
        self.field = field
        self.problem = problem

    def __reduce__(self) -> tuple[type[DocumentError], tuple[str, str]]:
        return DocumentError, (self.field, self.problem)
