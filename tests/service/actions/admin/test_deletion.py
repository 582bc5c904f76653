import threading

import pytest
from sqlalchemy import func, select

from kernelgauge_service.actions.admin.api import back_up_database, restore_database
from kernelgauge_service.storage.tables import metadata
from kernelgauge_service.verdicts.analysis import judge, worker
from tests.support.agents import ScriptedAgent, trigger
from tests.support.documents import H200, commit, result, run, sha
from tests.support.histories import (
    configure,
    events,
    exclude,
    history,
    measured,
    only_alert,
    store_at_once,
    triage,
    verdicts,
)
from tests.support.proposals import ending_in
from tests.support.servers import PROJECT, server_in_thread

SILU = "silu_and_mul"
API = f"/api/v1/projects/{PROJECT}"


def numbered(documents):
    return [{**document, "id": f"run/{index}"} for index, document in enumerate(documents)]


def delete(server, path):
    response = server.delete(path, params={"wait": True})
    assert response.status_code == 200, response.text
    return response.json()


def delete_project(server, **options):
    return server.http.delete(API, params={"confirm": PROJECT}, **options)


def row_counts(server):
    with server.database.read() as connection:
        counts = {t.name: connection.scalar(select(func.count()).select_from(t)) for t in metadata.sorted_tables}
    return {name: count for name, count in counts.items() if count}


def assert_all_opens(server):
    for alert in server.items("/alerts") + server.items("/alerts", status="dismissed"):
        server.json(f"/alerts/{alert['id']}")
        server.http.get(f"/projects/{PROJECT}/alerts/{alert['id']}").raise_for_status()
    for page in ("", "/benchmarks", "/runners", f"/commits/{sha(1)}"):
        server.http.get(f"/projects/{PROJECT}{page}").raise_for_status()


def test_an_alert_outlives_the_runs_that_it_cites_if_others_bear_it_out(server):
    store_at_once(server, numbered(history(range(14), {8: 1.2})))
    (before,) = triage(server, ids=[only_alert(server)["id"]], triage="expected")
    told = events(server)

    assert [delete(server, f"/runs/run/{index}")["alerts"] for index in (8, 7)] == [0, 0]

    after = only_alert(server)
    assert (after["id"], after["triage"], after["status"]) == (before["id"], "expected", "confirmed")
    assert (after["before"]["run"], after["after"]["run"], events(server)) == ("run/6", "run/9", told)
    assert server.delete("/runs/run/8").json()["code"] == "run_not_found"


@pytest.mark.parametrize("order", [(10, 11), (11, 10)])
def test_an_alert_goes_with_the_only_runs_that_showed_it(sqlite_server, order):
    server = sqlite_server
    store_at_once(server, numbered(history(range(12), {10: 1.2})))
    assert verdicts(server) == [(10, "regression", "confirmed")]

    delete(server, f"/runs/run/{order[0]}")
    assert [status for _, _, status in verdicts(server)] == ["suspected"]
    assert_all_opens(server)
    assert delete(server, f"/runs/run/{order[1]}")["alerts"] == 1

    assert verdicts(server) + verdicts(server, status="dismissed") + events(server) == []
    assert server.items("/exclusions") == []


def test_a_recovery_goes_with_the_runs_that_showed_it(sqlite_server):
    store_at_once(sqlite_server, numbered(history(range(14), {8: 1.2, 12: 1})))
    assert verdicts(sqlite_server) == [(8, "regression", "recovered")]

    for index in (13, 12):
        delete(sqlite_server, f"/runs/run/{index}")

    assert verdicts(sqlite_server) == [(8, "regression", "confirmed")]


def test_deleting_stray_runs_gives_the_branch_back(sqlite_server):
    store_at_once(sqlite_server, history(range(12), {8: 1.2}))
    before, told = only_alert(sqlite_server), events(sqlite_server)
    for index, parent in ((100, 3), (101, 100)):
        sqlite_server.store(measured(index, on={"parents": [sha(parent)]}, id=str(index)))
    assert verdicts(sqlite_server) == []

    for index in (100, 101):
        delete(sqlite_server, f"/runs/{index}")

    after = only_alert(sqlite_server)
    assert (after["id"], after["status"], events(sqlite_server)) == (before["id"], "confirmed", told)


def test_what_a_deleted_run_had_hidden_is_found_without_a_word(sqlite_server):
    store_at_once(sqlite_server, numbered([*history(range(11), {10: 1.2}), measured(11), measured(12, 1.2)]))
    assert events(sqlite_server) == []

    delete(sqlite_server, "/runs/run/11")

    assert (verdicts(sqlite_server), events(sqlite_server)) == ([(10, "regression", "confirmed")], [])


def test_it_stays_untold_although_a_new_run_waits_to_be_judged(sqlite_server, monkeypatch):
    store_at_once(sqlite_server, numbered([*history(range(11), {10: 1.2}), measured(11), measured(12, 1.2)]))
    monkeypatch.setattr(worker, "next_gpu", lambda *_: None)
    sqlite_server.post("/runs", json=run(12, [result(benchmark="other")])).raise_for_status()

    delete(sqlite_server, "/runs/run/11")

    assert (verdicts(sqlite_server), events(sqlite_server)) == ([(10, "regression", "confirmed")], [])


def test_a_new_runs_alert_is_told_although_a_deletion_left_runs_to_judge_silently(sqlite_server, monkeypatch):
    server = sqlite_server
    store_at_once(server, history(range(9), {8: 1.2}))
    server.store(*(measured(index, on={"parents": [sha(at)]}, id=str(index)) for index, at in ((100, 3), (101, 100))))
    with monkeypatch.context() as stalled:
        stalled.setattr(worker, "next_gpu", lambda *_: None)
        for index in (100, 101):
            server.delete(f"/runs/{index}").raise_for_status()
        server.post("/runs", json=measured(9, 1.2)).raise_for_status()
        server.patch("/settings", json={"min_effect": 0.03}).raise_for_status()
    configure(server)

    assert events(server) == [(only_alert(server)["id"], "confirmed")]


def test_a_wrong_run_leaves_nothing_behind_and_can_be_sent_again(server):
    server.store(run(0), run(1))
    wrong = [result(benchmark="typo", unit="B", metric="latency"), ending_in("incorrect")(result(benchmark="bad"))]
    server.store(run(2, wrong, id="..", gpu=H200, commit=commit(2, tags=["v1"])))
    (series,) = server.items("/series", benchmark="typo")
    exclude(server, run="..")

    assert delete(server, "/runs/%2E%2E")["series"] == 1

    assert [[one["name"] for one in server.items(path)] for path in ("/benchmarks", "/refs")] == [[SILU], ["main"]]
    assert_all_opens(server)
    server.store(run(2, [result(benchmark="typo")], id="..", gpu=H200))
    assert server.items("/series", benchmark="typo")[0]["id"] > series["id"]


def test_a_benchmark_goes_with_its_alerts_jobs_and_settings(server):
    own_run = run(3, [result()], id="only this")
    store_at_once(server, [*numbered([*history(range(6)), measured(20, 1.2)]), own_run])
    configure(server, benchmarks={SILU: {"min_effect": 0.05}, "rope": {"muted": True}})
    server.post("/acceptances", json={"pull_request": 7, "benchmark": SILU}).raise_for_status()
    server.post("/benchmark-renames", json={"old": SILU, "new": "swiglu"}).raise_for_status()
    agent = ScriptedAgent(server)
    order = agent.lease()
    assert server.json("/compare", base=sha(5), head=sha(20))["summary"]["same"] == 16

    assert "only a former name of 'swiglu'" in server.delete(f"/benchmarks/{SILU}").json()["detail"]
    deleted = delete(server, "/benchmarks/swiglu")

    assert deleted["summary"] == "Deleted the benchmark 'swiglu', with 1 run, 6 series and 1 alert."
    assert (agent.beat(order).json()["code"], agent.lease()) == ("lease_ended", None)
    assert [server.items(path) for path in ("/alerts", "/acceptances", "/renames")] == [[]] * 3
    assert list(server.json("/settings")["benchmarks"]) == ["rope"]
    assert len(server.json("/compare", base=sha(5), head=sha(20))["items"]) == 12
    assert server.json("/runs/run/0")["result_count"] == len(server.items("/results", run="run/0")) == 12
    server.http.get(f"/projects/{PROJECT}/jobs/{order['job']}").raise_for_status()
    server.store(measured(21, 2))
    assert (verdicts(server), len(server.items("/series/19/history"))) == ([], 1)


def test_a_project_goes_whole_and_only_its_log_stays(server):
    server.http.post("/api/v1/projects/other/runs?wait=true", json=run()).raise_for_status()
    others = row_counts(server)
    store_at_once(server, numbered([*history(range(6)), measured(20, 1.2, on={"tags": ["v1"]})]))
    triage(server, ids=[only_alert(server)["id"]], triage="acknowledged")
    exclude(server, run="run/0")
    server.post("/provider-renames", json={"old": "triton", "new": "ours"}).raise_for_status()
    server.post("/destinations", json={"kind": "slack", "url": "https://hooks.invalid/a"}).raise_for_status()
    agent = ScriptedAgent(server)
    agent.lease()
    jobs, last_series = trigger(server, 3), server.items("/series")[-1]["id"]
    server.json("/compare")

    assert [server.http.delete(API, params=query).status_code for query in ({}, {"confirm": "other"})] == [422, 422]
    assert delete_project(server).json()["runs"] == 7

    assert row_counts(server) | {"audit_log": 0} == others | {"audit_log": 0}
    assert [server.http.get(API).status_code, delete_project(server).status_code] == [404, 404]
    assert agent.post(f"/agents/{agent.id}/lease", {"gpus": []}).status_code == 410
    assert [entry["action"] for entry in server.items("/audit-log")][:2] == ["project.deleted", "destination.added"]
    server.store(run(0), run(1))
    assert [item["series_id"] for item in server.json("/compare")["items"]] == [last_series + 1]
    assert trigger(server, 3) > jobs


def test_a_deleted_projects_tokens_and_log_do_not_reach_the_next_of_its_name(sqlite_server):
    server = sqlite_server
    server.store(run())
    everywhere, old = server.bearer("admin"), server.bearer("admin", project=PROJECT)
    assert delete_project(server, headers=old).json()["tokens"] == 1

    server.post("/runs", json=run(), headers=everywhere).raise_for_status()

    assert server.get("/runs", headers=old).status_code == 401
    seen = server.get("/audit-log", headers=server.bearer("admin", project=PROJECT)).json()["items"]
    assert [entry["action"] for entry in seen] == ["project.created"]


@pytest.mark.parametrize("path", ["/runs/late", f"/benchmarks/{SILU}", None])
def test_a_deletion_holds_against_a_batch_that_is_being_judged(server, monkeypatch, caplog, path):
    store_at_once(server, history(range(8)))
    has_read, may_write, lock = threading.Event(), threading.Event(), judge.project_transaction
    monkeypatch.setattr(judge, "project_transaction", lambda *a: has_read.set() or (may_write.wait(60) and lock(*a)))
    server.post("/runs", json=measured(8, edit=ending_in("incorrect"), id="late")).raise_for_status()
    has_read.wait(60)

    (server.delete(path) if path else delete_project(server)).raise_for_status()
    may_write.set()
    server.store(measured(9))

    assert verdicts(server) + verdicts(server, status="dismissed") + events(server) == []
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []


def test_a_new_runs_alert_is_told_although_another_run_is_deleted_first(sqlite_server, monkeypatch):
    store_at_once(sqlite_server, numbered(history(range(9), {8: 1.2})))
    with monkeypatch.context() as stalled:
        stalled.setattr(worker, "next_gpu", lambda *_: None)
        sqlite_server.post("/runs", json=measured(9, 1.2)).raise_for_status()
        sqlite_server.delete("/runs/run/6").raise_for_status()
    configure(sqlite_server)

    assert events(sqlite_server) == [(only_alert(sqlite_server)["id"], "confirmed")]


def test_a_restored_backup_reuses_no_id_either(server, tmp_path):
    server.store(run(0), run(1, [result(benchmark="typo")], id="typo"))
    delete(server, "/runs/typo")
    back_up_database(server.database_url, tmp_path / "backup.db")
    restore_database(url := f"sqlite:///{tmp_path}/restored.db", tmp_path / "backup.db")

    with server_in_thread(url) as restored:
        restored.store(run(1, [result(benchmark="right")]))
        assert [one["id"] for one in restored.items("/series")] == [1, 3]
        entry = restored.http.get("/api/v1/audit-log").json()["items"][0]
        assert (entry["id"], entry["summary"]) == (3, "Restored the database from 'backup.db', with 1 run.")
