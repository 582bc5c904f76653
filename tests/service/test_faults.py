"""Crashes and outages, with the real server in a process of its own."""

import resource
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import httpx
import pytest
from sqlalchemy import func, select, text

from kernelgauge_service.storage.database import Database
from kernelgauge_service.storage.tables import alert_events, measurements, pending_analyses, run_vectors, runs
from tests.support.documents import result, run, sha
from tests.support.postgres import Postgres, find_programs
from tests.support.requirements import missing
from tests.support.servers import server_in_process
from tests.support.waiting import eventually

CELLS = 300
SLOW_FROM = 8


def history(commits=12):
    def results(index):
        return [result((n + 1) * (1.3 if index >= SLOW_FROM else 1), params={"n": n}) for n in range(CELLS)]

    return [run(index, results(index)) for index in range(commits)]


def query(url, statement):
    with closing(Database(url)) as database, database.read() as connection:
        return connection.execute(statement).all()


def assert_one_alert_told_once(server):
    eventually(lambda: not query(server.database_url, select(pending_analyses)))
    assert [(alert["commit"], alert["status"]) for alert in server.items("/alerts")] == [(sha(SLOW_FROM), "confirmed")]
    assert query(server.database_url, select(alert_events.c.event)) == [("confirmed",)]


def assert_no_partial_run(url):
    counted = select(func.count()).where(measurements.c.run_id == runs.c.id).scalar_subquery()
    stored = query(url, select(runs.c.document_id, counted).join_from(runs, run_vectors))
    assert {count for _, count in stored} <= {CELLS}
    assert query(url, select(func.count()).select_from(measurements)) == [(len(stored) * CELLS,)]
    assert len(query(url, select(runs.c.id))) == len(stored)
    return {document_id for document_id, _ in stored}


def test_kill_9_under_load_loses_no_acknowledged_run(database_url):
    documents, acknowledged = history(24), set()

    def post(server, document):
        with suppress(httpx.TransportError):
            server.post("/runs", json=document).raise_for_status()
            acknowledged.add(document["id"])

    for goal in (3, 9, 15):
        with server_in_process(database_url) as server, ThreadPoolExecutor(3) as pool:
            for document in documents:
                pool.submit(post, server, document)
            while len(acknowledged) < goal and server.process.poll() is None:
                time.sleep(0.002)
            server.process.kill()
        assert acknowledged <= assert_no_partial_run(database_url)

    with server_in_process(database_url) as server:
        for document in documents:
            server.post("/runs", json=document).raise_for_status()
        assert_one_alert_told_once(server)


@pytest.mark.parametrize(("table", "runs_kept"), [("run_vectors", SLOW_FROM), ("alerts", SLOW_FROM + 1)])
def test_kill_9_in_the_middle_of_a_transaction(postgres, table, runs_kept):
    """A lock on the table that ingest, or analysis, writes last holds the server at that very point."""
    url, documents = postgres.create_database(), history()
    blocked = text("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'relation' AND datname = current_database()")
    with server_in_process(url) as server, closing(Database(url)) as database, ThreadPoolExecutor() as pool:
        server.store(*documents[:SLOW_FROM])
        with database.write() as connection:
            connection.exec_driver_sql(f"LOCK TABLE {table} IN SHARE MODE")
            pool.submit(server.store, documents[SLOW_FROM])
            eventually(lambda: query(url, blocked))
            server.process.kill()
            server.process.wait()

    assert len(assert_no_partial_run(url)) == runs_kept
    with server_in_process(url) as server:
        if table == "alerts":
            eventually(lambda: server.items("/alerts"))
        server.store(*documents[runs_kept:])
        assert_one_alert_told_once(server)


@pytest.mark.postgres
def test_postgresql_restarting_gives_503_and_then_recovery():
    documents = history()
    with Postgres(find_programs() or missing("PostgreSQL")) as own, server_in_process(own.create_database()) as server:
        server.store(*documents[:SLOW_FROM])
        own.stop()
        try:
            for answer in (server.post("/runs", json=documents[SLOW_FROM]), server.http.get("/healthz")):
                assert (answer.status_code, answer.headers["Retry-After"]) == (503, "5")
        finally:
            own.start()

        server.store(*documents[SLOW_FROM:])
        assert_one_alert_told_once(server)


def test_a_read_only_postgresql_gives_503_and_then_recovery(postgres):
    url, documents = postgres.create_database(), history()

    def set_read_only(state):
        with closing(Database(url)) as database, database.write() as connection:
            connection.exec_driver_sql("SET TRANSACTION READ WRITE")
            name = database.url.database
            connection.exec_driver_sql(f"ALTER DATABASE {name} SET default_transaction_read_only = {state}")
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        query(url, text(f"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE {others}"))

    with server_in_process(url) as server:
        server.store(*documents[:SLOW_FROM])
        set_read_only("on")
        assert server.post("/runs", json=documents[SLOW_FROM]).status_code == 503
        assert len(server.items("/runs")) == SLOW_FROM

        set_read_only("off")
        server.store(*documents[SLOW_FROM:])
        assert_one_alert_told_once(server)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_gives_503_and_then_recovery(tmp_path):
    documents = history()
    with server_in_process(f"sqlite:///{tmp_path}/a.db") as server:
        server.store(*documents[:SLOW_FROM])
        # From here on the process can write nowhere past a file's first 40 kB.
        earlier = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (40_000, resource.RLIM_INFINITY))

        assert server.post("/runs", json=documents[SLOW_FROM]).status_code == 503
        assert len(server.items("/runs")) == SLOW_FROM

        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, earlier)
        server.store(*documents[SLOW_FROM:])
        assert_one_alert_told_once(server)


def test_two_servers_started_together_raise_one_alert(postgres):
    url = postgres.create_database()
    with ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        servers = list(pool.map(lambda _: stack.enter_context(server_in_process(url)), range(2)))
        for document in history():
            answers = [pool.submit(server.post, "/runs", json=document) for server in servers]
            assert sorted(answer.result().status_code for answer in answers) == [200, 201]

        assert_one_alert_told_once(servers[1])
