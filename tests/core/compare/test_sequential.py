from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgauge.compare.sequential import decide
from kernelgauge.detection.distributions import fewest_successes, t_critical_value

RECORDING = Path(__file__).parents[3] / "benchmarks/replay/recordings/h200-2.npz"
EFFECT = np.log1p(0.02)


def decided(base, head, family_size=27):
    return decide(base, head, np.full(len(base), EFFECT), np.arange(len(base)) // family_size)


@pytest.mark.parametrize(
    ("dof", "outside", "tabled"),
    [(1, 0.05, 12.706), (2, 0.01, 9.925), (3, 0.001, 12.924), (10, 0.05, 2.228), (15, 0.001, 4.073), (120, 0.05, 1.98)],
)
def test_students_t_agrees_with_the_tables(dof, outside, tabled):
    assert t_critical_value(dof, outside) == pytest.approx(tabled, abs=1e-3)


def test_binomial_tails():
    assert fewest_successes(4, 0.25, 1 / 256) == 4
    assert fewest_successes(4, 0.25, 1 / 257) == 5
    assert fewest_successes(10, 0.5, 0.055) == 8


def normal(rng, shape):
    return rng.normal(0, 0.04, shape)


def two_speeds(rng, shape):
    return rng.normal(0, 0.002, shape) + 0.1 * rng.integers(2, size=shape)


def few_with_two_speeds(rng, shape):
    return rng.normal(0, 0.002, shape) + 0.1 * rng.integers(2, size=shape) * (np.arange(shape[0]) % 10 == 0)[:, None]


def whole_processes(rng, shape):
    return rng.normal(0, 0.002, shape) + rng.normal(0, 0.05, shape[1])


def heavy_tails(rng, shape):
    return 0.01 * np.abs(rng.standard_cauchy(shape))


@pytest.mark.parametrize(("cells", "tries"), [(1, 300), (100, 60)])
@pytest.mark.parametrize("noise", [normal, two_speeds, few_with_two_speeds, whole_processes, heavy_tails])
def test_identical_code_stays_within_the_error_budget(noise, cells, tries):
    rng = np.random.default_rng(0)
    flagged = sum(decided(noise(rng, (cells, 12)), noise(rng, (cells, 12))).direction.any() for _ in range(tries))
    assert flagged <= 0.05 * tries


def test_the_targets_hold_on_recorded_timings_with_strays_and_neighbours():
    recorded = np.log(np.median(np.load(RECORDING)["graph_us"], -1))[..., 0]
    rng = np.random.default_rng(0)
    flagged = found = 0
    for _ in range(20):
        base, head = np.split(rng.permutation(recorded)[:32].T, 2, axis=1)
        flagged += decided(base, head).direction.any()
        cell = rng.integers(108)
        head[cell] += np.log(1.03)
        found += decided(base, head).direction[cell] == 1
    assert flagged <= 1
    assert found >= 19


def test_quiet_series_take_two_rounds_and_changed_ones_four():
    base, head = np.random.default_rng(0).normal(0, 0.001, (2, 27, 16))
    head[:3] += np.array([0.05, -0.05, 0.005])[:, None]
    found = decided(base, head)
    assert found.decided.all()
    assert found.direction.tolist() == [1, -1] + [0] * 25
    assert found.pairs.tolist() == [4, 4] + [2] * 25


def test_a_stray_process_costs_rounds_but_not_the_answer():
    base, head = np.random.default_rng(0).normal(0, 0.001, (2, 27, 16))
    head[1] += 0.05
    head[0, 0] += 0.3
    base[1, 0] += 0.3
    found = decided(base, head)
    assert found.decided.all()
    assert found.direction[:2].tolist() == [0, 1]
    assert found.change[:2] == pytest.approx([0, 0.05], abs=0.003)


def test_drift_that_both_sides_share_cancels():
    base, head = np.random.default_rng(0).normal(0, 0.001, (2, 27, 16)) + np.linspace(0, 0.3, 16)
    head[0] += 0.03
    found = decided(base, head)
    assert found.decided.all()
    assert found.direction.tolist() == [1] + [0] * 26


def test_noise_is_never_called_the_same():
    base, head = np.random.default_rng(0).normal(0, 0.2, (2, 27, 16))
    assert not decided(base, head).decided.any()


@given(st.integers(0, 2**32), st.integers(1, 30), st.integers(2, 10))
def test_swapping_the_sides_mirrors_the_verdicts_and_more_rounds_alter_none(seed, cells, rounds):
    rng = np.random.default_rng(seed)
    base, head = rng.normal(0, 0.004, (2, cells, rounds))
    head += rng.choice([0, 0.02, -0.1], (cells, 1))
    head[rng.random(head.shape) < 0.1] = np.nan
    found, earlier = decided(base, head), decided(base[:, :-1], head[:, :-1])
    assert (decided(head, base).direction == -found.direction).all()
    assert found.decided[earlier.decided].all()
    assert (found.direction == earlier.direction)[earlier.decided].all()
