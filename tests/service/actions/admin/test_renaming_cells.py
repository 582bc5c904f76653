"""Providers and axes under new names, and added axes."""

import random
from contextlib import closing

import pytest

from kernelgauge.document.cells import Cell
from kernelgauge.jobs import Order
from kernelgauge_service.catalog.cell_names import CellNames
from kernelgauge_service.verdicts.analysis import worker
from tests.support.agents import ScriptedAgent
from tests.support.documents import result, run, sha
from tests.support.histories import configure, events, history, measured, number, only_alert, store_at_once, triage
from tests.support.proposals import ending_in, proposed
from tests.support.quick_server import open_quickly

SILU = "silu_and_mul"
CHANGES = {
    "provider": ("/provider-renames", {"old": "triton", "new": "ours"}),
    "axis": ("/axis-renames", {"old": "batch_size", "new": "tokens"}),
    "default": ("/axis-defaults", {"benchmark": SILU, "axis": "dtype", "default": "fp16"}),
}


def change(server, kind, **fields):
    path, body = CHANGES[kind]
    return server.post(path, params={"wait": True}, json=body | fields)


def as_after(kind, documents):
    """The runs as a runner would send them after the change."""
    for one in (one for document in documents for one in document["results"]):
        if kind == "provider":
            one["provider"] = "ours"
        elif kind == "axis":
            one["params"] = {"tokens": one["params"]["batch_size"], "dim": one["params"]["dim"]}
        elif one["benchmark"] == SILU:
            one["params"] = {"dtype": "fp16", **one["params"]}
    return documents


def cells_of(server, **filters):
    return [(one["benchmark"], one["params"], one["provider"]) for one in server.items("/series", **filters)]


@pytest.mark.parametrize("kind", CHANGES)
def test_everything_is_kept_when_both_names_have_data_and_go_on_coming(server, kind):
    store_at_once(server, history(range(12), {7: 1.2}) + as_after(kind, history(range(12, 14), {7: 1.2})))
    configure(server, benchmarks={SILU: {"min_effect": 0.05}, "rope": {"muted": True}})
    (before,) = triage(server, ids=[only_alert(server)["id"]], triage="acknowledged")
    server.post("/acceptances", json={"pull_request": 7, "benchmark": SILU, "up_to": 0.3}).raise_for_status()
    server.store(proposed(100, 5, 1.2))
    told, settings = events(server), server.json("/settings")

    assert [change(server, kind).status_code for _ in range(2)] == [204, 204]
    server.store(measured(14, 1.2), *as_after(kind, [measured(15, 1.2), proposed(101, 5, 1.2, number=8)]))

    after = only_alert(server)
    assert (after["id"], after["status"], after["triage"]) == (before["id"], "confirmed", "acknowledged")
    assert (events(server), server.json("/settings")) == (told, settings)
    assert ("tokens" in after["summary"]) == (kind == "axis")
    expected = as_after(kind, [measured(0)])[0]["results"]
    assert cells_of(server) == [(one["benchmark"], one["params"], one["provider"]) for one in expected]
    assert [number(one["commit"]) for one in server.items(f"/series/{after['series_id']}/history")] == list(range(16))
    assert [server.json("/gate", commit=sha(index))["verdict"] for index in (100, 101)] == ["pass", "fail"]
    forks = [server.post("/gate", json={"runs": [proposed(102, 5, slower, number=9)]}) for slower in (1, 1.2)]
    assert [answer.json()["verdict"] for answer in forks] == ["pass", "fail"]


def test_a_rename_itself_rewords_the_alerts_however_old(server, monkeypatch):
    store_at_once(server, [*history(range(14), {4: 1.2, 8: 1}), measured(14, edit=ending_in("error"))])
    before = [alert["summary"] for alert in server.items("/alerts")]
    monkeypatch.setattr(worker, "next_gpu", lambda *_: None)

    server.post(CHANGES["axis"][0], json=CHANGES["axis"][1]).raise_for_status()

    assert ["batch_size ≥ 256" in summary for summary in before] == [True, True]
    assert [alert["summary"] for alert in server.items("/alerts")] == [
        s.replace("batch_size", "tokens") for s in before
    ]


def test_a_rival_stays_only_for_comparison_under_its_new_name(sqlite_server):
    server = sqlite_server
    server.store(run(0, [result(benchmark=name, provider="torch") for name in "abc"]))
    configure(server, comparison_providers=["torch"], benchmarks={"c": {"comparison_providers": ["torch", "x"]}})

    change(server, "provider", old="torch", new="eager", benchmark="a").raise_for_status()
    change(server, "provider", old="torch", new="pytorch").raise_for_status()
    server.store(run(1, [result(benchmark=name, provider="torch") for name in "abcd"]))
    configure(server, comparison_providers=["torch"])  # a script that was not updated

    found = [(one["provider"], one["comparison_only"]) for one in server.items("/series")]
    assert found == [("eager", True), *[("pytorch", True)] * 3]
    assert len(server.items("/series", provider="torch")) == 3


def test_rules_follow_one_another_and_a_renamed_benchmark_and_can_be_released(sqlite_server):
    server, first = sqlite_server, result(params={"n": 1})
    server.store(run(0, [first]), run(1, [result(benchmark="swiglu", params={"rows": 1, "type": "fp16"})]))
    change(server, "default").raise_for_status()
    for old, new in (("dtype", "type"), ("n", "m"), ("m", "rows")):
        change(server, "axis", old=old, new=new, benchmark=SILU).raise_for_status()
    server.post("/benchmark-renames", json={"old": SILU, "new": "swiglu"}).raise_for_status()
    server.store(run(2, [first, result(params={"m": 1, "dtype": "bf16"})]))
    assert [params for _, params, _ in cells_of(server)] == [{"rows": 1, "type": t} for t in ("fp16", "bf16")]
    assert len(server.items("/series/1/history")) == 3

    for path in ("/axis-renames/n", "/axis-defaults/type"):
        assert [server.delete(path).status_code for _ in range(2)] == [204, 404]
    server.store(run(3, [first]))
    assert cells_of(server)[-1] == ("swiglu", {"n": 1}, "triton")
    assert [(rule["kind"], rule["name"], rule["value"]) for rule in server.items("/renames")] == [
        ("benchmark", SILU, "swiglu"),
        ("axis", "dtype", "type"),
        ("axis", "m", "rows"),
    ]


def test_a_scripts_crash_gets_no_axis_and_a_failing_cell_does(sqlite_server):
    failures = [{"benchmark": SILU, "status": "error"}, ending_in("error")(result(params={"n": 2}))]
    sqlite_server.store(run(0, [result(params={"n": 1}), *failures], id="before"))
    change(sqlite_server, "default").raise_for_status()
    sqlite_server.store(run(1, failures, id="after"))

    for run_id in ("before", "after"):
        failed = [one["params"] for one in sqlite_server.items("/results", run=run_id) if one["status"] == "error"]
        assert sorted(failed, key=len) == [{}, {"n": 2, "dtype": "fp16"}]


def test_a_change_that_would_lose_something_is_refused(sqlite_server):
    server, wide = sqlite_server, {"batch_size": 8, "dim": 4096, "k": 1}
    server.store(run(0, [result(), result(provider="torch"), result(provider="old"), result(params=wide)], id="one"))
    change(server, "provider", old="old", new="new").raise_for_status()
    before = server.items("/series"), server.items("/renames"), server.items("/audit-log")

    for kind, fields, status, cause in (
        ("provider", {"old": "trition"}, 404, "which has 'new', 'torch', 'triton'"),
        ("provider", {"benchmark": "absent"}, 404, "no benchmark 'absent'"),
        ("provider", {"new": "triton"}, 422, "must differ"),
        ("provider", {"new": "torch"}, 409, "The run 'one' has one cell under both"),
        ("provider", {"new": "old"}, 409, "former name of 'new'"),
        ("provider", {"old": "old"}, 409, "already been renamed to 'new'"),
        ("axis", {"new": "dim"}, 409, "has both axes"),
        ("default", {"axis": "k", "default": 1}, 409, "The run 'one' has one cell under both"),
        ("default", {"axis": "k", "default": "1"}, 422, 'runs have {"k":1}'),
        ("default", {"default": [1]}, 422, "default:"),
    ):
        refused = change(server, kind, **fields)
        assert (refused.status_code, cause in refused.json()["detail"]) == (status, True), refused.text
    both = server.post("/runs", json=run(1, [result(provider="old"), result(provider="new")]))

    assert (both.status_code, both.json()["field"]) == (422, "results[1].provider")
    assert (server.items("/series"), server.items("/renames"), server.items("/audit-log")) == before


def test_a_bisection_under_way_goes_on_in_commits_that_have_the_old_names(sqlite_server):
    server = sqlite_server
    store_at_once(server, [*history(range(6)), measured(21, 1.1)])
    agent, slower = ScriptedAgent(server), lambda index: 1.1 if index >= 13 else 1
    order, meant = agent.lease(), set()
    for kind in CHANGES:
        change(server, kind).raise_for_status()

    while order:
        known = [c for c in order["cells"] if (c["provider"], *c["params"]) == ("triton", "batch_size", "dim")]
        meant |= {cell.provider for cell in Order(**order).former_cells.values()}
        agent.answer({**order, "cells": known}, slower).raise_for_status()
        order = agent.lease()

    alert = only_alert(server)
    assert (number(alert["base_commit"]), number(alert["commit"]), alert["status"]) == (12, 13, "confirmed")
    assert meant == {"ours"}


def test_after_any_renames_a_current_name_is_never_renamed_further(tmp_path):
    chance, cells = random.Random(0), [Cell(benchmark, {}, name) for benchmark in "xy" for name in "abcd"]
    with closing(open_quickly(f"sqlite:///{tmp_path}/a.db")) as database, database.read() as connection:
        for _ in range(200):
            names = CellNames(connection, 1)
            for _ in range(5):
                scope, (old, new) = chance.choice(["", "x", "y"]), chance.sample("abcd", 2)
                meant = {(b, n): names.current("provider", b, n) for b in ("", "x", "y") for n in "abcd"}
                if any(meant[b, old] != old or meant[b, new] not in (old, new) for b in ([scope] if scope else "xy")):
                    continue
                names.rename("provider", scope, old, new)
                for cell in cells:
                    was = meant[cell.benchmark, cell.provider]
                    assert names.cell(cell).provider == (new if was == old and scope in ("", cell.benchmark) else was)
                    assert names.cell(names.cell(cell)) == names.cell(cell)
                    assert cell in names.spellings(names.cell(cell))
