"""The example repository, its recorder, and `make demo`."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from kernelgauge_runners.delivery.files import read_documents
from scripts.example_repository import EXAMPLE, build, git
from tests.dashboard.reading import Document
from tests.support.forking import WITH_TORCH

SCRIPTS = Path(__file__).parents[2] / "scripts"
RECORDINGS = sorted(EXAMPLE.glob("*.jsonl.gz"))
# Prints the commits at which a kernel, run by Triton's interpreter, disagrees with PyTorch.
WRONG_COMMITS = (
    WITH_TORCH
    + """
import subprocess, sys, torch
from torch.nn import functional as F
x = torch.randn(5, 5120)
expected = {
    "swiglu": ((x,), F.silu(x[:, :2560]) * x[:, 2560:]),
    "rms_norm": ((x, x[0]), F.rms_norm(x, (5120,), x[0], 1e-6)),
    "softmax": ((x,), x.softmax(-1)),
}
for sha in sys.argv[1:]:
    for name, (arguments, result) in expected.items():
        path = f"{name}_{sha}.py"
        open(path, "wb").write(subprocess.check_output(["git", "show", f"{sha}:rowops/{name}.py"]))
        if not torch.allclose(getattr(__import__(path[:-3]), name)(*arguments), result, 1e-4, 1e-7):
            print(sha)
"""
)


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # on a busy machine, threads would spin waiting for each other


def test_the_shas_depend_on_no_setting_and_a_rebuild_restores_the_tree(tmp_path, monkeypatch):
    commits = build(tmp_path / "first")
    (tmp_path / ".gitconfig").write_text("[commit]\ngpgsign=true\n[core]\nautocrlf=true\n[init]\ndefaultBranch=x\n")
    monkeypatch.setattr("scripts.example_repository.ENVIRONMENT", {**os.environ, "HOME": str(tmp_path), "TZ": "EST5"})
    assert build(tmp_path / "second") == commits

    (tmp_path / "second/suite.py").write_text("changed")
    assert build(tmp_path / "second") == commits
    assert git(tmp_path / "second", "status", "--porcelain") == ""
    assert int(git(tmp_path / "second", "rev-list", "--count", "HEAD")) >= 30


def test_only_the_commit_that_is_meant_to_be_wrong_is_wrong(tmp_path):
    pytest.importorskip("triton")
    commits = build(tmp_path)
    changing = {c.sha: c.subject for c in commits if any(edit.file.startswith("rowops/") for edit in c.edits)}

    wrong = subprocess.check_output(
        [sys.executable, "-c", WRONG_COMMITS, *changing], cwd=tmp_path, env={**os.environ, "TRITON_INTERPRET": "1"}
    )

    assert [changing[sha] for sha in wrong.decode().split()] == ["Simplify the masked load in softmax"]


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: path.name)
def test_a_shipped_recording_has_every_commit_of_the_example(recording, tmp_path):
    runs = [document for document, _ in read_documents(str(recording))]

    assert [run.commit.sha for run in runs] == [commit.sha for commit in build(tmp_path)]
    assert all(recording.name.partition(".")[0].upper() in run.device.name for run in runs)
    assert sum(path.stat().st_size for path in RECORDINGS) < 2_000_000


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: path.name)
def test_a_recording_raises_alerts_on_the_deliberate_commits_alone_with_commands(sqlite_server, recording, tmp_path):
    subjects = {commit.sha: commit.subject for commit in build(tmp_path)}
    sqlite_server.store(*(json.loads(content) for _, content in read_documents(str(recording))))

    alerts = sqlite_server.items("/alerts") + sqlite_server.items("/alerts", status="dismissed")

    expected = {
        "Use smaller swiglu tiles for wide layers": ("regression", "recovered"),
        "Read each softmax row only once": ("improvement", "confirmed"),
        "Simplify the masked load in softmax": ("failure", "recovered"),
        "Normalise four rows in each rms_norm program": ("regression", "confirmed"),
        "Round the softmax division exactly": ("regression", "suspected"),
    }
    if recording.name.startswith("h200"):
        expected["Widen the swiglu tiles on cards with HBM3e"] = ("regression", "confirmed")
    assert {subjects[alert["commit"]]: (alert["kind"], alert["status"]) for alert in alerts} == expected

    # Measuring needs a GPU, but an alert's command can list what it would measure.
    for kind in ("regression", "failure"):
        alert = sqlite_server.json(f"/alerts/{next(alert['id'] for alert in alerts if alert['kind'] == kind)}")
        git(tmp_path, "checkout", "--quiet", alert["commit"])
        listing = [sys.executable, "-m", "kernelgauge_cli", *shlex.split(alert["command"])[1:], "--list", "--json"]
        (cell,) = json.loads(subprocess.check_output(listing, cwd=tmp_path))
        assert (cell["benchmark"], cell["params"]) == (alert["benchmark"], alert["cells"][0]["params"])


@pytest.mark.end_to_end
def test_the_demo_shows_a_recording_beside_this_machine_and_stops_cleanly(tmp_path):
    recording = tmp_path / "cpu.jsonl.gz"
    flags = ["--device", "cpu", "--last", "2", "--filter", "tokens=1 and hidden=4096"]
    subprocess.run([sys.executable, SCRIPTS / "record_demo.py", recording, *flags], check=True)
    head, proposal = (document for document, _ in read_documents(str(recording)))
    assert (head.purpose, proposal.pull_request.base) == ("history", head.commit.sha)
    assert set(head.origin.sources.values()) == {"suite.py"}

    command = [sys.executable, SCRIPTS / "demo.py", recording, "--state", tmp_path / "state", "--port", "0"]
    elsewhere = {"KERNELGAUGE_TOKEN": "for-another-server", "GITHUB_ACTIONS": "true", "GITHUB_REF": "refs/pull/1/merge"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env={**os.environ, **elsewhere}) as demo:
        try:
            url = next(line for line in demo.stdout if line.startswith("The dashboard is at")).split()[4]
            overview = Document(httpx.get(url))
            runs = httpx.get(f"{url.replace('/projects', '/api/v1/projects')}/runs").json()["items"]
        finally:
            demo.send_signal(signal.SIGTERM)

    assert "Recorded example." in overview.text
    (live,) = (run for run in runs if run["device"]["host"] != "recorded example")
    assert (live["commit"], live["purpose"], len(runs)) == (head.commit.sha, "history", 3)
    assert demo.returncode == 0
    with pytest.raises(httpx.ConnectError):
        httpx.get(url)


def test_the_readmes_diagnosis_is_one_of_the_demos(sqlite_server):
    sqlite_server.store(*(json.loads(content) for _, content in read_documents(str(EXAMPLE / "h200.jsonl.gz"))))
    sqlite_server.patch("/settings", json={"comparison_providers": ["torch"]}).raise_for_status()
    (listed,) = sqlite_server.items("/alerts", kind="regression", status="recovered")
    alert = sqlite_server.json(f"/alerts/{listed['id']}")
    readme = (SCRIPTS.parent / "README.md").read_text().replace("\n> ", " ").replace("`", "")
    assert f"{alert['summary']}. {alert['diagnosis']['summary']}" in readme
