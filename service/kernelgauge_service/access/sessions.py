"""Browser sessions. The cookie holds a secret of its own, never the token."""

from __future__ import annotations

import secrets
from datetime import timedelta

from sqlalchemy import Connection, delete, insert, select

from kernelgauge_service.access.tables import sessions, tokens
from kernelgauge_service.access.tokens import Token, find_valid_token, hash_secret
from kernelgauge_service.storage.columns import now

COOKIE = "kernelgauge_session"
CSRF_HEADER = "X-CSRF-Token"
LIFETIME = timedelta(days=30)


def start_session(connection: Connection, token: Token) -> str:
    connection.execute(delete(sessions).where(sessions.c.expires_at < now()))
    secret = secrets.token_urlsafe(32)
    connection.execute(
        insert(sessions).values(secret_hash=hash_secret(secret), token_id=token.id, expires_at=now() + LIFETIME)
    )
    return secret


def end_session(connection: Connection, secret: str) -> None:
    connection.execute(delete(sessions).where(sessions.c.secret_hash == hash_secret(secret)))


def find_session_token(connection: Connection, secret: str) -> Token | None:
    live = (sessions.c.secret_hash == hash_secret(secret)) & (sessions.c.expires_at > now())
    return find_valid_token(connection, tokens.c.id.in_(select(sessions.c.token_id).where(live)))


def csrf_token(session_secret: str) -> str:
    return hash_secret(f"csrf {session_secret}")
