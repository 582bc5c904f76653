"""A real agent looks into the alert of a script that has begun to crash."""

import sys

import pytest

from tests.cli.test_agent import Team
from tests.dashboard.reading import read
from tests.support.histories import only_alert
from tests.support.waiting import eventually


@pytest.mark.parametrize("job", ["bench.py", f"env {sys.executable} bench.py --all"], ids=["script", "command"])
def test_a_crash_is_bisected_and_recovers(tmp_path, sqlite_server, job):
    team = Team(tmp_path, sqlite_server)
    project = team.project

    def capture():
        return team.run("capture", PYTHONPATH=str(project.path / "src"), PYTHONDONTWRITEBYTECODE="1").returncode

    def investigated():
        team.drain()
        found = only_alert(sqlite_server)["investigation"]
        return found and found["state"] == "ended" and found["summary"]

    project.commit_costs({1: 10}, files={"kernelgauge.toml": f'scripts = ["{job}"]'})
    assert capture() == 0
    project.commit("Harmless")
    last_good = project.commit("Harmless too")
    culprit = project.commit_costs("1 / 0")
    project.commit("Still broken")
    assert capture() == 1
    eventually(lambda: [alert for alert in sqlite_server.items("/alerts") if alert["status"] == "suspected"])

    assert eventually(investigated, 120).startswith(f"The commit {culprit[:8]} is the cause")
    eventually(lambda: only_alert(sqlite_server)["commit"] == culprit)
    alert = only_alert(sqlite_server)
    assert (alert["status"], alert["cause"], alert["base_commit"]) == ("confirmed", "code", last_good)
    page = read(sqlite_server, f"/alerts/{alert['id']}").text
    assert ("The script crashes outside any cell" in page, "ZeroDivisionError" in page) == (True, True)

    fix = project.commit_costs({1: 10})
    assert capture() == 0
    eventually(lambda: only_alert(sqlite_server)["recovered_commit"] == fix)
