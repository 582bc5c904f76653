"""Units: which ones convert into each other, whether more is better, and how to show a value."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

Better = Literal["lower", "higher"]

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_MORE = r"free|freed|avail|available|remaining|spare|headroom|capacity|saved|savings?|reclaimed|usable|allocatable"
_MEMORY = r"mem|memory|[vd]?ram|hbm|bytes|space"
# A lock-free queue has no free memory, and autograd's saved tensors are no saving.
_IDIOM = re.compile(
    r"\b((lock|wait|pad|padding|copy|sync|conflict|alloc|allocation|non|after) free"
    r"|saved (activations?|tensors?|for|model|checkpoint|file)|shared mem(ory)? reduction)\b"
)
# A reduction is a kind of kernel, unless it is one of memory.
_REDUCTION = re.compile(rf"\b(({_MEMORY}|size|usage|footprint|peak) reduction|reduction (in|of))\b")
_JOINED = re.compile(rf"\b({_MORE}|{_MEMORY})({_MORE}|{_MEMORY})\b")
_SAYS_MORE = re.compile(rf"\b({_MORE}|({_MEMORY}) left)\b")
_SAYS_MORE_MEMORY = re.compile(rf"\b(({_MORE})( \w+)? ({_MEMORY})|({_MEMORY}) ({_MORE}))\b|^({_MORE})$")
_SAYS_SAVING = re.compile(r"\b(saved|savings?)\b")
_SAYS_LESS = re.compile(r"\b(peak|used|usage|allocated|reserved|footprint|overhead|wasted?|workspace|drop|lost)\b")
_GOES_EITHER_WAY = re.compile(
    r"\b(cache|pool|limit|budget|unused|unallocated|unreserved|idle|left|processed|transferred|supported|fits?"
    r"|reduction|gain|improvement|released|reclaimable|recovered)\b"
)


@dataclass(frozen=True)
class Dimension:
    """A kind of quantity. Its values are stored in `unit`."""

    name: str
    unit: str
    metric: str
    better: Better
    display_units: tuple[str, ...]


TIME = Dimension("time", "us", "latency", "lower", ("ns", "µs", "ms", "s"))
BYTES = Dimension("size", "B", "memory", "lower", ("B", "KiB", "MiB", "GiB", "TiB"))
BYTE_RATE = Dimension("byte rate", "GB/s", "bandwidth", "higher", ("B/s", "kB/s", "MB/s", "GB/s"))
FLOP_RATE = Dimension("FLOP rate", "TFLOP/s", "flop_rate", "higher", ("FLOP/s", "MFLOP/s", "GFLOP/s", "TFLOP/s"))


@dataclass(frozen=True)
class Unit:
    """A spelling, understood: a value in it times `scale` is in `stored`. Unknown units have no dimension."""

    stored: str
    scale: float = 1.0
    dimension: Dimension | None = None


_MICROSECONDS = {
    spelling: scale
    for scale, spellings in {
        1e-6: "ps picosecond picoseconds",
        1e-3: "ns nsec nanosecond nanoseconds",
        1.0: "us usec microsecond microseconds",
        1e3: "ms msec millisecond milliseconds",
        1e6: "s sec secs second seconds",
        6e7: "min minute minutes",
    }.items()
    for spelling in spellings.split()
}
_POWERS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4, "p": 5}
# The B must be a capital: "Gb/s" counts bits.
_BYTES = re.compile(r"(?:(?P<prefix>[kKMGTP])(?P<binary>i)?)?(?:B|[Bb]ytes?)(?P<rate>/s|/sec|/second|ps)?")
_FLOP_RATE = re.compile(r"(?P<prefix>[kmgtp]?)flop(?:s|s?/s|s?/sec)", re.IGNORECASE | re.ASCII)


@lru_cache(maxsize=1024)
def parse_unit(text: str) -> Unit:
    compact = "".join(text.split())
    time_spelling = compact.replace("µ", "u").replace("μ", "u").lower()
    if time_spelling in _MICROSECONDS:
        return Unit(TIME.unit, _MICROSECONDS[time_spelling], TIME)
    if match := _BYTES.fullmatch(compact):
        size = (1024.0 if match["binary"] else 1000.0) ** _POWERS[(match["prefix"] or "").lower()]
        return Unit(BYTE_RATE.unit, size / 1e9, BYTE_RATE) if match["rate"] else Unit(BYTES.unit, size, BYTES)
    if match := _FLOP_RATE.fullmatch(compact):
        return Unit(FLOP_RATE.unit, 1000.0 ** _POWERS[match["prefix"].lower()] / 1e12, FLOP_RATE)
    return Unit(text.strip())


def display_unit(value: float, unit: str) -> tuple[str, float]:
    """The unit in which `value` reads best, and the factor that takes it there."""
    parsed = parse_unit(unit)
    if parsed.dimension is None:
        return parsed.stored, 1.0
    choices = [(name, parsed.scale / parse_unit(name).scale) for name in parsed.dimension.display_units]
    # 0.9995 and up prints as 1.00.
    return next((choice for choice in reversed(choices) if abs(value) * choice[1] >= 0.9995), choices[0])


def format_value(value: float, unit: str) -> str:
    """Show a value to at least three significant digits, in a fitting unit: `4.19 µs`, `2,870 GB/s`."""
    name, factor = display_unit(value, unit)
    shown = value * factor
    if abs(shown) >= 99.95 or (name == "B" and float(shown).is_integer()) or shown == 0:
        return f"{shown:,.0f} {name}"
    return f"{shown:#.3g} {name}"


def format_change(change: float) -> str:
    """A relative change as a signed percentage: `+12%`, `−2.4%`."""
    percent = abs(change) * 100
    digits = f"{percent:,.0f}" if percent >= 9.95 else f"{percent:.1f}"
    if -1 < change < 0 and digits == "100":  # −100% would say that nothing is left
        digits = f"{min(percent, 99.9):.1f}"
    return f"{'−' if change < 0 and digits != '0.0' else '+'}{digits}%"


def size_direction(metric: str, names: Iterable[object] = ()) -> Better | None:
    """Whether more of a size is better, or None if that is unclear. The unit cannot tell: free memory is in bytes too.

    `names` are the benchmark's and the like, which count only if they speak of memory.
    """
    own = _words(metric)
    if _SAYS_LESS.search(own):
        return "higher" if _SAYS_SAVING.search(own) else None if _SAYS_MORE.search(own) else "lower"
    if _SAYS_MORE.search(own) or any(_SAYS_MORE_MEMORY.search(_words(name)) for name in names if isinstance(name, str)):
        return "higher"
    return None if _GOES_EITHER_WAY.search(own) else "lower"


@lru_cache(maxsize=4096)
def _words(name: str) -> str:
    words = _JOINED.sub(r"\1 \2", " ".join(_WORD.findall(name)).lower())
    return _REDUCTION.sub("memory saved", _IDIOM.sub("", words))
