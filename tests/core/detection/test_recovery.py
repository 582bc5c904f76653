import pytest

from tests.core.detection.histories import History, matrix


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


def test_the_gain_that_a_revert_gives_back_may_have_been_too_small_to_count():
    history = History(40).scale(slice(10, 20), 1.2, "norm", batch=(256, 1024))
    history.scale(slice(10, 20), 0.985, "norm", batch=1).scale(20, 1.008, "norm", batch=1)
    assert history.alerts() == [(10, "norm", "regression", "recovered")]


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


@pytest.mark.parametrize("back", [2, 3])
def test_one_slow_run_does_not_reopen_a_recovered_alert_but_a_lasting_return_is_seen(back):
    def statuses(history):
        return [[change.status for change in shown] for shown in history.follow(range(20, 36))][back:]

    once = History(35).scale(slice(10, 20), 1.15, "norm").scale([20 + back], 1.15, "norm")
    assert {shown[0] for shown in statuses(once)} == {"recovered"}
    for_good = History(35).scale(slice(10, 20), 1.15, "norm").scale(20 + back, 1.15, "norm")
    assert statuses(for_good)[-1].count("confirmed") == 1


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


def test_a_change_stands_after_it_has_left_the_window_and_recovers_at_any_age():
    history = History(200).scale(slice(20, 190), 1.04, "norm", dim=1024, batch=1)
    assert history.alerts(180) == [(20, "norm", "regression", "confirmed")]
    assert [(change.commit, change.recovered_commit) for change in history.changes()] == [(20, 190)]


@pytest.mark.parametrize(("now", "status"), [(1.01, "recovered"), (1.05, "confirmed"), (0.7, "recovered")])
def test_a_cell_is_back_within_the_minimum_effect_of_its_old_level_or_beyond(now, status):
    assert History(30).scale(slice(10, 20), 1.2, "norm").scale(20, now, "norm").changes()[0].status == status


def test_a_few_fast_outliers_do_not_end_an_alert():
    history = History(60, matrix(["norm"])[:1], noise=0.012).scale(20, 1.3).scale(34, 1.15).scale([33, 35, 44], 0.6)
    assert {alert[3] for alert in history.ever(23) if alert[0] == 20} == {"confirmed"}


def test_a_revised_timer_blames_no_commit_and_leaves_alerts_standing_until_their_fix():
    history = History(50).scale(slice(10, 40), 1.1, "norm").scale(25, 0.8, "norm").scale(25, 1.2, "rope")
    history.revisions[25:] = 2
    *earlier, last = history.follow(range(12, 51))
    assert {(change.commit, change.benchmark) for shown in earlier for change in shown} == {(10, "norm")}
    assert {change.status for change in earlier[25]} == {"confirmed"}
    assert [(change.commit, change.recovered_commit) for change in last] == [(10, 40)]


@pytest.mark.parametrize(("later", "statuses"), [([50, 52, 53, 56, 57, 58], {"recovered"}), (50, {"confirmed"})])
def test_a_cell_with_two_modes_keeps_an_alert_open_only_if_it_stays_in_the_slow_one(later, statuses):
    history = History(59).scale(slice(36, 50), 1.2, "norm")
    for runs in ([5, 6, 14, 15, 23, 24, 31], later):
        history.scale(runs, 1.2, "norm", dim=8192, batch=1)
    shown = list(history.follow([50, *range(53, 60)]))[1:]
    assert {one.status for alerts in shown for one in alerts if one.commit == 36} == statuses
