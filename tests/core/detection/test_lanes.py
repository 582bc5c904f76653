import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgauge.detection.lanes import NO_LANE, Environment, Run, Schedule, Timeline, assign_lanes, lane_names
from tests.core.detection.histories import History

HOUR = 3600


def runs_of(*commits):
    """Each commit has a run under each of its versions of Triton."""
    versions = [(commit, version) for commit, own in enumerate(commits) for version in own.split()]
    return [
        Run(at, commit, HOUR * (commit + at / 1000), None, Environment.of({"triton": version}, (), {}))
        for at, (commit, version) in enumerate(versions)
    ]


def lanes(*commits):
    return "".join(map(str, assign_lanes(runs_of(*commits))))


def test_upgrades_share_a_lane_and_so_does_a_rollback():
    assert lanes("3.5", "3.5", "3.6", "3.7") == "0000"
    assert lanes("3.5", "3.5", "3.6", "3.6", "3.6", "3.5") == "000000"


@pytest.mark.parametrize(
    "nightly",
    ["3.7.0", "3.7.0.dev2026010{}", "3.7.{}", "3.6.{}9", "3.7.0+git{}a1b2c3d", "3.6.0.post{}"],
)
@pytest.mark.parametrize("period", [1, 3])
def test_a_nightly_version_is_one_lane_beside_the_stable_one_after_every_run(nightly, period):
    runs = runs_of(*(f"3.6.0 {nightly.format(c) if c % period == 0 else ''}" for c in range(10)))
    for stop in range(3, len(runs) + 1):
        assert assign_lanes(runs[:stop]) == [int(run.environment != runs[0].environment) for run in runs[:stop]]


def test_each_lane_keeps_its_own_through_a_release():
    before, after = (f"3.{minor}.0 3.{minor + 1}.0.dev{{}}" for minor in (6, 7))
    assert lanes(*map(before.format, range(3)), *map(after.format, range(3, 6))) == "01" * 6


def test_two_lanes_that_both_roll_stay_apart():
    assert lanes(*(f"2.9.0.dev{day}+cu126 2.9.0.dev{day}+cu130" for day in range(5))) == "01" * 5


def test_a_lane_that_is_retired_leaves_its_runs_to_no_other():
    assert lanes(*["3.6 3.7"] * 5, *["3.6"] * 20) == "01" * 5 + "0" * 20


def test_an_old_commit_that_is_measured_again_after_an_upgrade_is_in_no_lane():
    first, *others = runs_of("3.6", "3.6", "3.7", "3.7")
    again = others[-1]._replace(commit=0, time=100 * HOUR)
    assert assign_lanes([first, again, *others]) == [0, NO_LANE, 0, 0, 0]


def test_lanes_are_named_by_what_tells_them_apart():
    assert lane_names(Timeline(runs_of("3.6 3.7.1", "3.6 3.7.2"), ()).runs) == {0: "triton 3.6", 1: "triton 3.7.2"}
    assert lane_names(runs_of("3.6", "3.7")) == {}


@given(st.lists(st.text("0123.+abdev ", max_size=30), max_size=12), st.integers())
def test_any_versions_get_lanes_whatever_the_order_of_their_runs(commits, seed):
    runs = runs_of(*commits)
    shuffled = random.Random(seed).sample(runs, len(runs))
    assert dict(zip(shuffled, assign_lanes(shuffled), strict=True)) == dict(zip(runs, assign_lanes(runs), strict=True))


def test_only_released_versions_of_other_software_count():
    reported = {
        "driver": 580,
        "torch": "2.9+git1",
        "flashinfer": "0.6",
        "ours": "0.1",
        "job": 7,
        "host": "a",
        "x": None,
    }
    environment = Environment.of(reported, ["torch", "ours"], {})
    assert environment.by_name == {"driver": "580", "torch": "local build", "flashinfer": "0.6"}


def two_lanes(rolling=False):
    history = History(40, commits=np.arange(40) // 2).scale(slice(1, None, 2), 0.8)
    history.environments[:] = 1
    history.environments[1::2] = 100 + np.arange(20) * rolling
    return history


@pytest.mark.parametrize(("rolling", "cause"), [(False, "code"), (True, "environment")])
def test_a_regression_in_one_lane_is_found_and_names_it(rolling, cause):
    [change] = two_lanes(rolling).scale(slice(21, None, 2), 1.25, "norm").changes()
    assert (change.commit, change.status, change.cause) == (10, "confirmed", cause)
    assert {cell.lane for cell in change.cells} == {"triton 3.119" if rolling else "triton 3.100"}


@pytest.mark.parametrize("rolling", [False, True])
def test_a_regression_in_both_lanes_is_one_alert_on_the_code(rolling):
    [change] = two_lanes(rolling).scale(20, 1.25, "norm").changes()
    assert (change.commit, change.cause, len({cell.lane for cell in change.cells})) == (10, "code", 2)


def test_where_every_run_has_a_new_version_the_cause_is_unknown():
    history = History(30).scale(20, 1.2, "norm")
    history.environments[:] = 1 + np.arange(30)
    assert [(change.commit, change.cause) for change in history.changes()] == [(20, "unknown")]


@pytest.mark.parametrize(
    ("commits", "hours", "stopped"),
    [(100, 24, False), (2, 24 * 12, False), (100, 24 * 5, True)],
    ids=["a busy day", "a quiet fortnight", "five nights"],
)
def test_a_nightly_benchmark_has_stopped_once_both_commits_and_nights_have_gone_by(commits, hours, stopped):
    schedule = Schedule.of([Run(night, 20 * night, 24 * HOUR * night) for night in range(5)])
    later = [Run(0, 80 + commits * step // 20, HOUR * (96 + hours * step / 20)) for step in range(1, 21)]
    assert schedule.has_stopped(later) == stopped
