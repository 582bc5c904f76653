"""A program written against one release must work with the next, so public.txt only grows."""

from tests.interface.listing import current, recorded


def test_nothing_public_has_gone():
    assert sorted(recorded() - current()) == []


def test_nothing_becomes_public_by_accident():
    assert sorted(current() - recorded()) == [], "if it is meant, run python -m tests.interface.listing"
