import pytest

import kernelgauge as kg
from kernelgauge import recording
from kernelgauge.errors import UserError


@pytest.fixture
def heard(monkeypatch):
    results = []
    monkeypatch.setattr(recording, "listeners", [lambda result, _: results.append(result)])
    return results


def test_samples_may_come_from_a_generator(heard):
    kg.record("add", samples=(time for time in (3, 1, 2)), unit="us")
    assert [(result.value, result.samples, result.better) for result in heard] == [(2, [3, 1, 2], "lower")]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"unit": "us"}, "value"),
        ({"value": float("nan"), "unit": "us"}, "value"),
        ({"value": 3, "unit": "tokens/s"}, "better"),
        ({"samples": 3, "unit": "us"}, "samples"),
        ({"value": 3, "unit": "us", "params": [1]}, "params must be a dict"),
    ],
)
def test_a_mistake_shows_in_the_script_that_makes_it(heard, arguments, cause):
    with pytest.raises(UserError, match=f"Cannot record 'add': .*{cause}"):
        kg.record("add", **arguments)
    assert heard == []
