"""Commits 0 to 5 and 31 have runs, from shallow clones: only an agent knows what lies between."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import update

from kernelgauge_service.actions.investigations.scheduling import alerts_being_bisected
from kernelgauge_service.storage.tables import job_attempts, now
from tests.support.agents import ScriptedAgent
from tests.support.documents import H100, H200, sha
from tests.support.histories import (
    chain,
    configure,
    events,
    history,
    measured,
    number,
    only_alert,
    setting,
    store_at_once,
    verdicts,
)
from tests.support.servers import server_in_thread


def slower_from(culprit, factor=1.1):
    return lambda index: factor if index >= culprit else 1


def suspect(server, factor=1.1, **last):
    store_at_once(server, [*history(range(6)), measured(31, factor, **last)])
    return only_alert(server)["id"]


def place(server):
    alert = only_alert(server)
    return alert["status"], number(alert["base_commit"]), number(alert["commit"])


def held(server):
    ids = [alert["id"] for alert in server.items("/alerts")]
    with server.database.read() as connection:
        return alerts_being_bisected(connection, ids)


def test_a_range_is_narrowed_to_its_commit_for_good(server):
    alert_id = suspect(server)

    compared = ScriptedAgent(server).drain(slower_from(19))

    alert = only_alert(server)
    assert (compared[0], compared[-1], len(compared)) == ((5, 31), (18, 19), 5)
    assert [(number(step["base"]), number(step["commit"])) for step in alert["investigation"]["steps"]] == compared
    assert (alert["candidates"], alert["commit_message"], alert["cause"]) == ([sha(19)], "Commit 19", "code")
    assert alert["investigation"]["summary"].startswith(f"The commit {sha(19)[:8]} is the cause")

    server.store(*history(range(32, 36), {0: 1.1}))
    configure(server, min_effect=0.03)
    assert place(server) == ("confirmed", 18, 19)
    server.store(*history(range(36, 40)))
    assert place(server) == ("recovered", 18, 19)
    assert events(server) == [(alert_id, "confirmed"), (alert_id, "recovered")]


def test_a_commit_that_made_only_part_of_the_change_is_not_called_its_cause(sqlite_server):
    suspect(sqlite_server, 1.4)
    agent = ScriptedAgent(sqlite_server)

    def factor(index):
        return 1.4 if index >= 19 else 1.1 if index >= 9 else 1

    agent.drain(factor)

    summary = only_alert(sqlite_server)["investigation"]["summary"]
    assert summary.startswith(f"The commit {sha(19)[:8]} is one cause. It accounts for only +27% of the +40% in")
    assert summary.endswith("Trigger it and its parent with --backfill, and the rest gets an alert of its own.")

    sqlite_server.store(*(measured(index, factor(index), on=chain(index)) for index in (18, 19)))  # as it advises
    agent.drain(factor)
    assert verdicts(sqlite_server) == [(19, "regression", "confirmed"), (9, "regression", "confirmed")]


@pytest.mark.parametrize("culprit", [6, 7, 18, 30, 31])
def test_the_last_step_compares_the_commit_with_its_parent(sqlite_server, culprit):
    suspect(sqlite_server)

    compared = ScriptedAgent(sqlite_server).drain(slower_from(culprit))

    assert compared[-1] == (culprit - 1, culprit)
    assert len(set(compared)) == len(compared) <= 7
    assert place(sqlite_server) == ("confirmed", culprit - 1, culprit)


@pytest.mark.parametrize(("kind", "factor"), [("improvement", 0.9), ("failure", "error")])
def test_improvements_and_failures_are_bisected_too(sqlite_server, kind, factor):
    suspect(sqlite_server, **{"edit": setting(status=factor)} if kind == "failure" else {"factor": factor})

    ScriptedAgent(sqlite_server).drain(slower_from(23, factor))

    assert verdicts(sqlite_server) == [(23, kind, "confirmed")]


@pytest.mark.parametrize(("broken", "ends"), [({17, 18, 19}, (22, 23)), ({21, 22}, (20, 23))])
def test_commits_that_do_not_build_are_skipped(sqlite_server, broken, ends):
    suspect(sqlite_server)

    ScriptedAgent(sqlite_server).drain(slower_from(23), broken=broken)

    assert place(sqlite_server) == ("confirmed", *ends)
    assert "skipped" in [step["finding"] for step in only_alert(sqlite_server)["investigation"]["steps"]]


def test_it_gives_up_on_steps_that_answer_nothing(sqlite_server):
    suspect(sqlite_server)

    compared = ScriptedAgent(sqlite_server).drain(lambda index: {5: 1, 31: 1.1}.get(index, "skipped"))

    assert len(compared) == 5
    assert place(sqlite_server) == ("confirmed", 5, 31)


def test_a_slow_creep_is_blamed_on_no_single_commit(sqlite_server):
    suspect(sqlite_server)

    ScriptedAgent(sqlite_server).drain(lambda index: 1.1 ** ((index - 5) / 26))

    assert place(sqlite_server) == ("confirmed", 5, 31)
    assert "no single commit" in only_alert(sqlite_server)["investigation"]["summary"]


def test_it_waits_when_the_days_gpu_time_is_spent(server):
    suspect(server)
    configure(server, daily_gpu_minutes=1)
    agent = ScriptedAgent(server)

    assert len(agent.drain(slower_from(19), gpu_seconds=20)) == 3
    assert only_alert(server)["investigation"]["summary"] == "It waits for GPU time within the daily budget."
    assert place(server) == ("confirmed", 18, 24)
    assert not held(server)

    with server.database.write() as connection:
        connection.execute(update(job_attempts).values(seen_at=now() - timedelta(hours=25)))
    agent.drain(slower_from(19))
    assert place(server) == ("confirmed", 18, 19)


def test_the_notification_waits_for_the_commit_while_an_agent_is_there(server):
    alert_id = suspect(server)
    agent = ScriptedAgent(server)
    agent.answer(agent.lease(), slower_from(19))
    assert held_once_judged(server) == {alert_id}

    agent.leave()
    assert not held(server)

    agent = ScriptedAgent(server)
    assert held(server) == {alert_id}
    agent.drain(slower_from(19))
    assert not held(server)


def held_once_judged(server):
    configure(server)
    return held(server)


def test_a_range_that_history_confirms_is_held_before_its_first_job(sqlite_server):
    agent = ScriptedAgent(sqlite_server)

    store_at_once(sqlite_server, history([*range(6), 31, 32, 33], {31: 1.1}))

    assert held(sqlite_server) == {only_alert(sqlite_server)["id"]}
    agent.drain(slower_from(19))
    assert place(sqlite_server) == ("confirmed", 18, 19)


def test_a_second_benchmark_tries_the_firsts_commit(sqlite_server):
    runs = history([*range(6), 31], {31: 1.1})
    for document in runs:
        own = [result for result in document["results"] if result["benchmark"] == "silu_and_mul"]
        document["results"] += [{**result, "benchmark": "gelu_and_mul"} for result in own]
    store_at_once(sqlite_server, runs)

    compared = ScriptedAgent(sqlite_server).drain(slower_from(19))

    assert (len(compared), compared[-2:]) == (6, [(18, 19), (18, 19)])
    assert verdicts(sqlite_server) == [(19, "regression", "confirmed")] * 2


def test_another_model_tries_that_commit_too_and_holds_up_its_digest(sqlite_server):
    store_at_once(sqlite_server, [run for gpu in (H100, H200) for run in history([*range(6), 31], {31: 1.1}, gpu=gpu)])
    first, second = ScriptedAgent(sqlite_server), ScriptedAgent(sqlite_server, H200)
    confirmation = second.lease()

    first.drain(slower_from(19))
    assert held(sqlite_server) == {only_alert(sqlite_server, gpu=H100)["id"]}

    second.answer(confirmation, slower_from(19))
    assert second.drain(slower_from(19)) == [(18, 19)]
    assert verdicts(sqlite_server) == [(19, "regression", "confirmed")] * 2
    assert not held(sqlite_server)


def test_a_model_with_a_culprit_of_its_own_is_not_given_the_others(sqlite_server):
    store_at_once(sqlite_server, [run for gpu in (H100, H200) for run in history([*range(6), 31], {31: 1.1}, gpu=gpu)])

    ScriptedAgent(sqlite_server).drain(slower_from(19))
    compared = ScriptedAgent(sqlite_server, H200).drain(slower_from(25))

    assert (compared[:2], compared[-1]) == ([(18, 19), (5, 31)], (24, 25))
    assert verdicts(sqlite_server) == [(index, "regression", "confirmed") for index in (25, 19)]


def test_cancelling_a_step_ends_the_bisection_and_keeps_what_it_found(sqlite_server):
    suspect(sqlite_server)
    agent = ScriptedAgent(sqlite_server)
    for _ in range(2):
        agent.answer(agent.lease(), slower_from(19))

    sqlite_server.post(f"/jobs/{agent.lease()['job']}/cancel").raise_for_status()

    assert agent.lease() is None
    assert place(sqlite_server) == ("confirmed", 18, 31)


def test_two_servers_queue_each_step_once(postgres):
    url = postgres.create_database()
    with server_in_thread(url) as one, server_in_thread(url) as other, ThreadPoolExecutor(4) as pool:
        alert_id = suspect(one)
        agents = [ScriptedAgent(server) for server in (one, other) * 2]
        compared = []
        while orders := [
            (a, order) for a, order in zip(agents, pool.map(ScriptedAgent.lease, agents), strict=True) if order
        ]:
            ((agent, order),) = orders
            compared.append((order["base"], order["commit"], order["explains"]))
            agent.answer(order, slower_from(19))

        assert len(set(compared)) == len(compared) == len(other.items("/jobs")) == 6
        assert place(other) == ("confirmed", 18, 19)
        assert events(one) == [(alert_id, "confirmed")]


@pytest.mark.parametrize("second_time", ["cancelled", "unbuildable", "reproduced"])
def test_measuring_again_keeps_the_steps_and_the_culprit(server, second_time):
    alert_id, agent = suspect(server), ScriptedAgent(server)
    agent.drain(slower_from(19))
    before = only_alert(server)["investigation"]

    again = server.post(f"/alerts/{alert_id}/investigate").json()["investigation"]
    assert (again["state"], again["verdict"]) == ("confirming", "code")
    if second_time == "cancelled":
        server.post(f"/jobs/{again['steps'][-1]['job']}/cancel").raise_for_status()
    agent.drain(slower_from(19), broken={19} if second_time == "unbuildable" else ())
    server.store(measured(32, 1.1))

    after = only_alert(server)["investigation"]
    assert (after["state"], after["summary"], after["steps"][:-1]) == ("ended", before["summary"], before["steps"])
    assert place(server) == ("confirmed", 18, 19)


def test_a_new_measurement_that_contradicts_the_culprit_replaces_it(sqlite_server):
    alert_id, agent = suspect(sqlite_server), ScriptedAgent(sqlite_server)
    agent.drain(slower_from(19))
    before = only_alert(sqlite_server)["investigation"]["steps"]

    sqlite_server.post(f"/alerts/{alert_id}/investigate").raise_for_status()
    compared = agent.drain(slower_from(25))

    assert (compared[0], compared[-1]) == ((18, 19), (24, 25))
    assert place(sqlite_server) == ("confirmed", 24, 25)
    assert only_alert(sqlite_server)["investigation"]["steps"][: len(before)] == before
