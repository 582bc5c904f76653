"""Triton's real autotuner, around a kernel that only says how long it takes."""

import random

import pytest

from kernelgauge_runners.timers.autotuning import (
    clear_autotuned_configs,
    record_configs,
    steady_autotuning,
    with_configs,
)
from kernelgauge_runners.timers.cuda_driver import Launch

triton = pytest.importorskip("triton")
pytestmark = pytest.mark.any_triton


class Tuned:
    def __init__(self, times, do_bench=None):
        def kernel(n, BLOCK):
            pass

        kernel.arg_names, kernel.run = ["n", "BLOCK"], self._run
        configs = [triton.Config({"BLOCK": block}) for block in range(len(times))]
        self.times = times
        timer = do_bench or triton.testing.do_bench  # Triton 3.2's decorator would drop it, and ask for a GPU
        self.tuner = triton.runtime.Autotuner(kernel, kernel.arg_names, configs, [], None, None, do_bench=timer)

    def _run(self, n, BLOCK, **_):
        self.us = self.times[BLOCK]

    def choose(self, noise=lambda: 1):
        with steady_autotuning(lambda launch: launch() or self.us * noise()):
            self.tuner[(1,)](8)
        return self.tuner.best_config.kwargs["BLOCK"]


@pytest.mark.parametrize(("times", "chosen"), [([120, 100.1, 100, 99.9, 110], 1), ([100, 98, 150], 1), ([3, 2.95], 0)])
def test_noise_does_not_decide_between_equals(times, chosen):
    generator, tuned = random.Random(0), Tuned(times)
    for _ in range(50):
        clear_autotuned_configs()
        assert tuned.choose(lambda: generator.gauss(1, 0.0015)) == chosen
    assert tuned.tuner.do_bench is triton.testing.do_bench


def test_a_choice_does_not_outlive_its_case_but_the_authors_own_entries_do():
    tuned = Tuned([2, 1])
    tuned.tuner.cache["by hand"] = None
    assert tuned.choose() == 1
    tuned.times = [1, 2]
    assert tuned.choose() == 1
    clear_autotuned_configs()
    assert list(tuned.tuner.cache) == ["by hand"]
    assert tuned.choose() == 0


def test_the_authors_own_timer_is_kept():
    answers = iter([[1.0], [2.0]])
    assert Tuned([2, 1], lambda *_, **__: next(answers)).choose() == 0


def test_the_choice_goes_with_its_kernels_launch():
    tuned = Tuned([2, 1])
    with record_configs() as configs:
        tuned.choose()
    other, own = with_configs([Launch("memset"), Launch("kernel")], configs)
    assert other.config is None
    assert own.config.startswith("BLOCK=1, num_warps=4")
