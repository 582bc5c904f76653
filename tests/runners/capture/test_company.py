"""NVML and /proc are scripted here, to hold each order of events still. The GPU tests meet real processes."""

from itertools import chain, repeat

import pytest

from kernelgauge_runners.capture import company
from kernelgauge_runners.capture.company import Company
from kernelgauge_runners.capture.processes import CudaUsers


@pytest.fixture
def naps(monkeypatch):
    taken = []
    monkeypatch.setattr(company.time, "sleep", taken.append)
    monkeypatch.setattr(company.time, "monotonic", lambda: sum(taken))
    return taken


def looks(listed, own):
    """The last of `own` lasts."""
    users = (CudaUsers(*counts) for counts in chain(own, repeat(own[-1])))
    watched = Company(iter(listed).__next__, users.__next__)
    return [watched.count() for _ in listed]


def test_a_child_that_is_listed_before_its_context_shows_is_not_company(naps):
    assert looks([1, 2, 2], [(1, 0), *[(1, 1)] * 20, (2, 0)]) == [0, 0, 0]


def test_an_outsider_is_company_at_once(naps):
    assert looks([1, 2, 2, 1], [(1, 0)]) == [0, 1, 1, 0]
    assert not naps


def test_a_launcher_does_not_hide_an_outsider_and_is_waited_for_once(naps):
    assert looks([1, 2, 2, 2], [(1, 1)]) == [0, 1, 1, 1]
    assert sum(naps) == pytest.approx(3, abs=0.05)


def test_a_child_that_has_ended_is_not_company_while_it_is_still_listed(naps):
    assert looks([2, 2, 1, 2], [(2, 0), (1, 0)]) == [0, 0, 0, 1]


@pytest.mark.parametrize(("listed", "expected"), [([None], [None]), ([0, 0], [None, None]), ([1, 0], [0, 0])])
def test_a_list_that_fails_or_never_holds_anyone_is_unknown(naps, listed, expected):
    assert looks(listed, [(1, 0)]) == expected
