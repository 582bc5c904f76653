"""A check from start to end."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kernelgauge.client import Client
from kernelgauge.compare.gate import Gap, Gate, GateVerdict
from kernelgauge.compare.gate_text import Pages
from kernelgauge.errors import UserError
from kernelgauge_cli.answers import connect
from kernelgauge_cli.checking.asking import read_results, verdict_on_results, wait_for_verdict
from kernelgauge_cli.checking.printing import print_gate
from kernelgauge_cli.checking.publishing import SUMMARY_BYTES, Publication
from kernelgauge_cli.terminal import note
from kernelgauge_runners.context.run_context import NO_COMMIT, Context, Overrides, detect_context, local_changes
from kernelgauge_runners.delivery.github import GitHub, GitHubError

_EXIT_CODES: dict[GateVerdict, int] = {"pass": 0, "fail": 1, "no answer": 2}


@dataclass
class Check:
    commit: str | None
    pull_request: int | None
    gpus: Sequence[str]
    timeout: float
    result_files: Sequence[str]
    remeasure: bool
    suites: Sequence[str]
    report_only: bool

    def run(self, server: str | None, project: str | None, token: str | None, summary: Path | None, form: str) -> int:
        """Returns the exit code. An error is reported like any other lack of an answer, and then raised."""
        github, context, pages, problem = _github(), None, None, None
        try:
            context = detect_context(Overrides(self.commit, pull_request=self.pull_request), measures_tree=False)
            with connect(server, project, token) as client:
                project, pages = client.project, Pages(client.dashboard_url, stored=not self.result_files)
                gate = self._judge(client, context, github)
        except UserError as error:
            problem = error
            commit = context.commit.sha if context else self.commit or "HEAD"
            gate = Gate(commit=commit, gaps=[Gap(kind="error", detail=str(error))])

        publication = Publication(gate, pages, self.report_only)
        if form == "json":
            print(gate.model_dump_json())
        elif form == "markdown":
            sys.stdout.write(publication.markdown(SUMMARY_BYTES))
        elif problem is None or self.report_only:
            print_gate(gate, pages, self.report_only)
        if summary:
            publication.add_to_summary(summary)
        if github and context:
            name = project or context.repository_name
            publication.send_to_github(github, context, [*filter(None, [name]), *self.gpus])
        if problem and not self.report_only:
            raise problem
        return self.exit_code(gate.verdict)

    def exit_code(self, verdict: GateVerdict) -> int:
        return 0 if self.report_only else _EXIT_CODES[verdict]

    def _judge(self, client: Client, context: Context, github: GitHub | None) -> Gate:
        if not math.isfinite(self.timeout):
            raise UserError("--timeout needs a number of seconds.")
        if self.suites and not self.remeasure:
            raise UserError("Suites are for --remeasure; name a commit with --commit, and results with --results.")
        request = context.pull_request.number if context.pull_request else None
        # A job measures the merge that was made for the pull request, and an agent its head.
        head = context.pull_request.head if context.pull_request and not self.commit else None
        commits = list(dict.fromkeys([context.commit.sha, *filter(None, [head])]))
        if self.result_files:
            runs = read_results(self.result_files, self.gpus)
            if (self.commit or context.ci) and not runs[0].commit.sha.startswith(tuple(commits)):
                raise UserError(f"The results are of {runs[0].commit.sha}, and this checks {context.commit.sha}.")
            gate = verdict_on_results(client, runs, request)
        elif context.commit.sha == NO_COMMIT:
            raise UserError(f"There is no commit to check ({context.git_problem}); pass --commit.")
        else:
            # In CI, whatever has changed since the checkout is the job's own doing.
            changes = None if self.commit or context.ci else local_changes()
            gate = wait_for_verdict(client, commits, self.gpus, request, self.timeout, changes)
            if github and gate.verdict != "pass" and gate.gpus and gate.pull_request is None and not changes:
                with suppress(GitHubError):  # then the commit's message and parents must do
                    if merged := github.merged_as(gate.commit):
                        gate = wait_for_verdict(client, [gate.commit], self.gpus, merged, 0)
        if self.remeasure:
            from kernelgauge_cli.checking.remeasuring import remeasure

            gate = remeasure(gate, client, self.suites)
        return gate


def _github() -> GitHub | None:
    """Takes the tokens out of the environment, which a remeasured pull request's code would inherit."""
    try:
        return GitHub.from_environment(os.environ)
    except GitHubError as error:
        note(f"Nothing goes to GitHub: {error}")
        return None
    finally:
        for name in ("GITHUB_TOKEN", "KERNELGAUGE_TOKEN"):
            os.environ.pop(name, None)
