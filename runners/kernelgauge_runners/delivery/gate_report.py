"""Reports the gate's verdict in the job's summary and on GitHub. A failure to do so changes no verdict."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from kernelgauge.compare import gate_text as wording
from kernelgauge.compare.gate import Gate, GateVerdict
from kernelgauge.compare.gate_text import Pages, to_markdown
from kernelgauge_runners.context.run_context import Context
from kernelgauge_runners.delivery.github import COMMENT_BYTES, GitHub, GitHubError, State

SUMMARY_BYTES = 2**20  # of a step's summary on GitHub, and of an annotation on Buildkite

_SHORTEST_REPORT = 1000
_STATES: dict[GateVerdict, State] = {"pass": "success", "fail": "failure", "no answer": "error"}
_READ_ONLY = "the token needs `statuses: write` and `pull-requests: write`, which a fork's pull request never has"


@dataclass(frozen=True)
class GateReport:
    """A gate's verdict, with the dashboard's pages that it links to."""

    gate: Gate
    pages: Pages | None
    report_only: bool

    def markdown(self, most_bytes: int = SUMMARY_BYTES) -> str:
        return to_markdown(self.gate, self.pages, most_bytes, report_only=self.report_only)

    def add_to_summary(self, path: Path, note: Callable[[str], None]) -> None:
        try:
            # GitHub drops the whole summary if it grows too large.
            room = SUMMARY_BYTES - 1 - (path.stat().st_size if path.is_file() else 0)
            if room < _SHORTEST_REPORT:
                note(f"The report is not in {path}, which is full.")
                return
            with path.open("ab") as file:
                file.write(f"\n{self.markdown(room)}".encode())
        except OSError as error:
            note(f"Cannot write {path}: {error.strerror}.")

    def send_to_github(
        self, github: GitHub, context: Context, name_parts: Sequence[str], note: Callable[[str], None]
    ) -> None:
        """Set the commit's status and keep the pull request's comment current.

        Checks with other `name_parts` keep a status and a comment of their own.
        """
        name = "/".join(["kernelgauge", *name_parts])
        request = context.pull_request
        head = (request and request.head) or context.commit.sha  # and not the merge that was made to be measured
        with _noting_failure("The commit status was not set", note):
            self._set_status(github, head, name, context.ci.url if context.ci else None)
        if request is None or (context.ci and context.ci.request and context.ci.request.queued):
            return
        with _noting_failure("The comment was not written", note):
            if github.head_of(request.number) != head:
                note("The pull request has a newer commit, so its comment is left to that one's check.")
                return
            marker = f"<!-- {quote(name).replace('-', '%2D')} -->\n"
            github.keep_comment(request.number, marker, self.markdown(COMMENT_BYTES - len(marker)))

    def _set_status(self, github: GitHub, sha: str, name: str, job_url: str | None) -> None:
        verdict = self.gate.verdict
        if self.report_only and verdict == "no answer":
            return  # there is no neutral state, and a green one would show it as a pass
        description = wording.headline(self.gate, report_only=self.report_only)
        url = (self.pages and self.pages.comparison(self.gate)) or job_url
        github.set_status(sha, name, "success" if self.report_only else _STATES[verdict], description, url)


@contextmanager
def _noting_failure(what: str, note: Callable[[str], None]) -> Iterator[None]:
    try:
        yield
    except GitHubError as error:
        hint = f" ({_READ_ONLY})" if error.status == 403 and error.limit_pause is None else ""
        note(f"{what}. {str(error).rstrip('.')}{hint}.")
