"""Tells a team when its scripts' own timers are too noisy for a regression to show."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Sequence

from kernelgauge.document.schema import Result

# These put events around each launch, and so count the time for which the GPU waits for Python.
_EAGER_TIMERS = ("do_bench", "bench_gpu_time_with_cuda_event")
_FEWEST_SAMPLES = 8
_WIDE = 0.2  # between the quartiles, as a share of the median
_NOISY_SHARE = 0.25


def advise_retiming(results: Sequence[Result], note: Callable[[str], None]) -> None:
    """Say so if many timings are noisy, and not because their card was disturbed."""
    eager = (one for one in results if one.timer.removesuffix("+quick") in _EAGER_TIMERS and not one.tainted)
    quartiles = [statistics.quantiles(found) for one in eager if len(found := one.samples or []) >= _FEWEST_SAMPLES]
    noisy = sum(high - low > _WIDE * median for low, median, high in quartiles)
    if not noisy or noisy < _NOISY_SHARE * len(quartiles):
        return
    note(
        f"In {noisy:,} of {len(quartiles):,} timings the samples spread by over {_WIDE:.0%}, which hides regressions. "
        "The scripts' timers count the wait for each launch; pass --retime, or set retime = true in the settings."
    )
