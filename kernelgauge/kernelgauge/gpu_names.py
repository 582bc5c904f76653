"""How a filter names a GPU model."""

from __future__ import annotations

from collections.abc import Collection


def matching_names(text: str, names: Collection[str]) -> list[str]:
    """The exact name, or else those that have `text` as a part, in any case."""
    return [text] if text in names else [name for name in names if text.casefold() in name.casefold()]
