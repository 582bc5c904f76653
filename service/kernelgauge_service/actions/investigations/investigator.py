"""Takes an investigation from its first job to its conclusion.

It confirms the alert's two ends, bisects between the last good commit and the first bad one, and ends once one paired
A/B has shown the change between exactly those two. A last job, which is none of its steps, then explains the change.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Any

from sqlalchemy import Connection, Row, insert, select, update

from kernelgauge.compare.bisection import Mark, halfway_effects, next_step
from kernelgauge.compare.report import Item
from kernelgauge.document import limits
from kernelgauge.document.schema import is_sha
from kernelgauge.jobs import OrderedCell, Report
from kernelgauge.text import short_sha
from kernelgauge_service.actions.investigations.explanations import find_explanation
from kernelgauge_service.actions.investigations.findings import (
    Finding,
    StepResult,
    interpret_confirmation,
    interpret_step,
    unexplained_remainder,
)
from kernelgauge_service.actions.investigations.scheduling import (
    InvestigationRow,
    find_investigation_rows,
    is_reproduced,
    load_budget,
    load_steps,
    reason_to_skip,
    reason_to_wait,
    siblings,
)
from kernelgauge_service.actions.investigations.subject import Subject, choose_subject, item_to_explain
from kernelgauge_service.actions.jobs.listing import UNFINISHED, JobKind
from kernelgauge_service.actions.jobs.queue import IMPROVEMENT_PRIORITY, PRIORITY_OF_KIND, add_job, end_job
from kernelgauge_service.catalog.cell_names import CellNames
from kernelgauge_service.catalog.commits import store_commit
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.catalog.settings import ProjectSettings
from kernelgauge_service.runs.analysis_queue import judge_again
from kernelgauge_service.runs.history import load_branch
from kernelgauge_service.storage.tables import alerts, commits, investigation_steps, investigations, jobs, now, runs
from kernelgauge_service.verdicts.alerts.listing import load_cells

_MOST_STEPS = 30
_MOST_UNCLEAR_STEPS = 4  # an unclear step uses up its whole time limit
_MARKS: dict[Finding, Mark] = {"changed": "bad", "unchanged": "good", "skipped": "skip", "unclear": "skip"}


def open_investigation(connection: Connection, project: Project, row: InvestigationRow) -> None:
    """Start an alert's investigation, or start an ended one again.

    The earlier verdict stands until a new step contradicts it, unless the alert has moved to other commits, or later
    runs have borne out what was taken for noise.
    """
    base, head = row.alert_base_commit_id, row.alert_commit_id
    subject = choose_subject(connection, project, row).model_dump(mode="json")
    start = {"good_commit_id": base, "bad_commit_id": head, "subject": subject, "started_at": now(), "ended_at": None}
    is_bisected = row.verdict == "code" and (base == row.good_commit_id or head == row.bad_commit_id)
    if not is_bisected:  # or else it keeps the range that it began with, to go back to
        stands = row.verdict != "noise" and head == row.bad_commit_id
        start |= {"base_commit_id": base, "commit_id": head, "verdict": row.verdict if stands else None}
    if row.started_at is None:
        connection.execute(insert(investigations).values(alert_id=row.id, **start))
    else:
        again = update(investigations).where(investigations.c.alert_id == row.id)
        connection.execute(again.values(**start, earlier_steps=len(load_steps(connection, row.id))))


class Investigator:
    """Advances one alert's investigation by a step. All of its state is in the database."""

    def __init__(self, connection: Connection, project: Project, alert_id: str) -> None:
        self._connection = connection
        self._project = project
        self._alert_id = alert_id
        self._names = CellNames(connection, project.id)
        self._load()

    def advance(self) -> None:
        """Apply the last job's result, and queue the next job or conclude."""
        if self._row.ended_at:
            return
        pending = next((step for step in self._steps if step.finding is None), None)
        if reason := reason_to_skip(self._project, self._row):
            self._stop(pending, f"Stopped, because {reason}.")
        elif pending and pending.status == "cancelled":
            self._stop(pending, f"Stopped, because job {pending.job_id} was cancelled.")
        elif pending is None or pending.status not in UNFINISHED:
            if pending:
                self._apply_result(pending)
            if not self._row.ended_at:
                self._queue_next()

    def _load(self) -> None:
        (self._row,) = find_investigation_rows(self._connection, self._project, alerts.c.id == self._alert_id)
        self._subject = subject = Subject.model_validate(self._row.subject)
        subject.followed, subject.controls = self._names.items(subject.followed), self._names.items(subject.controls)
        self._steps = load_steps(self._connection, self._alert_id)[self._row.earlier_steps :]
        self._is_reproduced = is_reproduced(self._steps)

    def _stop(self, pending: Row[Any] | None, conclusion: str) -> None:
        if pending:
            end_job(self._connection, pending.job_id, "cancelled", conclusion)
            self._record(pending, StepResult("skipped", "Cancelled."))
        self._conclude(conclusion)

    def _report_of(self, step: Row[Any]) -> Report:
        stored = self._connection.scalar(select(jobs.c.report).where(jobs.c.id == step.job_id))
        report = Report.model_validate(stored or {"outcome": "error"})
        return report.model_copy(update={"items": self._names.items(report.items)})

    def _apply_result(self, step: Row[Any]) -> None:
        """Record what a finished job found, and narrow the range or conclude."""
        report = self._report_of(step)
        # CI often clones shallowly, so the agent may be the first to know the commits in between, and their messages.
        for commit in report.commits:
            if commit.sha in (step.base, step.commit):
                store_commit(self._connection, self._project.id, commit, from_history=True)
        if report.outcome != "done":
            result = StepResult("skipped", step.message or "The job failed.")
        else:
            result = (interpret_confirmation if step.kind == "confirm" else interpret_step)(self._subject, report)
        is_second_try = (step.base, step.commit) == self._earlier_culprit()
        self._record(step, result)

        if result.finding == "changed":
            subject = self._subject.model_copy(update={"followed": result.reproduced or self._subject.followed})
            ends = {"good_commit_id": self._id_of(step.base), "bad_commit_id": self._id_of(step.commit)}
            self._revise(verdict="code", subject=subject.model_dump(mode="json"), **ends)
        elif is_second_try and result.finding == "unchanged":
            self._revise(**self._whole_range())  # that clears the commit, and not yet the alert
        elif is_second_try or step.kind == "confirm":
            if result.verdict:
                self._revise(verdict=result.verdict)
            self._conclude(result.summary)
        elif step.kind == "bisect" and result.finding == "unchanged":
            self._revise(good_commit_id=self._id_of(step.commit))
        elif result.finding == "unchanged" and (step.base, step.commit) == self._range():
            self._revise(**self._whole_range())
            self._conclude("The change is real, but no single commit shows it: it may be spread over several.")

    def _queue_next(self) -> None:
        good, bad = self._range()
        if not (is_sha(good) and is_sha(bad)):
            self._conclude("An agent cannot check these commits out, because their names are not whole git shas.")
            return
        if self._is_reproduced:
            self._bisect(good, bad)
        elif not reason_to_wait(self._connection, self._project, self._row):
            if culprit := self._earlier_culprit() or self._culprit_of_a_sibling():
                self._queue("verify", *culprit)
            else:
                self._queue("confirm", good, bad)

    def _bisect(self, good: str, bad: str) -> None:
        between = load_branch(self._connection, self._project, self._row.branch).between(good, bad)
        if not between:
            self._conclude("Stopped, because the commits have left the branch.")
            return
        marks = {step.commit: _MARKS[step.finding] for step in self._steps if step.kind == "bisect"}
        chain = [good, *(commit.sha for commit in between if is_sha(commit.sha))]
        choice = next_step(chain, marks)
        compared = [step for step in self._steps if (step.base, step.commit) == (good, bad)]
        unclear = sum(step.finding == "unclear" for step in self._steps)
        if (compared and not choice.commit) or len(self._steps) >= _MOST_STEPS or unclear >= _MOST_UNCLEAR_STEPS:
            self._conclude(self._name_culprit(good, bad, len(between), compared))
            if len(between) == 1 and any(step.finding == "changed" for step in compared):
                self._explain(good, bad)
        elif not reason_to_wait(self._connection, self._project, self._row):
            if (culprit := self._culprit_of_a_sibling()) and set(culprit) <= set(chain):
                self._queue("verify", *culprit)
            else:
                self._queue("bisect" if choice.commit else "verify", good, choice.commit or bad)

    def _name_culprit(self, good: str, bad: str, suspects: int, compared: Sequence[Row[Any]]) -> str:
        if suspects > 1:
            among = f"one of {suspects} commits after {short_sha(good)}, up to {short_sha(bad)}"
            return f"The cause is {among}, that it cannot tell apart."
        proof = next((step for step in compared if step.finding == "changed"), None)
        if proof is None:
            return f"The bisection ends at {short_sha(bad)}, but no A/B against its parent bears that out."
        if remainder := unexplained_remainder(self._subject, self._report_of(proof)):
            advice = "Trigger it and its parent with --backfill, and the rest gets an alert of its own."
            return f"The commit {short_sha(bad)} is one cause. {remainder} {advice}"
        return f"The commit {short_sha(bad)} is the cause: it shows the change against its parent."

    def _earlier_culprit(self) -> tuple[str, str] | None:
        """The good and bad shas that it had narrowed the range to before it was started again, until a step answers."""
        found = self._shas(self._row.good_commit_id, self._row.bad_commit_id)
        return None if self._is_reproduced or found == self._range() else found

    def _culprit_of_a_sibling(self) -> tuple[str, str] | None:
        """The good and bad shas that another alert's bisection of this range found, if they are untried here.

        One commit often slows several benchmarks and GPU models, and then one A/B replaces a whole bisection.
        """
        whole = (self._row.base_commit_id, self._row.commit_id)
        found = {
            self._shas(other.good_commit_id, other.bad_commit_id): None
            for other in siblings(self._connection, self._project, self._row)
            if other.ended_at and other.verdict == "code" and (other.good_commit_id, other.bad_commit_id) != whole
        }
        tried = {(step.base, step.commit) for step in self._steps}
        return next((ends for ends in found if ends not in tried), None)

    def _explain(self, base: str, commit: str) -> None:
        """Nothing waits for this job, and only an investigation that is started again repeats one that gave no page."""
        connection, project, row = self._connection, self._project, self._row
        earlier = find_explanation(connection, project, row.id, base, commit)
        if earlier and (earlier.page or earlier.status in UNFINISHED):
            return
        item = item_to_explain(connection, project, row)
        if item and load_budget(connection, project, row.gpu).has_room(row.kind):
            self._add_job("explain", base, commit, [item])

    def _queue(self, kind: JobKind, base: str, commit: str) -> None:
        row, subject = self._row, self._subject
        job_id = self._add_job(
            kind, base, commit, [*subject.followed, *(subject.controls if kind == "confirm" else ())]
        )
        step = {"alert_id": row.id, "number": row.earlier_steps + len(self._steps) + 1, "job_id": job_id}
        self._connection.execute(insert(investigation_steps).values(step))

    def _add_job(self, kind: JobKind, base: str, commit: str, items: Sequence[Item]) -> int:
        row = self._row
        return add_job(
            self._connection,
            self._project,
            kind,
            gpu=row.gpu,
            base=base,
            commit=commit,
            branch=row.branch,
            quick=self._subject.quick,
            cells=[cell.model_dump() for cell in self._cells(kind, items)],
            seconds=load_budget(self._connection, self._project, row.gpu).step,
            priority=IMPROVEMENT_PRIORITY if self._subject.improvement else PRIORITY_OF_KIND[kind],
            alert_id=row.id,
            created_by="the server",
        )

    def _cells(self, kind: JobKind, items: Sequence[Item]) -> list[OrderedCell]:
        """The cells to order, under each name that they have had: older commits know only an old one."""
        benchmark, subject = self._row.benchmark, self._subject
        least, halfway = ProjectSettings.of(self._project).min_effect_of(benchmark), halfway_effects(subject.followed)
        cells = list(dict.fromkeys(item.cell for item in items))
        most = limits.ENTRIES // len(cells)
        formers = [(at, old) for at, cell in enumerate(cells) for old in islice(self._names.spellings(cell), 1, most)]
        return [
            OrderedCell(
                benchmark=spelt.benchmark,
                params=spelt.params,
                provider=spelt.provider,
                timers=sorted({item.timer for item in items if item.cell == cell and item.timer}),
                min_effect=least if kind in ("confirm", "explain") else halfway(cell),
                same_as=None if spelt == cell else at,
            )
            for at, spelt in [*enumerate(cells), *formers]
            for cell in [cells[at]]
        ]

    def _record(self, step: Row[Any], result: StepResult) -> None:
        own = (investigation_steps.c.alert_id == self._alert_id) & (investigation_steps.c.number == step.number)
        columns = {"finding": result.finding, "change": result.change, "summary": result.summary}
        self._connection.execute(update(investigation_steps).where(own).values(columns))
        self._load()

    def _revise(self, **columns: Any) -> None:
        """Update the investigation, and queue the alert's run again, because only the analysis writes alerts."""
        self._update(**columns)
        run_id = load_cells(self._connection, self._alert_id)[0].run_id
        judge_again(self._connection, self._project, runs.c.id == run_id)

    def _conclude(self, conclusion: str) -> None:
        """End it. If it was started again and has measured nothing since, the earlier conclusion stays."""
        has_answer = any(step.finding in ("changed", "unchanged") for step in self._steps)
        stands = self._row.verdict and not has_answer
        self._update(conclusion=self._row.conclusion if stands else conclusion, ended_at=now())

    def _update(self, **columns: Any) -> None:
        own = investigations.c.alert_id == self._alert_id
        self._connection.execute(update(investigations).where(own).values(columns))
        self._load()

    def _whole_range(self) -> dict[str, int]:
        return {"good_commit_id": self._row.base_commit_id, "bad_commit_id": self._row.commit_id}

    def _range(self) -> tuple[str, str]:
        """The good and the bad sha to go on from. Until a step shows the change, they are the whole range."""
        row = self._row
        if self._is_reproduced:
            return self._shas(row.good_commit_id, row.bad_commit_id)
        return self._shas(row.base_commit_id, row.commit_id)

    def _shas(self, good_id: int, bad_id: int) -> tuple[str, str]:
        good, bad = (
            self._connection.execute(select(commits.c.sha).where(commits.c.id == commit_id)).scalar_one()
            for commit_id in (good_id, bad_id)
        )
        return good, bad

    def _id_of(self, sha: str) -> int:
        query = select(commits.c.id).where(commits.c.project_id == self._project.id, commits.c.sha == sha)
        return int(self._connection.execute(query).scalar_one())
