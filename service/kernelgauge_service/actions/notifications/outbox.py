"""The queue of deliveries, and their log. A destination gets its own in order, whichever server sends them."""

from __future__ import annotations

import random
import secrets
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field
from sqlalchemy import Connection, Select, case, exists, func, insert, select, update

from kernelgauge_service.actions.notifications.sending import TIMEOUT_SECONDS, Answer, Message
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.errors import NotFoundError
from kernelgauge_service.paging import Page, Paging
from kernelgauge_service.storage.tables import deliveries, delivery_attempts, destinations, now

OUTBOX_LOCK = "outbox"
PENDING = deliveries.c.state == "pending"

_LEASE = timedelta(seconds=6 * TIMEOUT_SECONDS)
_PAUSES_SECONDS = (5, 30, 300, 1800, 7200)
_GIVE_UP_AFTER = timedelta(hours=24)
_SLACK_PACE_SECONDS = 1.0


class Attempt(NamedTuple):
    id: int
    delivery_id: int
    message: Message


def enqueue(connection: Connection, destination_id: int, commit: str | None, body: str) -> int:
    fresh = {"message_id": f"msg_{secrets.token_hex(12)}", "state": "pending", "created_at": now()}
    statement = insert(deliveries).values(destination_id=destination_id, commit=commit, body=body, **fresh)
    return int(connection.execute(statement.returning(deliveries.c.id)).scalar_one())


def requeue(connection: Connection, delivery_id: int) -> None:
    connection.execute(update(deliveries).where(deliveries.c.id == delivery_id).values(state="pending"))


def resume(connection: Connection, destination_id: int) -> None:
    """Enable a destination and end its pause, unless that is a sender's lease or Slack's pace."""
    this_one = destinations.c.id == destination_id
    connection.execute(update(destinations).where(this_one).values(disabled=False))
    under_way = exists().where(
        deliveries.c.destination_id == destination_id,
        delivery_attempts.c.delivery_id == deliveries.c.id,
        delivery_attempts.c.detail.is_(None),
        delivery_attempts.c.started_at > now() - _LEASE,
    )
    paused = destinations.c.ready_at > now() + timedelta(seconds=_SLACK_PACE_SECONDS)
    connection.execute(update(destinations).where(this_one, paused, ~under_way).values(ready_at=now()))


def next_due() -> Select[int]:
    """A query for the next delivery to send: the oldest pending one of a destination that is ready."""
    oldest = select(func.min(deliveries.c.id)).where(PENDING).group_by(deliveries.c.destination_id).correlate(None)
    ready = (~destinations.c.disabled, destinations.c.ready_at <= now(), deliveries.c.id.in_(oldest))
    return select(deliveries.c.id).join(destinations).where(*ready).order_by(destinations.c.ready_at).limit(1)


def start_attempt(connection: Connection) -> Attempt | None:
    """Lease the next delivery that is due. If the attempt is never finished, the lease ends and it is due again."""
    if (delivery_id := connection.scalar(next_due())) is None:
        return None
    columns = (*destinations.c["id", "kind", "url", "secret"], *deliveries.c["message_id", "body"])
    query = select(*columns).join_from(deliveries, destinations).where(deliveries.c.id == delivery_id)
    destination_id, *message = connection.execute(query).one()
    connection.execute(update(destinations).where(destinations.c.id == destination_id).values(ready_at=now() + _LEASE))
    statement = insert(delivery_attempts).values(delivery_id=delivery_id, started_at=now())
    attempt_id = connection.execute(statement.returning(delivery_attempts.c.id)).scalar_one()
    return Attempt(attempt_id, delivery_id, Message(*message))


def finish_attempt(connection: Connection, attempt: Attempt, answer: Answer) -> None:
    """Record the answer, and end the delivery or set the pause before its next attempt."""
    this_one = deliveries.c.id == attempt.delivery_id
    if not (delivery := connection.execute(select(deliveries).where(this_one)).first()):
        return  # its destination was removed meanwhile
    ended = update(delivery_attempts).where(delivery_attempts.c.id == attempt.id)
    connection.execute(ended.values(status=answer.status, detail=answer.detail))
    pause = _SLACK_PACE_SECONDS if attempt.message.kind == "slack" else 0
    if answer.delivered:
        connection.execute(update(deliveries).where(this_one).values(state="delivered"))
    elif answer.final or now() - delivery.created_at > _GIVE_UP_AFTER:
        connection.execute(update(deliveries).where(this_one, PENDING).values(state="failed"))
    else:
        tries = select(func.count()).where(delivery_attempts.c.delivery_id == delivery.id)
        pause = _PAUSES_SECONDS[: connection.execute(tries).scalar_one()][-1] * random.uniform(1, 1.2)
    pause = max(pause, min(answer.retry_after, _PAUSES_SECONDS[-1]))
    destination = update(destinations).where(destinations.c.id == delivery.destination_id)
    connection.execute(destination.values(disabled=answer.gone, ready_at=now() + timedelta(seconds=pause)))
    if answer.gone:
        queued = deliveries.c.destination_id == delivery.destination_id
        connection.execute(update(deliveries).where(queued, PENDING).values(state="failed"))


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
    """One page of the delivery log, newest first."""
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
