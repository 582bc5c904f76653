"""Ordinary events in a team's life, each with its right verdict."""

import random
import uuid
from datetime import datetime, timedelta, timezone

import pytest

from tests.support.documents import H200, commit, run, sha
from tests.support.histories import chain, configure, events, exclude, number, only_alert, store_at_once, triage

STABLE, NIGHTLY = {"triton": "3.6.0"}, {"triton": "3.7.0"}
noise = random.Random()


@pytest.fixture
def team(sqlite_server):
    noise.seed(0)
    return sqlite_server


def cells(scale=1.0, name="norm", count=6, **fields):
    """`scale` is a number, or a function of the cell's index."""
    levels = (20 * (k + 1) * (scale(k) if callable(scale) else scale) * noise.gauss(1, 0.003) for k in range(count))
    return [
        {**cell(name, k), "unit": "us", "samples": [level * noise.gauss(1, 0.003) for _ in range(6)], **fields}
        for k, level in enumerate(levels)
    ]


def cell(name, index):
    return {"benchmark": name, "params": {"rows": 2**index}, "provider": "triton"}


def broken(status, name="norm", count=6):
    return [{**cell(name, k), "status": status} for k in range(count)]


def at(index, results, environment=STABLE, hour=None, on=None, **fields):
    time = datetime(2026, 1, 1, tzinfo=timezone.utc) + timedelta(hours=index if hour is None else hour)
    return run(
        index,
        results,
        commit=commit(index, **on or {}),
        environment=environment,
        measured_at=time.isoformat(),
        **fields,
    )


def pull(index, base, results, **fields):
    request = {"number": index, "base": sha(base)}
    on = {"parents": [sha(base)], "branch": f"topic-{index}"}
    return at(index, results, on=on, purpose="pull_request", pull_request=request, **fields)


def blamed(server, **filters):
    return sorted(number(alert["commit"]) for alert in server.items("/alerts", **filters or {"status": "confirmed"}))


def gate(server, index, **query):
    return server.json("/gate", commit=sha(index), **query)["verdict"]


def test_a_nightly_benchmark_beside_one_at_every_commit(team):
    runs = [at(i, cells(count=3) + (cells(2 if i >= 120 else 1, "large") if i % 20 == 0 else [])) for i in range(201)]
    store_at_once(team, runs[:120])
    store_at_once(team, runs[120:140])
    team.store(runs[140])
    assert (blamed(team), [event for _, event in events(team)]) == ([120], ["confirmed"])


def test_a_weekly_benchmark_that_crashes(team):
    large = {
        0: cells(name="large"),
        100: cells(name="large"),
        200: broken("error", "large"),
        300: broken("error", "large"),
    }
    store_at_once(team, (at(i, cells(count=1) + large.get(i, [])) for i in range(301)))
    alert = only_alert(team)
    assert (alert["base_commit"], alert["commit"], alert["status"]) == (sha(100), sha(200), "confirmed")


def test_slow_creep_is_one_alert_and_more_of_it_outgrows_a_triage(team):
    runs = [at(i, cells(1.0002 ** max(0, i - 20))) for i in range(600)]
    for start in range(0, 360, 60):
        store_at_once(team, runs[start : start + 60])
    first = only_alert(team, open=True, status="confirmed")
    assert (first["drift"], events(team)) == (True, [(first["id"], "confirmed")])
    triage(team, ids=[first["id"]], triage="expected")
    store_at_once(team, runs[360:])
    assert only_alert(team, open=True)["id"] != first["id"]


def test_two_toolchains_at_every_commit(team):
    both = ((i, env) for i in range(16) for env in (STABLE, NIGHTLY))
    store_at_once(
        team, (at(i, cells(1.25 if env is NIGHTLY and i >= 8 else 1) + cells(name="rope"), env) for i, env in both)
    )
    alert = only_alert(team)
    assert (number(alert["commit"]), alert["status"], alert["lanes"]) == (8, "confirmed", ["triton 3.7.0"])
    assert alert["summary"].endswith(", under triton 3.7.0")
    points = team.items("/series/1/history")
    assert sorted(point["lane"] for point in points) == ["triton 3.6.0"] * 16 + ["triton 3.7.0"] * 16
    assert not any(point["environment_changes"] for point in points)


def test_a_weekly_lane_beside_one_at_every_commit(team):
    weekly = [at(i, cells(1.3 if i >= 160 else 1), {"triton": f"3.7.0.dev{i}"}, i + 0.5) for i in range(0, 241, 40)]
    store_at_once(team, [*(at(i, cells()) for i in range(241)), *weekly])
    assert blamed(team) == [160]


def quiet_nights(results):
    return [at(i, cells()) for i in range(12)] + [at(11, *results(night), hour=24 * night) for night in range(1, 37)]


def test_an_upgrade_in_a_quiet_repository(team):
    store_at_once(team, quiet_nights(lambda night: (cells(0.7), NIGHTLY) if night > 30 else (cells(), STABLE)))
    team.store(pull(900, 11, cells(0.7 * 1.25), environment=NIGHTLY), pull(901, 11, cells(0.7), environment=NIGHTLY))
    assert (gate(team, 900), gate(team, 901), only_alert(team)["cause"]) == ("fail", "pass", "environment")


@pytest.mark.parametrize(("environment", "cause"), [(NIGHTLY, "environment"), (STABLE, "unknown")])
def test_a_quiet_repository_breaks(team, environment, cause):
    store_at_once(team, quiet_nights(lambda _: (broken("error"), environment)))
    assert only_alert(team, kind="failure", open=True)["cause"] == cause


def test_a_run_on_a_stale_local_main(team):
    store_at_once(team, (at(i, cells(1.2 if i >= 20 else 1)) for i in range(30)))
    team.store(at(500, cells(), hour=31, on={"parents": [sha(10)]}), pull(900, 29, cells(1.2)))
    assert (blamed(team, open=True), gate(team, 900)) == ([20], "pass")


def test_master_becomes_main(team):
    store_at_once(
        team, (at(i, cells(1.5 if i >= 15 else 1), on={"branch": "master" if i < 15 else "main"}) for i in range(25))
    )
    assert (blamed(team), len(team.items("/series/1/history"))) == ([15], 25)


def test_a_pushs_quick_run_after_the_pull_requests_full_one(team):
    store_at_once(team, (at(i, cells() + cells(name="rope")) for i in range(12)))
    push = at(900, cells(count=3), on={"parents": [sha(11)], "branch": "topic-900"})
    team.store(pull(900, 11, cells() + cells(2, "rope")), push)
    assert gate(team, 900) == "fail"


def test_a_whole_benchmark_that_was_not_judged_is_no_pass_and_a_quick_run_is(team):
    store_at_once(team, (at(i, cells() + cells(name="rope")) for i in range(12)))
    heads = [
        broken("skipped", "rope"),
        cells(10, "rope", tainted="thermal slowdown"),
        cells(10, "rope", timer="cupti-cold"),
        [one | {"params": one["params"] | {"dtype": "bf16"}} for one in cells(3, "rope")],
        [one | {"params": {"rows": 3 * one["params"]["rows"]}} for one in cells(3, "rope")],
        cells(name="rope", count=2),
    ]
    store_at_once(team, (pull(900 + k, 11, cells() + head) for k, head in enumerate(heads)))
    assert [gate(team, 900 + k) for k in range(len(heads))] == ["no answer"] * 5 + ["pass"]


def test_an_outlier_at_the_merge_base(team):
    def four(scale):
        return [one for index in range(4) for one in cells(scale if index == 3 else 1, f"b{index}")]

    store_at_once(
        team, [*(at(i, four(1.3 if i == 20 else 1)) for i in range(24)), *(pull(900, 20, four(1.3)) for _ in "ab")]
    )
    assert gate(team, 900) == "fail"
    assert "% from expected |" in team.get("/compare", params={"head": sha(900), "format": "markdown"}).text


def test_comparing_inside_a_short_regression(team):
    store_at_once(
        team, (at(i, cells(lambda k, i=i: 1.5 if k == 0 and i in (12, 13) else 1, count=4)) for i in range(18))
    )
    answers = (team.json("/compare", base=sha(base), head=sha(head)) for base, head in ((12, 12), (12, 13), (13, 14)))
    items = [next(item for item in answer["items"] if item["params"]["rows"] == 1) for answer in answers]
    assert [(round(item["base"]), round(item["change"], 1), item["verdict"]) for item in items] == [
        (30, 0, "same"),
        (30, 0, "same"),
        (30, -0.3, "improved"),
    ]


def test_triage_stays_with_its_change(team):
    runs = [
        at(i, cells(lambda k, i=i: (1.25 if i >= 15 and k < 2 else 1) * (1.5 if i >= 16 else 1), count=8))
        for i in range(23)
    ]
    store_at_once(team, runs[:16])
    triage(team, ids=[only_alert(team)["id"]], triage="expected")
    team.store(*runs[16:])
    assert blamed(team, open=True) == [16]


def test_a_triage_lapses_and_people_hear_when_the_nightly_cells_turn_out_far_worse(team):
    runs = [
        at(i, cells(lambda k, i=i: 1 if i < 25 else 3 if k >= 3 else 1.1, count=6 if i % 6 == 0 else 3))
        for i in range(37)
    ]
    store_at_once(team, runs[:29])
    (alert,) = triage(team, ids=[only_alert(team)["id"]], triage="expected")
    team.store(*runs[29:])
    after = only_alert(team, open=True)
    assert (after["id"], after["cell_count"], after["triage_history"][-1]["decided_by"]) == (
        alert["id"],
        6,
        "the server",
    )
    assert events(team) == [(alert["id"], "confirmed")]


def test_wrong_results_after_a_timeout_that_was_called_noise(team):
    store_at_once(team, [*(at(i, cells()) for i in range(15)), at(15, broken("timeout", count=2) + cells()[2:])])
    triage(team, ids=[only_alert(team)["id"]], triage="noise")
    team.store(*(at(i, broken("incorrect", count=2) + cells()[2:]) for i in range(16, 20)))
    assert blamed(team, open=True, kind="failure") == [16]


def test_wrong_from_the_first_run(team):
    team.store(*(at(i, cells() + broken("incorrect", "rope")) for i in range(5)))
    assert blamed(team, open=True, kind="failure") == [0]
    assert only_alert(team)["summary"] == "Wrong results in all 6 cells"


def test_confirmed_stays_confirmed_through_a_further_step_and_fast_outliers(team):
    levels = [110] * 15 + [98] * 5 + [128] * 13 + [87, 148, 87] + [150] * 8 + [86] + [150] * 10
    for index, level in enumerate(levels):
        team.store(at(index, [{"benchmark": "scan", "unit": "us", "value": level * noise.gauss(1, 0.013)}]))
    assert 20 in blamed(team, open=True, status="confirmed")


@pytest.mark.parametrize(("factor", "status"), [(1.2, "confirmed"), (1, "recovered")])
def test_a_benchmark_that_stops_is_no_longer_measured_until_it_comes_back(team, factor, status):
    store_at_once(team, (at(i, cells() + cells(1.2 if i >= 10 else 1, "rope")) for i in range(16)))
    store_at_once(team, (at(i, cells()) for i in range(16, 20)))
    assert only_alert(team)["open"]
    store_at_once(team, (at(i, cells()) for i in range(20, 100)))
    alert = only_alert(team, status="no longer measured")
    assert (alert["open"], alert["recovered_commit"], blamed(team)) == (False, None, [])
    team.store(*(at(i, cells() + cells(factor, "rope")) for i in range(100, 103)))
    after = only_alert(team)
    assert (after["id"], after["status"], after["open"]) == (alert["id"], status, factor > 1)


def test_a_gpu_model_that_stops_is_no_longer_measured(team):
    store_at_once(team, (at(i, cells(1.2 if i >= 10 else 1), gpu=H200) for i in range(16)))
    store_at_once(team, (at(i, cells()) for i in range(40)))
    assert only_alert(team)["status"] == "no longer measured"


def test_the_real_reason_of_a_dismissal_is_kept(team):
    card = {"name": run()["device"]["name"], "uuid": "GPU-odd"}
    store_at_once(
        team, [*(at(i, cells()) for i in range(10)), *(at(i, cells(1.2), device=card) for i in range(10, 16))]
    )
    for change, undo, reason in (
        (lambda: configure(team, min_effect=0.5), lambda: configure(team, min_effect=0.02), "settings"),
        (lambda: exclude(team, card="GPU-odd"), lambda: team.delete("/exclusions/1?wait=true"), "excluded"),
    ):
        change()
        assert only_alert(team, status="dismissed")["dismissal"] == reason
        undo()
        assert (only_alert(team)["status"], only_alert(team)["dismissal"]) == ("confirmed", None)


def test_a_commit_that_undoes_a_speed_up_fixes_nothing(team):
    store_at_once(team, (at(i, cells(0.8 if 10 <= i < 20 else 1), on=chain(i)) for i in range(26)))
    assert "Fixed" not in team.http.get(f"/projects/kernels/commits/{sha(20)}").text
    assert [event for _, event in events(team)] == ["confirmed", "confirmed"]


@pytest.mark.parametrize(
    ("path", "wrong", "nearest"),
    [("/alerts", "benchmrk", "benchmark"), ("/series", "GPU", "gpu"), ("/compare", "haed", "head"), ("", "x", "none")],
)
def test_an_unknown_parameter_is_refused_with_the_nearest(team, path, wrong, nearest):
    team.store(at(0, cells()))
    response = team.http.get(f"/api/v1/projects/kernels{path}", params={wrong: uuid.uuid4().hex})
    assert (response.status_code, response.json()["field"]) == (422, wrong)
    assert nearest in response.json()["detail"].partition(";")[0]


def test_a_run_on_a_local_main_that_is_one_commit_behind(team):
    store_at_once(team, (at(i, cells() if i < 12 else broken("incorrect")) for i in range(13)))
    for hour in (14, 40):
        team.store(at(500, cells(), hour=hour, on={"parents": [sha(11)]}))
        assert blamed(team, open=True) == [12]


def test_a_quiet_branch_follows_an_amended_tip_on_the_third_night(team):
    store_at_once(team, (at(i, cells() if i < 12 else broken("incorrect")) for i in range(13)))
    team.store(*(at(500, cells(), hour=24 * day, on={"parents": [sha(11)]}) for day in (1, 2, 3)))
    assert blamed(team, open=True) == []


def test_a_driver_upgrade_under_two_lanes_whose_jobs_finish_in_any_order(team):
    for i in range(14):
        for k, (version, scale) in enumerate([("3.6.0", 1), ("3.7.0", 0.8)][:: -1 if i == 10 else 1]):
            environment = {"triton": version, "driver": "550.1" if i < 10 else "570.2"}
            team.store(at(i, cells(scale), environment, hour=i + k / 10))
    assert (team.items("/alerts"), events(team)) == ([], [])


@pytest.mark.parametrize("late", [False, True], ids=["finishing first", "before a spool is flushed"])
def test_a_slower_lane_that_joins_is_no_regression(team, late):
    store_at_once(team, (at(i, cells()) for i in range(10)))
    old = [at(i, cells(), hour=i + 0.2 * (i == 11)) for i in range(10, 16)]
    new = [at(i, cells(1.4), NIGHTLY, hour=i + 0.1) for i in range(10, 16)]
    for document in new + old if late else sorted(old + new, key=lambda document: document["measured_at"]):
        team.store(document)
    assert team.items("/alerts") == []
    assert late or events(team) == []


def test_a_lane_that_crashes_from_its_first_run_blames_no_commit(team):
    store_at_once(team, (at(i, cells()) for i in range(10)))
    team.store(*(one for i in (10, 11, 12) for one in (at(i, cells()), at(i, broken("error"), NIGHTLY, hour=i + 0.1))))
    assert only_alert(team)["cause"] == "environment"


@pytest.mark.parametrize("found", ["slower in another lane", "wrong", "slower where the push skips"])
def test_a_pushs_run_hides_nothing_that_the_pull_requests_found(team, found):
    store_at_once(team, (at(i, cells(), environment) for i in range(12) for environment in (STABLE, NIGHTLY)))
    results = broken("incorrect") if found == "wrong" else cells(2)
    team.store(pull(900, 11, results, environment=NIGHTLY if "lane" in found else STABLE))
    team.store(at(900, broken("skipped") if "skips" in found else cells(), on={"parents": [sha(11)], "branch": "b"}))
    assert gate(team, 900) == "fail"


def test_a_toolchain_that_only_the_pull_request_has_is_judged_too(team):
    store_at_once(team, (at(i, cells()) for i in range(12)))
    team.store(pull(900, 11, cells(3), environment=NIGHTLY), pull(900, 11, cells(), hour=901))
    assert gate(team, 900) == "no answer"


def test_memory_does_not_answer_for_tainted_times(team):
    store_at_once(team, (at(i, cells() + cells(unit="MB", metric="peak_memory")) for i in range(12)))
    team.store(pull(900, 11, cells(tainted="thermal slowdown") + cells(unit="MB", metric="peak_memory")))
    assert gate(team, 900) == "no answer"


@pytest.mark.parametrize(("base", "verdict"), [(20, "fail"), (29, "pass")])
def test_a_nightly_crash_on_main_is_inherited_from_a_base_that_did_not_try_it(team, base, verdict):
    nightly = {i: cells(name="large") for i in (0, 10, 20)} | {30: broken("error", "large")}
    store_at_once(team, (at(i, cells() + nightly.get(i, [])) for i in range(31)))
    team.store(pull(900, base, cells() + broken("error", "large")))
    assert (gate(team, 900), gate(team, 30)) == (verdict, "fail")


def test_a_pull_request_on_top_of_another(team):
    store_at_once(team, (at(i, cells()) for i in range(12)))
    team.store(pull(900, 11, cells(1.5)), pull(901, 900, cells(1.5)), pull(902, 900, cells(3)))
    assert [gate(team, index) for index in (900, 901, 902)] == ["fail", "pass", "fail"]


def test_two_gpu_models_are_compared_in_their_nightly_benchmarks_too(team):
    for scale, fields in ((1, {}), (2, {"device": {"name": H200}})):
        results = (cells(scale) + (cells(scale, "large") if i % 4 == 0 else []) for i in range(8))
        store_at_once(team, (at(i, own, **fields) for i, own in enumerate(results)))
    for gpu, verdict in (("H200", "slower"), ("H100", "same")):
        items = team.items("/compare", base_gpu="H100", gpu=gpu)
        assert {(item["benchmark"], item["verdict"]) for item in items} == {("norm", verdict), ("large", verdict)}


def test_an_old_failure_keeps_its_commit_beside_a_longer_one_that_began_amid_it(team):
    def results(i):
        return [
            *(broken("timeout") if 3 <= i < 9 else cells()),
            *(broken("error", "rope") if 6 <= i < 20 else cells(1, "rope")),
        ]

    store_at_once(team, [at(i, results(i)) for i in range(80)])
    team.store(at(80, results(80)))
    assert blamed(team, status="recovered") == [3, 6]


def test_a_small_step_does_not_inherit_the_alert_of_a_large_one_that_was_pushed_away(team):
    store_at_once(team, [at(i, cells(1.3 if i >= 12 else 1)) for i in range(15)])
    pushed_away = only_alert(team)["id"]
    for i in range(112, 117):
        team.store(at(i, cells(1.04), on={"parents": [sha(i - 1 if i > 112 else 11)]}))
    assert blamed(team) == [112]
    assert [(one["id"], one["dismissal"]) for one in team.items("/alerts", status="dismissed")] == [
        (pushed_away, "left the branch")
    ]


def test_a_cell_that_times_out_in_one_shard_is_still_measured_after_a_force_push(team):
    def shards(i, parent):
        slow = cells(1.3 if i >= 6 else 1, count=1) if i < 10 else broken("timeout", count=1)
        return [at(i, own, hour=i % 100, on={"parents": [sha(parent)]}) for own in (cells(count=2)[1:], slow)]

    store_at_once(team, [one for i in range(25) for one in shards(i, i - 1)])
    store_at_once(team, [shards(125, 23)[0], shards(126, 125)[0]])
    assert blamed(team, kind="regression", status="confirmed") == [6]
