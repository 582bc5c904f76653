"""The steps of `kernelgauge trigger`, and how `kernelgauge jobs` prints. Jobs and agents are as the API answers."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from kernelgauge.client import Client, ServerError
from kernelgauge.errors import UserError
from kernelgauge.jobs import is_sha
from kernelgauge.wording import counted, short_sha
from kernelgauge_cli.answers import print_table
from kernelgauge_cli.terminal import note, printable
from kernelgauge_runners.context.run_context import NO_BRANCH, NO_COMMIT, Overrides, detect_context
from kernelgauge_runners.delivery.upload import may_pass

Job = dict[str, Any]

_POLL_SECONDS = 1.0
_LOG_LINES = 20
_EXIT_FAILED_CELL = 1


def place_to_trigger(overrides: Overrides) -> dict[str, Any]:
    context = detect_context(overrides, measures_tree=False)
    commit, request = context.commit, context.pull_request
    # The merge that a CI system makes for a pull request is on no branch, and it is replaced with every push.
    sha = request.head if request and request.head and not overrides.commit else commit.sha
    if sha == NO_COMMIT:
        raise UserError(f"There is no commit to measure ({context.git_problem}); pass --commit.")
    if not is_sha(sha):
        raise UserError(f"This clone has no commit {sha!r}, so --commit needs its whole sha.")
    target = context.ci.request.target_branch if context.ci and context.ci.request else None
    return {
        "commit": sha,
        "branch": (overrides.branch or target) if request else commit.branch,
        "pull_request": request and request.number,
        "committed_at": commit.committed_at and commit.committed_at.isoformat(),
    }


def announce(jobs: Sequence[Job]) -> None:
    for job in jobs:
        print(job["id"], flush=True)
        note(f"Job {job['id']} measures {_subject(job)} on {job['gpu']}.")
        if not job["agent_online"]:
            note(f"No agent with {job['gpu']} is online, so it waits for one; `kernelgauge jobs list` shows them.")


def wait_for(client: Client, jobs: Sequence[Job], timeout: float) -> int:
    """The exit code. A server that is away for a while is waited for too."""
    deadline = time.monotonic() + timeout
    latest = {job["id"]: job for job in jobs}
    while unfinished := [job for job in latest.values() if job["finished_at"] is None]:
        if time.monotonic() > deadline:
            job = unfinished[0]
            raise UserError(f"After {timeout:g} s job {job['id']} is still {_state(job)}; it was not cancelled.")
        time.sleep(_POLL_SECONDS)
        for job in unfinished:
            latest[job["id"]] = _refreshed(client, job)
    for job in latest.values():
        if job["status"] == "failed":
            for line in job["history"][-1]["log"].splitlines()[-_LOG_LINES:]:
                note(f"  {line}")
        elif job["failed_cells"]:
            note(f"In job {job['id']}, {counted(job['failed_cells'], 'cell')} failed.")
    if job := next((job for job in latest.values() if job["status"] != "succeeded"), {}):
        raise UserError(f"Job {job['id']} measured nothing. {job['message'] or ''}".strip())
    return _EXIT_FAILED_CELL if any(job["failed_cells"] for job in latest.values()) else 0


def print_jobs(jobs: Sequence[Job]) -> None:
    if not jobs:
        print("No jobs.")
        return
    header = ("id", "kind", "state", "gpu", "measures", "GPU s", "queued (UTC)", "message")
    rows = [
        (
            *(str(job["id"]), job["kind"], _state(job), job["gpu"], _subject(job), f"{job['gpu_seconds']:.0f}"),
            job["created_at"][:16].replace("T", " "),
            (job["message"] or "").partition("\n")[0],
        )
        for job in jobs
    ]
    print_table(header, rows, numbers=("id", "GPU s"))


def print_agents(agents: Sequence[dict[str, Any]]) -> None:
    online = [agent for agent in agents if agent["online"]]
    print(f"\n{counted(len(online), 'agent')} online{':' if online else '.'}")
    for agent in online:
        cards = Counter(card["gpu"] for card in agent["cards"])
        print(printable(f"  {agent['name']}: {', '.join(f'{count} × {gpu}' for gpu, count in cards.items())}"))


def print_job(job: Job) -> None:
    print_jobs([job])
    for attempt in job["history"]:
        heading = f"Attempt {attempt['number']} on {attempt['agent']}: {attempt['outcome'] or job['phase']}."
        print(f"\n{printable(heading)} {printable(attempt['message'] or '')}".rstrip())
        for line in attempt["log"].splitlines():
            print(f"  {printable(line.expandtabs())}")


def _refreshed(client: Client, job: Job) -> Job:
    try:
        newer = client.get(f"/jobs/{job['id']}")
    except ServerError as error:
        if not may_pass(error):
            raise
        return job
    if _state(newer) != _state(job):
        note(f"Job {job['id']}: {_state(newer)}.")
    return newer


def _state(job: Job) -> str:
    if job["phase"]:
        return f"{'waiting for a card' if job['phase'] == 'waiting' else job['phase']} on {job['agent']}"
    return "queued, with no agent online" if job["status"] == "queued" and not job["agent_online"] else job["status"]


def _subject(job: Job) -> str:
    commit = short_sha(job["commit"])
    if job["base"]:
        return f"{commit} against {short_sha(job['base'])}"
    if job["pull_request"]:
        return f"{commit} of pull request {job['pull_request']}"
    return commit if job["branch"] == NO_BRANCH else f"{commit} of {job['branch']}"
