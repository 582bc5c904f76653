"""The command that an alert offers must measure the very series that moved."""

import json
import shlex

import pytest

from tests.support.capturing import REPORT, write
from tests.support.commands import kernelgauge
from tests.support.documents import result, run
from tests.support.histories import only_alert, store_at_once

SUITE = """
import kernelgauge as kg

@kg.benchmark(providers={"plain": abs})
@kg.axis("size", [16, 32], quick=[4, 8])
def magnitude(size):
    return kg.Case((size,))
"""
SCRIPT = """
@report("scale", providers=("a", "b"))
def bench(n, provider):
    return 5.0 * n

bench.run()
"""


def command_for_a_slowdown(server, origin, **fields):
    store_at_once(
        server, (run(index, [result(5.0 if index < 6 else 9.0, **fields)], origin=origin) for index in range(8))
    )
    return shlex.split(only_alert(server)["command"])[1:]


def series_of(folder, *command):
    finished = kernelgauge(*command, "--output", "run.json", cwd=folder)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    document = json.loads((folder / "run.json").read_text())
    fields = "benchmark", "params", "provider", "timer"
    return document["origin"], [{key: one[key] for key in fields if key in one} for one in document["results"]]


@pytest.mark.parametrize(
    "first",
    [["run", "suite.py", "--quick", "--device", "cpu"], ["capture", "bench.py", "--quick"]],
    ids=lambda words: words[0],
)
def test_it_measures_that_series_alone(sqlite_server, tmp_path, first):
    write(tmp_path, "suite.py", SUITE)
    write(tmp_path, "bench.py", SCRIPT, REPORT)
    origin, measured = series_of(tmp_path, *first)
    assert len(measured) > 1
    command = command_for_a_slowdown(sqlite_server, origin, **{"timer": "", **measured[-1]})
    assert series_of(tmp_path, *command)[1] == measured[-1:]


@pytest.mark.parametrize(
    ("command", "quick", "timer", "flags"),
    [
        ("run", False, "graph-warm", ["--timer", "graph-warm"]),
        ("run", True, "", ["--quick"]),
        ("capture", False, "cupti-cold", ["--full", "--retime"]),
        ("capture", True, "cupti-cold+quick", ["--quick", "--retime"]),
        ("capture", True, "do_bench", ["--full"]),
    ],
)
def test_it_keeps_the_sweep_and_the_timer(sqlite_server, command, quick, timer, flags):
    origin = {"command": command, "quick": quick, "sources": {"silu_and_mul": "bench.py"}}
    assert command_for_a_slowdown(sqlite_server, origin, timer=timer)[:-2] == [command, "bench.py", *flags]


def test_a_benchmark_from_several_commands_is_measured_by_all_of_them(sqlite_server, tmp_path):
    write(tmp_path, "bench.py", "import sys, kernelgauge as kg\nkg.record('add', 5, unit='us', provider=sys.argv[1])")
    origin, measured = series_of(tmp_path, "capture", "bench.py forward", "bench.py backward")
    command = command_for_a_slowdown(sqlite_server, origin, **{"timer": "", "params": {}, **measured[0]})
    assert series_of(tmp_path, *command)[1] == measured[:1]
