"""The delivery log, as the API and the dashboard show it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection, Select, case, select

from kernelgauge_service.errors import NotFoundError
from kernelgauge_service.notifications.outbox import PENDING
from kernelgauge_service.notifications.tables import deliveries, delivery_attempts, destinations
from kernelgauge_service.paging import Page, Paging
from kernelgauge_service.projects import Project


class DeliveryAttempt(BaseModel):
    started_at: datetime
    status: int | None = Field(description="The HTTP status, if there was an answer.")
    detail: str | None = Field(description="Null while it is under way, or if the server stopped during it.")


class Delivery(BaseModel):
    id: int
    destination_id: int
    message_id: str = Field(description="Sent as `webhook-id`, the same in every attempt.")
    commit: str | None = Field(description="Null for a test message.")
    state: Literal["pending", "delivered", "failed"]
    created_at: datetime
    next_attempt_at: datetime | None = Field(description="At the earliest.")
    attempts: list[DeliveryAttempt] = Field(description="Oldest first.")


def list_deliveries(connection: Connection, project: Project, paging: Paging) -> Page[Delivery]:
    """Newest first."""
    ids, cursor = paging.cut(connection.scalars(_ids(project).order_by(deliveries.c.id.desc())).all(), key=int)
    return Page(items=_describe(connection, ids), next=cursor)


def get_delivery(connection: Connection, project: Project, delivery_id: int) -> Delivery:
    if not connection.scalar(_ids(project).where(deliveries.c.id == delivery_id)):
        raise NotFoundError(f"There is no delivery {delivery_id} in {project.name}.")
    return _describe(connection, [delivery_id])[0]


def _ids(project: Project) -> Select[int]:
    return select(deliveries.c.id).join(destinations).where(destinations.c.project_id == project.id)


def _describe(connection: Connection, ids: Sequence[int]) -> list[Delivery]:
    attempts = defaultdict(list)
    tried = select(delivery_attempts).where(delivery_attempts.c.delivery_id.in_(ids)).order_by(delivery_attempts.c.id)
    for row in connection.execute(tried):
        attempts[row.delivery_id].append(DeliveryAttempt(**row._mapping))
    columns = (column for column in deliveries.c if column.name in Delivery.model_fields)
    query = select(*columns, case((PENDING, destinations.c.ready_at)).label("next_attempt_at")).join(destinations)
    rows = connection.execute(query.where(deliveries.c.id.in_(ids)).order_by(deliveries.c.id.desc()))
    return [Delivery(**row._mapping, attempts=attempts[row.id]) for row in rows]
