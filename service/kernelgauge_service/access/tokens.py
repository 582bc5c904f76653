"""Creating, finding and revoking tokens."""

from __future__ import annotations

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, insert, select, update

from kernelgauge.errors import UserError
from kernelgauge_service.access.roles import PERMISSIONS_OF_ROLE
from kernelgauge_service.access.tables import tokens
from kernelgauge_service.projects import check_project_name
from kernelgauge_service.storage.columns import now

_TOKEN_FIELDS = select(*(column for column in tokens.c if column.name != "secret_hash"))


@dataclass(frozen=True)
class Token:
    id: int
    name: str | None
    role: str
    project: str | None
    created_at: datetime
    revoked_at: datetime | None


def hash_secret(secret: str) -> str:
    # Secrets are 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create_token(connection: Connection, role: str, *, project: str | None = None, name: str | None = None) -> str:
    """The new token's secret, which cannot be shown again."""
    if role not in PERMISSIONS_OF_ROLE:
        raise UserError(f"There is no role {role!r}; choose one of {', '.join(PERMISSIONS_OF_ROLE)}.")
    if project is not None:
        check_project_name(project)
    if name is not None and not name.isprintable():
        raise UserError("A token's name must be printable text on one line.")
    secret = f"kg_{secrets.token_urlsafe(32)}"
    connection.execute(
        insert(tokens).values(secret_hash=hash_secret(secret), name=name, role=role, project=project, created_at=now())
    )
    return secret


def list_tokens(connection: Connection) -> list[Token]:
    return [Token(**row._mapping) for row in connection.execute(_TOKEN_FIELDS.order_by(tokens.c.id))]


def revoke_token(connection: Connection, token_id: int) -> None:
    if token_id not in {token.id for token in list_tokens(connection)}:
        raise UserError(f"There is no token with the id {token_id}; `kernelgauge token list` shows them.")
    still_valid = (tokens.c.id == token_id) & tokens.c.revoked_at.is_(None)
    connection.execute(update(tokens).where(still_valid).values(revoked_at=now()))


def has_ever_had_a_token(connection: Connection) -> bool:
    return connection.execute(select(tokens.c.id).limit(1)).first() is not None


def find_token(connection: Connection, secret: str) -> Token | None:
    return find_valid_token(connection, tokens.c.secret_hash == hash_secret(secret))


def find_valid_token(connection: Connection, condition: ColumnElement[bool]) -> Token | None:
    row = connection.execute(_TOKEN_FIELDS.where(condition, tokens.c.revoked_at.is_(None))).first()
    return Token(**row._mapping) if row else None
