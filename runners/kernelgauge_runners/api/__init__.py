"""What the commands do, as functions for a script or a notebook.

    init             init.init_repository
    run, doctor      run.run_suites, run.plan_run, run.examine_host
    capture          capture.capture_scripts
    import           import_.import_files
    upload           upload.upload_runs
    compare          compare.compare_runs
    check            check.check_commit
    accept           acceptances.accept_benchmark, list_acceptances, withdraw_acceptance
    alerts           alerts.list_alerts
    report, lead     reports.report_release, reports.lead_over_rivals
    export           export.export_history
    ab, bisect       ab.compare_revisions, ab.bisect_revisions
    explain          explain.explain_alert, explain.explain_revisions
    backfill         backfill.backfill_commits
    trigger, jobs    jobs.trigger_jobs, list_jobs, get_job, cancel_job
    agent            agent.run_agent
    admin            admin.rename, add_axis, release, delete_run, delete_benchmark, delete_project, read_log

`db` and `token` are in `kernelgauge_service.actions.admin.api`, and `serve` in `kernelgauge_dashboard.server`.

A function takes its command's flags as arguments, works in the working directory, and reads the same settings and
environment variables. It returns its result or raises a `UserError`. To follow its progress, pass `note=print`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from kernelgauge.errors import UserError

Note = Callable[[str], None]  # gets a sentence for the user


def ignore(_: object) -> None:
    """The default for every callback."""


class PartialResultError(UserError):
    """The work was cut short, or its outcome was not delivered. `result` is what would have been returned."""

    def __init__(self, message: str, result: Any) -> None:
        super().__init__(message)
        self.result = result


class MultipleErrors(UserError):  # noqa: N818
    """Failures that are independent of each other, such as one for each bad file."""

    def __init__(self, problems: Sequence[str]) -> None:
        self.problems = list(dict.fromkeys(problems))
        super().__init__("\n".join(self.problems))
