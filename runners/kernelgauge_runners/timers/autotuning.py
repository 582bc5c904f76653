"""Has Triton's and Inductor's autotuners choose under steady conditions, and finds out what Triton's chose."""

from __future__ import annotations

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from kernelgauge_runners.timers.cuda_driver import Launch
from kernelgauge_runners.timers.events import between_events
from kernelgauge_runners.timers.l2_cache import flush_l2
from kernelgauge_runners.timers.sampling import Sample, StoppingRule, sample_interleaved
from kernelgauge_runners.timers.sm_clock import current_pacer

# Noise would decide between configurations that are as good as each other, so a later one must win by this much.
_MARGIN, _MARGIN_US = 0.01, 0.15
_LEAD_CYCLES = 200_000  # for the host to get through a launch from Python

_Timer = Callable[[Callable[[], object]], float]

_entries_before: dict[Any, set[Any]] = {}
_usual_timers: dict[Any, Any] = {}


class _LaunchSampler:
    """One launch after a flush, as the autotuners' own timers have it."""

    calls = 1
    rule = StoppingRule(precision=0.001, budget_us=6_000, overhead_us=160)

    def __init__(self, launch: Callable[[], object]) -> None:
        self._launch = launch

    def take(self, *, clocked: bool) -> Callable[[], Sample]:
        return between_events(self._prepare, self._launch, 1, clocked=clocked)

    @staticmethod
    def _prepare() -> None:
        torch.cuda._sleep(_LEAD_CYCLES)
        flush_l2()


def time_launch(launch: Callable[[], object]) -> float:
    """In microseconds."""
    launch()  # compiles, or raises what the autotuner expects of a configuration that does not fit
    return sample_interleaved({0: _LaunchSampler(launch)}, current_pacer())[0].median


class Contest:
    """Stands in for `do_bench` during one tuning. Triton takes the first of the lowest times."""

    def __init__(self, timer: _Timer) -> None:
        self._timer = timer
        self._leader = float("inf")

    def __call__(self, launch: Callable[[], object], quantiles: Sequence[float]) -> list[float]:
        us = self._timer(launch)
        if us + max(_MARGIN * us, _MARGIN_US) < self._leader:
            self._leader = us
        return [max(us, self._leader) / 1000] * len(quantiles)


@contextmanager
def tuning_steadily(timer: _Timer = time_launch) -> Iterator[None]:
    with ExitStack() as patches:
        if tuner_type := _triton_autotuner():
            patches.enter_context(_replacing(tuner_type, "prune_configs", _starting_a_contest(tuner_type, timer)))
            patches.callback(_end_contests)
        if "torch._dynamo" in sys.modules:
            from torch._inductor.runtime.benchmarking import benchmarker

            steady = partial(_time_for_inductor, timer, benchmarker.benchmark_gpu)
            patches.enter_context(_replacing(benchmarker, "benchmark_gpu", steady))
        yield


def forget_choices() -> None:
    """A choice holds for all shapes with the same key, so the first case to run would make it for the others."""
    while _entries_before:
        tuner, before = _entries_before.popitem()
        for key in tuner.cache.keys() - before:
            del tuner.cache[key]


@contextmanager
def noting_configs() -> Iterator[dict[str, list[str]]]:
    """Gives the configuration of each autotuned launch within the block, by the kernel's name."""
    configs: dict[str, list[str]] = defaultdict(list)
    if (tuner_type := _triton_autotuner()) is None:
        yield configs
        return
    run = tuner_type.run

    def run_and_note(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        kernel = run(tuner, *args, **kwargs)
        text = ", ".join(f"{name}={value}" for name, value in tuner.best_config.all_kwargs().items())
        configs[getattr(kernel, "name", tuner.base_fn.__name__)].append(re.sub(r" at 0x\w+", "", text))
        return kernel

    with _replacing(tuner_type, "run", run_and_note):
        yield configs


def with_configs(launches: Sequence[Launch], configs: Mapping[str, Sequence[str]]) -> list[Launch]:
    """Matched from the end, since a call may have been preceded by others."""
    left = {name: list(found) for name, found in configs.items()}
    noted = [replace(one, config=left[one.name].pop()) if left.get(one.name) else one for one in reversed(launches)]
    return noted[::-1]


@contextmanager
def _replacing(owner: object, name: str, value: object) -> Iterator[None]:
    usual = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, usual)


def _starting_a_contest(tuner_type: Any, timer: _Timer) -> Callable[..., Any]:
    prune_configs = tuner_type.prune_configs

    def prune_and_start(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        _entries_before.setdefault(tuner, set(tuner.cache))
        # A timer that the kernel's author has chosen says what they want to be fast.
        usual = _usual_timers.get(tuner) or tuner.do_bench
        if str(getattr(usual, "__module__", "")).startswith("triton."):
            _usual_timers[tuner], tuner.do_bench = usual, Contest(timer)
        return prune_configs(tuner, *args, **kwargs)

    return prune_and_start


def _end_contests() -> None:
    while _usual_timers:
        tuner, usual = _usual_timers.popitem()
        tuner.do_bench = usual


def _time_for_inductor(timer: _Timer, usual: Callable[..., Any], launch: Any, *args: Any, **options: Any) -> Any:
    wants_more = options.get("quantiles") or options.get("return_mode") == "all" or options.get("grad_to_none")
    return usual(launch, *args, **options) if wants_more else timer(launch) / 1000


def _triton_autotuner() -> Any:
    """None until Triton is imported, which a worker on a GPU does at its start."""
    return getattr(sys.modules.get("triton.runtime.autotuner"), "Autotuner", None)
