"""The order in which runs arrive makes no difference."""

import random

import pytest

from kernelgauge.detection import tracker
from kernelgauge.detection.thresholds import T
from tests.support.documents import H200, result, run, sha
from tests.support.histories import (
    chain,
    events,
    exclude,
    history,
    measured,
    number,
    only_alert,
    store_at_once,
    triage,
    verdicts,
)

LONG_STEPS = {20: 1.1, 170: 1.0, 200: 0.8, 240: 0.9}
LONG_VERDICTS = [(240, "regression", "confirmed"), (200, "improvement", "confirmed"), (20, "regression", "recovered")]


def shuffled(runs):
    return random.Random(0).sample(runs, len(runs))


def test_commits_that_arrive_as_3_1_2(server):
    runs = history(range(18), {13: 1.1})
    store_at_once(server, runs[:12])
    server.store(runs[14], runs[12], runs[13], *runs[15:])
    alert = only_alert(server, status=["suspected", "confirmed", "recovered", "dismissed"])
    assert (alert["status"], alert["base_commit"], alert["commit"]) == ("confirmed", sha(12), sha(13))


def test_ancestry_beats_commit_times(sqlite_server):
    runs = history(range(18), {13: 1.1})
    for document, other in zip(runs, shuffled(history(range(18))), strict=True):
        document["commit"]["committed_at"] = other["commit"]["committed_at"]
    sqlite_server.store(*shuffled(runs))
    assert verdicts(sqlite_server) == [(13, "regression", "confirmed")]


def test_a_late_result_narrows_the_range_and_keeps_the_alert(server):
    def at(*indices):
        return [measured(index, 1.1 if index >= 14 else 1, on=chain(index)) for index in indices]

    store_at_once(server, at(*range(12), *range(19, 23)))
    wide = only_alert(server)
    assert (number(wide["base_commit"]), number(wide["commit"])) == (11, 19)
    assert (list(map(number, wide["candidates"])), wide["candidates_complete"]) == (list(range(12, 20)), True)
    triage(server, ids=[wide["id"]], triage="acknowledged")

    for index, candidates in [(15, [12, 13, 14, 15]), (13, [14, 15]), (14, [14])]:
        server.store(*at(index))
        alert = only_alert(server)
        assert list(map(number, alert["candidates"])) == candidates
        assert (alert["id"], alert["status"], alert["triage"]) == (wide["id"], "confirmed", "acknowledged")
    assert events(server) == [(wide["id"], "confirmed")]


def test_candidates_say_when_ancestry_has_a_gap(sqlite_server):
    store_at_once(sqlite_server, [*history([*range(12), *range(19, 23)], {19: 1.1}), measured(14, gpu=H200)])
    alert = only_alert(sqlite_server)
    assert (list(map(number, alert["candidates"])), alert["candidates_complete"]) == ([13, 14, 18, 19], False)
    assert [candidate["message"] for candidate in alert["candidate_commits"]] == [None, "Commit 14", None, "Commit 19"]


def test_a_result_far_older_than_the_window_narrows_its_alert_at_the_cost_of_one_window(sqlite_server, monkeypatch):
    runs = history(range(260), LONG_STEPS)
    store_at_once(sqlite_server, runs[:19] + runs[23:])
    wide = only_alert(sqlite_server, status="recovered")
    assert (number(wide["base_commit"]), number(wide["commit"])) == (18, 23)
    depths, detect = [], tracker.detect
    monkeypatch.setattr(tracker, "detect", lambda baseline: depths.append(baseline.values.shape[1]) or detect(baseline))
    sqlite_server.store(runs[20], runs[19])
    assert len(depths) == 2
    assert max(depths) <= T.depth
    alert = only_alert(sqlite_server, status="recovered")
    assert (alert["id"], alert["candidates"], alert["recovered_commit"]) == (wide["id"], [sha(20)], sha(170))
    assert verdicts(sqlite_server) == LONG_VERDICTS


@pytest.mark.parametrize("revert", [70, 85, 100, 112, 130])
def test_a_revert_recovers_an_alert_of_any_age_without_a_second_one(sqlite_server, revert):
    runs = history(range(revert + 60), {20: 1.1, revert: 1.0})
    store_at_once(sqlite_server, runs[:30])
    store_at_once(sqlite_server, runs[30:revert])
    for document in runs[revert : revert + 5]:
        sqlite_server.store(document)
        assert len(verdicts(sqlite_server)) == 1
    for start in range(revert + 5, len(runs), 11):
        store_at_once(sqlite_server, runs[start : start + 11])
        assert verdicts(sqlite_server) == [(20, "regression", "recovered")]
    alert = only_alert(sqlite_server)
    assert alert["recovered_commit"] == sha(revert)
    assert events(sqlite_server) == [(alert["id"], "confirmed"), (alert["id"], "recovered")]


def test_undoing_an_old_improvement_is_a_regression(sqlite_server):
    store_at_once(sqlite_server, history(range(160), {20: 0.8, 150: 1.0}))
    assert verdicts(sqlite_server) == [(150, "regression", "confirmed"), (20, "improvement", "recovered")]


def test_a_fix_beyond_the_old_level_is_also_an_improvement(sqlite_server):
    store_at_once(sqlite_server, history(range(160), {20: 1.1, 150: 0.8}))
    assert verdicts(sqlite_server) == [(150, "improvement", "confirmed"), (20, "regression", "recovered")]


def test_a_partial_fix_of_an_old_alert_is_an_improvement(sqlite_server):
    store_at_once(sqlite_server, history(range(160), {20: 1.3, 150: 1.2}))
    assert verdicts(sqlite_server) == [(150, "improvement", "confirmed"), (20, "regression", "confirmed")]


@pytest.mark.parametrize("fix", [20, 150], ids=["in the window", "long after"])
def test_the_summary_says_what_is_left_once_the_worst_cell_is_back(sqlite_server, fix):
    def at(index):
        factors = (1.3 if 12 <= index < fix else 1, 1.05 if 12 <= index < fix + 8 else 1, 1)
        return run(index, [result(10 * factor, params={"n": n}) for n, factor in enumerate(factors)])

    store_at_once(sqlite_server, map(at, range(fix)))
    summary = only_alert(sqlite_server)["summary"]
    store_at_once(sqlite_server, map(at, range(fix, fix + 6)))
    sqlite_server.store(at(fix + 6), at(fix + 7))
    assert only_alert(sqlite_server)["summary"] == f"{summary}; 1 of 2 changed cells came back, leaving 5.0%"
    store_at_once(sqlite_server, map(at, range(fix + 8, fix + 14)))
    alert = only_alert(sqlite_server)
    assert (alert["status"], alert["summary"]) == ("recovered", summary)


def test_an_old_alert_reopens_when_its_fix_is_excluded(sqlite_server):
    other_card = {"name": measured(0)["device"]["name"], "uuid": "GPU-fast"}
    store_at_once(sqlite_server, history(range(150), {20: 1.1}) + history(range(150, 156), device=other_card))
    assert verdicts(sqlite_server) == [(20, "regression", "recovered")]
    exclude(sqlite_server, card="GPU-fast")
    assert verdicts(sqlite_server) == [(20, "regression", "confirmed")]


@pytest.mark.parametrize("order", [lambda runs: runs[::-1], shuffled], ids=["backwards", "shuffled"])
def test_a_long_history_imported_in_any_order_gives_the_same_alerts(sqlite_server, order):
    runs = order(history(range(260), LONG_STEPS, imported=True))
    for start in range(0, len(runs), 20):
        store_at_once(sqlite_server, runs[start : start + 20])
    assert verdicts(sqlite_server) == LONG_VERDICTS
    assert only_alert(sqlite_server, status="recovered")["recovered_commit"] == sha(170)
    assert events(sqlite_server) == []


def test_two_alerts_that_turn_out_to_be_one_are_merged(server):
    def only_first(one):
        return one if one["params"]["batch_size"] == 256 else None

    def only_second(one):
        return None if only_first(one) else one

    first = history(range(20), {12: 1.1}, edit=only_first)
    second = history(range(20), {12: 1.1}, edit=only_second, seed=1)
    second[12:15] = history(range(12, 15), edit=only_second, seed=1, device={**first[0]["device"], "uuid": "GPU-odd"})
    store_at_once(server, first + second)
    later, earlier = server.items("/alerts")
    assert (number(later["commit"]), number(earlier["commit"])) == (15, 12)
    triage(server, ids=[later["id"]], triage="acknowledged", note="More exact")

    exclude(server, card="GPU-odd")
    store_at_once(server, history(range(12, 15), {12: 1.1}, edit=only_second, seed=2))
    kept = only_alert(server)
    (merged,) = server.items("/alerts", status="dismissed")
    assert {kept["id"], merged["id"]} == {earlier["id"], later["id"]}
    assert (number(kept["commit"]), kept["cell_count"], merged["superseded_by"]) == (12, 2, kept["id"])
    assert (kept["triage"], kept["triage_history"][0]["note"]) == ("acknowledged", "More exact")
    assert len(events(server)) == 2
