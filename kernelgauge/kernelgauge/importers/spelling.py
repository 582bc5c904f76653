"""Gives imported names the spelling that a project has stored, so that `BATCH SIZE` goes on with `batch_size`.

Names are not brought into one spelling, since a series keeps the one that it began with.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from kernelgauge.document.cells import Scalar, format_scalar
from kernelgauge.document.schema import Result

_GAP = re.compile(r"(?<=[^\W\d])[ _-]+(?=\w)|(?<=\d)[ _-]+(?=[^\W\d])")


def respell(results: Sequence[Result], axes: Mapping[str, Sequence[Scalar]], providers: Sequence[str]) -> list[str]:
    """Give one benchmark's results the stored axes, values and providers that they resemble. Return the changes."""
    of_providers = _stored_forms((result.provider for result in results), providers)
    of_axes = _stored_forms((name for result in results for name in result.params), axes)
    for result in results:
        result.provider = str(of_providers.get(repr(result.provider), result.provider))
        result.params = {str(of_axes.get(repr(name), name)): value for name, value in result.params.items()}
    changes = of_providers | of_axes
    for name, stored in axes.items():
        having = [result.params for result in results if name in result.params]
        of_values = _stored_forms((params[name] for params in having), stored)
        for params in having:
            params[name] = of_values.get(repr(params[name]), params[name])
        changes |= of_values
    return [f"{written} as {stored!r}" for written, stored in changes.items()]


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
