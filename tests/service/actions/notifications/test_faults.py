"""With the real server in a process of its own."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from sqlalchemy import update

from kernelgauge_service.storage.database import Database
from kernelgauge_service.storage.tables import destinations, now
from tests.service.actions.notifications.telling import settled_log
from tests.support.histories import history
from tests.support.receivers import receiving
from tests.support.servers import server_in_process
from tests.support.waiting import eventually

FLAGS = ("--digest-seconds=0", "--allow-private-destinations")


def test_kill_9_during_a_delivery_sends_it_again_under_the_same_id(database_url):
    with receiving("webhook") as hook:
        with server_in_process(database_url, *FLAGS) as server:
            server.store(*history(range(6), {5: 1.2}))
            hook.register(server).script.append(server.process.kill)
            server.post(f"/destinations/{hook.id}/test")
            server.process.wait()
        with closing(Database(database_url)) as database, database.write() as connection:
            connection.execute(update(destinations).values(ready_at=now()))  # as if the lease had run out
        with server_in_process(database_url, *FLAGS) as server:
            (delivery,) = settled_log(server)

    assert [attempt["status"] for attempt in delivery["attempts"]] == [None, 200]
    assert [request.headers["webhook-id"] for request in hook.requests] == [delivery["message_id"]] * 2


def test_two_servers_send_each_message_once(postgres):
    url = postgres.create_database()
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        servers = list(pool.map(lambda _: stack.enter_context(server_in_process(url, *FLAGS)), range(2)))
        servers[0].store(*history(range(5)))
        hook = stack.enter_context(receiving("webhook")).register(servers[0])
        for index, document in enumerate(history(range(5, 9), {5: 1.2})):
            servers[index % 2].store(document)
        for index in range(100):
            servers[index % 2].post(f"/destinations/{hook.id}/test")
        eventually(lambda: len(hook.accepted) >= 101)
        log = settled_log(servers[1])

    assert [len(delivery["attempts"]) for delivery in log] == [1] * 101
    assert [message["type"] for message in hook.accepted].count("alerts.changed") == 1
