"""Deliveries that wait. Each destination gets its own in order, one at a time, whichever server sends them."""

from __future__ import annotations

import random
import secrets
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import Connection, Select, exists, func, insert, select, update

from kernelgauge_service.notifications.sending import TIMEOUT_SECONDS, Answer, Message
from kernelgauge_service.notifications.tables import deliveries, delivery_attempts, destinations
from kernelgauge_service.storage.columns import now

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
    oldest = select(func.min(deliveries.c.id)).where(PENDING).group_by(deliveries.c.destination_id).correlate(None)
    ready = (~destinations.c.disabled, destinations.c.ready_at <= now(), deliveries.c.id.in_(oldest))
    return select(deliveries.c.id).join(destinations).where(*ready).order_by(destinations.c.ready_at).limit(1)


def start_attempt(connection: Connection) -> Attempt | None:
    """If the attempt is never finished, the lease runs out and the delivery is due again."""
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
