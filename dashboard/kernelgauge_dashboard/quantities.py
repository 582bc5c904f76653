"""The ways to look at a benchmark's results: a stored metric, or a rate or ratio that follows from one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kernelgauge.document.cells import params_key
from kernelgauge.document.units import BYTE_RATE, FLOP_RATE, TIME, format_value
from kernelgauge_service.runs.results import CellResult

SPEED_UP = "speed-up"
PERCENT, TIMES = "%", "×"


@dataclass(frozen=True)
class Quantity:
    """Something to plot for each result."""

    title: str
    unit: str
    of: Callable[[CellResult], float | None]
    reference: float | None = None  # a level worth a line across the plot

    def format(self, value: float) -> str:
        if self.unit == PERCENT:
            return f"{value:.1f}%"
        return f"{value:,.2f}×" if self.unit == TIMES else format_value(value, self.unit)


def offered_quantities(results: Sequence[CellResult], baseline: str) -> dict[str, Quantity]:
    """The quantities that the results have values for, by their name in a URL. `baseline` is a provider."""
    kinds = dict.fromkeys((r.metric, r.unit) for r in results if r.metric and r.unit)
    stored: dict[str, Quantity] = {}
    for metric, unit in sorted(kinds, key=lambda kind: kind[0] != TIME.metric):
        name = f"{metric} in {unit}" if metric in stored else metric
        stored[name] = Quantity(name.replace("_", " "), unit, _stored(metric, unit))
    if not stored:
        return {}
    first = next(iter(stored))
    offered = {
        first: stored[first],
        BYTE_RATE.metric: Quantity("bandwidth", BYTE_RATE.unit, lambda result: result.bandwidth),
        "share": Quantity("share of the memory limit", PERCENT, _share, reference=100),
        FLOP_RATE.metric: Quantity("FLOP rate", FLOP_RATE.unit, lambda result: result.flop_rate),
    }
    if len({result.provider for result in results}) > 1:
        offered[SPEED_UP] = Quantity(SPEED_UP, TIMES, _speed_up(results, stored[first], baseline), reference=1)
    return {name: quantity for name, quantity in (offered | stored).items() if _applies(quantity, results)}


def _applies(quantity: Quantity, results: Sequence[CellResult]) -> bool:
    return any(quantity.of(result) is not None for result in results)


def _stored(metric: str, unit: str) -> Callable[[CellResult], float | None]:
    return lambda result: result.value if (result.metric, result.unit) == (metric, unit) else None


def _share(result: CellResult) -> float | None:
    return None if result.bandwidth_share is None else result.bandwidth_share * 100


def _speed_up(results: Sequence[CellResult], speed: Quantity, baseline: str) -> Callable[[CellResult], float | None]:
    """A result's speed-up over the baseline provider. Only values of the same timer are comparable."""
    bases = {(params_key(r.params), r.timer): v for r in results if r.provider == baseline and (v := speed.of(r))}

    def of(result: CellResult) -> float | None:
        if not (own := speed.of(result)) or not (base := bases.get((params_key(result.params), result.timer))):
            return None
        return base / own if result.better == "lower" else own / base

    return of
