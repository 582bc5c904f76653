import pytest

from kernelgauge.detection import came_back, detect
from tests.core.detection.histories import History, confirmed


@pytest.mark.parametrize("lasting", [2, 3, 10])
def test_a_revert_recovers_the_alert_and_raises_no_other(lasting):
    history = History(40).scale(slice(20, 20 + lasting), 1.15, "norm")
    [change] = history.changes()
    assert (change.commit, change.status, change.recovered_commit) == (20, "recovered", 20 + lasting)
    assert {alert[:3] for alert in history.ever()} == {(20, "norm", "regression")}


@pytest.mark.parametrize("seed", range(5))
def test_a_revert_in_noise_recovers_the_alert_and_leaves_no_other(seed):
    history = History(60, noise=0.025, spread=None, seed=seed).scale(slice(25, 40), 1.06, "norm")
    history.scale(slice(25, 40), 1.15, "norm", dim=1024)
    assert [alert for alert in history.alerts() if alert[1] == "norm"] == [(25, "norm", "regression", "recovered")]


@pytest.mark.parametrize("gain", [0.97, 0.978])
def test_a_revert_may_give_back_the_little_that_the_regression_gained(gain):
    history = History(40).scale(slice(10, 20), 1.2, "norm", batch=(256, 1024))
    history.scale(slice(10, 20), gain, "norm", batch=1)
    assert history.alerts() == [(10, "norm", "regression", "recovered")]
    assert {alert[0] for alert in history.ever(15)} == {10}


@pytest.mark.parametrize(
    ("runs", "factor", "benchmark"),
    [(slice(10, 20), 0.9, "norm"), (slice(15, 20), 0.97, "norm"), (20, 1.03, "norm"), (slice(10, 20), 0.97, "rope")],
    ids=["a large gain", "another commit's gain", "no gain", "another benchmark's gain"],
)
def test_a_fix_answers_for_whatever_else_it_slows(runs, factor, benchmark):
    history = History(40).scale(slice(10, 20), 1.2, "norm", batch=(256, 1024)).scale(runs, factor, benchmark, batch=1)
    assert (20, benchmark, "regression", "confirmed") in history.alerts()


def test_one_good_run_is_no_recovery():
    history = History(40).scale(20, 1.15, "norm").scale([30], 1 / 1.15, "norm")
    assert history.ever(22) == {(20, "norm", "regression", "confirmed")}


def test_an_alert_stands_until_its_last_cell_is_back():
    history = History(40).scale(slice(10, 20), 1.15, "norm", dim=1024).scale(slice(10, 30), 1.15, "norm", dim=4096)
    [partly] = history.changes(28)
    assert partly.status == "confirmed"
    assert sorted(cell.recovered_commit or 0 for cell in partly.cells) == [0] * 6 + [20] * 6
    [wholly] = history.changes()
    assert (wholly.status, wholly.recovered_commit) == ("recovered", 30)


def test_half_a_fix_is_an_improvement_and_the_other_half_recovers():
    history = History(40).scale(slice(10, 20), 1.1, "norm").scale(slice(10, 30), 1.1, "norm")
    assert history.alerts(28) == [(10, "norm", "regression", "confirmed"), (20, "norm", "improvement", "confirmed")]
    assert history.changes()[0].recovered_commit == 30


def test_one_fix_recovers_two_regressions():
    history = History(40).scale(slice(10, 30), 1.1, "norm").scale(slice(20, 30), 1.1, "norm")
    assert [(change.commit, change.recovered_commit) for change in history.changes()] == [(10, 30), (20, 30)]


def test_a_fix_that_beats_the_old_level_is_also_an_improvement():
    history = History(40).scale(slice(10, 20), 1.1, "norm").scale(20, 0.8, "norm")
    assert history.alerts() == [(10, "norm", "regression", "recovered"), (20, "norm", "improvement", "confirmed")]


def test_undoing_an_improvement_is_a_regression():
    history = History(40).scale(slice(10, 25), 0.85, "norm")
    assert (25, "norm", "regression", "suspected") in history.alerts(26)
    assert history.alerts() == [(10, "norm", "improvement", "recovered"), (25, "norm", "regression", "confirmed")]


def test_a_fast_spike_is_not_followed_by_a_regression():
    assert {alert[2] for alert in History(30).scale([20], 0.8, "norm").ever()} == {"improvement"}


def test_recovered_cells_can_regress_again():
    history = History(40).scale(slice(10, 20), 1.1, "norm").scale(30, 1.1, "norm")
    assert history.alerts() == [(10, "norm", "regression", "recovered"), (30, "norm", "regression", "confirmed")]


def test_a_truncated_window_leaves_its_old_edge_to_the_caller():
    history = History(140).scale(slice(50, 120), 1.2, "norm").scale(80, 1.2, "rope")
    analysis = detect(history.window())
    assert analysis.reliable_from == 68
    assert history.alerts() == [(80, "rope", "regression", "confirmed"), (120, "norm", "improvement", "confirmed")]


def test_a_change_keeps_its_verdict_up_to_the_edge():
    history = History(125).scale(50, 1.04, "norm", dim=1024, batch=1)
    assert detect(history.window(122)).reliable_from == 50
    assert confirmed(history.alerts(122)) == {(50, "norm", "regression", "confirmed")}
    assert history.alerts(123) == []


@pytest.mark.parametrize(
    ("before", "after", "now", "expected"),
    [
        (100, 120, 101, True),
        (100, 120, 105, False),
        (100, 120, 70, True),
        (100, 80, 99, True),
        (100, 103, 102, False),
        (0, 5, 0, True),
    ],
)
def test_came_back(before, after, now, expected):
    assert came_back(before, after, now, 0.02) is expected
