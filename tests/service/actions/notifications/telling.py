from datetime import timedelta

from sqlalchemy import select, update

from kernelgauge_service.storage.tables import alert_events, now
from tests.support.waiting import eventually


def tell(server):
    """Let the digests' wait pass, and return the log when nothing is left to do."""
    with server.database.write() as connection:
        connection.execute(update(alert_events).values(created_at=now() - timedelta(hours=2)))

    def is_handled():
        with server.database.read() as connection:
            return not connection.execute(select(alert_events).where(alert_events.c.handled_at.is_(None))).all()

    eventually(is_handled)
    return settled_log(server)


def settled_log(server):
    eventually(lambda: all(delivery["state"] != "pending" for delivery in server.items("/deliveries")))
    return server.items("/deliveries")
