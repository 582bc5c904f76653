"""The gate's verdict in words, for a terminal, a commit status or Markdown.

Whatever a run or a server wrote goes through `quote`, which makes it safe for the medium.
"""

from __future__ import annotations

import math
import shlex
from collections.abc import Iterator
from itertools import groupby

from kernelgauge.comparing.wording import Quote
from kernelgauge.gating.verdict import Finding, Gap, GapKind, Gate, Standing
from kernelgauge.wording import counted, short_sha

_GAPS: dict[GapKind, str] = {
    "error": "the check could not be made",
    "no results": "nothing was measured",
    "missing shard": "a shard is missing",
    "not analysed": "the server has not analysed the runs yet",
    "interrupted": "the run was interrupted",
    "nothing measured": "nothing was measured that could be judged",
    "no baseline": "there is no baseline",
    "tainted": "most results are tainted",
    "too noisy": "the results are too noisy to judge",
}
_TITLES: dict[Standing, str] = {
    "blocks": "Fails the check",
    "disturbed": "In a disturbed run: measure again",
    "undecided": "Measured again, with no answer",
    "accepted": "Accepted",
    "stray": "Unconfirmed: it may be a stray value",
    "not reproduced": "Did not reproduce in a paired A/B",
    "inherited": "The base has it too",
    "muted": "Muted, or only for comparison",
    "improved": "Improved",
}
_IN_A_PASS: dict[Standing, str] = {"accepted": "accepted", "stray": "unconfirmed", "improved": "improved"}


def headline(gate: Gate, *, report_only: bool = False) -> str:
    """Only our own words and numbers."""
    if gate.verdict == "fail":
        broken, slower = (_benchmarks(gate, "blocks", kind) for kind in ("failure", "regression"))
        parts = [f"{counted(n, 'benchmark')} {verb}" for n, verb in ((broken, "broke"), (slower, "regressed")) if n]
        return f"{'Would fail (report only)' if report_only else 'Failed'}: {' and '.join(parts)}"
    if gate.verdict == "no answer":
        if gate.gaps:
            return f"No answer: {_GAPS[gate.gaps[0].kind]}"
        return f"No answer: {'the run was disturbed' if _benchmarks(gate, 'disturbed') else 'the A/B did not decide'}"
    judged = gate.summary.same + gate.summary.regressed + gate.summary.improved
    besides = [f"{count:,} {word}" for standing, word in _IN_A_PASS.items() if (count := _benchmarks(gate, standing))]
    passed = f"Passed: nothing blocks in {judged:,} series"
    passed += f" (benchmarks: {', '.join(besides)})" if besides else ""
    return passed + (f", but {gate.summary.unknown:,} could not be judged" if gate.summary.unknown > judged else "")


def sides(gate: Gate, quote: Quote) -> str:
    against = f" against {quote(short_sha(gate.base))}" if gate.base else ""
    on = f", on {', '.join(map(quote, gate.gpus))}" if gate.gpus else ""
    return f"{quote(short_sha(gate.commit))}{against}{on}"


def gap_sentence(gap: Gap, quote: Quote) -> str:
    words = "the results are incomplete" if gap.kind == "missing shard" else _GAPS[gap.kind]  # its detail names them
    sentence = words.capitalize() + (f" on {quote(gap.gpu)}" if gap.gpu else "")
    return f"{sentence}: {quote(gap.detail)}" if gap.detail else f"{sentence}."


def sections(gate: Gate) -> Iterator[tuple[str, list[Finding]]]:
    for standing, findings in groupby(sorted(gate.findings, key=lambda f: f.rank), lambda f: f.standing):
        yield _TITLES[standing], list(findings)


def remarks(finding: Finding, quote: Quote) -> Iterator[str]:
    if accepted := finding.acceptance:
        allowed = f"{accepted.up_to * 100:g}% for pull request {accepted.pull_request}"
        lead = "Accepted up to" if finding.standing == "accepted" else "More than the accepted"
        reason = f": {quote(accepted.reason)}" if accepted.reason else "."
        yield f"{lead} {allowed}, by {quote(accepted.accepted_by)}{reason}"
    if finding.remeasured:
        yield f"Paired A/B: {quote(finding.remeasured)}"


def unsaid_columns(finding: Finding) -> list[str]:
    """Those of its table that would only repeat its heading, or say the obvious."""
    plain = finding.kind == "failure" or {cell.metric for cell in finding.cells} == {"latency"}
    one_timer = finding.kind == "failure" or len({cell.timer for cell in finding.cells}) == 1
    return ["GPU", "benchmark", *(["metric"] if plain and one_timer else [])]


def accept_command(gate: Gate) -> str | None:
    """For the worst blocking slowdown, with room for the noise of further pushes."""
    finding = next((f for f in gate.findings if f.standing == "blocks" and f.slowdown is not None), None)
    if finding is None or gate.pull_request is None or not finding.benchmark.isprintable():
        return None
    same_benchmark = (f for f in gate.findings if f.benchmark == finding.benchmark and f.standing == "blocks")
    reach = max(cell.worsening + (cell.high or 0) - (cell.low or 0) for f in same_benchmark for cell in f.cells)
    if not math.isfinite(reach):
        return None
    flags = f"--pull-request {gate.pull_request} --up-to {math.ceil(100 * reach)}%"
    return f"kernelgauge accept {flags} {'-- ' if finding.benchmark[0] == '-' else ''}{shlex.quote(finding.benchmark)}"


def _benchmarks(gate: Gate, standing: Standing, kind: str | None = None) -> int:
    return len({f.benchmark for f in gate.findings if f.standing == standing and kind in (None, f.kind)})
