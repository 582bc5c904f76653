"""The thread that turns alert events into deliveries, and sends them."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated

from fastapi import Depends, Request
from sqlalchemy import select

from kernelgauge_service.alerts.tables import alert_events
from kernelgauge_service.background import BackgroundWork
from kernelgauge_service.notifications import slack, webhook
from kernelgauge_service.notifications.destinations import list_destinations
from kernelgauge_service.notifications.digests import UNHANDLED, take_digests
from kernelgauge_service.notifications.outbox import OUTBOX_LOCK, enqueue, finish_attempt, next_due, start_attempt
from kernelgauge_service.notifications.sending import send
from kernelgauge_service.storage.columns import now
from kernelgauge_service.storage.database import Database, hold_lock

logger = logging.getLogger(__name__)

_DIGEST_BODIES = {"slack": slack.digest_body, "webhook": webhook.digest_body}


@dataclass(frozen=True)
class NotifyOptions:
    digest_seconds: float = 60  # lets a commit's other GPUs and shards join its digest
    allow_private: bool = False


class Notifier(BackgroundWork):
    idle_seconds = 1.0

    def __init__(self, database: Database, public_url: str | None, options: NotifyOptions) -> None:
        super().__init__(database, "notifier")
        self._public_url = public_url
        self.options = options

    def take_turn(self) -> bool:
        # Sending comes first, so that a digest that cannot be built holds up nothing that is built already.
        return self._send_one() or self._queue_digests()

    def _queue_digests(self) -> bool:
        quiet_since = now() - timedelta(seconds=self.options.digest_seconds)
        with self._database.read() as connection:
            ripe = select(alert_events.c.id).where(UNHANDLED, alert_events.c.created_at <= quiet_since)
            if not connection.scalar(ripe.limit(1)):
                return False
        with self._database.write() as connection:
            hold_lock(connection, OUTBOX_LOCK)
            digests = take_digests(connection, quiet_since)
            for digest in digests:
                for destination in list_destinations(connection, digest.project):
                    if not destination.disabled:
                        body = _DIGEST_BODIES[destination.kind](digest, self._public_url)
                        enqueue(connection, destination.id, digest.commit, body)
        return bool(digests)

    def _send_one(self) -> bool:
        with self._database.read() as connection:
            if not connection.scalar(next_due()):
                return False
        with self._database.write() as connection:
            hold_lock(connection, OUTBOX_LOCK)
            if not (attempt := start_attempt(connection)):
                return False
        answer = send(attempt.message, allow_private=self.options.allow_private)
        with self._database.write() as connection:
            hold_lock(connection, OUTBOX_LOCK)
            finish_attempt(connection, attempt, answer)
        level = logging.INFO if answer.delivered else logging.WARNING
        logger.log(level, "Delivery %d was answered with %s", attempt.delivery_id, answer.status or "nothing")
        return True


async def _notifier(request: Request) -> Notifier:
    notifier: Notifier = request.app.state.notifier
    return notifier


NotifierDep = Annotated[Notifier, Depends(_notifier)]
