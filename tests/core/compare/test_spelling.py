import pytest

from kernelgauge.compare.spelling import respelled
from kernelgauge.document.cells import Cell
from kernelgauge.document.parsing import validate_document


def run_by(command, params):
    result = {"benchmark": "b", "params": params, "provider": "v1.1", "unit": "us", "value": 1.0}
    place = {"commit": {"sha": "a"}, "device": {"name": "L4"}, "origin": {"command": command}}
    return validate_document({"schema": 1, "id": "r", **place, "results": [result]})


@pytest.mark.parametrize(
    ("written", "stored", "kept"),
    [
        (
            {"Batch-Size": "8", "causal": "True"},
            {"batch_size": [8], "causal": [True]},
            {"batch_size": 8, "causal": True},
        ),
        ({"n": 1, "N": 2}, {"N": [2]}, {"n": 1, "N": 2}),
        ({"Dim": 1}, {"dim": [1], "DIM": [1]}, {"Dim": 1}),
        ({"n": "8"}, {"n": [8, "8"]}, {"n": "8"}),
        ({"n": -1, "range": "1-2"}, {"n": [1], "range": [12]}, {"n": -1, "range": "1-2"}),
    ],
)
def test_a_name_takes_the_stored_spelling_only_beyond_doubt(written, stored, kept):
    known = [Cell("b", {name: value}, "v11") for name, values in stored.items() for value in values]
    (result,) = respelled(run_by("import", written), lambda _: {"b": known})
    assert (result.params, result.provider) == (kept, "v1.1")


def test_a_measured_run_keeps_its_own_spelling():
    (result,) = respelled(run_by("run", {"n": 1}), lambda _: {"b": [Cell("b", {"N": 1}, "")]})
    assert result.params == {"n": 1}
