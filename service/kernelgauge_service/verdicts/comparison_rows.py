"""Filters and sorts the tens of thousands of rows of a comparison, alike for its page and its exports."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection
from functools import cache
from operator import attrgetter
from typing import Any, Literal

from kernelgauge.compare.report import Item, Report, Summary
from kernelgauge.document.cells import Params, format_scalar, is_number

Column = Literal["cell", "gpu", "base", "head", "change"]
Order = Literal["ascending", "descending"]

_SEPARATORS = re.compile(r"""[\s,"'()\[\]]+""")


def keep_matching(report: Report, text: str) -> Report:
    """The report with only the rows that match `text`, and with their counts. Its verdict is still that of all."""
    if not text.strip():
        return report
    items = matching_rows(report.items, text)
    summary = Summary.model_validate(Counter(item.verdict for item in items))
    return report.model_copy(update={"items": items, "summary": summary})


def matching_rows(items: list[Item], text: str) -> list[Item]:
    """The rows that contain every word, in any case.

    Words that spell a parameter, as `name=Llama 3` does, must be that whole parameter: `dim=64` is not in `dim=640`.
    If no row has it whole, it may be a short form of one.
    """
    spell = cache(lambda name, value: " ".join(_words(f"{name}={value}")))
    cases = {
        key: [spell(name, format_scalar(value)) for name, value in params.items()]
        for key, params in _cases(items).items()
    }
    known = {param for case in cases.values() for param in case}
    known |= {spell("provider", provider) for provider in {item.provider for item in items}}
    short_forms = {param: _short_forms(param) - known for param in known}
    whole, parts = _terms(_words(text), known.union(*short_forms.values()))

    def absent_from(params: Collection[str], line: str) -> set[str]:
        return whole.difference(params, *(short_forms.get(param, ()) for param in params)) | {
            part for part in parts if part not in line
        }

    @cache
    def absent_from_names(provider: str, metric: str | None, timer: str | None, *names: str | None) -> set[str]:
        line = " ".join(filter(None, [provider, metric, timer and f"by {timer}", *names]))
        return absent_from([spell("provider", provider), *_words(line)], line.casefold())  # a name may have a `=` too

    absent_from_params = {key: absent_from(case, " ".join(case)) for key, case in cases.items()}
    return [
        i
        for i in items
        if absent_from_params[id(i.params)].isdisjoint(
            absent_from_names(i.provider, i.metric, i.timer, i.benchmark, i.gpu, i.lane)
        )
    ]


def _words(text: str) -> list[str]:
    return "=".join(_SEPARATORS.sub(" ", side).strip() for side in text.casefold().split("=")).split()


def _short_forms(param: str) -> set[str]:
    """Its first words, as `name=llama 3` of `name=llama 3 8b`, and `dtype=float16` for `dtype=torch.float16`."""
    name, _, value = param.partition("=")
    words, unqualified = value.split(), value.rpartition(".")[2]
    starts = [" ".join(words[:end]) for end in range(1, len(words))]
    return {f"{name}={form}" for form in (*starts, unqualified) if form[:1].isalpha()}


def _terms(words: list[str], params: Collection[str]) -> tuple[set[str], set[str]]:
    """Split a filter into whole parameters, each as long as a known one allows, and other words."""
    whole, parts, start = set(), set(), 0
    longest = max((param.count(" ") + 1 for param in params), default=0)
    while start < len(words):
        ends = range(min(start + longest, len(words)), start, -1)
        end = next((end for end in ends if " ".join(words[start:end]) in params), start + 1)
        term = " ".join(words[start:end])
        if end < len(words) and words[end][0].isdigit() and any(one.startswith(f"{term} ") for one in params):
            term += f" {words[end]}"  # `name=Llama 2` is not `name=Llama` with a 2 anywhere
        if "=" in term:
            whole.add(term)
        else:
            parts.add(term)
        start = end
    return whole, parts


def sorted_rows(items: list[Item], column: Column | None, order: Order) -> list[Item]:
    """Sort rows by a column. Those with nothing in it come last, in either direction."""
    if column is None:
        return items
    descending = order == "descending"
    if column == "cell":
        return sorted(items, key=_by_cell(items), reverse=descending)
    value = shown_change if column == "change" else attrgetter(column)
    key: Callable[[Item], Any] = attrgetter("unit", column) if column in ("base", "head") else value
    filled = sorted((item for item in items if value(item) is not None), key=key, reverse=descending)
    return filled + [item for item in items if value(item) is None]


def shown_change(item: Item) -> float | None:
    return item.expected_change if item.rests_on_history else item.change


def _by_cell(items: list[Item]) -> Callable[[Item], Any]:
    orders = {
        key: tuple((0, value) if is_number(value) else (1, str(value)) for value in params.values())
        for key, params in _cases(items).items()
    }
    rank = {order: place for place, order in enumerate(sorted(set(orders.values())))}
    places = {key: rank[order] for key, order in orders.items()}
    return lambda item: (item.benchmark, places[id(item.params)], item.provider)


def _cases(items: list[Item]) -> dict[int, Params]:
    """The distinct params of the rows, by identity. Many rows share one dict, so work on it is done once."""
    return {id(item.params): item.params for item in items}
