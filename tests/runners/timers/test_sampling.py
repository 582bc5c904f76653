import itertools
import random
import statistics

import pytest

from kernelgauge_runners.timers.sampling import StoppingRule, relative_error, sample_interleaved


class Scripted:
    calls = 2
    rule = StoppingRule(precision=0.001, budget_us=1000)

    def __init__(self, values, turns):
        self._values = itertools.cycle(values)
        self._turns = turns

    def take(self):
        self._turns.append(self)
        value = next(self._values)
        return lambda: value


def test_samplers_take_turns_and_each_stops_for_its_own_reason():
    turns = []
    scripts = {"steady": [1.0], "stray": [1, 1, 1, 50, 1, 1, 1], "noisy": [1, 2], "slow": [20, 40]}
    samplers = {name: Scripted(values, turns) for name, values in scripts.items()}
    samples = sample_interleaved(samplers)
    assert {name: len(taken) for name, taken in samples.items()} == {"steady": 6, "stray": 6, "noisy": 60, "slow": 18}
    assert turns[:28] == list(samplers.values()) * 7


def test_the_first_sample_is_dropped():
    assert sample_interleaved({0: Scripted([9, *[1] * 6], [])}) == {0: [1] * 6}


def test_the_error_estimate_matches_how_much_medians_really_vary():
    generator = random.Random(0)
    draws = [[generator.gauss(100, 1) for _ in range(60)] for _ in range(500)]
    actual = statistics.stdev(map(statistics.median, draws)) / 100
    assert statistics.mean(map(relative_error, draws)) == pytest.approx(actual, rel=0.1)
