"""Rates are derived on reading, so that no regression counts twice."""

from __future__ import annotations

import math
from typing import NamedTuple

from kernelgauge.units import BYTE_RATE, TIME


class Rates(NamedTuple):
    bandwidth: float | None  # GB/s
    bandwidth_share: float | None
    flop_rate: float | None  # TFLOP/s


def derive_rates(
    metric: str, unit: str, value: float, bytes_moved: float | None, flops: float | None, copy_bandwidth: float | None
) -> Rates:
    """`value` is in its stored unit. Only a latency is the time that the declared work took."""
    microseconds = value if (metric, unit) == (TIME.metric, TIME.unit) else 0.0
    bandwidth = value if unit == BYTE_RATE.unit else _ratio(bytes_moved, microseconds * 1e3)
    return Rates(bandwidth, _ratio(bandwidth, copy_bandwidth), _ratio(flops, microseconds * 1e6))


def _ratio(amount: float | None, per: float | None) -> float | None:
    if amount is None or not per:
        return None
    return amount / per if math.isfinite(amount / per) else None
