"""Files past a limit are refused before they are parsed, and other output does not get in the way."""

import cProfile
import gzip
import json

import pytest

from kernelgauge.document import limits
from tests.core.importers import test_nvidia_tools, test_tritonbench
from tests.core.importers.reading import Imported, refusal

TABLE = "add:\n        N  Triton (ms)  Torch (ms)\n0  1024.0       0.0125       0.031\n"


def rows(count):
    return "benchmark,n,time_us\n" + "".join(f"b,{n},1.5\n" for n in range(count))


@pytest.mark.parametrize(
    ("limit", "value", "content", "cause"),
    [
        ("TABLE_ROWS", 4, rows(5), "4 rows in a table"),
        ("TABLE_ROWS", 4, test_nvidia_tools.CUTLASS, "4 rows in a table"),
        ("TABLE_ROWS", 2, test_tritonbench.PRINTED, "2 rows in a table"),
        ("TABLE_CELLS", 14, rows(5), "14 cells in a table"),
        ("RESULTS", 1, TABLE, "1 results"),
        ("RESULTS", 1, [{"name": name, "value": 1, "unit": "ms"} for name in "ab"], "1 results"),
        ("FILE_LINES", 5, rows(5), "5 lines"),
        ("CONTAINERS", 1, [{"name": "a", "value": 1, "unit": "ms"}], "1 opening brackets"),
        ("VALUES", 1, [{"name": "a", "value": 1, "unit": "ms"}], "1 values"),
        ("FILE_BYTES", 2**20, gzip.compress(rows(1).encode().ljust(2**20 + 1, b"\n")), "1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_past_a_limit(monkeypatch, limit, value, content, cause):
    monkeypatch.setattr(limits, limit, value)
    assert f"more than {cause}" in refusal(content)


def test_a_limit_can_be_reached(monkeypatch):
    for limit, value in {"TABLE_ROWS": 5, "RESULTS": 5, "TABLE_CELLS": 15, "FILE_BYTES": len(rows(5))}.items():
        monkeypatch.setattr(limits, limit, value)
    assert len(Imported(gzip.compress(rows(5).encode())).results) == 5


def wide(count):
    return "N," + ",".join(f"v{n} (us)" for n in range(count)) + "\n1" + ",1.5" * count


def calls(function, content):
    """A measure of work that no other load on the machine changes."""
    with cProfile.Profile() as profile:
        function(content)
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize("make", [rows, wide, lambda count: "[{'role': 'user', 'n': 1}]\n" * count + TABLE])
def test_work_grows_in_proportion_to_the_file(make):
    assert calls(Imported, make(400)) < 4.5 * calls(Imported, make(100))


def test_rows_past_the_limit_are_not_read(monkeypatch):
    monkeypatch.setattr(limits, "TABLE_ROWS", 10)
    unreadable = '"' + "x" * 200_000
    assert "not valid CSV" in refusal(rows(205) + unreadable)
    assert "10 rows in a table" in refusal(rows(500) + unreadable)


def test_a_wide_table():
    assert Imported(wide(300)).values == {f"N=1 [v{n}]": 1.5 for n in range(300)}


@pytest.mark.parametrize("line", ["[{'role': 'user'}]", '{"level": "info"}', '{"cut": "off', '[{"a": 1}, {"a": 2}]'])
def test_a_log_may_begin_with_json_or_its_like(line):
    assert Imported(f"{line}\n" * 50 + TABLE).values == {"N=1024 [Triton]": 0.0125, "N=1024 [Torch]": 0.031}


def test_long_json_amid_other_output_is_read_whole():
    entries = [{"name": f"b{n}", "value": n + 1, "unit": "ms"} for n in range(200)]
    assert len(Imported(f"starting\n{json.dumps(entries, indent=2)}\ndone\n").results) == 200
