import copy
import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from kernelgauge.document.parsing import content_hash, dump_document, load_json, parse_document, validate_document
from kernelgauge.document.schema import RunDocument
from kernelgauge.errors import DocumentError
from tests.support.documents import result, run

SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
JSON_VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=4)
FULL = run(
    results=[result(samples=[1, 2], metric="latency", better="lower", fingerprint={"kernels": [{"name": "k"}]})],
    id="fixed",
    measured_at="2026-03-02T10:15:00+02:00",
    shard={"group": "job", "index": 0, "count": 2},
)


def paths(value, prefix=()):
    steps = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, inner in steps:
        yield (*prefix, step)
        yield from paths(inner, (*prefix, step))


def test_defaults_follow_from_the_unit():
    results = [
        {"benchmark": "b", "unit": "ms", "samples": [3, 1, 100]},
        {"benchmark": "b", "unit": "GB/s", "value": 5},
        {"benchmark": "b", "unit": "tokens/s", "better": "higher", "value": -5},
    ]
    parsed = validate_document(run(results=results)).results
    assert [(r.metric, r.better, r.value) for r in parsed] == [
        ("latency", "lower", 3),
        ("bandwidth", "higher", 5),
        ("value", "higher", -5),
    ]


def test_times_become_utc():
    assert validate_document(FULL).measured_at.isoformat() == "2026-03-02T08:15:00+00:00"


def test_a_mig_slice_is_a_model_of_its_own():
    device = validate_document(run(device={"name": "NVIDIA H100", "mig_profile": "1g.10gb"})).device
    assert device.model == "NVIDIA H100 MIG 1g.10gb"


def test_the_hash_is_of_the_value_not_the_spelling():
    def digest(text):
        return content_hash(load_json(text))

    assert digest('{"a": 1.0, "b": "µ"}') == digest('{"b":"\\u00b5","a":1}')
    assert digest('{"a": 1}') != digest('{"a": true}')


@pytest.mark.parametrize("count", [0, 1, 50, 51, 120])
def test_the_hash_is_that_which_stored_runs_have(count):
    document = {**FULL, "results": [result(n / 7, params={"µ": n, "a": True}) for n in range(count)], "é": None}
    text = json.dumps(document, sort_keys=True, separators=(",", ":"))
    assert content_hash(document) == hashlib.sha256(text.encode()).hexdigest()


def test_a_cell_is_repeated_in_any_order_or_spelling_but_true_is_not_1():
    results = [result(params={"a": a, "b": 2}) for a in (1, True, "1")]
    validate_document(run(results=results))
    with pytest.raises(DocumentError, match=r"repeats results\[0\]"):
        validate_document(run(results=[*results, result(params={"b": 2.0, "a": 1.0})]))


@given(JSON_VALUES)
def test_any_value_anywhere_is_refused_by_name_or_survives_a_round_trip(value):
    for *parents, last in paths(FULL):
        document = holder = copy.deepcopy(FULL)
        for step in parents:
            holder = holder[step]
        holder[last] = value
        try:
            parsed = parse_document(json.dumps(document))
        except DocumentError as error:
            refused_field = error.field
        else:
            refused_field = None
            assert parse_document(dump_document(parsed)) == parsed
        assert refused_field is None or refused_field.startswith([*parents, last][0])


def test_many_invalid_results_are_refused_at_the_first():
    with pytest.raises(ValidationError) as refusal:
        RunDocument.model_validate(run(results=[result(), *[result(samples=["slow"])] * 1000]))
    assert [error["loc"] for error in refusal.value.errors()] == [("results", 1, "samples", 0)]
