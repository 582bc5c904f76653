import re

import pytest

from tests.cli.test_agent import Team, cpu_name
from tests.support.commands import assert_refused
from tests.support.documents import run
from tests.support.histories import only_alert
from tests.support.paired import CostedProject
from tests.support.servers import PROJECT
from tests.support.waiting import eventually


@pytest.fixture
def project(tmp_path):
    project = CostedProject.start(tmp_path / "project")
    project.commit_costs({1: 100, 2: 100, 3: 100})
    project.commit_costs({1: 100, 2: 150, 3: 120}, "Use <b>larger</b> tiles")
    return project


def test_two_commits_give_a_page_about_the_worst_cell(project):
    finished = project.kernelgauge("explain", "HEAD^", "HEAD", "--filter", "dim>1")
    assert finished.returncode == 0, finished.stderr
    assert "dim=2" in finished.stdout
    assert "50% slower, from 100 µs to 150 µs" in finished.stdout
    page = (project.path / "explanation.html").read_text()
    assert "Use &lt;b&gt;larger&lt;/b&gt; tiles" in page
    assert "<ins>+COSTS = {1: 100, 2: 150, 3: 120}</ins>" in page


def test_the_same_code_is_not_slower(project):
    finished = project.kernelgauge("explain", "HEAD", "-o", "same.html")
    assert finished.returncode == 2
    assert "Not slower here" in finished.stdout
    assert "No file differs" in (project.path / "same.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["HEAD^", "-o", "missing/page.html"], "a folder that exists"), (["main2"], "no commit 'main2'")],
)
def test_mistakes_are_refused(project, arguments, cause):
    assert_refused(project.kernelgauge("explain", *arguments), cause)


def test_an_alert_is_explained_on_its_worst_cell_and_commits(tmp_path, sqlite_server):
    project = CostedProject.start(tmp_path / "project")
    costs = [{1: 100, 2: 100}] * 8 + [{1: 110, 2: 200}] * 4
    for index, cost in enumerate(costs):
        sha = project.commit_costs(cost, f"Change {index}")
        results = [{"benchmark": "norm", "params": {"dim": dim}, "value": cost[dim], "unit": "us"} for dim in cost]
        commit = {"sha": sha, "parents": [project.git("rev-parse", "HEAD^")], "branch": "main"}
        sqlite_server.post("/runs", json=run(index, results, commit=commit), params={"wait": True}).raise_for_status()
    (alert,) = sqlite_server.items("/alerts")
    sqlite_server.post("/benchmark-renames", json={"old": "norm", "new": "rms"}).raise_for_status()
    access = ("--server", sqlite_server.url, "--project", PROJECT)
    finished = project.kernelgauge("explain", f"{sqlite_server.url}/projects/{PROJECT}/alerts/{alert['id']}", *access)
    assert finished.returncode == 0, finished.stderr
    assert "100% slower, from 100 µs to 200 µs" in finished.stdout
    assert f"The alert is about {alert['gpu']}, and this machine has" in finished.stdout
    assert "Change 7<br>" in (project.path / "explanation.html").read_text()
    assert_refused(project.kernelgauge("explain", "0" * 12, *access), "0" * 12)


def test_the_diff_follows_a_moved_file_and_leaves_out_an_earlier_page(project):
    lines = "".join(f"line {number}\n" for number in range(30))
    project.commit(files={"old.cu": lines})
    project.git("mv", "old.cu", "new.cu")
    (project.path / "new.cu").write_text(lines.replace("line 20", "edited"))
    (project.path / "table.bin").write_bytes(b"\0\1")
    for _ in range(2):
        finished = project.kernelgauge("explain", "HEAD")
    page = (project.path / "explanation.html").read_text()
    assert re.findall("<summary>(.*?)</summary>", page) == ["new.cu", "table.bin"]
    assert re.findall("<(?:ins|del)>(.*?)<", page) == ["-line 20", "+edited"]
    assert "The head imported mylib from its own checkout." in finished.stdout


def test_an_agent_attaches_the_page_after_a_bisection(tmp_path, sqlite_server):
    team = Team(tmp_path, sqlite_server)
    project = team.project
    for index, cost in enumerate([100] * 8 + [200] * 2):
        sha = project.commit_costs({1: cost}, f"Change {index}")
        if index not in (7, 8):
            commit = {"sha": sha, "parents": [project.git("rev-parse", "HEAD^")], "branch": "main"}
            results = [{"benchmark": "norm", "params": {"dim": 1}, "value": cost, "unit": "us"}]
            document = run(index, results, commit=commit, device={"name": cpu_name()})
            sqlite_server.post("/runs", json=document, params={"wait": True}).raise_for_status()

    def attached():
        team.drain()
        return (only_alert(sqlite_server)["explanation"] or {}).get("page")

    page = sqlite_server.http.get(eventually(attached, 120)).text
    assert "Change 7<br>" in page
    assert "100% slower, from 100 µs to 200 µs" in page
    assert "<ins>+COSTS = {1: 200}</ins>" in page
