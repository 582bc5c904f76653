"""Points out what looks like a slip of the hand. It is imported as written, since it may be meant."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from kernelgauge.cells import Scalar
from kernelgauge.document import Result
from kernelgauge.importers.reading import Reading


def note_oddities(results: Sequence[Result], reading: Reading) -> None:
    axes: dict[tuple[str, str], dict[Scalar, None]] = defaultdict(dict)
    for result in results:
        for name, value in result.params.items():
            axes[result.benchmark, name][value] = None
    for field in ("benchmark", "provider", "metric"):
        _note_lookalikes((getattr(result, field) or "" for result in results), reading)
    for (_, name), values in axes.items():
        texts = [value for value in values if isinstance(value, str)]
        _note_lookalikes(texts, reading)
        if len(texts) == 1 and sum(type(value) in (int, float) for value in values) > 1:
            reading.count("Kept {} as text on an axis of numbers", "value", f"{name}={texts[0]!r}")


def _note_lookalikes(names: Iterable[str], reading: Reading) -> None:
    first_spellings: dict[str, str] = {}
    for name in dict.fromkeys(names):
        first = first_spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if first != name and len(name) > 1:  # n and N are rarely the same thing
            reading.note(f"{first!r} and {name!r} look alike, but are kept apart.")
