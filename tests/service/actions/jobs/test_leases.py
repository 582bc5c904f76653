import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import update

from kernelgauge_service.actions.dispatcher import Dispatcher
from kernelgauge_service.storage.tables import job_attempts, now
from tests.support.agents import ScriptedAgent, lose_lease, trigger
from tests.support.documents import H200, run, sha
from tests.support.histories import history
from tests.support.servers import server_in_thread


@pytest.fixture(autouse=True)
def quick_dispatcher(monkeypatch):
    monkeypatch.setattr(Dispatcher, "idle_seconds", 0.05)


def outcomes(server, job):
    found = server.json(f"/jobs/{job}")
    return found["status"], [attempt["outcome"] for attempt in found["history"]]


def test_a_silent_agents_job_goes_to_another_and_its_late_answer_changes_nothing(server):
    first, second = ScriptedAgent(server), ScriptedAgent(server, name="second")
    (job,) = trigger(server, 1)
    stale = first.lease()
    lose_lease(server, job)
    fresh = second.lease()

    def late_answers():
        late = (first.beat(stale), first.post_run(stale, run(1)), first.report(stale), first.report(stale, "error"))
        return {response.status_code for response in late}

    assert late_answers() == {409}
    second.post_run(fresh, run(1, id="fresh"))
    second.report(fresh)
    assert late_answers() == {409}
    assert outcomes(server, job) == ("succeeded", ["lost", "done"])
    assert [found["id"] for found in server.items("/runs")] == ["fresh"]


def test_a_backfills_runs_are_out_of_history_until_they_are_released(server):
    agent, runs = ScriptedAgent(server), history(range(8), {4: 1.3})
    for number, one in enumerate(runs):
        trigger(server, number, backfill=True, suites_from=sha(7))
        order = agent.lease()
        agent.post_run(order, one | {"imported": True}).raise_for_status()
        agent.report(order)
    server.store(run(8, purpose="local"))  # waits for any analysis
    assert server.items("/alerts") == []

    ids = {"runs": [one["id"] for one in runs]}
    assert [server.post("/runs/release", json=ids).json() for _ in range(2)] == [{"run_count": 8}, {"run_count": 0}]

    server.store(run(9, purpose="local"))
    assert [(alert["status"], alert["commit"]) for alert in server.items("/alerts")] == [("confirmed", sha(4))]


def test_a_job_has_three_attempts_and_giving_it_back_uses_none(server):
    (job,) = trigger(server, 1)
    agent = ScriptedAgent(server)
    for outcome in ("released", "released", "error"):
        agent.report(agent.lease(), outcome)
    assert agent.lease() is None  # the others get a chance first

    agent = ScriptedAgent(server)
    agent.lease()
    agent.leave()
    agent = ScriptedAgent(server)
    agent.report(agent.lease(), "error", message="The disk is full.")

    assert outcomes(server, job) == ("failed", ["released", "released", "error", "lost", "error"])
    assert server.json(f"/jobs/{job}")["message"] == "Gave up after 3 attempts. The disk is full."


def test_a_refused_job_fails_once_every_agent_has_refused_it(server):
    strict, other = ScriptedAgent(server), ScriptedAgent(server)
    ScriptedAgent(server, H200)
    (job,) = trigger(server, 1)

    strict.report(strict.lease(), "refused")
    assert strict.lease() is None
    other.report(other.lease(), "refused")

    assert outcomes(server, job) == ("failed", ["refused", "refused"])


@pytest.mark.parametrize("fields", [{"note": "\ud800"}, {"params": {"a\0": 1}}, {"base": float("nan")}])
def test_a_report_that_cannot_be_stored_is_refused_and_leaves_the_lease(sqlite_server, fields):
    (job,) = trigger(sqlite_server, 1)
    ScriptedAgent(sqlite_server).lease()
    item = {"verdict": "same", "gpu": "", "benchmark": "rope", "params": {}, "provider": "", "gates": True, **fields}
    body = json.dumps({"outcome": "unbuildable", "items": [item]})

    path = f"/jobs/{job}/attempts/1/report"
    refused = sqlite_server.post(path, content=body, headers={"Content-Type": "application/json"})

    assert (refused.status_code, refused.json()["field"][:8]) == (422, "items[0]")
    assert outcomes(sqlite_server, job) == ("running", [None])


def test_leases_outlast_the_time_that_the_server_was_down(database_url):
    with server_in_thread(database_url) as server:
        (job,) = trigger(server, 1)
        ScriptedAgent(server).lease()
    with server.database.write() as connection:
        connection.execute(update(job_attempts).values(expires_at=now() - timedelta(hours=1)))
    server.database.close()

    with server_in_thread(database_url) as server:
        (other,) = trigger(server, 1, branch="next")
        ScriptedAgent(server).lease()
        lose_lease(server, other)
        assert outcomes(server, job) == ("running", [None])


def test_an_agents_token_answers_its_own_leases_and_does_nothing_else(server):
    writer, own, stranger = server.bearer("writer"), server.bearer("agent"), server.bearer("agent")
    (job,) = trigger(server, 1, headers=writer)
    agent = ScriptedAgent(server, headers=own)
    order = agent.lease()
    impostor = ScriptedAgent(server, headers=stranger)

    forbidden = [
        *(server.get(path, headers=own) for path in ("/jobs", f"/jobs/{job}", "/agents", "/alerts", "/runs")),
        agent.post("/jobs", {"commit": sha(2), "gpus": ["H100"]}),
        agent.post(f"/jobs/{job}/cancel", None),
        agent.post("/runs", run(1)),
        *(agent.post_run(order, wrong) for wrong in (run(2), run(1, gpu=H200), run(1, purpose="pull_request"))),
        *(impostor.post_run(order, run(1)), impostor.beat(order), impostor.report(order, "error")),
        server.post(f"/agents/{agent.id}/lease", json={"gpus": []}, headers=writer),
        server.post("/jobs", json={"commit": sha(2), "gpus": ["H100"]}, headers=server.bearer("contributor")),
    ]

    assert [response.status_code for response in forbidden] == [403] * len(forbidden)
    assert impostor.post(f"/agents/{agent.id}/lease", {"gpus": []}).status_code == 404
    assert server.get("/runs", headers=writer).json()["items"] == []
    assert agent.post_run(order, run(1)).status_code == 201


def test_two_servers_lease_each_job_once(postgres):
    url = postgres.create_database()
    with server_in_thread(url) as one, server_in_thread(url) as other, ThreadPoolExecutor(6) as pool:
        agents = [ScriptedAgent(server) for server in (one, other) * 3]
        asked = [(server, index) for index in range(12) for server in (one, other)]
        jobs = set(pool.map(lambda ask: trigger(*ask, backfill=True)[0], asked))
        leased = pool.map(lambda agent: [order["job"] for order in iter(agent.lease, None)], agents)

        assert len(jobs) == 12
        assert sorted(job for some in leased for job in some) == sorted(jobs)
