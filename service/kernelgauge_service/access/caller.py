"""Who sent a request."""

from __future__ import annotations

import ipaddress
import secrets
from dataclasses import dataclass

from fastapi import Request
from sqlalchemy import Connection

from kernelgauge_service.access import sessions
from kernelgauge_service.access.roles import PERMISSIONS_OF_ROLE, Permission
from kernelgauge_service.access.tokens import Token, find_token, has_ever_had_a_token
from kernelgauge_service.errors import RefusalError
from kernelgauge_service.projects import Project

_READING_METHODS = ("GET", "HEAD", "OPTIONS")
_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")


@dataclass(frozen=True)
class Caller:
    """With no token and not `local`, an anonymous visitor."""

    token: Token | None = None
    local: bool = False  # on a server that has never had a token
    csrf_token: str | None = None  # when signed in with a cookie

    @property
    def name(self) -> str:
        """For audit trails."""
        if self.token:
            return self.token.name or f"{self.token.role} token {self.token.id}"
        return "local user" if self.local else "anonymous"

    def may(self, permission: Permission, project: str | None) -> bool:
        """Whether the role allows it. With no project, a token's scope is not looked at."""
        if self.token is None:
            return self.local
        in_scope = project is None or self.token.project in (None, project)
        return in_scope and permission in PERMISSIONS_OF_ROLE[self.token.role]

    def may_read(self, project: Project) -> bool:
        return project.public or self.may(Permission.READ, project.name)

    def require(self, permission: Permission, project: str | None) -> None:
        if self.may(permission, project):
            return
        if self.token is None:
            raise _unauthenticated("This server needs a token, sent as `Authorization: Bearer TOKEN`.")
        if self.may(permission, None):
            raise RefusalError(403, f"This token is only for the project {self.token.project}.")
        raise RefusalError(403, f"A token with the role {self.token.role} may not {permission.value}.")


def identify(request: Request, connection: Connection) -> Caller:
    if not has_ever_had_a_token(connection):
        _require_local(request)
        return Caller(local=True)
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        if token := find_token(connection, secret.strip()):
            return Caller(token)
        raise _unauthenticated("The token is unknown or has been revoked.")
    cookie = request.cookies.get(sessions.COOKIE)
    if cookie and (token := sessions.find_session_token(connection, cookie)):
        expected = sessions.csrf_token(cookie)
        sent = request.headers.get(sessions.CSRF_HEADER, "")
        if request.method not in _READING_METHODS and not secrets.compare_digest(sent.encode(), expected.encode()):
            raise RefusalError(403, f"A change made with the session cookie needs the {sessions.CSRF_HEADER} header.")
        return Caller(token, csrf_token=expected)
    return Caller()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _unauthenticated(detail: str) -> RefusalError:
    return RefusalError(401, detail, headers={"WWW-Authenticate": "Bearer"})


def _require_local(request: Request) -> None:
    """Without tokens, being on this machine is the only credential: a proxy or another site must not borrow it."""
    headers = request.headers
    host = headers.get("host", "")
    hostname = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    if any(name in headers for name in _PROXY_HEADERS) or not (request.client and is_loopback(request.client.host)):
        what = "forwarded requests"
    elif not is_loopback(hostname):
        what = "requests for another host name"
    elif request.method not in _READING_METHODS and headers.get("origin") not in (None, f"http://{host}"):
        what = "changes from other web sites"
    else:
        return
    raise RefusalError(403, f"A server with no token refuses {what}; create one with `kernelgauge token create`.")
