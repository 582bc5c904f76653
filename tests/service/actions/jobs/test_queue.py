import pytest

from tests.support.agents import ScriptedAgent, trigger
from tests.support.documents import H100, H200, run, sha


def statuses(server):
    return {job["id"]: job["status"] for job in server.items("/jobs")}


def test_a_job_goes_to_an_agent_with_its_model_and_ends_with_its_run(server):
    h100, h200 = ScriptedAgent(server), ScriptedAgent(server, H200, name="other")
    first, second = trigger(server, 3, ["h100", "H200"], quick=True)

    order = h200.lease()
    assert (order["job"], order["commit"], order["branch"], order["quick"]) == (second, sha(3), "main", True)
    assert h200.lease() is None
    assert h200.beat(order, log="Measuring\n", gpu_seconds=2).status_code == 204
    assert [(agent["name"], agent["jobs"]) for agent in server.items("/agents")] == [("other", [2]), ("scripted", [])]
    assert server.json(f"/jobs/{second}")["phase"] == "measuring"
    assert h200.report(order).status_code == 422
    assert h200.post_run(order, run(3, gpu=H200, id="answer")).status_code == 201
    assert [h200.report(order, log="Done\n", gpu_seconds=3).status_code for _ in range(2)] == [204, 204]

    job = server.json(f"/jobs/{second}")
    assert (job["status"], job["run"], job["gpu_seconds"], job["agent"]) == ("succeeded", "answer", 3, "other")
    assert [attempt["log"] for attempt in job["history"]] == ["Done\n"]
    assert h100.lease()["job"] == first


def test_an_order_holds_nothing_but_shas_and_names(sqlite_server):
    trigger(sqlite_server, 1)
    names = {"job", "attempt", "gpu", "commit", "base", "branch", "pull_request", "quick", "cells", "seconds"}
    assert set(ScriptedAgent(sqlite_server).lease()) == {*names, "suites_from", "explains"}


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"commit": "main"}, "commit"),
        ({"commit": sha(1)[:12]}, "commit"),
        ({"commit": sha(1) + "\n"}, "commit"),
        ({"command": "make"}, "command"),
        ({"gpus": []}, "gpus"),
        ({"gpus": ["H100", "NVIDIA"]}, "gpus"),
        ({"priority": 101}, "priority"),
    ],
)
def test_a_bad_trigger_is_named_and_queues_nothing(sqlite_server, fields, field):
    sqlite_server.store(run(), run(gpu=H200))
    refused = sqlite_server.post("/jobs", json={"commit": sha(1), "gpus": ["H100"], **fields})

    assert (refused.status_code, refused.json()["field"]) == (422, field)
    assert statuses(sqlite_server) == {}


def test_a_model_that_nobody_has_yet_is_named_by_its_first_agent(server):
    (job,) = trigger(server, 1, ["h200"])
    assert server.json(f"/jobs/{job}")["agent_online"] is False
    assert ScriptedAgent(server).lease() is None

    assert ScriptedAgent(server, H200).lease()["job"] == job
    trigger(server, 2, [H200])
    assert ScriptedAgent(server, f"{H200} NVL").lease() is None


def test_an_agent_may_have_the_model_under_an_alias(sqlite_server):
    sqlite_server.store(run())
    sqlite_server.post("/gpu-aliases", json={"alias": "H100 SXM", "gpu": H100}).raise_for_status()
    agent = ScriptedAgent(sqlite_server, "H100 SXM")
    trigger(sqlite_server, 1)

    order = agent.lease()
    assert order["gpu"] == "H100 SXM"
    assert agent.post_run(order, run(1, gpu="H100 SXM")).status_code == 201


def test_the_most_urgent_job_goes_first(server):
    agent = ScriptedAgent(server)
    kinds = [{"backfill": True}, {}, {"branch": "next"}, {"pull_request": 7}, {"branch": "hot", "priority": 99}]
    for index, fields in enumerate(kinds):
        trigger(server, index, **fields)

    assert [agent.lease()["commit"] for _ in kinds] == [sha(index) for index in (4, 3, 1, 2, 0)]


def test_a_newer_push_supersedes_only_what_is_queued_for_its_own_line(server):
    agent = ScriptedAgent(server)
    (running,) = trigger(server, 1)
    agent.lease()
    (older,) = trigger(server, 2)
    others = [*trigger(server, 2, ["H200"]), *trigger(server, 2, quick=True), *trigger(server, 2, branch="next")]
    others += [*trigger(server, 2, pull_request=7), *trigger(server, 0, backfill=True)]

    (newer,) = trigger(server, 3, committed_at="2026-01-02T00:00:00Z")
    assert trigger(server, 3) == [newer]
    others += [newer, *trigger(server, 4, committed_at="2026-01-01T00:00:00Z"), *trigger(server, 5, backfill=True)]

    assert statuses(server) == {running: "running", older: "superseded", **dict.fromkeys(others, "queued")}
    assert server.json(f"/jobs/{older}")["superseded_by"] == newer
    assert [job["id"] for job in server.items("/jobs", status="running")] == [running]


def test_a_project_that_has_only_jobs_and_agents_can_be_read(sqlite_server):
    trigger(sqlite_server, 1)
    ScriptedAgent(sqlite_server)

    lists = ("/gpus", "/cards", "/refs", "/commits", "/trends", "/alerts", "/runs", "/benchmarks", "/series")
    assert [sqlite_server.items(path) for path in ("/gpus", "/commits")] == [[], []]
    assert [path for path in (*lists, "/compare") if sqlite_server.get(path).status_code >= 500] == []
    pages = ("/", *(f"/projects/kernels{page}" for page in ("", "/alerts", "/benchmarks", "/compare", "/runners")))
    assert [page for page in pages if sqlite_server.http.get(page).status_code >= 500] == []
    assert 'kernelgauge_backlog{queue="jobs"} 1.0' in sqlite_server.http.get("/metrics").text


def test_cancelling(server):
    agent = ScriptedAgent(server)
    (running,), (queued,) = trigger(server, 1), trigger(server, 1, branch="next")
    order = agent.lease()

    assert [server.post(f"/jobs/{job}/cancel").status_code for job in (running, queued, queued, 9)] == [200] * 3 + [404]

    assert agent.beat(order).json() == {"detail": f"Job {running} was cancelled.", "code": "lease_ended"}
    assert agent.post_run(order, run(1)).status_code == 409
    assert agent.lease() is None
    assert set(statuses(server).values()) == {"cancelled"}


def test_a_job_that_has_ended_cannot_be_cancelled(sqlite_server):
    (job,) = trigger(sqlite_server, 1)
    agent = ScriptedAgent(sqlite_server)
    agent.report(agent.lease(), "unbuildable", message="No compiler.")

    assert sqlite_server.post(f"/jobs/{job}/cancel").status_code == 409
    assert sqlite_server.json(f"/jobs/{job}")["message"] == "No compiler."
