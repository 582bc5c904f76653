import pytest

from kernelgauge.document.schema import Result
from kernelgauge.importers.spelling import respell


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
    result = Result(benchmark="b", params=written, provider="v1.1", unit="us", value=1.0)
    respell([result], stored, ["v11"])
    assert (result.params, result.provider) == (kept, "v1.1")
