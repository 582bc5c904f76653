"""Commits 0 to 5 and 31 have runs, and commit 19 is the culprit."""

from contextlib import closing

import pytest
from sqlalchemy import func, select

from kernelgauge.jobs import PAGE_LENGTH
from kernelgauge_service.actions.admin.backups import write_backup
from kernelgauge_service.storage.migrate import open_database
from kernelgauge_service.storage.tables import explanations, jobs
from tests.dashboard.reading import read
from tests.support.agents import ScriptedAgent
from tests.support.histories import configure, events, number, only_alert, store_at_once
from tests.support.launches import SPILLS, spilling_history

CONFLICTS = {"outcome": "causes", "summary": "rms_norm_kernel has bank conflicts.", "causes": []}
EXPLANATION = {"diagnosis": CONFLICTS, "page": "<p>the secret source</p>"}


def slower_from(culprit, factor=1.38):
    return lambda index: factor if index >= culprit else 1


def bisected(server, factor=1.38, **options):
    """The agent, and the order that follows the bisection."""
    store_at_once(server, spilling_history(after=[31], factor=factor))
    agent = ScriptedAgent(server)
    while (order := agent.lease()) and not order["explains"]:
        agent.answer(order, slower_from(19, factor), **options)
    configure(server)
    return agent, order


def state(server):
    alert = only_alert(server)
    kept = ("status", "base_commit", "commit", "cause", "updated_at", "investigation")
    return {name: alert[name] for name in kept}, events(server)


def count(database):
    with database.read() as connection:
        return connection.scalar(select(func.count()).select_from(explanations))


def test_the_culprit_is_explained_once_and_the_page_lives_with_its_alert(server, tmp_path):
    agent, order = bisected(server)
    alert, before = only_alert(server), state(server)
    path = f"/alerts/{alert['id']}"
    assert (number(order["base"]), number(order["commit"])) == (18, 19)
    assert [cell["params"] for cell in order["cells"]] == [alert["cells"][0]["params"]]
    assert (alert["investigation"]["state"], alert["diagnosis"]["summary"]) == ("ended", SPILLS)
    assert alert["explanation"] == {"job": order["job"], "status": "running", "page": None}
    assert "so it covers other commits too" in read(server, path).text
    assert server.get(f"{path}/explanation").status_code == 404

    assert agent.answer(order, lambda _: 1, explanation=EXPLANATION).status_code == 204  # it even finds no change

    assert agent.lease() is None
    assert state(server) == before
    alert = only_alert(server)
    assert alert["diagnosis"] == CONFLICTS
    assert alert["explanation"]["page"] in read(server, path).urls()
    page = server.http.get(alert["explanation"]["page"])
    assert (page.text, page.headers["content-security-policy"].split("; ")[0]) == (EXPLANATION["page"], "sandbox")

    server.post(f"{path}/investigate").raise_for_status()
    agent.drain(slower_from(19))
    assert [job["kind"] for job in server.items("/jobs")].count("explain") == 1

    write_backup(server.database, tmp_path / "backup.db")
    with closing(open_database(f"sqlite:///{tmp_path}/backup.db")) as backup:
        assert count(backup) == 1
    server.delete(f"/benchmarks/{alert['benchmark']}").raise_for_status()
    assert count(server.database) == 0
    with server.database.read() as connection:
        assert "secret" not in repr(connection.execute(select(jobs)).all())


@pytest.mark.parametrize("outcome", ["unbuildable", "refused", "done"])
def test_a_job_without_a_page_changes_nothing_and_is_repeated_only_when_asked(sqlite_server, outcome):
    agent, order = bisected(sqlite_server)
    before = state(sqlite_server)

    agent.report(order, outcome)

    assert (agent.lease(), state(sqlite_server)) == (None, before)
    alert = only_alert(sqlite_server)
    assert alert["diagnosis"]["summary"] == SPILLS
    assert "ended without an explanation" in read(sqlite_server, f"/alerts/{alert['id']}").text
    sqlite_server.post(f"/alerts/{alert['id']}/investigate").raise_for_status()
    agent.answer(agent.lease(), slower_from(19))
    assert agent.lease()["explains"]


def test_errors_use_up_its_attempts(sqlite_server):
    agent, order = bisected(sqlite_server)

    for name in ("second", "third", "fourth"):
        agent.report(order, "error")
        agent = ScriptedAgent(sqlite_server, name=name)
        order = agent.lease()

    assert (order, only_alert(sqlite_server)["explanation"]["status"]) == (None, "failed")


def test_an_explanation_of_a_commit_that_was_cleared_is_not_shown(sqlite_server):
    agent, order = bisected(sqlite_server)
    agent.answer(order, slower_from(19), explanation=EXPLANATION)
    path = f"/alerts/{only_alert(sqlite_server)['id']}"

    sqlite_server.post(f"{path}/investigate").raise_for_status()
    while not (order := agent.lease())["explains"]:
        agent.answer(order, slower_from(25))
    configure(sqlite_server)

    assert (number(order["commit"]), only_alert(sqlite_server)["diagnosis"]["summary"]) == (25, SPILLS)
    assert sqlite_server.get(f"{path}/explanation").status_code == 404
    agent.answer(order, slower_from(25), explanation={"page": "the second"})
    assert sqlite_server.get(f"{path}/explanation").text == "the second"
    assert only_alert(sqlite_server)["diagnosis"]["summary"] == SPILLS


@pytest.mark.parametrize(
    "options",
    [{"factor": 0.7}, {"broken": {17, 18}}, {"gpu_seconds": 700}],
    ids=["an improvement", "several suspects", "no GPU time left"],
)
def test_what_is_not_explained(sqlite_server, options):
    _, order = bisected(sqlite_server, **options)

    assert (order, only_alert(sqlite_server)["investigation"]["state"]) == (None, "ended")


def test_the_longest_page_arrives_and_a_public_project_keeps_it_from_strangers(sqlite_server):
    agent, order = bisected(sqlite_server)
    page = '"→\n' * (PAGE_LENGTH // 3)
    assert agent.answer(order, slower_from(19), explanation={"page": page}).status_code == 204
    path = f"/alerts/{only_alert(sqlite_server)['id']}"

    configure(sqlite_server, public=True)
    reader = sqlite_server.bearer("reader")

    assert sqlite_server.get(f"{path}/explanation", headers=reader).text == page
    assert sqlite_server.get(f"{path}/explanation").status_code == 401
    assert "Sign in to read the explanation" in read(sqlite_server, path).text
