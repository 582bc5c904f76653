import pytest

from tests.support.documents import H100, H200, result, run, sha
from tests.support.histories import configure, events, history, measured, number, only_alert, store_at_once, triage
from tests.support.proposals import ending_in

OLD, NEW, PCIE = "silu_and_mul", "swiglu", "H100"
CHANGED = 4  # the id of a series in the slice that changes


def called(name, runs):
    for one in (one for document in runs for one in document["results"] if one["benchmark"] == OLD):
        one["benchmark"] = name
    return runs


def rename(server, old=OLD, new=NEW):
    return server.post("/benchmark-renames", params={"wait": True}, json={"old": old, "new": new})


def alias(server, name=PCIE, gpu=H100):
    return server.post("/gpu-aliases", params={"wait": True}, json={"alias": name, "gpu": gpu})


def names(server, path="/benchmarks"):
    return [item["name"] for item in server.items(path)]


def commits_of(server, series_id):
    return [number(point["commit"]) for point in server.items(f"/series/{series_id}/history")]


def worst(server, base, head):
    item = server.json("/compare", base=sha(base), head=sha(head))["items"][0]
    return item["verdict"], item["benchmark"], item["gpu"]


def test_a_rename_keeps_history_alerts_and_settings_and_takes_later_runs(server):
    store_at_once(server, history(range(14), {9: 1.2}))
    configure(server, benchmarks={OLD: {"min_effect": 0.05}})
    before, told = only_alert(server), events(server)
    triage(server, ids=[before["id"]], triage="acknowledged")
    assert worst(server, 8, 9) == ("regressed", OLD, H100)

    assert rename(server).status_code == 204
    server.store(measured(14, 1.2), *called(NEW, [measured(15, 1.2)]))

    after = only_alert(server)
    assert (after["id"], after["benchmark"], after["triage"], events(server)) == (
        before["id"],
        NEW,
        "acknowledged",
        told,
    )
    assert names(server) == ["rmsnorm", "rope", NEW]
    assert server.json(f"/benchmarks/{OLD}")["former_names"] == [OLD]
    assert commits_of(server, CHANGED) == list(range(16))
    assert list(server.json("/settings")["benchmarks"]) == [NEW]
    assert worst(server, 8, 9) == ("regressed", NEW, H100)


def test_runs_that_already_use_the_new_name_join_the_history(server):
    later = called(NEW, history(range(10, 26), {10: 1.2, 20: 1.6}))
    later[-1]["results"][0] = ending_in("incorrect")(later[-1]["results"][0])
    later[-1]["results"].append(result(benchmark=NEW, unit="B"))
    store_at_once(server, [*history(range(10)), *later])
    before = {alert["id"] for alert in server.items("/alerts")}
    assert worst(server, 9, 10)[0] == "unknown"

    assert rename(server).status_code == 204

    alerts = [server.json(f"/alerts/{alert['id']}") for alert in server.items("/alerts")]
    assert [(number(alert["commit"]), alert["kind"]) for alert in alerts] == [
        (25, "failure"),
        (20, "regression"),
        (10, "regression"),
    ]
    assert {alert["id"] for alert in alerts[:2]} == before
    assert len(server.items("/series", benchmark=NEW)) == 7
    assert commits_of(server, CHANGED) == list(range(26))
    assert worst(server, 9, 10) == ("regressed", NEW, H100)
    assert len(server.items("/results", run=later[-1]["id"])) == 19


def test_renames_chain_turn_back_and_release_a_name(server):
    server.store(run(0))
    assert [rename(server, *pair).status_code for pair in ((OLD, "b"), (OLD, "b"), ("b", "c"))] == [204] * 3
    server.store(run(1))
    assert server.json("/benchmarks/c")["former_names"] == ["b", OLD]

    assert rename(server, "c", OLD).status_code == 204
    assert server.delete("/benchmark-renames/b").status_code == 204
    server.store(run(2, [result(benchmark="b"), result(benchmark="c")]))

    assert (names(server), commits_of(server, 1)) == (["b", OLD], [0, 1, 2])
    assert server.delete("/benchmark-renames/b").status_code == 404


@pytest.mark.parametrize(
    ("old", "new", "status", "cause"),
    [
        ("absent", NEW, 404, "no benchmark 'absent'"),
        (OLD, OLD, 422, "must differ"),
        (OLD, "", 422, "new:"),
        (OLD, "beside", 409, "The run 'first' has one cell under both"),
        (OLD, "failed", 409, "The run 'first' has one cell under both"),
        (OLD, "sized", 409, "us (lower is better) and B"),
        (OLD, "former", 409, "former name of 'current'"),
        ("former", NEW, 409, "already been renamed to 'current'"),
    ],
)
def test_a_rename_that_would_lose_something_is_refused(sqlite_server, old, new, status, cause):
    together = [result(), result(benchmark="beside"), ending_in("error")(result(benchmark="failed"))]
    apart = [result(benchmark="sized", unit="B", metric="latency"), result(benchmark="former")]
    sqlite_server.store(run(0, together, id="first"), run(1, apart))
    rename(sqlite_server, "former", "current")
    before = sqlite_server.items("/series")

    refused = rename(sqlite_server, old, new)

    assert (refused.status_code, cause in refused.json()["detail"]) == (status, True), refused.text
    assert sqlite_server.items("/series") == before


def test_a_later_run_with_one_cell_under_both_names_is_refused(server):
    server.store(run())
    rename(server)

    refused = server.post("/runs", json=run(1, [result(), result(benchmark=NEW)]))

    assert (refused.status_code, refused.json()["field"]) == (422, "results[1].benchmark")


@pytest.mark.parametrize("first", [H100, PCIE])
def test_an_alias_joins_two_histories_and_takes_later_runs(server, first):
    second = PCIE if first == H100 else H100
    store_at_once(server, [*history(range(10), gpu=first), *history(range(10, 25), {10: 1.2, 20: 1.6}, gpu=second)])
    before = only_alert(server)
    assert worst(server, 9, 10)[0] == "unknown"

    assert [alias(server).status_code, alias(server).status_code] == [204, 204]
    server.store(measured(25, 1.6, gpu=PCIE))

    alerts = [server.json(f"/alerts/{alert['id']}") for alert in server.items("/alerts", gpu=PCIE)]
    assert [(number(alert["commit"]), alert["gpu"]) for alert in alerts] == [(20, H100), (10, H100)]
    assert alerts[0]["id"] == before["id"]
    assert [(gpu["name"], gpu["aliases"], gpu["run_count"]) for gpu in server.items("/gpus")] == [(H100, [PCIE], 26)]
    assert (len(server.items("/series")), commits_of(server, CHANGED)) == (18, list(range(26)))
    assert worst(server, 9, 10) == ("regressed", OLD, H100)


def test_aliases_need_exact_names_and_can_be_declared_early_or_released(server):
    server.store(run(0), run(0, [result(unit="B", metric="latency")], gpu=H200))

    assert [alias(server, *pair).status_code for pair in (("x", "H200"), (H100, H100), (H200, H100))] == [404, 422, 409]
    assert [alias(server, "a/b").status_code, alias(server, "a/b", H200).status_code] == [204, 409]
    server.store(run(1, gpu="a/b"))
    assert names(server, "/gpus") == [H100, H200]

    assert [server.delete("/gpu-aliases/a/b").status_code for _ in range(2)] == [204, 404]
    server.store(run(2, gpu="a/b"))
    assert (names(server, "/gpus"), commits_of(server, 1)) == ([H100, H200, "a/b"], [0, 1])


def test_only_an_admin_renames(sqlite_server):
    sqlite_server.store(run())
    sqlite_server.project.headers.update(sqlite_server.bearer("maintainer"))

    deletions = [sqlite_server.delete(f"/{kind}/x") for kind in ("gpu-aliases", "benchmark-renames")]

    assert [r.status_code for r in (rename(sqlite_server), alias(sqlite_server), *deletions)] == [403] * 4
