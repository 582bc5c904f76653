"""A team upgrades its runners, whose timer then reads other levels."""

import numpy as np
import pytest

from kernelgauge.detection.detector import detect
from kernelgauge.detection.thresholds import T
from tests.core.detection.histories import History, matrix

RUNS = 44


def upgraded(runs, *changes, seed=0):
    """Each change is (commit, factor), and gives norm other kernels."""
    history = History(RUNS, matrix(["norm", "rope"]), seed=seed).scale(runs, 0.8, "norm").scale(runs, 1.2, "rope")
    history.revisions[runs] = 2
    history.fingerprints[:] = 100 * history.revisions[:, None]
    for commit, factor in changes:
        history.scale(commit, factor, "norm").fingerprints[commit:, history.cells("norm")] += 1
    return history


def in_the_end(history):
    *_, last = history.follow([16, *range(20, 38), RUNS])
    return [(change.commit, change.status) for change in last]


@pytest.mark.parametrize("commit", [21, 22])
def test_a_slowdown_right_after_the_upgrade_is_found(commit):
    assert in_the_end(upgraded(slice(20, None), (commit, 1.1))) == [(commit, "confirmed")]


@pytest.mark.parametrize("fix", [19, 21, 30])
@pytest.mark.parametrize("runs", [slice(20, None), slice(20, 26)], ids=["upgrade", "rollback"])
def test_an_older_alert_ends_with_its_fix(runs, fix):
    assert in_the_end(upgraded(runs, (14, 1.2), (fix, 1 / 1.2))) == [(14, "recovered")]


def test_the_fix_of_a_second_slowdown_does_not_end_the_first():
    history = upgraded(slice(20, None), (10, 1.2), (15, 1.25), (30, 1 / 1.25))
    assert in_the_end(history) == [(10, "confirmed"), (15, "recovered")]


@pytest.mark.parametrize("seed", [0, 2, 12])
def test_in_a_pool_that_is_half_upgraded_an_alert_lasts_as_long_as_its_slowdown(seed):
    runs = np.flatnonzero((np.random.default_rng(seed).random(RUNS) < 0.5) & (np.arange(RUNS) > 10))
    assert in_the_end(upgraded(runs, seed=seed)) == []
    assert in_the_end(upgraded(runs, (24, 1.2), seed=seed)) == [(24, "confirmed")]
    assert in_the_end(upgraded(runs, (24, 1.2), (34, 1 / 1.2), seed=seed)) == [(24, "recovered")]


@pytest.mark.parametrize(("runs", "commits"), [(12, [1]), (T.depth, [])])
def test_the_first_run_of_a_full_window_is_no_baseline(runs, commits):
    history = History(runs).scale(1, 1.1, "norm")
    history.fingerprints[:] = 1
    history.fingerprints[1:, history.cells("norm")] = 2
    assert [change.commit for change in detect(history.baseline())] == commits
