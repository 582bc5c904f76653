import json

import pytest

from tests.core.importers.reading import Imported, cells, refusal

ENV = {"gpu_name": "Acme 1", "commit": "abc", "hostname": "gpu7", "cuda_runtime": "13.0", "torch": "2.9", "sm_count": 8}
CASE = {
    "schema_version": 1,
    "bench_id": "/home/ci/python/bench_norm.py::benchmark",
    "params": {"dim": 1024, "shape": [2, 3]},
    "line": "jit",
    "world_size": 1,
    "case_id": "0123456789abcdef",
    "status": "ok",
    "metrics": {"p50_us": 2.0, "avg_us": 2.5, "n": 3, "samples_us": [1.5, 2.0, 4.0]},
    "gbps": 500.0,
    "tflops": None,
    "gpu_after": {"sm_clock_mhz": 1980, "throttle_reasons": 4},
    "env": ENV,
    "run": {"kind": "main", "id": "81-1", "process": "gpu7-1-ab"},
    "timestamp": 1772446500.5,
}
BATCH = {"run_name": "default", "batch_size": 4, "input_len": 64, "output_len": 8}
SERVING = {
    "tag": None,
    "backend": "sglang",
    "dataset_name": "random",
    "request_rate": float("inf"),
    "completed": 9,
    "random_input_len": 64,
    "server_info": {"model_path": "a/b", "tp_size": 2, "random_seed": 81723},
    "duration": 3.2,
    "median_ttft_ms": 20.5,
    "p99_ttft_ms": 90.0,
    "median_itl_ms": 0,
    "output_throughput": 900.0,
}


def lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def test_markers_records():
    text = lines(
        CASE,
        CASE | {"line": "torch", "status": "skip", "skip_reason": "no fp8", "metrics": None},
        CASE | {"bench_id": "bench_norm.py::fused", "world_size": 2, "gpu_after": {"throttle_reasons": 0x40}},
    )
    assert cells(text) == [
        "bench_norm(dim=1024, shape=[2, 3]) [jit] latency 2 us",
        "bench_norm(dim=1024, shape=[2, 3]) [torch] skipped",
        "bench_norm.fused(dim=1024, shape=[2, 3], world_size=2) [jit] latency 2 us",
    ]
    imported = Imported(text)
    (run,), (first, _, hot) = imported.runs, imported.results
    assert (run.gpu, run.commit.sha, run.host, run.environment) == (
        "Acme 1",
        "abc",
        "gpu7",
        {"cuda": "13.0", "torch": "2.9"},
    )
    assert (first.samples, first.bytes_moved) == ([1.5, 2, 4], round(500 * 2**30 * 2e-6))
    assert (first.tainted, hot.tainted) == (None, "the GPU was throttled")


def test_a_pull_requests_commit_is_not_taken_for_the_tracked_branch():
    runs = Imported(lines(CASE, CASE | {"env": ENV | {"commit": "def"}, "run": {"kind": "pr"}})).runs
    assert [run.commit.branch for run in runs] == [None, "(pr)"]


def test_numbers_as_text_and_milliseconds():
    as_text = {"schema_version": "1", "timestamp": "1772446500500", "params": {"dim": "1024", "shape": ["2", "3"]}}
    imported = Imported(lines(CASE | as_text))
    assert imported.runs[0].measured_at.timestamp() == CASE["timestamp"]
    assert imported.results[0].params == {"dim": 1024, "shape": "[2, 3]"}


def test_a_later_schema_is_refused():
    assert "[1].schema_version: must be 1" in refusal(lines(CASE, CASE | {"schema_version": 2}))


def test_a_last_line_that_is_cut_off_is_reported():
    imported = Imported(lines(CASE, CASE | {"line": "torch"})[:-20])
    assert (len(imported.results), "cut off or damaged: line 2" in imported.notes) == (1, True)


@pytest.mark.parametrize(
    ("record", "cell", "figures"),
    [
        (
            BATCH | {"prefill_latency": 0.02, "prefill_throughput": 12800.0, "total_latency": 0.5},
            "bench_one_batch(batch_size=4, input_len=64, output_len=8)",
            ["prefill_latency 0.02 s", "total_latency 0.5 s"],
        ),
        (
            BATCH | {"run_name": "fa3", "latency": 0.5, "output_throughput": 64.0, "cache_hit_rate": None},
            "bench_one_batch_server(run_name=fa3, batch_size=4, input_len=64, output_len=8)",
            ["latency 0.5 s", "output_throughput 64 tokens/s"],
        ),
        (
            SERVING | {"tag": "a81f03c2"},
            "bench_serving(dataset_name=random, request_rate=inf, random_input_len=64, model_path=a/b, tp_size=2) "
            "[sglang]",
            ["median_ttft 20.5 ms", "output_throughput 900 tokens/s"],
        ),
    ],
)
def test_end_to_end_benchmarks(record, cell, figures):
    assert cells(lines(record), "sglang_1231_9_64.jsonl") == [f"{cell} {figure}" for figure in figures]


def test_two_runs_of_one_workload_are_one_series():
    first = BATCH | {"prefill_latency": 0.02}
    second = first | {"run_name": "nightly-0302-1015", "batch_size": "4", "random_seed": 8123}
    assert Imported(lines(first)).values == Imported(lines(second)).values
    assert Imported(lines(second)).results[0].params["batch_size"] == 4


def test_serving_that_failed_or_is_asked_for_more():
    assert Imported(lines(SERVING | {"completed": 0})).distinct("status") == {"error"}
    assert Imported(lines(SERVING | {"errors": ["", "timeout"]})).distinct("tainted") == {"1 of its requests failed"}
    assert cells(lines(SERVING), values=("p99_ttft_ms",), axes=())[-1] == "bench_serving [sglang] p99_ttft 90 ms"
    assert "--repeats" in refusal(lines(SERVING, SERVING | {"median_ttft_ms": 30.0}))
