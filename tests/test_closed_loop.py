import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.test_agent import Team
from tests.support.forking import WITH_TORCH, forks
from tests.support.small_suite import SMALL_SUITE

SCRIPT = Path(__file__).parents[1] / "benchmarks/closed_loop.py"
# In a fork, the script's own children are forks too. Each of dozens would otherwise import torch.
RUN_SCRIPT = f"{WITH_TORCH}import runpy; runpy.run_path({str(SCRIPT)!r}, run_name='__main__')"


@pytest.mark.end_to_end
@pytest.mark.timeout(1800)
def test_a_server_and_an_agent_find_the_commit_and_tell_of_it_once(postgres, tmp_path):
    flags = ["--device", "cpu", "--db", postgres.create_database(), "--seconds", "1700", "--output", tmp_path]
    command = [sys.executable, "-c", RUN_SCRIPT, "--culprit", "18", *map(str, flags)]
    finished = subprocess.run(command, capture_output=True, text=True)

    assert finished.returncode == 0, finished.stdout + finished.stderr
    outcome = json.loads((tmp_path / "outcome.json").read_text())
    (alert,), (webhook,) = outcome["alerts"], outcome["webhooks"]
    assert (alert["status"], alert["cause"], alert["candidates"]) == ("confirmed", "code", [outcome["shas"][18]])
    assert alert["summary"] == "5.0% slower for rows ≥ 6144 (4 of 8 cells)"
    assert webhook["data"]["commit"]["subject"] == "Change 18"
    assert [job["kind"] for job in outcome["jobs"]].count("backfill") == 6


@pytest.mark.end_to_end
def test_an_agent_whose_processes_are_all_new_interpreters_measures_a_suite(sqlite_server, tmp_path):
    forks.enabled = False  # until the next test
    team = Team(tmp_path, sqlite_server)
    sha = team.project.commit(files={"suite.py": SMALL_SUITE, "kernelgauge.toml": 'suites = ["suite.py"]'})
    job_id, secret = team.queue(sha), sqlite_server.token("agent")
    sqlite_server.project.headers.update(sqlite_server.bearer("reader"))

    team.drain(KERNELGAUGE_TOKEN=secret)

    job = team.job(job_id)
    assert (job["status"], job["failed_cells"], sqlite_server.json(f"/runs/{job['run']}")["commit"]) == (
        "succeeded",
        0,
        sha,
    )
