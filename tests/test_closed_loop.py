import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "benchmarks/closed_loop.py"


@pytest.mark.end_to_end
@pytest.mark.timeout(1800)
def test_a_server_and_an_agent_find_the_commit_and_tell_of_it_once(postgres, tmp_path):
    flags = ["--device", "cpu", "--db", postgres.create_database(), "--seconds", "1700", "--output", tmp_path]
    finished = subprocess.run([sys.executable, SCRIPT, "--culprit", "18", *flags], capture_output=True, text=True)

    assert finished.returncode == 0, finished.stdout + finished.stderr
    outcome = json.loads((tmp_path / "outcome.json").read_text())
    (alert,), (webhook,) = outcome["alerts"], outcome["webhooks"]
    assert (alert["status"], alert["cause"], alert["candidates"]) == ("confirmed", "code", [outcome["shas"][18]])
    assert alert["summary"] == "5.0% slower for rows ≥ 6144 (4 of 8 cells)"
    assert webhook["data"]["commit"]["subject"] == "Change 18"
    assert [job["kind"] for job in outcome["jobs"]].count("backfill") == 6
