import dataclasses
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from kernelgauge.detection import Series, Window, compare_runs, compare_with_history, detect, relative_spread
from kernelgauge.detection.neighbours import deviations
from kernelgauge.detection.robust import t_quantile
from kernelgauge.limits import LARGEST_VALUE
from tests.core.detection.histories import History

pytestmark = pytest.mark.filterwarnings("error")

VALUES = st.sampled_from([0, 1, 1.001, 1.03, 1.2, 2, -1, 1e-30, LARGEST_VALUE, math.nan])


@st.composite
def windows(draw):
    runs, count = draw(st.integers(1, 24)), draw(st.integers(1, 8))
    params = st.dictionaries(st.sampled_from("ab"), st.sampled_from([1, 2, 2.5, "x", True, None]))
    traits = st.sampled_from("pq"), params, st.sampled_from(["lower", "higher"]), st.sampled_from([0, 0.02, 0.5])
    series = [
        Series(name, drawn, better=better, min_effect=effect)
        for name, drawn, better, effect in draw(st.lists(st.tuples(*traits), min_size=count, max_size=count))
    ]
    stretches = draw(arrays(float, (runs, count), elements=VALUES))
    values = np.repeat(stretches, draw(st.integers(1, 5)), axis=0)[:runs]
    labels = st.none() | arrays(int, runs, elements=st.integers(0, 3))
    return Window(
        series,
        np.cumsum(draw(arrays(int, runs, elements=st.integers(0, 2), fill=st.just(1)))),
        values.astype(draw(st.sampled_from([np.float32, float]))),
        draw(st.none() | arrays(bool, values.shape, fill=st.just(False))),
        draw(st.none() | arrays(float, values.shape, elements=st.sampled_from([0, 0.005, 3, 1e30, math.nan]))),
        draw(st.none() | arrays(int, values.shape, elements=st.integers(0, 2))),
        draw(labels),
        draw(labels),
        draw(st.booleans()),
    )


@given(windows())
def test_any_window_gives_a_consistent_analysis(window):
    analysis = detect(window)
    keys = [(change.commit, change.benchmark) for change in analysis.changes]
    assert keys == sorted(set(keys))
    for change in analysis.changes:
        assert change.base_commit <= change.commit >= analysis.reliable_from
        assert (change.kind == "regression") == change.cells[0].worse
        assert (change.status == "recovered") == (change.recovered_commit is not None)
        for cell in change.cells:
            assert window.series[cell.series].benchmark == change.benchmark
            assert cell.base_run < cell.run
            assert window.usable[[cell.base_run, cell.run], cell.series].all()
            assert np.isfinite([cell.before, cell.after, cell.change or 0, *(cell.interval or ())]).all()


@given(windows())
def test_any_window_is_the_same_as_itself(window):
    comparison = compare_runs(window, window, window)
    assert comparison.verdicts == ["same" if measured else "unknown" for measured in window.usable.any(0)]
    against_history = compare_with_history(window, int(window.commits[-1]), window)
    assert ((against_history.base_commits >= 0) == window.usable.any(0)).all()


@given(st.integers(0, 1000), st.sampled_from([1e-9, 1e3, 1e12]))
def test_neither_the_order_of_series_nor_their_unit_matters(seed, unit):
    history = History(30, seed=seed).scale(15, 1.1, "norm", dim=1024).scale(slice(10, 20), 1.2, "rope")
    window, order = history.window(), history.random.permutation(len(history.series))
    shuffled = dataclasses.replace(
        window, series=[window.series[i] for i in order], values=unit * window.values[:, order]
    )

    def outline(window):
        return [
            (change.commit, change.status, sorted(str(window.series[cell.series]) for cell in change.cells))
            for change in detect(window).changes
        ]

    assert outline(shuffled) == outline(window) != []


@given(arrays(float, (3, 12), elements=st.integers(0, 9).map(float) | st.just(math.nan), fill=st.nothing()))
def test_deviations_match_a_plain_running_median(values):
    for row, found in zip(values, deviations(values)[0], strict=True):
        kept = row[np.isfinite(row)]
        if len(kept) >= 5:
            starts = np.clip(np.arange(len(kept)) - 2, 0, len(kept) - 5)
            assert found[np.isfinite(row)].tolist() == [
                x - np.median(kept[s : s + 5]) for x, s in zip(kept, starts, strict=True)
            ]


def test_t_quantiles_match_the_table():
    assert t_quantile(np.array([2.0, 5, 10, 30])) == pytest.approx([4.303, 2.571, 2.228, 2.042], rel=0.01)


def test_relative_spread_ignores_a_stray_sample():
    assert relative_spread([99, 100, 100, 101, 500]) == pytest.approx(0.0148, abs=1e-4)
    assert all(math.isnan(relative_spread(samples)) for samples in (None, [1, 2], [0, 0, 0]))
