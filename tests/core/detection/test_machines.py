"""Cards, toolchains, busy neighbours and strays: what moves a timing when no commit does."""

import numpy as np
import pytest

from tests.core.detection.histories import BATCHES, BENCHMARKS, History, confirmed, matrix


def on_cards(history, cards, largest=0.023):
    history.cards[:] = cards
    offsets = history.random.uniform(0, largest, (history.cards.max() + 1, len(history.series)))
    offsets[1] = 0
    history.values *= 1 + offsets[history.cards]
    return history


def disturb(history, run):
    hit = history.random.random(len(history.series)) < 1 / 3
    history.values[run, hit] *= history.random.choice([0.85, 0.95, 1.05, 3], hit.sum())


@pytest.mark.parametrize(
    "cards",
    [
        np.arange(48) % 2 + 1,
        np.arange(48) // 24 + 1,
        np.arange(48) // 8 % 3 + 1,
        np.arange(48) * 5 % 8 + 1,
        np.arange(48) + 1,
    ],
    ids=["alternating", "replaced", "in blocks", "eight", "a new one each run"],
)
def test_cards_that_differ_raise_nothing_and_hide_no_step(cards):
    history = on_cards(History(48), cards).scale(37, 1.06, "silu", dim=4096)
    assert {alert[:3] for alert in history.ever()} == {(37, "silu", "regression")}
    assert history.alerts(38) == [(37, "silu", "regression", "suspected")]
    assert history.changes()[0].status == "confirmed"


def test_card_offsets_are_not_counted_as_noise():
    history = on_cards(History(60), np.arange(60) % 2 + 1)
    assert np.median(history.baseline().noise.measured) == pytest.approx(0.003, rel=0.2)


def test_a_new_card_keeps_the_baseline_and_casts_doubt_on_the_cause():
    history = on_cards(History(30), np.arange(30) // 20 + 1).scale(20, 1.3, "norm")
    assert history.alerts(21) == [(20, "norm", "regression", "suspected")]
    assert [(change.commit, change.status, change.cause) for change in history.changes()] == [
        (20, "confirmed", "unknown")
    ]
    old_card_back = on_cards(History(30), [1] * 20 + [2] * 7 + [1] * 3).scale(20, 1.3, "norm")
    assert [change.cause for change in old_card_back.changes()] == ["code"]


def test_a_much_slower_card_is_learned():
    history = History(40)
    history.cards[:] = np.arange(40) % 2 + 1
    history.scale(slice(1, None, 2), 1.2).scale(30, 1.05, "norm")
    assert confirmed(history.ever()) == {(30, "norm", "regression", "confirmed")}


def test_an_upgrade_is_the_cause():
    history = History(40).scale(20, 1.1, "norm").scale(30, 1.1, "rope")
    history.environments[:] = 1 + (np.arange(40) >= 20)
    assert [(change.commit, change.cause) for change in history.changes()] == [(20, "environment"), (30, "code")]


def test_an_upgrade_between_runs_of_one_commit():
    history = History(26, commits=[*range(20), *[19] * 6]).scale(23, 1.1, "norm")
    history.environments[:] = 1 + (np.arange(26) >= 23)
    [change] = history.changes()
    assert (change.commit, change.base_commit, change.cause, change.status) == (19, 19, "environment", "confirmed")


def test_a_change_between_runs_of_one_commit_blames_none_and_must_persist():
    history = History(30, commits=[*range(20), *[19] * 10]).scale(24, 1.1, "norm")
    assert (history.alerts(25), confirmed(history.alerts(27))) == ([], set())
    [change] = history.changes()
    assert (change.commit, change.base_commit, change.cause, change.status) == (19, 19, "unknown", "confirmed")


@pytest.mark.parametrize("block", [1, 2, 5])
def test_a_pool_that_is_upgraded_card_by_card_has_one_alert_for_it(block):
    history = History(80)
    history.cards[:] = np.arange(80) // block % 2 + 1
    upgraded = ((history.cards == 2) & (np.arange(80) >= 20)) | (np.arange(80) >= 45)
    history.environments[:] = 1 + upgraded
    history.scale(upgraded, 1.12, "norm").scale(34, 1.08, "rope", dim=1024)
    first = int(upgraded.argmax())
    *earlier, last = history.follow(range(1, 81))
    assert {change.status for shown in earlier for change in shown} == {"suspected", "confirmed"}
    assert [(change.commit, change.cause, change.status) for change in last] == [
        (first, "environment", "confirmed"),
        (34, "code", "confirmed"),
    ]


def test_a_rollback_recovers():
    history = History(34).scale(slice(20, 30), 1.1, "norm")
    history.cards[:] = 1
    history.environments[:] = 1
    history.environments[20:30] = 2
    assert [(change.commit, change.status, change.recovered_commit) for change in history.changes()] == [
        (20, "recovered", 30)
    ]


def test_an_old_commit_measured_with_the_new_toolchain_does_not_move_the_upgrade():
    history = History(50).scale(40, 1.1, "norm").scale([10], 1.1, "norm")
    history.environments[:] = 1
    history.environments[[10, *range(40, 50)]] = 2
    history.hours[10] = 60
    assert [(change.commit, change.cause) for change in history.changes()] == [(40, "environment")]


@pytest.mark.parametrize("runs", [[25], [25, 26], [3, 17, 31]])
def test_disturbed_runs_are_recognised_and_raise_nothing(runs):
    history = History(40)
    for run in runs:
        disturb(history, run)
    assert history.ever() == set()
    assert np.flatnonzero(history.baseline().disturbed).tolist() == runs


def test_a_regression_in_a_disturbed_run_is_still_placed():
    history = History(29).scale(25, 1.1, "norm")
    disturb(history, 25)
    assert history.alerts() == [(25, "norm", "regression", "confirmed")]


def test_a_regression_in_everything_is_confirmed_once_it_persists():
    history = History(30).scale(20, 1.1)
    assert history.alerts(21) == []
    assert history.alerts(22) == [(20, benchmark, "regression", "suspected") for benchmark in BENCHMARKS]
    assert history.alerts(24) == [(20, benchmark, "regression", "confirmed") for benchmark in BENCHMARKS]


def test_a_slow_spell_of_three_runs_is_never_confirmed():
    history = History(30).scale(slice(20, 23), 1.4)
    assert confirmed(history.ever()) == set()
    assert history.alerts() == []


def test_new_fingerprints_show_that_it_is_the_code():
    history = History(30).scale(20, 1.1)
    history.fingerprints[:] = 1 + (np.arange(30) >= 20)[:, None]
    assert len(history.alerts(21)) == len(BENCHMARKS)
    assert {(change.status, change.cause) for change in history.changes(22)} == {("confirmed", "code")}


def test_a_new_fingerprint_alone_is_no_alert():
    history = History(30)
    history.fingerprints[:] = np.arange(1, 31)[:, None]
    assert history.ever() == set()


def test_fingerprints_that_flip_show_nothing():
    history = History(30)
    history.fingerprints[:] = 1
    history.fingerprints[10:15, 0] = history.fingerprints[10:15, 1] = history.fingerprints[20, 1] = 2
    assert history.baseline().grid.rebuilt[:2].sum(1).tolist() == [2, 0]


def test_a_jump_of_every_provider_waits_for_more_runs():
    series = matrix(providers=("triton", "torch"))
    ours = History(30, series).scale(20, 1.1, "norm", provider="triton")
    assert [alert[3] for stop in (21, 22) for alert in ours.alerts(stop)] == ["suspected", "confirmed"]
    both = History(30, series).scale(20, 1.1, "norm")
    assert both.alerts(21) == []
    assert [(change.status, change.cause) for stop in (22, 24) for change in both.changes(stop)] == [
        ("suspected", "unknown"),
        ("confirmed", "unknown"),
    ]


def test_scattered_samples_excuse_a_value():
    history = History(21).scale(20, 1.2, "norm", dim=1024, batch=1)
    history.spread[20, 0] = 0.1
    assert history.alerts() == []


def test_a_series_that_keeps_straying_stops_raising_alerts_but_a_step_in_it_is_found():
    history = History(70).scale(np.arange(3, 70, 6), 1.3, "norm", dim=1024, batch=1)
    assert history.ever(25) == set()
    history.scale(60, 1.1, "norm", dim=1024, batch=1)
    assert history.alerts() == [(60, "norm", "regression", "confirmed")]


@pytest.mark.parametrize("seed", range(3))
def test_a_series_with_two_modes_does_not_flap(seed):
    history = History(96, seed=seed)
    history.scale(history.random.random(96) < 0.35, 1.2, "norm", dim=1024, batch=1)
    assert confirmed(history.ever(12)) == set()


def test_a_disturbed_first_run_on_a_new_card_is_not_taken_for_its_offset():
    history = History(30)
    history.cards[:] = 1 + (np.arange(30) >= 20)
    history.scale([20], 0.965, batch=BATCHES[:3])
    assert confirmed(history.ever(21)) == set()


@pytest.mark.parametrize("commit", [25, 26])
def test_a_neighbour_that_cancels_the_change_in_most_cells_does_not_clear_the_commit(commit):
    history = History(36).scale(commit, 1.12, "norm", dim=4096).scale([25], 1 / 1.12, batch=BATCHES[:4])
    assert history.alerts() == [(commit, "norm", "regression", "confirmed")]


def test_a_slow_host_is_no_change_where_only_one_benchmark_is_steady_enough_to_show_it():
    names = [f"kernel{index}" for index in range(12)]
    history = History(32, matrix(names))
    for index, name in enumerate(names[1:]):  # each has two launch-bound cells that flip between two modes
        history.scale(np.arange(2 + index % 6, 22, 6), 1.5, name, dim=1024, batch=BATCHES[:2])
    history.scale(slice(24, 27), 1.5, dim=1024, batch=BATCHES[:2]).scale([9], 1.2, names[0], dim=8192, batch=1024)
    assert confirmed(history.ever(25)) == set()


def test_one_stray_just_after_a_step_is_no_second_mode():
    history = History(24, noise=0.005, spread=None).scale([5, *range(7, 24)], 1.15, "norm")
    [change] = history.changes()
    assert (change.status, change.commit in (5, 7)) == ("confirmed", True)
