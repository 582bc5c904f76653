"""Says what happened to a value or to a cell."""

from __future__ import annotations

from collections.abc import Collection

from kernelgauge.units import TIME, format_change, format_value

_FAILURES = {"incorrect": "wrong results", "error": "errors", "timeout": "timeouts"}


def describe_effect(before: float, after: float, change: float | None, metric: str, unit: str) -> str:
    """As in "12% slower" or "8.0% lower bandwidth". `change` is None from zero."""
    name, rose = metric.replace("_", " "), after > before
    if change is None:
        return f"{name} {'up' if rose else 'down'} from {format_value(before, unit)} to {format_value(after, unit)}"
    size = format_change(change)[1:]
    if metric == TIME.metric and unit == TIME.unit:
        if 0 < after <= before / 2:  # percentages run out here: a thousandfold gain would be "100% faster"
            return f"{before / after:,.{1 if before < 9.95 * after else 0}f}× faster"
        return f"{size} {'slower' if rose else 'faster'}"
    return f"{size} {'higher' if rose else 'lower'} {name}"


def describe_failures(statuses: Collection[str]) -> str:
    """As in "wrong results and errors"."""
    *first, last = (words for status, words in _FAILURES.items() if status in statuses)
    return f"{', '.join(first)} and {last}" if first else last
