"""Adds, lists and removes the Slack channels and webhooks that a project notifies."""

from __future__ import annotations

import base64
import secrets
from datetime import datetime
from typing import Annotated, Any, Literal

import httpx
from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from sqlalchemy import Connection, Row, delete, insert, select

from kernelgauge.document.schema import Name
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.errors import NotFoundError
from kernelgauge_service.storage.tables import deliveries, delivery_attempts, destinations, now

DestinationKind = Literal["slack", "webhook"]


def _check_url(text: str) -> str:
    try:
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 2**16:
            return text
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise ValueError("must be an https:// or http:// URL")


class NewDestination(BaseModel):
    model_config = ConfigDict(extra="forbid")

    kind: DestinationKind
    url: Annotated[str, Field(strict=True, max_length=2048), AfterValidator(_check_url)]
    name: Name | None = None


class Destination(BaseModel):
    id: int
    kind: DestinationKind
    name: str | None
    host: str = Field(description="The rest of the URL is a secret, and is never shown.")
    disabled: bool = Field(description="It answered 410. A test message or a retry enables it again.")
    created_by: str
    created_at: datetime


class AddedDestination(Destination):
    secret: str | None = Field(description="What a webhook's messages are signed with. Shown only here.")


def add_destination(connection: Connection, project: Project, new: NewDestination, by: str) -> AddedDestination:
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}" if new.kind == "webhook" else None
    fixed = {"project_id": project.id, "disabled": False, "ready_at": now(), "created_at": now(), "created_by": by}
    statement = insert(destinations).values(**new.model_dump(), **fixed, secret=secret)
    row = connection.execute(statement.returning(destinations)).one()
    return AddedDestination(**_describe(row).model_dump(), secret=secret)


def list_destinations(connection: Connection, project: Project) -> list[Destination]:
    query = select(destinations).where(destinations.c.project_id == project.id)
    return [_describe(row) for row in connection.execute(query.order_by(destinations.c.id))]


def get_destination(connection: Connection, project: Project, destination_id: int) -> Destination:
    for destination in list_destinations(connection, project):
        if destination.id == destination_id:
            return destination
    raise NotFoundError(f"There is no destination {destination_id} in {project.name}.")


def remove_destination(connection: Connection, destination: Destination) -> None:
    its_own = deliveries.c.destination_id == destination.id
    its_attempts = delivery_attempts.c.delivery_id.in_(select(deliveries.c.id).where(its_own))
    connection.execute(delete(delivery_attempts).where(its_attempts))
    connection.execute(delete(deliveries).where(its_own))
    connection.execute(delete(destinations).where(destinations.c.id == destination.id))


def _describe(row: Row[Any]) -> Destination:
    return Destination(**row._mapping, host=httpx.URL(row.url).host)
