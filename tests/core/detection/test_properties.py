import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from kernelgauge.detection.arrays import deviations, filled, latest_column
from kernelgauge.detection.distributions import t_quantile
from kernelgauge.detection.window import Series, relative_spreads
from kernelgauge.document.limits import LARGEST_VALUE
from tests.core.detection.histories import History

pytestmark = pytest.mark.filterwarnings("error")

VALUES = st.sampled_from([0, 1, 1.001, 1.03, 1.2, 2, -1, 1e-30, LARGEST_VALUE, math.nan])


@st.composite
def histories(draw):
    runs, count = draw(st.integers(1, 24)), draw(st.integers(1, 8))
    params = st.dictionaries(st.sampled_from("ab"), st.sampled_from([1, 2, 2.5, "x", True, None]))
    traits = st.sampled_from("pq"), params, st.sampled_from(["lower", "higher"]), st.sampled_from([0, 0.02, 0.5])
    series = [
        Series(name, drawn, better=better, min_effect=effect)
        for name, drawn, better, effect in draw(st.lists(st.tuples(*traits), min_size=count, max_size=count))
    ]
    stretches = draw(arrays(float, (runs, count), elements=VALUES))
    values = np.repeat(stretches, draw(st.integers(1, 5)), axis=0)[:runs]
    steps = draw(arrays(int, runs, elements=st.integers(0, 2), fill=st.just(1)))
    history = History(runs, series, commits=np.cumsum(steps))
    history.values = values
    history.tainted = draw(arrays(bool, values.shape, fill=st.just(False)))
    history.spread = draw(arrays(float, values.shape, elements=st.sampled_from([0, 0.005, 3, 1e30, math.nan])))
    history.fingerprints = draw(arrays(int, values.shape, elements=st.integers(0, 2)))
    history.cards, history.environments, history.hours = draw(arrays(int, (3, runs), elements=st.integers(0, 3)))
    return history


@given(histories())
def test_any_history_gives_consistent_alerts(history):
    usable = np.isfinite(history.values) & ~history.tainted
    for change in (change for shown in history.follow(range(len(usable) % 8, len(usable) + 1, 8)) for change in shown):
        assert change.base_commit <= change.commit
        assert (change.kind == "regression") == change.cells[0].worse
        assert (change.status == "recovered") == (change.recovered_commit is not None)
        for cell in change.cells:
            assert history.series[cell.series].benchmark == change.benchmark
            assert cell.base_run < cell.run
            assert usable[[cell.base_run, cell.run], cell.series].all()
            assert np.isfinite([cell.before, cell.after, cell.change or 0, *(cell.interval or ())]).all()


@given(histories())
def test_any_commit_is_the_same_as_itself(history):
    items = history.compare(slice(None), history.commits == history.commits[-1])
    assert {(item.verdict, item.change) for item in items if item.reason != "tainted"} <= {("same", 0)}


@given(st.integers(0, 1000), st.sampled_from([1e-9, 1e3, 1e12]))
def test_neither_the_order_of_series_nor_their_unit_matters(seed, unit):
    history = History(30, seed=seed).scale(15, 1.1, "norm", dim=1024).scale(slice(10, 20), 1.2, "rope")
    shuffled, order = history.only(slice(None)), history.random.permutation(len(history.series))
    shuffled.series, shuffled.values = [history.series[i] for i in order], unit * history.values[:, order]

    def outline(history):
        return [
            (change.commit, change.status, sorted(str(history.series[cell.series]) for cell in change.cells))
            for change in history.changes()
        ]

    assert outline(shuffled) == outline(history) != []


@given(arrays(float, (3, 12), elements=st.integers(0, 9).map(float) | st.just(math.nan), fill=st.nothing()))
def test_deviations_match_a_plain_running_median(values):
    for row, found in zip(values, deviations(values)[0], strict=True):
        kept = row[np.isfinite(row)]
        if len(kept) >= 5:
            starts = np.clip(np.arange(len(kept)) - 2, 0, len(kept) - 5)
            assert found[np.isfinite(row)].tolist() == [
                x - np.median(kept[s : s + 5]) for x, s in zip(kept, starts, strict=True)
            ]


@given(arrays(float, (4, 5), elements=st.integers(0, 9).map(float) | st.just(math.nan), fill=st.nothing()))
def test_a_gap_holds_the_latest_measurement_of_its_own_row(values):
    latest = [[max([-1, *np.flatnonzero(np.isfinite(row[: at + 1]))]) for at in range(5)] for row in values]
    assert latest_column(np.isfinite(values)).tolist() == latest
    np.testing.assert_array_equal(filled(values), np.take_along_axis(values, np.maximum(latest, 0), 1))


def test_t_quantiles_match_the_table():
    assert t_quantile(np.array([2.0, 5, 10, 30])) == pytest.approx([4.303, 2.571, 2.228, 2.042], rel=0.01)


def test_relative_spread_ignores_a_stray_sample():
    spreads = relative_spreads([[99, 100, 100, 101, 500], [], [-9, -11, -12, -8], [1, 2], [0, 0, 0], [7, 7, 7, 7, 9]])
    assert spreads == pytest.approx([0.0148, math.nan, 0.2224, math.nan, math.nan, 0], abs=1e-4, nan_ok=True)
