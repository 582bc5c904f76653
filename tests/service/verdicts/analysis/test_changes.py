"""What becomes of a change in the values."""

import pytest

from kernelgauge.detection import tracker
from tests.support.documents import H100, H200, result, run, sha
from tests.support.histories import (
    BENCHMARKS,
    configure,
    events,
    exclude,
    history,
    measured,
    number,
    only_alert,
    setting,
    store_at_once,
    verdicts,
)

NEW_TRITON = {"driver": "580.178.04", "torch": "2.11.0+cu130", "triton": "3.7.0"}


def test_a_regression_is_suspected_at_once_then_confirmed_then_recovered(server):
    runs = history(range(22), {12: 1.12, 17: 1.0})
    store_at_once(server, runs[:12])
    assert verdicts(server) == []

    server.store(runs[12])
    alert = only_alert(server)
    assert (alert["status"], alert["commit"], alert["base_commit"]) == ("suspected", sha(12), sha(11))
    assert (alert["gpu"], alert["branch"], alert["benchmark"], alert["cause"]) == (H100, "main", "silu_and_mul", "code")
    assert alert["change"] == pytest.approx(0.12, abs=0.01)
    assert alert["summary"].endswith("% slower for batch_size ≥ 256 and dim = 4096 (2 of 6 cells)")
    assert events(server) == []

    server.store(*runs[13:16])
    assert verdicts(server) == [(12, "regression", "confirmed")]
    assert events(server) == [(alert["id"], "confirmed")]

    for document in runs[16:]:
        server.store(document)
        assert len(verdicts(server)) == 1
    recovered = only_alert(server)
    assert (recovered["id"], recovered["status"], recovered["recovered_commit"]) == (alert["id"], "recovered", sha(17))
    assert events(server) == [(alert["id"], "confirmed"), (alert["id"], "recovered")]


def test_a_confirmed_alert_outlasts_a_dip_in_the_evidence_but_not_the_loss_of_its_runs(sqlite_server, monkeypatch):
    runs = history(range(16), {12: 1.1})
    store_at_once(sqlite_server, runs[:15])
    with monkeypatch.context() as patch:
        patch.setattr(tracker, "detect", lambda _: [])
        sqlite_server.store(runs[15])
    assert verdicts(sqlite_server) == [(12, "regression", "confirmed")]
    for document in runs[13:]:
        exclude(sqlite_server, run=document["id"])
    assert verdicts(sqlite_server) == [(12, "regression", "suspected")]


def test_a_one_run_spike_ends_dismissed(sqlite_server):
    sqlite_server.store(*history(range(17), {12: 1.2, 13: 1.0}))
    assert verdicts(sqlite_server) == []
    assert verdicts(sqlite_server, status="dismissed") == [(12, "regression", "dismissed")]
    assert events(sqlite_server) == []


def test_one_big_step_does_not_hide_the_next(sqlite_server):
    store_at_once(sqlite_server, history(range(12)))
    sqlite_server.store(*history(range(12, 22), {12: 3.0, 17: 3.15}))
    assert verdicts(sqlite_server) == [(17, "regression", "confirmed"), (12, "regression", "confirmed")]


def test_undoing_an_improvement_is_a_regression(sqlite_server):
    store_at_once(sqlite_server, history(range(12)))
    sqlite_server.store(*history(range(12, 24), {12: 0.8, 18: 1.0}))
    assert verdicts(sqlite_server, kind="regression") == [(18, "regression", "confirmed")]
    assert "% faster for" in only_alert(sqlite_server, kind="improvement")["summary"]


def test_a_slow_drift_is_one_confirmed_alert_for_good(sqlite_server):
    runs = [measured(index, 1.002 ** min(max(index - 20, 0), 60)) for index in range(190)]
    store_at_once(sqlite_server, runs[:20])
    sqlite_server.store(*runs[20:80])
    alert = only_alert(sqlite_server)
    assert (alert["kind"], alert["status"], alert["drift"]) == ("regression", "confirmed", True)
    for start in range(80, len(runs), 5):
        store_at_once(sqlite_server, runs[start : start + 5])
    assert (only_alert(sqlite_server)["id"], only_alert(sqlite_server)["status"]) == (alert["id"], "confirmed")
    assert events(sqlite_server) == [(alert["id"], "confirmed")]


def test_a_lasting_regression_of_everything_is_confirmed(sqlite_server):
    store_at_once(sqlite_server, history(range(12)))
    sqlite_server.store(*history(range(12, 20), everywhere=1.1))
    assert verdicts(sqlite_server) == [(12, "regression", "confirmed")] * len(BENCHMARKS)
    assert all(alert["summary"].endswith("in all 6 cells") for alert in sqlite_server.items("/alerts"))


@pytest.mark.parametrize(
    ("before", "after", "change", "summary"),
    [
        (
            {"value": 2, "unit": "MiB", "metric": "peak_memory"},
            {"value": 2.5, "unit": "MiB", "metric": "peak_memory"},
            0.25,
            "25% higher peak memory",
        ),
        ({"value": 0, "unit": "MiB"}, {"value": 2, "unit": "MiB"}, None, "Memory up from 0 B to 2.00 MiB"),
        ({"value": 2000, "unit": "GB/s"}, {"value": 1600, "unit": "GB/s"}, -0.2, "20% lower bandwidth"),
        ({"value": 990, "unit": "ns"}, {"value": 1.1, "unit": "µs"}, 0.1111, "11% slower"),
    ],
)
def test_a_constant_history_that_gets_worse(sqlite_server, before, after, change, summary):
    sqlite_server.store(*(run(index, [result(**before if index < 12 else after)]) for index in range(16)))
    alert = only_alert(sqlite_server)
    assert (number(alert["commit"]), alert["kind"], alert["status"]) == (12, "regression", "confirmed")
    assert alert["change"] == (change and pytest.approx(change, abs=1e-3))
    assert alert["summary"] == f"{summary} in its only cell"


def test_a_larger_change_in_memory_does_not_hide_a_slowdown(sqlite_server):
    old, new = ([result(size, unit="MiB"), result(time)] for size, time in ((2, 10), (4, 15)))
    store_at_once(sqlite_server, [run(index, old if index < 12 else new) for index in range(16)])
    assert only_alert(sqlite_server)["summary"] == "100% higher memory in its only cell, and 50% slower in 1 cell"


def test_two_points_of_history_are_no_flood(sqlite_server):
    for index in range(3):
        values = [10 * (1 + 0.04 * ((index * 7 + cell * 3) % 5 - 2)) for cell in range(60)]
        results = [result(value, benchmark=f"b{cell // 3}", params={"n": cell}) for cell, value in enumerate(values)]
        sqlite_server.store(run(index, results))
        assert len(verdicts(sqlite_server)) <= 1
    assert events(sqlite_server) == []


def test_a_new_triton_keeps_the_series_and_takes_the_blame(server):
    store_at_once(server, history(range(12)) + history(range(12, 16), {12: 1.1}, environment=NEW_TRITON))
    alert = only_alert(server)
    assert (number(alert["commit"]), alert["status"], alert["cause"]) == (12, "confirmed", "environment")
    assert alert["summary"].endswith(", with triton 3.6.0 → 3.7.0")
    assert [change["text"] for change in alert["environment_changes"]] == ["triton 3.6.0 → 3.7.0"]


def test_the_projects_own_version_and_local_builds_are_code(sqlite_server):
    for index in range(16):
        environment = {"triton": "3.6.0", "Kernels": f"0.1.{index}", "helper": f"1.0.{index}", "job": index}
        fields = {"environment": environment, "local_builds": ["helper"]}
        sqlite_server.store(measured(index, 1.1 if index >= 12 else 1, **fields))
    assert only_alert(sqlite_server)["cause"] == "code"


@pytest.mark.parametrize(
    ("facts", "settings", "cause"),
    [
        ({}, {}, "environment"),
        ({}, {"own_packages": ["Kernels"]}, "code"),
        ({"repository_url": "https://forge.example/team/Kernels.git"}, {}, "code"),
    ],
)
def test_a_package_is_the_projects_own_by_its_repository_or_the_settings(sqlite_server, facts, settings, cause):
    versions = [{"kernels": "0.2" if index >= 12 else "0.1"} for index in range(16)]
    store_at_once(
        sqlite_server, (measured(i, 1.1 if i >= 12 else 1, environment=versions[i], on=facts) for i in range(16))
    )
    configure(sqlite_server, **settings)
    assert only_alert(sqlite_server)["cause"] == cause


def test_a_pool_that_is_upgraded_card_by_card_is_told_once(sqlite_server):
    def on_card(index):
        upgraded = (index >= 13 and index % 2) or index >= 22
        fields = {"environment": NEW_TRITON} if upgraded else {}
        return measured(index, 1.1 if upgraded else 1, device={"name": H100, "uuid": f"GPU-{index % 2}"}, **fields)

    store_at_once(sqlite_server, map(on_card, range(12)))
    sqlite_server.store(*map(on_card, range(12, 34)))
    alert = only_alert(sqlite_server)
    assert (alert["commit"], alert["cause"]) == (sha(13), "environment")
    assert events(sqlite_server) == [(alert["id"], "confirmed")]


def test_a_new_card_keeps_the_baseline_and_another_model_has_its_own(sqlite_server):
    second = {"name": H100, "uuid": "GPU-second", "host": "elsewhere"}
    store_at_once(sqlite_server, history(range(12)))
    sqlite_server.store(*history(range(12, 17), {12: 1.15}, device=second, everywhere=1.01))
    sqlite_server.store(*history(range(12, 17), gpu=H200, everywhere=0.7))
    assert verdicts(sqlite_server, gpu="H100") == [(12, "regression", "confirmed")]
    assert verdicts(sqlite_server, gpu="H200") == []


def test_tainted_cells_neither_confirm_nor_enter_a_baseline(sqlite_server):
    tainted = setting(tainted="throttled")
    store_at_once(sqlite_server, history(range(12)))
    sqlite_server.store(*history(range(12, 26), {12: 1.3}, edit=tainted))
    assert verdicts(sqlite_server, status="confirmed") == []
    sqlite_server.store(*history(range(26, 30)))
    assert (verdicts(sqlite_server), events(sqlite_server)) == ([], [])


@pytest.mark.parametrize(("again", "expected"), [(1.1, [(12, "regression", "confirmed")]), (1.0, [])])
def test_repeats_of_a_commit_confirm_or_dismiss(sqlite_server, again, expected):
    store_at_once(sqlite_server, history(range(13), {12: 1.1}))
    assert verdicts(sqlite_server) == [(12, "regression", "suspected")]
    sqlite_server.store(*(measured(12, again, seed=seed) for seed in (1, 2, 3)))
    assert verdicts(sqlite_server) == expected


def test_partial_runs_make_nothing_look_fixed(sqlite_server):
    store_at_once(sqlite_server, history(range(16), {12: 1.1}))
    before = only_alert(sqlite_server)
    sqlite_server.store(*history(range(16, 22), edit=lambda _: None), run(22, []))
    after = only_alert(sqlite_server)
    assert (after["status"], after["cell_count"], after["updated_at"]) == ("confirmed", 2, before["updated_at"])


def test_shards_add_up_to_one_alert_and_are_no_repeats(sqlite_server):
    def shards(document):
        shard = {"group": "job", "count": 3}
        return [
            {
                **document,
                "id": f"{document['id']}/{i}",
                "results": document["results"][i::3],
                "shard": {**shard, "index": i},
            }
            for i in range(3)
        ]

    runs = [shard for document in history(range(16), {12: 1.1}) for shard in shards(document)]
    store_at_once(sqlite_server, runs[:36])
    sqlite_server.store(*runs[36:39])
    assert verdicts(sqlite_server) == [(12, "regression", "suspected")]
    sqlite_server.store(*runs[39:])
    assert verdicts(sqlite_server) == [(12, "regression", "confirmed")]
    assert only_alert(sqlite_server)["summary"].endswith("(2 of 6 cells)")


def test_imported_runs_notify_nobody(sqlite_server):
    runs = history(range(22), {12: 1.1, 18: 1.0})
    sqlite_server.store(*({**document, "imported": True} for document in runs[:13]), *runs[13:])
    assert verdicts(sqlite_server) == [(12, "regression", "recovered")]
    assert events(sqlite_server) == []
