"""Whole backfills. Most replace the measuring of a checkout by a look at the costs in its source."""

import signal
import socket

import pytest
from sqlalchemy import func, select

from kernelgauge.errors import UserError
from kernelgauge_runners.api import PartialResultError
from kernelgauge_runners.api.ab import AbOptions
from kernelgauge_runners.api.backfill import backfill_commits
from kernelgauge_runners.backfill import measurers
from kernelgauge_runners.backfill.journal import Try
from kernelgauge_runners.context.run_context import Overrides, detect_context
from kernelgauge_service.storage.tables import alert_events
from tests.support.paired import SCRIPT, CostedProject
from tests.support.servers import PROJECT


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = CostedProject.create(tmp_path / PROJECT)
    monkeypatch.chdir(project.path)
    for name, value in project.variables().items():
        monkeypatch.setenv(name, value)
    return project


@pytest.fixture
def tried(project, monkeypatch):
    """Twelve commits, of which the eighth is slower. Gives the list of those that are measured."""
    project.shas, tried = [project.commit(f"Step {number}") for number in range(12)], []
    project.benchmark = "norm"
    project.disturbed = {}  # how many of a commit's first runs are slow
    (project.path / "kernelgauge.toml").write_text('scripts = ["bench.py"]')

    def measure(self, sha, branch, deadline):
        tried.append(sha)
        result = {"benchmark": project.benchmark, "unit": "us", "value": 110 if project.shas.index(sha) >= 7 else 100}
        result["value"] *= 1.5 if tried.count(sha) <= project.disturbed.get(sha, 0) else 1
        context = detect_context(Overrides(sha, branch), environ={}, measures_tree=False)
        fields = {"device": {"name": "H100"}, "results": [result], "imported": True}
        return Try(sha, [context.document(origin={"command": "capture"}, **fields)])

    monkeypatch.setattr(measurers.Here, "measure", measure)
    monkeypatch.setattr(measurers, "installed_packages", lambda _: [])
    return tried


def found(outcome):
    return [(one.kind, one.status, one.commit, one.candidates, one.alert is not None) for one in outcome.findings]


def test_old_code_is_measured_with_todays_script_and_nobody_is_told(project, sqlite_server):
    """The script is untracked, the working tree is dirty and importable, and the first commit has no package."""
    project.commit("Nothing yet", {"bench.py": "raise SystemExit('an old script')"})
    shas = [project.commit_costs({1: cost}, "A step") for cost in (100, 100, 120)]
    project.write_costs({1: 999})
    (project.path / "bench.py").write_text(SCRIPT)
    before = project.git("status", "--porcelain"), project.git("worktree", "list")

    (outcome,) = backfill_commits(options=AbOptions(scripts=["bench.py"]), server=sqlite_server.url)

    assert found(outcome) == [("regression", "confirmed", shas[2], 1, True)]
    assert outcome.findings[0].summary.startswith("20% slower")
    assert "mylib" in next(iter(outcome.skipped.values()))
    assert (project.git("status", "--porcelain"), project.git("worktree", "list")) == before
    with sqlite_server.database.read() as connection:
        assert connection.scalar(select(func.count()).select_from(alert_events)) == 0


def test_it_keeps_to_its_budget_goes_on_and_sends_later_what_it_measured_without_a_server(
    project, tried, sqlite_server
):
    assert backfill_commits(max_commits=3)[0].ending == "budget"
    assert len(tried) == 3
    assert backfill_commits(max_time=1e-9)[0].new_runs == 0
    assert found(backfill_commits()[0]) == [("regression", "confirmed", project.shas[7], 1, False)]
    tried.clear()

    (outcome,) = backfill_commits(server=sqlite_server.url)

    assert (found(outcome), tried) == ([("regression", "confirmed", project.shas[7], 1, True)], [])


def test_another_machine_uses_the_runs_that_the_server_has(project, tried, sqlite_server, monkeypatch, tmp_path):
    (first,) = backfill_commits(server=sqlite_server.url)
    tried.clear()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another"))

    assert backfill_commits(server=sqlite_server.url)[0].findings == first.findings
    assert tried == project.shas[-1:]


def test_it_follows_a_rename_and_reports_only_its_own_benchmarks(project, tried, sqlite_server, monkeypatch, tmp_path):
    def benchmarks(cache):
        tried.clear()
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / cache))
        return [(one.benchmark, bool(one.alert)) for one in backfill_commits(server=sqlite_server.url)[0].findings]

    benchmarks("first")
    sqlite_server.post("/benchmark-renames", json={"old": "norm", "new": "rms_norm"}).raise_for_status()
    assert (benchmarks("second"), tried) == ([("rms_norm", True)], project.shas[-1:])
    project.benchmark = "rope"
    assert benchmarks("third") == [("rope", True)]


def test_ctrl_c_keeps_what_was_measured(tried):
    def note(_):
        if len(tried) == 2:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(PartialResultError, match="interrupted") as stopped:
        backfill_commits(note=note)
    assert stopped.value.result[0].measured == backfill_commits(max_time=1e-9)[0].measured != []


def test_runs_for_a_server_that_is_down_are_sent_by_the_same_command(project, tried, sqlite_server):
    with socket.socket() as closed, pytest.raises(PartialResultError, match="runs are kept") as stopped:  # noqa: PT012
        closed.bind(("127.0.0.1", 0))
        backfill_commits("HEAD~6", server=f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert stopped.value.result[0].findings[0].commit == project.shas[7]
    (outcome,) = backfill_commits("HEAD~6", server=sqlite_server.url)
    assert (outcome.new_runs, len(sqlite_server.items("/runs"))) == (0, len(tried))
    assert found(outcome) == [("regression", "confirmed", project.shas[7], 1, True)]


def test_the_server_judges_no_run_that_the_search_has_yet_to_check(project, tried, sqlite_server):
    """The oldest commit and the next but one are disturbed at first, and the budget ends before that comes out."""
    project.disturbed = {project.shas[0]: 2, project.shas[2]: 1}

    assert backfill_commits(max_commits=5, server=sqlite_server.url)[0].ending == "budget"

    assert sqlite_server.items("/alerts") == []
    assert {run["commit"] for run in sqlite_server.items("/runs") if not run["held"]} == {project.shas[-1]}
    (outcome,) = backfill_commits(server=sqlite_server.url)
    assert found(outcome) == [("regression", "confirmed", project.shas[7], 1, True)]
    assert not any(run["held"] for run in sqlite_server.items("/runs"))


def test_it_gives_up_early_if_nothing_builds(project):
    for number in range(12):
        project.commit(f"Step {number}")
    notes = []
    with pytest.raises(UserError, match=r"No commit could be measured\. The build of \w+ exited with code 3"):
        backfill_commits(options=AbOptions(scripts=["bench.py"], builds=["exit 3"]), note=notes.append)
    assert sum(note.startswith("Skipped") for note in notes) == 5


@pytest.mark.end_to_end
def test_a_suite_that_old_code_cannot_load_leaves_the_others(project):
    suite = (
        "import kernelgauge as kg, {0}\n@kg.benchmark(providers={{'p': abs}})\ndef {0}_speed(): return kg.Case((1,))"
    )
    old = project.commit(files={"first.py": "", **{f"suite_{n}.py": suite.format(n) for n in ("first", "second")}})
    project.commit(files={"second.py": ""})
    notes, options = [], AbOptions(["suite_first.py", "suite_second.py"], device="cpu")

    (outcome,) = backfill_commits(options=options, max_commits=2, max_time=45, note=notes.append)

    assert [(one.benchmark, one.commits) for one in outcome.left_out] == [("second_speed", [old])]
    assert any("suite_second.py failed to load" in note for note in notes)
