from dataclasses import replace
from datetime import datetime, timezone

import pytest

from kernelgauge.compare.gate import Acceptance, is_worth_remeasuring, settled_by
from tests.core.compare.findings import finding, item


@pytest.mark.parametrize(
    ("before", "again", "after"),
    [
        ("blocks", [item("regressed")], "blocks"),
        ("stray", [item("regressed")], "blocks"),
        ("disturbed", [item("same", factor=1)], "not reproduced"),
        ("blocks", [item("unknown", factor=1.01, margin=0.05)], "not reproduced"),
        ("blocks", [item("unknown", factor=1.1, margin=0.3)], "undecided"),
        ("blocks", [item("unknown", factor=1.1, margin=0.05)], "undecided"),
        ("blocks", [item("regressed", "another")], "undecided"),
        ("blocks", [item("failed")], "undecided"),
        ("stray", [], "stray"),
    ],
)
def test_a_slowdown_blocks_only_if_it_reproduces(before, again, after):
    assert settled_by(finding(before), again).standing == after


@pytest.mark.parametrize(
    ("again", "after"),
    [
        ([item("failed")], "blocks"),
        ([item("failed", already_failed=True)], "inherited"),
        ([item("same")], "not reproduced"),
        ([item("regressed")], "blocks"),
        ([item("missing")], "blocks"),
        ([replace(item("unknown"), head=None)], "blocks"),
    ],
)
def test_a_crash_blocks_unless_the_ab_clears_it(again, after):
    assert settled_by(finding("blocks", kind="failure"), again).standing == after


def test_a_wrong_result_gets_no_second_chance():
    assert not is_worth_remeasuring(finding("blocks", kind="failure", status="incorrect"))
    assert is_worth_remeasuring(finding("blocks", kind="failure", status="timeout"))


@pytest.mark.parametrize(("factor", "after"), [(1.15, "accepted"), (1.16, "blocks")])
def test_the_abs_size_is_held_against_the_accepted_one(factor, after):
    suspect, now = finding("blocks"), datetime.now(timezone.utc)
    suspect.acceptance = Acceptance(
        id=1, pull_request=7, benchmark="copy", up_to=0.15, reason=None, accepted_by="a", accepted_at=now
    )

    assert settled_by(suspect, [item("regressed", factor=factor)]).standing == after


@pytest.mark.parametrize(("base_fails", "after"), [(True, "inherited"), (False, "blocks")])
def test_an_ab_tells_whether_the_base_passes_stricter_checks(base_fails, after):
    wrong = finding("checks revised", kind="failure")
    wrong.cells[0].status = "incorrect"

    assert is_worth_remeasuring(wrong)
    assert settled_by(wrong, [item("failed", already_failed=base_fails)]).standing == after
