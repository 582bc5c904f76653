import numpy as np
import pytest

from kernelgauge.detection.lanes import Run
from kernelgauge.reports.lead import Races, mean_gaps
from kernelgauge.reports.levels import Calendar, values_near

GAP = np.nan


def races(ours, theirs):
    return Races(np.log(np.array([ours], float)), np.log(np.array([theirs], float)), 0.02)


@pytest.mark.parametrize(
    ("theirs", "changes", "overtaken_at"),
    [
        ([12] * 6 + [8] * 2, [6], 6),
        ([12] * 6 + [8] * 3, [], None),  # the detector has confirmed nothing
        ([10] * 6 + [8] * 3, [6], 6),
        ([9] * 6 + [8] * 3, [6], None),
        ([12] * 2 + [8] * 7, [2], None),
        ([12, 12, 12, 8] + [GAP] * 5, [3], None),
        ([12, 12, 12, 8, GAP, 8, GAP, 8, GAP], [3], 3),
        ([12] * 4 + [8] * 4 + [12] * 3, [4], None),
        ([14] * 4 + [12] * 4 + [8] * 3, [4, 8], 8),
        ([12] * 4 + [9] * 4 + [8] * 3, [4, 8], 4),
        ([14] * 4 + [12] * 4 + [8] * 2, [4], None),  # two odd runs, after a change that left ours ahead
    ],
)
def test_which_change_let_a_rival_overtake(theirs, changes, overtaken_at):
    setbacks = [(run, run, np.log(theirs[run - 1] / theirs[run])) for run in changes]

    assert races([10] * len(theirs), theirs).overtaken_at(0, setbacks) == (overtaken_at and (overtaken_at,) * 2)


def test_a_change_of_both_sides_counts_as_one():
    assert races([10] * 4 + [11] * 3, [11.5] * 4 + [10.5] * 3).overtaken_at(0, [(4, 4, 0.095), (4, 4, 0.091)]) == (4, 4)
    assert races([10] * 4 + [13] * 3, [11] * 4 + [14.3] * 3).overtaken_at(0, [(4, 4, 0.26)]) is None


@pytest.mark.parametrize(("gap", "standing"), [(0, "level"), (-0.2, "behind")])
def test_a_host_that_slows_both_sides_hides_no_loss_and_makes_none(gap, standing):
    random = np.random.default_rng(0)
    host, (ours, theirs) = random.normal(0, 0.3, 30), random.normal(0, 0.02, (2, 100, 30))

    assert set(Races(host + ours, host + theirs + gap, 0.02).standings()) == {standing}


def test_a_new_case_makes_no_step_in_the_mean():
    assert mean_gaps(np.array([[0.1, 0.1, 0.1, 0.3], [GAP, GAP, 0.5, 0.5]])) == pytest.approx([0.3, 0.3, 0.3, 0.4])


def test_no_single_value_moves_a_level():
    random = np.random.default_rng(0)
    for count in range(3, 12):
        costs = np.diag(random.normal(0, 5, count))
        for split in range(1, count + 1):
            assert not np.nanmedian(values_near(costs, split, np.zeros(count, int), np.full(count, count)), 1).any()


def test_a_series_is_still_measured_within_twice_its_usual_pause():
    rounds = np.arange(40)
    measured = np.array([rounds < 38, rounds < 35, rounds % 10 == 1, (rounds % 5 == 0) & (rounds < 25), rounds < 0])
    runs = [Run(index, index, 3600.0 * index) for index in range(40)]

    assert Calendar(runs).still_measured(measured, runs).tolist() == [True, False, True, False, False]


def test_a_nightly_series_outlasts_a_busy_day_after_a_holiday():
    nights = [Run(day, 0, 86400.0 * day) for day in range(7)]
    runs = [*nights, *(Run(10 + hour, hour, nights[-1].time + 3600 * hour) for hour in range(1, 12))]

    assert Calendar(runs).still_measured(np.array([[run in nights for run in runs]]), runs).all()
