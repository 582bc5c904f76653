import json
import math

import pytest

from tests.core.importers.reading import Imported, refusal


def summary(tag, value):
    return {"tag": tag, "name": "Noise", "data": [{"name": "value", "type": "float64", "value": str(value)}]}


def nvbench(*states):
    devices = [{"id": 0, "name": "H100"}, {"id": 1, "name": "A100"}]
    return {"meta": {}, "devices": devices, "benchmarks": [{"name": "copy", "states": list(states)}]}


NVBENCH = nvbench(
    {
        "name": "Device=0 Size=2^6 T=64",
        "device": 0,
        "axis_values": [
            {"name": "Size", "type": "int64", "value": "64"},
            {"name": "T", "type": "string", "value": "64"},
        ],
        "summaries": [
            summary("nv/cold/sample_size", 499),
            summary("nv/cold/time/cpu/mean", 3e-6),
            summary("nv/cold/time/gpu/mean", 2e-6),
            summary("nv/cold/time/gpu/stdev/relative", 0.015),
            summary("nv/cold/bw/global/bytes_per_second", 1e9),
            summary("nv/batch/time/gpu/mean", 1e-6),
        ],
    },
    {"device": 1, "axis_values": None, "summaries": None, "is_skipped": True, "skip_reason": "Too large."},
)


def test_nvbench():
    imported = Imported(NVBENCH)
    (cold, cpu, batch), (skipped,) = imported.results_of_runs
    assert [(run.gpu, run.commit) for run in imported.runs] == [("H100", None), ("A100", None)]
    assert [(r.metric, r.value, r.unit) for r in (cold, cpu, batch)] == [
        ("latency", 2e-6, "s"),
        ("cpu_time", 3e-6, "s"),
        ("batch_time", 1e-6, "s"),
    ]
    assert (cold.params, cold.bytes_moved) == ({"Size": 64, "T": "64"}, 2000)
    assert cold.message == "mean of 499 samples, noise 1.50%"
    assert (skipped.status, skipped.message) == ("skipped", "Too large.")


def test_nvbench_before_version_1():
    state = {
        "device": 0,
        "axis_values": {"Size": {"type": "int64", "value": "64"}},
        "summaries": {"Average GPU Time (Cold)": {"value": {"type": "float64", "value": "2e-06"}}},
    }
    file = {"devices": [{"id": 0, "name": "V100"}], "benchmarks": [{"name": "copy", "states": {"Size=64": state}}]}
    assert Imported(file).values == {"Size=64 []": 2e-6}


def test_nvbench_without_a_device_or_with_an_exception():
    on_cpu = {"device": None, "summaries": [summary("nv/cpu_only/time/cpu/mean", 0.5)]}
    threw = {"device": 0, "is_skipped": True, "skip_reason": "Unexpected error: out of memory"}
    assert Imported(nvbench(on_cpu, threw)).distinct("status", "value") == {("ok", 0.5), ("error", None)}


def row(name, time, **more):
    return {"name": name, "iterations": 10, "real_time": time, "cpu_time": time * 2, "time_unit": "ns", **more}


def google(*rows):
    return {"context": {"date": "2026-03-02T10:15:00+01:00", "host_name": "rig"}, "benchmarks": list(rows)}


def aggregate(run, statistic, time):
    return row(f"{run}_{statistic}", time, run_type="aggregate", run_name=run, aggregate_name=statistic)


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("BM_copy/size:1024/2", "BM_copy(size=1024, arg1=2)"),
        ("BM_copy/fp16/-8/min_time:0.100/repeats:3/real_time/threads:4", "BM_copy/fp16(arg0=-8, threads=4)"),
        ("Memcpy/log2(N):12/manual_time", "Memcpy(log2(N)=12)"),
        ("BM_sort<std::vector<int>>/8", "BM_sort<std::vector<int>>(arg0=8)"),
        ("Fixture/ns::Case/dtype:half/8/tail", "Fixture/ns::Case(dtype=half, arg1=8, arg2=tail)"),
        ("reduce_mean", "reduce_mean"),
    ],
)
def test_google_benchmarks_names(name, cell):
    assert [str(result.cell) for result in Imported(google(row(name, 5))).results] == [cell]


def test_google_benchmarks_repetitions_are_samples():
    rows = [row("a", time, run_type="iteration") for time in (5, 9, 6)]
    imported = Imported(google(*rows, aggregate("a", "mean", 6.7), aggregate("a", "cv", 0.3), aggregate("a", "top", 9)))
    assert [(r.value, r.samples) for r in imported.results] == [(6, [5, 9, 6])]
    assert "Left out 3 rows of statistics" in imported.notes
    assert (imported.runs[0].host, str(imported.runs[0].measured_at)) == ("rig", "2026-03-02 09:15:00+00:00")


def test_google_benchmarks_aggregates_alone():
    old = [row("b_mean", 8), row("b_stddev", 1)]
    imported = Imported(google(aggregate("a", "mean", 7), aggregate("a", "median", 6), *old))
    assert imported.distinct("benchmark", "value") == {("a", 6), ("b", 8)}


def test_google_benchmarks_errors_are_no_speed_up():
    rows = [row("a", 5), row("a", 0, error_occurred=True, error_message="no GPU"), row("b", 0, skipped=True)]
    assert Imported(google(*rows)).distinct("status", "value", "message") == {
        ("error", None, "no GPU"),
        ("skipped", None, None),
    }


def test_google_benchmarks_names_that_differ_only_in_options():
    assert len({r.cell for r in Imported(google(row("a/8", 5), row("a/8/real_time", 6))).results}) == 2


@pytest.mark.parametrize("more", [{}, {"run_type": "aggregate", "run_name": "a", "aggregate_name": "median"}])
def test_two_google_benchmarks_of_one_name_are_no_repetitions(more):
    imported = Imported(google(row("a", 1.5, family_index=0, **more), row("a", 9.0, family_index=1, **more)))
    assert [(str(r.cell), r.value) for r in imported.results] == [("a", 1.5), ("a(repeat=2)", 9.0)]


def test_google_benchmarks_counters():
    file = google(row("a", 1000, hits=7.0, undefined=math.nan, bytes_per_second=2e9))
    (time,) = Imported(file).results
    assert ("hits=7" in time.message, time.bytes_moved) == (True, 4000)  # the rate is over cpu_time
    assert "--better" in refusal(file, values=("hits",))
    asked = Imported(file, values=("hits", "undefined", "cpu_time"), better="higher")
    assert asked.distinct("metric", "value", "better") == {
        ("latency", 1000, "lower"),
        ("hits", 7, "higher"),
        ("cpu_time", 2000, "lower"),
    }
    assert "Skipped 1 value without a number: undefined of a" in asked.notes


def case(name, params=None, **stats):
    return {
        "fullname": f"t.py::{name}",
        "params": params,
        "stats": {"median": 2e-6, "mean": 3e-6, "rounds": 3, **stats},
    }


def pytest_benchmark(*tests, **commit):
    return {"machine_info": {"python_version": "3.12.1"}, "commit_info": commit, "benchmarks": list(tests)}


def test_pytest_benchmark():
    tests = [case("a[1k]", {"n": 1000}, data=[1e-6, 2e-6, 6e-6], iterations=100), case("b[0]", data=[1e-6, "..."])]
    imported = Imported(pytest_benchmark(*tests, id="abc", dirty=True, branch="fix"), values=("mean",))
    assert [(str(r.cell), r.metric, r.value, r.samples) for r in imported.results] == [
        ("t.py::a(n=1000)", "latency", 2e-6, [1e-6, 2e-6, 6e-6]),
        ("t.py::a(n=1000)", "mean_time", 3e-6, None),
        ("t.py::b(test_id=0)", "latency", 2e-6, None),
        ("t.py::b(test_id=0)", "mean_time", 3e-6, None),
    ]
    commit = imported.runs[0].commit
    assert (commit.sha, commit.dirty, commit.branch) == ("abc", True, "fix")
    assert Imported(pytest_benchmark(case("a"), id="unversioned")).runs[0].commit is None


def test_pytest_benchmarks_params_are_the_same_in_every_process():
    def params(address):
        return {
            "f": f"UNSERIALIZABLE[<function <lambda> at {address}>]",
            "t": "UNSERIALIZABLE[torch.half]",
            "s": [2, 3],
        }

    results = Imported(pytest_benchmark(case("a[f0]", params("0x7f01")), case("a[f1]", params("0x7f02")))).results
    assert [r.params for r in results] == [
        {"f": "<function <lambda>>", "s": "[2, 3]", "t": "torch.half", "test_id": name} for name in ("f0", "f1")
    ]


@pytest.mark.parametrize("printed", ["array([0.38, 0.77])", "tensor([1.5])", "{'bb', 'aa'}"])
def test_the_contents_of_an_input_are_no_param(printed):
    file = pytest_benchmark(case("a[small]", {"n": 2, "x": f"UNSERIALIZABLE[{printed}]"}))
    assert [result.params for result in Imported(file).results] == [{"n": 2, "test_id": "small"}]


def test_a_counter_that_is_named_after_a_rate_is_in_that_unit():
    file = google(row("a", 1000, **{"TFLOPS": 1.5, "GB/s": 900.0, "Bytes": 64.0}))
    found = Imported(file, values=("TFLOPS", "GB/s", "Bytes"), better="lower").results[1:]
    assert [(r.unit, r.better) for r in found] == [("TFLOPS", "higher"), ("GB/s", "higher"), ("count", "lower")]


def history(tool, *benches, url="https://example.com/r/commit/abc"):
    commit = {"id": "abc", "timestamp": "2026-03-02T10:15:00+02:00", "message": "Tile", "url": url}
    run = {"commit": commit, "date": 1772446500000, "tool": tool, "benches": list(benches)}
    return f"window.BENCHMARK_DATA = {json.dumps({'entries': {'Suite': [run]}}, indent=2)};\n"


@pytest.mark.parametrize(
    ("tool", "unit", "expected"),
    [
        ("cargo", "ns/iter", ("ns", "lower")),
        ("go", "ns/op\t  4.000 extra/op", ("ns", "lower")),
        ("go", "allocs/op", ("allocs/op", "lower")),
        ("go", "MB/s", ("MB/s", "higher")),
        ("jmh", "ops/s", ("ops/s", "higher")),
        ("jmh", "ops/ms", ("ops/ms", "higher")),
        ("pytest", "iter/sec", ("iter/sec", "higher")),
        ("customBiggerIsBetter", "MB", ("MB", "higher")),
        ("customSmallerIsBetter", "count", ("count", "lower")),
    ],
)
def test_data_js_direction(tool, unit, expected):
    assert Imported(history(tool, {"name": "a/b", "value": 5, "unit": unit})).distinct("unit", "better") == {expected}


def test_data_js_commits():
    bench = {"name": "a/b", "value": "5", "unit": "ns", "range": "± 3"}
    imported = Imported(history("julia", bench))
    (run,) = imported.runs
    assert (run.commit.sha, run.commit.message, run.pull_request) == ("abc", "Tile", None)
    assert (str(run.commit.committed_at), str(run.measured_at)) == (
        "2026-03-02 08:15:00+00:00",
        "2026-03-02 10:15:00+00:00",
    )
    assert imported.results == Imported([bench], benchmark="Suite").results
    assert Imported(history("julia", bench, url="https://example.com/r/pull/7/commits/abc")).runs[0].pull_request == 7


def test_data_js_is_never_evaluated():
    assert "not valid JSON" in refusal("window.BENCHMARK_DATA = load('x')")


@pytest.mark.parametrize("unit", ["req/s", "MB", "Percent"])
def test_custom_json_needs_a_direction(unit):
    file = [{"name": "a", "unit": unit, "value": 70}, {"name": "b", "unit": "ms", "value": 1}]
    assert "--better" in refusal(file)
    assert [result.better for result in Imported(file, better="higher").results] == ["higher", "lower"]


def test_bencher():
    file = {"a": {"latency": {"value": 88.0, "lower_value": 1, "upper_value": 1}, "Throughput": {"value": 5.5}}}
    file["a"]["Throughput"] |= {"low_value": None, "high_value": 6}
    assert Imported(file, better="lower").distinct("metric", "value", "unit", "better", "samples") == {
        ("latency", 88, "ns", "lower", None),
        ("throughput", 5.5, "ops/s", "higher", None),
    }


def test_bencher_measures_of_ones_own():
    file = {"a": {"Total Bytes": {"value": 0}}}
    assert "--better" in refusal(file)
    assert Imported(file, better="lower").distinct("metric", "value", "unit") == {("Total Bytes", 0, "unspecified")}
    assert Imported(file, unit="B").distinct("unit", "better") == {("B", "lower")}


def test_bencher_with_parameters():
    file = {"a": [{"parameters": {"n": 16.0}, "measures": {"latency": {"value": 1, "p99": 3}}}]}
    assert [(r.params, r.metric, r.value) for r in Imported(file).results] == [
        ({"n": 16}, "latency", 1),
        ({"n": 16}, "latency p99", 3),
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_powershell_saves_it(encoding):
    assert (
        Imported(json.dumps(NVBENCH, indent=2).replace("\n", "\r\n").encode(encoding)).results
        == Imported(NVBENCH).results
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps(NVBENCH, indent=2)[:200], "not valid JSON"),
        ({"hello": "world"}, "none of the formats"),
        ([], "no results"),
        (google(), "holds no results"),
        (google({"real_time": 1}), "benchmarks[0].name: is required"),
        (google({"name": "a", "real_time": 1}), "--unit"),
        (nvbench({"device": 7}), "device 7"),
        ([{"name": "a" * 600, "unit": "ms", "value": 1}], "at most 512"),
        ({"schema": 2, "results": []}, "needs a newer kernelgauge"),
    ],
)
def test_refusals_name_the_cause(content, cause):
    assert cause in refusal(content)


@pytest.mark.parametrize("banner", ["", "Running ./bench\n"])
@pytest.mark.parametrize("spelling", ["nan", "-nan", "-nan(ind)", "inf", "-inf"])
def test_a_number_that_printf_could_not_write_is_skipped_and_counted(banner, spelling):
    text = json.dumps(google(row('a "[nan, inf]"', 1000), row("b", math.nan)), indent=2).replace("NaN", spelling)
    imported = Imported(banner + text)
    assert imported.distinct("benchmark", "value") == {('a "[nan, inf]"', 1000)}
    assert "Skipped 1 value without a number" in imported.notes
