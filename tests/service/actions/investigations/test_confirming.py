"""The change is at commit 12, right after the last run without it."""

import pytest

from tests.support.agents import ScriptedAgent
from tests.support.documents import H200
from tests.support.histories import (
    configure,
    events,
    history,
    is_hit,
    measured,
    number,
    only_alert,
    setting,
    store_at_once,
    triage,
    verdicts,
)
from tests.support.proposals import proposed


def slower_from_12(index):
    return 1.1 if index >= 12 else 1


def suspect(server, **last):
    store_at_once(server, [*history(range(12)), measured(12, **{"factor": 1.1, **last})])
    assert only_alert(server)["status"] == "suspected"
    return only_alert(server)["id"]


def outcome(server, alert_id):
    alert = server.json(f"/alerts/{alert_id}")
    return alert["status"], alert["cause"], alert["investigation"]["verdict"]


def test_a_change_that_reproduces_is_confirmed_and_stays_so(server):
    alert_id = suspect(server)
    agent = ScriptedAgent(server)

    order = agent.lease()
    assert [is_hit(cell["params"]) for cell in order["cells"]] == [True] * 2 + [False] * 3
    assert {timer for cell in order["cells"] for timer in cell["timers"]} == {"graph-cold"}
    assert only_alert(server)["investigation"]["state"] == "confirming"
    agent.answer(order, slower_from_12, gpu_seconds=4)
    assert agent.drain(slower_from_12) == []

    (step,) = only_alert(server)["investigation"]["steps"]
    assert (step["kind"], step["finding"], step["gpu_seconds"]) == ("confirm", "changed", 4)
    assert step["change"] == pytest.approx(0.1)
    configure(server, min_effect=0.03)
    assert outcome(server, alert_id) == ("confirmed", "code", "code")
    assert events(server) == [(alert_id, "confirmed")]


def test_it_was_noise_if_both_commits_measure_the_old_value(server):
    alert_id = suspect(server)

    assert ScriptedAgent(server).drain(lambda _: 1) == [(11, 12)]

    configure(server, min_effect=0.03)
    assert outcome(server, alert_id) == ("dismissed", "unknown", "noise")
    assert (verdicts(server), events(server)) == ([], [])


def test_a_run_that_was_noise_is_no_baseline(server):
    suspect(server)
    server.store(slower := proposed(100, 12, 1.1), same := proposed(101, 12, number=8))

    def gates():
        answers = [server.json("/gate", commit=run["commit"]["sha"]) for run in (slower, same)]
        return [(answer["verdict"], [finding["standing"] for finding in answer["findings"]]) for answer in answers]

    assert gates()[0] == ("pass", [])
    ScriptedAgent(server).drain(lambda _: 1)
    assert gates() == [("fail", ["blocks"]), ("pass", [])]


def test_later_runs_overrule_noise_but_do_not_blame_the_commit(sqlite_server):
    alert_id = suspect(sqlite_server)
    agent = ScriptedAgent(sqlite_server)
    agent.drain(lambda _: 1)

    sqlite_server.store(measured(13, 1.1))
    assert verdicts(sqlite_server) == []
    sqlite_server.store(measured(14, 1.1))

    assert outcome(sqlite_server, alert_id) == ("confirmed", "unknown", "noise")
    assert agent.lease() is None


def test_it_is_the_environment_if_both_measure_the_new_value(server):
    alert_id = suspect(server)

    ScriptedAgent(server).drain(lambda _: 1.1)

    assert outcome(server, alert_id) == ("confirmed", "environment", "environment")
    assert events(server) == [(alert_id, "confirmed")]


def test_the_controls_keep_a_slower_card_from_looking_like_the_new_value(sqlite_server):
    alert_id = suspect(sqlite_server)

    ScriptedAgent(sqlite_server, card="GPU-slow").drain(lambda _: 1, everywhere=lambda _: 1.1)

    assert outcome(sqlite_server, alert_id) == ("dismissed", "unknown", "noise")


def test_an_ab_in_which_the_controls_move_too_proves_nothing(sqlite_server):
    alert_id = suspect(sqlite_server)

    ScriptedAgent(sqlite_server).drain(lambda _: 1, everywhere=slower_from_12)

    assert outcome(sqlite_server, alert_id) == ("suspected", "code", None)


@pytest.mark.parametrize(
    ("factor", "expected"),
    [(lambda _: 1, ("confirmed", "environment", "cleared")), (slower_from_12, ("confirmed", "code", "code"))],
)
def test_an_agent_without_the_upgrade_can_blame_the_code_but_not_call_it_noise(sqlite_server, factor, expected):
    upgraded = {"environment": {"triton": "3.7.0"}}
    alert_id = suspect(sqlite_server, **upgraded)

    ScriptedAgent(sqlite_server).drain(factor, environment={"triton": "3.6.0"})
    sqlite_server.store(measured(13, 1.1, **upgraded))

    assert outcome(sqlite_server, alert_id) == expected
    assert ("triton" in only_alert(sqlite_server)["summary"]) == (expected[1] == "environment")


def test_a_proven_change_that_is_fixed_at_once_recovers(server):
    alert_id = suspect(server)
    ScriptedAgent(server).drain(slower_from_12)

    server.store(*history(range(13, 18)))

    assert verdicts(server) == [(12, "regression", "recovered")]
    assert number(only_alert(server)["recovered_commit"]) == 13
    assert events(server) == [(alert_id, "confirmed"), (alert_id, "recovered")]


def test_a_proven_change_below_a_new_minimum_effect_is_dismissed(sqlite_server):
    suspect(sqlite_server)
    ScriptedAgent(sqlite_server).drain(slower_from_12)

    configure(sqlite_server, min_effect=0.2)

    assert verdicts(sqlite_server) == []


@pytest.mark.parametrize(
    ("fails_from", "expected"),
    [
        (12, ("confirmed", "code", "code")),
        (0, ("confirmed", "environment", "environment")),
        (99, ("dismissed", "unknown", "cleared")),
    ],
)
def test_a_crash_is_tried_again(sqlite_server, fails_from, expected):
    alert_id = suspect(sqlite_server, edit=setting(status="error"))

    ScriptedAgent(sqlite_server).drain(lambda index: "error" if index >= fails_from else 1)

    assert outcome(sqlite_server, alert_id) == expected


def test_what_cannot_be_measured_is_left_to_history_until_someone_asks_again(server):
    alert_id = suspect(server)
    agent = ScriptedAgent(server)

    assert agent.drain(slower_from_12, broken={12}) == [(11, 12)]
    assert outcome(server, alert_id) == ("suspected", "code", None)
    assert only_alert(server)["investigation"]["summary"] == "The build exited with code 1."

    assert server.post(f"/alerts/{alert_id}/investigate").json()["investigation"]["state"] == "confirming"
    assert agent.drain(slower_from_12) == [(11, 12)]
    assert outcome(server, alert_id) == ("confirmed", "code", "code")


@pytest.mark.parametrize("reason", ["another model", "muted", "expected", "imported", "turned off", "settled"])
def test_what_gets_no_gpu_time(sqlite_server, reason):
    server = sqlite_server
    alert_id = suspect(server, imported=reason == "imported")
    configure(server, benchmarks={"silu_and_mul": {"muted": reason == "muted"}})
    configure(server, daily_gpu_minutes=0 if reason == "turned off" else 60)
    if reason == "expected":
        triage(server, ids=[alert_id], triage="expected")
        assert server.post(f"/alerts/{alert_id}/investigate").status_code == 409
    if reason == "settled":
        server.store(*history(range(13, 16), {0: 1.1}))

    assert (ScriptedAgent(server, H200) if reason == "another model" else ScriptedAgent(server)).lease() is None
    assert only_alert(server)["investigation"] is None


def test_triage_stops_the_job(sqlite_server):
    alert_id = suspect(sqlite_server)
    agent = ScriptedAgent(sqlite_server)
    order = agent.lease()

    triage(sqlite_server, ids=[alert_id], triage="noise")

    assert agent.lease() is None
    assert agent.beat(order).status_code == 409
    assert only_alert(sqlite_server)["investigation"]["summary"] == "Stopped, because the alert is triaged as noise."


def test_a_renamed_benchmark_is_asked_for_by_both_names(sqlite_server):
    alert_id = suspect(sqlite_server)
    sqlite_server.post("/benchmark-renames?wait=true", json={"old": "silu_and_mul", "new": "swiglu"}).raise_for_status()
    agent = ScriptedAgent(sqlite_server)

    order = agent.lease()
    agent.answer({**order, "cells": [c for c in order["cells"] if c["benchmark"] == "silu_and_mul"]}, slower_from_12)

    last = agent.lease()
    assert (last["explains"], [cell["benchmark"] for cell in last["cells"]]) == (True, ["swiglu", "silu_and_mul"])
    assert agent.lease() is None
    assert outcome(sqlite_server, alert_id) == ("confirmed", "code", "code")
