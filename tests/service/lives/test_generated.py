"""A few of the lives that benchmarks/lives/properties.py scores."""

import pytest

from benchmarks.lives.properties import Living


@pytest.mark.parametrize("seed", [0, 1, 8])
def test_the_nine_properties_hold(seed):
    counts, breaches = Living(seed).live()
    assert breaches == []
    assert all(counts[f"checked {number}"] for number in (1, 3, 4, 6, 7, 9))
