import json
import tracemalloc
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgauge.document import limits
from kernelgauge_service.app import body
from kernelgauge_service.errors import RefusalError
from tests.support.documents import result, run

texts = st.text('"\\[]{},aµ\n')
values = st.recursive(st.integers() | texts, lambda inner: st.lists(inner) | st.dictionaries(texts, inner))


def brackets_and_commas(value):
    if isinstance(value, dict):
        return "{" + ",".join(map(brackets_and_commas, value.values())) + "}"
    return "[" + ",".join(map(brackets_and_commas, value)) + "]" if isinstance(value, list) else ""


@given(values, st.integers(1, 9), st.booleans())
def test_strings_and_escapes_hide_nothing_wherever_a_piece_ends(value, piece_bytes, as_ascii):
    with mock.patch.object(body, "_OUTLINE_PIECE_BYTES", piece_bytes):
        pieces = body._outline(json.dumps(value, ensure_ascii=as_ascii).encode())
        assert b"".join(pieces).decode() == brackets_and_commas(value)


def repeated(item, count):
    return b"[" + b",".join([item] * count) + b"]"


def padded(results):
    return (b'{"commit": {"a": 1, "b": 2}, "results": ' + results + b', "id": "x"}').ljust(5 * 2**20)


@pytest.mark.parametrize(
    ("make", "limit", "cause"),
    [
        (lambda count: repeated(b'{"a": 1, "b": [1, 2]}', count), limits.RESULTS, "250,000 results"),
        (lambda count: b'[{"samples": ' + repeated(b"1", count) + b"}]", limits.SAMPLES, "100,000 samples"),
        (lambda count: b"[" * (count - 1) + b"]" * (count - 1), limits.NESTING, "32 levels"),
        (lambda count: b"[" + repeated(b"{}", count - 4) + b"]", limits.CONTAINERS, "3,000,000 lists"),
    ],
)
def test_a_limit_can_be_reached_and_passing_it_is_refused_in_little_memory(make, limit, cause):
    body.check_outline(padded(make(limit)))
    data = padded(make(limit + 1))
    tracemalloc.start()
    try:
        with pytest.raises(RefusalError, match=cause):
            body.check_outline(data)
        assert tracemalloc.get_traced_memory()[1] < 16 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("character", ["a", "\\", '"', "\N{ROCKET}"])
def test_a_huge_string_is_refused_unparsed_and_the_longest_allowed_ones_are_not(character):
    body.check_outline(padded(json.dumps([character * limits.TEXT_LENGTH] * 9).encode()))
    with pytest.raises(RefusalError, match="65,536 characters in a string"):
        body.check_outline(padded(json.dumps([character * 2**21]).encode()))


def test_the_server_checks_large_bodies(sqlite_server):
    def post(data):
        response = sqlite_server.post("/runs", content=data)
        return response.status_code, response.json().get("detail")

    too_many = padded(repeated(repeated(b"1", 90_000), 223))
    assert post(too_many) == (413, "The body has more than 20,000,000 values.")
    document = json.dumps(run(results=[result(message="[," * 30_000, params={"n": n}) for n in range(80)]))
    assert post(document.encode("utf-16")) == (400, "A body this large must be UTF-8.")
    assert post(document.encode("utf-8-sig")) == (201, None)
