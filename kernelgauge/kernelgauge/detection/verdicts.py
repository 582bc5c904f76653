"""What each event amounts to: whether it is shown, whether it is confirmed, and its cause."""

from __future__ import annotations

import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from kernelgauge.detection.baseline import Baseline
from kernelgauge.detection.causes import circumstances
from kernelgauge.detection.events import LIKELY, Event
from kernelgauge.detection.evidence import Steps
from kernelgauge.detection.findings import Cause
from kernelgauge.detection.moves import Moves

# Runs that must agree on the new level before it is confirmed.
CONFIRM_RUNS = 2
CONFIRM_RUNS_AMID_STRAYS = 3  # in a family that has had strays, two in a row are no great coincidence
PERSISTENT_RUNS = 4  # when the machine may be to blame, as a busy spell or a slow host passes

CONFIRM_LOG_ODDS = 7.0
PERSISTENT_LOG_ODDS = 3.0  # enough for a fresh step that is persistent, since noise rarely is
FRESH_RUNS = 5  # A step found later than this is faint and has been looked at many times, so it must be placed better.
FRESH_CERTAINTY = 0.8
LATE_CERTAINTY = 0.99
PLAIN_SIGMAS = 5.0  # a step this large is confirmed with a range of commits, once repeats have had time to narrow it
SHOW_LONE_LOG_ODDS = -3.75  # for a step in the newest run, which waits if its series often has such strays,
SHOW_LOG_ODDS = 3.0  # for an older one,
SHOW_UNPLACED_LOG_ODDS = 8.0  # and for one with no likely commit
STALE_RUNS = 12  # a suspicion that so many runs have not borne out is dropped


@dataclass
class Finding:
    """The cells of one event that moved the same way."""

    event: Event
    worse: bool
    moves: list[int]
    cause: Cause
    runs: int  # that agree on the new level
    real: bool  # the level has changed, wherever that began
    shown: bool
    confirmed: bool
    recovered: dict[int, int] = field(default_factory=dict)  # move: the column at which it came back


class _Step(NamedTuple):
    log_odds: float
    lone_log_odds: float
    sigmas: float
    sharpness: float
    runs: int
    age: int


def judge(baseline: Baseline, steps: Steps, events: list[Event], moves: Moves) -> list[Finding]:
    """In order of time."""
    known = circumstances(baseline, moves)
    upgraded, machine = known.upgraded.tolist(), known.machine.tolist()
    amid_strays = baseline.strays.seen[moves.series].tolist()
    columns = (
        steps.log_odds,
        steps.lone_log_odds,
        steps.size / steps.sigma,
        steps.sharpness,
        steps.runs_after,
        steps.age,
    )
    table = list(map(_Step, *(column.tolist() for column in columns)))
    sides: dict[tuple[int, bool], list[int]] = defaultdict(list)
    for move, side in enumerate(zip(moves.event.tolist(), (moves.size > 0).tolist(), strict=True)):
        if known.matters[move]:
            sides[side].append(move)

    findings = []
    for (index, worse), own in sides.items():
        event = events[index]
        cause: Cause = "code"
        needed = CONFIRM_RUNS_AMID_STRAYS if amid_strays[own[0]] else CONFIRM_RUNS
        if 2 * sum(upgraded[move] for move in own) > len(own):
            cause = "unknown" if event.drift else "environment"
        elif 2 * sum(machine[move] for move in own) > len(own):
            cause, needed = "unknown", PERSISTENT_RUNS
        evidence = [table[step] for step in event.steps if (table[step].sigmas > 0) == worse]
        runs = max(step.runs for step in evidence)
        findings.append(Finding(event, worse, own, cause, runs, *_firmness(event, evidence, needed)))
    return sorted(findings, key=lambda finding: finding.event.column)


def _firmness(event: Event, evidence: list[_Step], needed_runs: int) -> tuple[bool, bool, bool]:
    """Whether a finding is real, shown and confirmed."""
    if event.drift:
        return True, True, True
    strongest = max(evidence)
    fresh = strongest.age <= FRESH_RUNS
    firm = [
        step
        for step in evidence
        if step.runs >= needed_runs
        and step.log_odds >= (PERSISTENT_LOG_ODDS if fresh and step.runs >= PERSISTENT_RUNS else CONFIRM_LOG_ODDS)
    ]
    sharp = statistics.median(step.sharpness for step in evidence if step.log_odds >= min(0, strongest.log_odds)) > 0
    certainty = event.certainty if sharp else 0
    placed = bool(firm) and certainty >= (FRESH_CERTAINTY if fresh else LATE_CERTAINTY)
    plain = any(abs(step.sigmas) >= PLAIN_SIGMAS and step.runs >= FRESH_RUNS for step in firm)
    confirmed = placed or (plain and certainty > 0)
    newest = any(step.age == 1 and step.lone_log_odds >= SHOW_LONE_LOG_ODDS for step in evidence)
    likely = certainty >= LIKELY and (newest or strongest.log_odds >= SHOW_LOG_ODDS)
    stale = not firm and strongest.age > STALE_RUNS
    shown = confirmed or ((likely or strongest.log_odds >= SHOW_UNPLACED_LOG_ODDS) and not stale)
    return bool(firm), shown, confirmed
