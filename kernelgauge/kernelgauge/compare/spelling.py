"""Gives an imported run the spelling of the runs before it, so that `BATCH SIZE` goes on with `batch_size`.

Names are not brought into one spelling, since a series keeps the one that it began with.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from kernelgauge.compare.renames import renamed
from kernelgauge.document.cells import Cell, Scalar, format_scalar
from kernelgauge.document.schema import Result, RunDocument

_GAP = re.compile(r"(?<=[^\W\d])[ _-]+(?=\w)|(?<=\d)[ _-]+(?=[^\W\d])")

KnownCells = Callable[[Collection[str]], Mapping[str, Sequence[Cell]]]


def respelled(document: RunDocument, known: KnownCells) -> list[Result]:
    """A run's results, with the known axes, values and providers that they resemble if `import` made the run.

    `known` gives the earlier cells of the benchmarks that it is asked for.
    """
    if not (document.origin and document.origin.command == "import"):
        return document.results
    written = by_benchmark(result.cell for result in document.results)
    changes: dict[Cell, Cell] = {}
    for benchmark, earlier in known(written).items():
        if earlier and not set(earlier).issuperset(cells := written.get(benchmark, [])):
            changes |= _changes(cells, earlier)
    return [renamed(one, changes[one.cell]) if one.cell in changes else one for one in document.results]


def by_benchmark(cells: Iterable[Cell]) -> dict[str, list[Cell]]:
    grouped = defaultdict(list)
    for cell in cells:
        grouped[cell.benchmark].append(cell)
    return grouped


def _changes(written: Sequence[Cell], known: Sequence[Cell]) -> dict[Cell, Cell]:
    ours, theirs = _axes(written), _axes(known)
    providers = _stored_forms((cell.provider for cell in written), (cell.provider for cell in known))
    renamed_axes = _stored_forms(ours, theirs)
    axes = {name: str(renamed_axes.get(repr(name), name)) for name in ours}
    values = {name: _stored_forms(ours[name], theirs[axes[name]]) for name in ours}
    return {
        cell: Cell(
            cell.benchmark,
            {axes[name]: values[name].get(repr(value), value) for name, value in cell.params.items()},
            str(providers.get(repr(cell.provider), cell.provider)),
        )
        for cell in written
    }


def _axes(cells: Iterable[Cell]) -> dict[str, list[Scalar]]:
    axes = defaultdict(list)
    for cell in cells:
        for name, value in cell.params.items():
            axes[name].append(value)
    return axes


def _stored_forms(written: Iterable[Scalar], stored: Iterable[Scalar]) -> dict[str, Scalar]:
    """By the `repr` of what is written. Where either side has two forms, such as `n` and `N`, they are two things."""
    ours, theirs = _forms(written), _forms(stored)
    return {
        next(iter(forms)): next(iter(theirs[key].values()))
        for key, forms in ours.items()
        if len(forms) == len(theirs[key]) == 1 and forms.keys() != theirs[key].keys()
    }


def _forms(names: Iterable[Scalar]) -> dict[str, dict[str, Scalar]]:
    forms: dict[str, dict[str, Scalar]] = defaultdict(dict)
    for text, name in {repr(name): name for name in names}.items():
        forms[_GAP.sub("", format_scalar(name).casefold())][text] = name
    return forms
