"""NVML and /proc are scripted here, to hold each order of events still. The GPU tests meet real processes."""

from itertools import chain, repeat

import pytest

from kernelgauge_runners.evidence import other_processes
from kernelgauge_runners.evidence.other_processes import CudaUsers, OtherProcesses


@pytest.fixture
def naps(monkeypatch):
    taken = []
    monkeypatch.setattr(other_processes.time, "sleep", taken.append)
    monkeypatch.setattr(other_processes.time, "monotonic", lambda: sum(taken))
    return taken


def looks(listed, own):
    """Each of `listed` lasts for one look, and the last of `own` for good."""
    users = (CudaUsers(*counts) for counts in chain(own, repeat(own[-1])))
    begun, counts = [], []
    watched = OtherProcesses(lambda: begun[-1], users.__next__)
    for count in listed:
        begun.append(count)
        counts.append(watched.count())
    return counts


def test_a_child_that_is_listed_before_its_context_shows_is_not_counted(naps):
    assert looks([1, 2, 2], [(1, 0), *[(1, 1)] * 20, (2, 0)]) == [0, 0, 0]


def test_an_outsider_is_counted_at_once(naps):
    assert looks([1, 2, 2, 1], [(1, 0)]) == [0, 1, 1, 0]
    assert not naps


def test_a_launcher_does_not_hide_an_outsider_and_is_waited_for_once(naps):
    assert looks([1, 2, 2, 2], [(1, 1)]) == [0, 1, 1, 1]
    assert sum(naps) == pytest.approx(3, abs=0.05)


def test_a_child_does_not_take_the_place_of_an_outsider_that_left_during_the_wait(naps):
    def listed():
        return 1 + (1 <= sum(naps) < 2.5) + (sum(naps) >= 2.9)

    watched = OtherProcesses(listed, lambda: CudaUsers(2, 0) if sum(naps) >= 3 else CudaUsers(1, 1))
    counts = []
    for moment in (0, 1, 2.7, 2.95, 4):
        naps.append(moment - sum(naps))
        counts.append(watched.count())
    assert counts == [0, 1, 0, 0, 0]


def test_a_child_that_has_ended_is_not_counted_while_it_is_still_listed(naps):
    assert looks([2, 2, 1, 2], [(2, 0), (1, 0)]) == [0, 0, 0, 1]


@pytest.mark.parametrize(("listed", "expected"), [([None], [None]), ([0, 0], [None, None]), ([1, 0], [0, 0])])
def test_a_list_that_fails_or_never_holds_anyone_is_unknown(naps, listed, expected):
    assert looks(listed, [(1, 0)]) == expected
