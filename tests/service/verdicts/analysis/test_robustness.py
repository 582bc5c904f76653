"""Restarts, rivals and faults."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import select

from kernelgauge.detection import tracker
from kernelgauge.document.parsing import content_hash, validate_document
from kernelgauge_service.runs.analysis_queue import next_gpu
from kernelgauge_service.runs.ingest import store_run
from kernelgauge_service.storage.migrate import open_database
from kernelgauge_service.storage.tables import gpus
from kernelgauge_service.verdicts.analysis import judge
from tests.support.documents import H200
from tests.support.histories import configure, events, history, measured, only_alert, store_at_once, triage, verdicts
from tests.support.servers import PROJECT, server_in_thread


@pytest.fixture
def unjudged(database_url):
    """A database that holds a regression, and no server."""
    with closing(open_database(database_url)) as database:
        for document in history(range(16), {12: 1.1}):
            store_run(database, PROJECT, validate_document(document), content_hash(document))
        with database.read() as connection:
            gpu_id = connection.scalar(select(gpus.c.id))
        yield database, gpu_id


def assert_one_alert_told_once(database_url):
    with server_in_thread(database_url) as server:
        configure(server)
        alert = only_alert(server, status=["suspected", "confirmed", "recovered", "dismissed"])
        assert events(server) == [(alert["id"], "confirmed")]


def test_judging_again_and_a_restart_keep_ids_and_triage_and_tell_nobody_twice(database_url):
    with server_in_thread(database_url) as server:
        store_at_once(server, history(range(16), {12: 1.1}))
        (before,) = triage(server, ids=[only_alert(server)["id"]], triage="expected")
    with server_in_thread(database_url) as server:
        configure(server, min_effect=0.03)
        assert server.items("/alerts") == [{**before, "change": pytest.approx(before["change"], abs=0.005)}]
        configure(server, min_effect=0.5)
        assert verdicts(server) == []
        configure(server, min_effect=0.02)
        server.store(measured(16, 1.1))
        after = only_alert(server)
        assert (after["id"], after["status"], after["triage"]) == (before["id"], "confirmed", "expected")
        assert events(server) == [(before["id"], "confirmed")]


def test_a_crash_while_saving_loses_nothing(database_url, unjudged, monkeypatch):
    def save_and_crash(*arguments, save=judge.AlertStore.save):
        save(*arguments)
        raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(judge.AlertStore, "save", save_and_crash)
        with pytest.raises(SystemExit):
            judge.judge_gpu(*unjudged)
    assert_one_alert_told_once(database_url)


def test_two_judges_of_the_same_runs_make_one_alert(database_url, unjudged, monkeypatch):
    both_have_read, detect = threading.Barrier(2, timeout=30), tracker.detect
    with monkeypatch.context() as patch, closing(open_database(database_url)) as other, ThreadPoolExecutor() as pool:
        patch.setattr(tracker, "detect", lambda baseline: (both_have_read.wait(), detect(baseline))[1])
        list(pool.map(judge.judge_gpu, (unjudged[0], other), [unjudged[1]] * 2))
    assert_one_alert_told_once(database_url)


def test_two_servers_that_share_the_runs_make_one_alert(database_url):
    with server_in_thread(database_url) as one, server_in_thread(database_url) as other, ThreadPoolExecutor() as pool:
        runs = history(range(24), {12: 1.1})
        store_at_once(one, runs[:12])
        list(pool.map(lambda server, own: server.store(*own), (one, other), (runs[12::2], runs[13::2])))
    assert_one_alert_told_once(database_url)


def test_ingest_goes_on_while_a_run_is_judged_and_a_change_of_settings_voids_the_turn(server, monkeypatch):
    store_at_once(server, history(range(12)))
    judging, release, detect = threading.Event(), threading.Event(), tracker.detect
    monkeypatch.setattr(tracker, "detect", lambda baseline: (judging.set(), release.wait(30), detect(baseline))[2])
    try:
        for document in history(range(12, 16), {12: 1.1}):
            assert server.post("/runs", json=document, timeout=10).status_code == 201
            assert judging.wait(30)
        assert server.patch("/settings", json={"min_effect": 0.5}, timeout=10).status_code == 200
    finally:
        release.set()
    configure(server)
    assert verdicts(server, status=["suspected", "confirmed", "dismissed"]) == []


def test_an_analysis_that_raises_holds_up_only_its_own_gpu(sqlite_server, monkeypatch):
    def choke(baseline, detect=tracker.detect):
        if baseline.grid.window.values.min() > 1000:
            raise ArithmeticError
        return detect(baseline)

    with monkeypatch.context() as patch:
        patch.setattr(tracker, "detect", choke)
        response = sqlite_server.post("/runs?wait=true", json=measured(0, gpu=H200, everywhere=1000))
        assert (response.status_code, response.json()["detail"][:17]) == (503, "The run is stored")
        assert response.json()["code"] == "analysis_failing"
        sqlite_server.store(*history(range(16), {12: 1.1}))
        assert verdicts(sqlite_server) == [(12, "regression", "confirmed")]
        with sqlite_server.database.read() as connection:
            assert next_gpu(connection, []) is not None


def test_a_backlog_is_judged_in_turns(sqlite_server, monkeypatch):
    monkeypatch.setattr(judge, "_BATCH_SECONDS", 0)
    store_at_once(sqlite_server, history(range(180), {20: 1.1, 170: 1.0}))
    assert verdicts(sqlite_server) == [(20, "regression", "recovered")]
