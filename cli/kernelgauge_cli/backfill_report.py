"""Prints what a backfill found."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from kernelgauge.redaction import redact
from kernelgauge.text import counted, short_sha
from kernelgauge_cli.terminal import print_table, printable
from kernelgauge_runners.backfill.outcome import Finding, Outcome

_HEADER = ("commit", "kind", "status", "benchmark", "summary", "subject")


def print_outcomes(outcomes: Sequence[Outcome], as_json: bool) -> None:
    if as_json:
        print(json.dumps({"items": list(map(asdict, outcomes))}))
        return
    for outcome in outcomes:
        print()
        if outcome.findings:
            print_table(_HEADER, map(_row, outcome.findings))
            print()
        print("\n".join(printable(redact(line)) for line in _summary(outcome)))


def _row(finding: Finding) -> list[str]:
    commit, subject, status = short_sha(finding.commit), finding.subject, finding.status
    if finding.candidates > 1:
        commit, subject = f"{short_sha(finding.base_commit)}..{commit}", f"(one of {finding.candidates} commits)"
    if finding.recovered_commit:
        status += f" at {short_sha(finding.recovered_commit)}"
    return [commit, finding.kind, status, finding.benchmark, finding.summary, subject]


def _summary(outcome: Outcome) -> Iterator[str]:
    found = counted(len(outcome.findings), "change") if outcome.findings else "no change"
    place = f" on {outcome.gpu}" if outcome.gpu else ""
    result = f", and found {found}" if outcome.findings or len(outcome.measured) > 1 else ""
    yield f"Measured {len(outcome.measured)} of {counted(outcome.commits, 'commit')}{place}{result}."
    for one in outcome.left_out:
        why = f": {one.reason.splitlines()[0]}" if one.reason else "."
        yield f"{one.benchmark} gave no value at {len(one.commits)} of them, last at {short_sha(one.commits[-1])}{why}"
    if outcome.skipped:
        yield f"Skipped {counted(len(outcome.skipped), 'commit')}, such as: {next(iter(outcome.skipped.values()))}"
    if outcome.ending == "budget":
        yield "The budget ended the search early; the same command goes on from here."
    if outcome.url:
        yield f"The history and the alerts are at {outcome.url}"
        if without := sum(finding.alert is None for finding in outcome.findings):
            yield f"It has no alert for {without} of these changes. Only the project's tracked branches get alerts."
    elif outcome.measured:
        yield "No server has these runs yet. The same command sends them to one, without measuring them again."
