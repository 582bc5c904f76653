"""Takes samples from several timers in turn, until each is precise enough or out of time."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

_Key = TypeVar("_Key")

_ROUND = 6
_MOST_SAMPLES = 60


@dataclass(frozen=True)
class StoppingRule:
    precision: float
    budget_us: float
    overhead_us: float = 0.0  # of each sample

    def is_met(self, samples: Sequence[float], calls: int) -> bool:
        spent = sum(samples) * calls + len(samples) * self.overhead_us
        return len(samples) >= _MOST_SAMPLES or spent >= self.budget_us or relative_error(samples) <= self.precision


class Sampler(Protocol):
    calls: int
    rule: StoppingRule

    def take(self) -> Callable[[], float]:
        """Start a sample. The function that is returned waits for it, and gives microseconds per call."""


def relative_error(samples: Sequence[float]) -> float:
    """The standard error of the median over the median, from the interquartile range, which ignores a stray sample.

    For normal noise the range is 1.349 deviations, and a median's error is 1.253 times a mean's.
    """
    low, median, high = statistics.quantiles(samples, n=4, method="inclusive")
    return 1.253 * (high - low) / 1.349 / math.sqrt(len(samples)) / median if median else 0.0


def sample_interleaved(samplers: Mapping[_Key, Sampler]) -> dict[_Key, list[float]]:
    """Taking turns spreads any drift in clocks or temperature over all of them alike."""
    samples: dict[_Key, list[float]] = {key: [] for key in samplers}
    active = dict(samplers)
    for sampler in active.values():
        sampler.take()  # warms up, and lets the host get ahead of the GPU
    while active:
        started = [(key, sampler.take()) for _ in range(_ROUND) for key, sampler in active.items()]
        for key, read in started:
            samples[key].append(read())
        active = {key: one for key, one in active.items() if not one.rule.is_met(samples[key], one.calls)}
    return samples
