"""Which server and project a command talks to, and whether the token may go there."""

from __future__ import annotations

from dataclasses import dataclass, field

from kernelgauge.client import Client, ServerError, server_address
from kernelgauge.errors import UserError
from kernelgauge_runners.context.settings import Settings

_UNAUTHORISED = 401


@dataclass(frozen=True)
class Access:
    """The server named by flag or environment, which alone may see the token."""

    server: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)

    def is_named(self, server: str) -> bool:
        return bool(self.server) and server_address(self.server or "") == server_address(server)

    def client(self, server: str, project: str) -> Client:
        if self.server and self.is_named(server):
            return Client(self.server, project, self.token)
        return Client(server, project)

    def explain(self, error: ServerError, server: str) -> str:
        """The error, and for a missing token what to do about it."""
        if error.status != _UNAUTHORISED or (self.token and self.is_named(server)):
            return str(error)
        if self.token:
            hint = "the token goes only to a server named by --server or KERNELGAUGE_SERVER"
        else:
            hint = "set KERNELGAUGE_TOKEN" + ("" if self.is_named(server) else " and KERNELGAUGE_SERVER")
        return f"{str(error).rstrip('.')} ({hint})."


@dataclass(frozen=True)
class Destination:
    server: str
    project: str
    access: Access

    def client(self) -> Client:
        return self.access.client(self.server, self.project)


def find_destination(
    server: str | None, project: str | None, token: str | None, settings: Settings, repository_name: str | None
) -> Destination | None:
    """From the flags (or their variables), then the settings, then the repository's name. None without a server."""
    url = server or settings.server
    if not url:
        return None
    address = server_address(url)
    name = project or settings.project or repository_name
    if not name:
        raise UserError("There is no git repository here to name the project after; pass --project.")
    destination = Destination(address, name, Access(server or None, token))
    with destination.client():  # a bad token or name is refused now, not after an hour of measuring
        return destination


def require_destination(
    server: str | None, project: str | None, token: str | None, settings: Settings, repository_name: str | None
) -> Destination:
    destination = find_destination(server, project, token, settings, repository_name)
    if destination is None:
        raise UserError("No server is named; pass --server or set KERNELGAUGE_SERVER.")
    return destination
