"""The tables of `torch.utils.benchmark`, and the records of PyTorch's benchmark database."""

import json

import pytest

from tests.core.importers.reading import Imported, cells, in_a_log, refusal

COMPARE = """\
[-------------------- dot ---------------------]
                           |  mul/sum  |   bmm a
1 threads: -------------------------------------
  (main)         [1, 64]   |  \x1b[92m\x1b[1m    5.2\x1b[0m\x1b[0m  |  7.0 (! 27%)
                 (a)  b|c  |   1200.0  |
  (my (branch))  M=1, N=2  |           |  8.0
4 threads: -------------------------------------
  (main)         [1, 64]   |      3.0  |

Times are in microseconds (us).
(! XX%) Measurement has high variance, where XX is the IQR / median * 100.

[--------------  --------------]
                         |
1 threads: ---------------------
      y = f(x)
z = g(y)  |  50.0

Times are in nanoseconds (ns).
"""


def record(metric, values, model="add", backend=None, name="suite", unit=None, top=None, **info):
    return {
        "benchmark": {"name": name, "extra_info": info},
        "model": {"name": model, "backend": backend},
        "metric": {"name": metric, "benchmark_values": values, "unit": unit},
        **(top or {}),
    }


@pytest.mark.parametrize("text", [COMPARE, in_a_log(COMPARE)])
def test_compare(text):
    assert cells(text) == [
        "dot(case=[1, 64], num_threads=1, env=main) [mul/sum] latency 5.2 us",
        "dot(case=[1, 64], num_threads=1, env=main) [bmm a] latency 7 us",
        "dot(case=(a) b|c, num_threads=1, env=main) [mul/sum] latency 1200 us",
        "dot(M=1, N=2, num_threads=1, env=my (branch)) [bmm a] latency 8 us",
        "dot(case=[1, 64], num_threads=4, env=main) [mul/sum] latency 3 us",
        "softmax(case=y = f(x) z = g(y), num_threads=1) latency 50 ns",
    ]


def test_a_table_without_its_footer_takes_no_other_tables_unit():
    assert "--unit" in refusal(COMPARE.replace("Times are in microseconds (us).", ""))


@pytest.mark.parametrize("how", [json.dumps, lambda records: "\n".join(map(json.dumps, records))])
def test_operator_benchmarks(how):
    info = {
        "input_config": "M: 8, N: 2, dtype: torch.float16",
        "device": "cuda",
        "arch": "Acme 1",
        "use_compile": False,
    }
    info |= {"workflow_run_id": 81234, "git_sha": "abc"}
    text = how([record("latency", [4, 6, 5], unit="us", **info), record("peak memory", [64], unit="KB", **info)])
    cell = "add(use_compile=false, M=8, N=2, dtype=torch.float16)"
    assert cells(text) == cells(in_a_log(text)) == [f"{cell} latency 5 us", f"{cell} peak memory 64 KB"]
    assert (Imported(text).runs[0].gpu, Imported(text).results[0].samples) == ("Acme 1", [4, 6, 5])


def test_torchinductor():
    def of(metric, values, model="net_a"):
        return record(metric, values, model, "inductor", "TorchInductor", batch_size=32, output="/tmp/a.csv")

    def accuracy(word, model):
        return of("", [], model) | {"metric": {"name": "accuracy", "extra_info": {"benchmark_values": [word]}}}

    records = [of("speedup", [1.4]), of("abs_latency", [12.5]), of("graph_breaks", [2]), accuracy("pass", "net_a")]
    records += [of("abs_latency", [1], "net_b"), accuracy("fail_accuracy", "net_b"), accuracy("fail_to_run", "net_c")]
    assert cells(records, unit="us") == [
        "net_a(batch_size=32) [inductor] abs_latency 12.5 ms",
        "net_b(batch_size=32) [inductor] incorrect",
        "net_c(batch_size=32) [inductor] error",
    ]
    asked = Imported(records, values=("graph_breaks", "speedup"), unit="count", better="lower")
    assert {("graph_breaks", "count", "lower"), ("speedup", "x", "higher")} < asked.distinct("metric", "unit", "better")


def test_helions_values_are_shapes_and_no_samples():
    def of(metric, values):
        return record(metric, values, top={"shape": ["(1, 2)", "(3, 4)", "8"]}, device="Acme 1")

    records = [of("helion_speedup", [1.5, 9, 0]), of("helion_accuracy", [1, 0, 0]), of("helion_latency_ms", [2, 1, 0])]
    assert sorted(cells([*records, of("torch_compile_speedup", [1.25, 0, 0])])) == [
        "add(shape=(1, 2)) [helion] latency 2 ms",
        "add(shape=(1, 2)) [torch_compile] speedup 1.25 x",
        "add(shape=(3, 4)) [helion] incorrect",
        "add(shape=8) [helion] error",
    ]
    assert "2 values for 3 shapes" in refusal([of("helion_speedup", [1, 2])])


def test_vllms_arguments_are_params_only_where_they_shape_the_workload():
    args = {"model": "a/b", "input_len": 32, "tensor_parallel_size": 2, "output_json": "/tmp/x.json", "port": 8123}
    metrics = {"median_ttft_ms": [20], "std_ttft_ms": [3], "tokens_per_second": [900], "latency": [0.5]}
    records = [record(metric, values, "a/b", name="vLLM benchmark", args=args) for metric, values in metrics.items()]
    imported = Imported(records)
    assert {str(result.cell) for result in imported.results} == {"a/b(input_len=32, tensor_parallel_size=2)"}
    assert [(r.value, r.unit, r.better) for r in imported.results] == [
        (20, "ms", "lower"),
        (900, "tokens/second", "higher"),
        (0.5, "s", "lower"),
    ]


def test_rows_of_the_database_bring_their_commit():
    top = {"head_branch": "refs/heads/main", "timestamp": 1772446500, "runners": [{"gpu_info": "Acme 1"}]}
    top["inputs"] = {"x": {"dtype": "f16", "extra_info": {"shape": "4x4"}}}
    imported = Imported([record("time(ms)", [n], top={"head_sha": f"c{n}", **top}) for n in (1, 2)])
    assert [(r.commit.sha, r.commit.branch, r.gpu) for r in imported.runs] == [
        (c, "main", "Acme 1") for c in ("c1", "c2")
    ]
    assert imported.results[0].params == {"x.dtype": "f16", "x.shape": "4x4"}


def test_a_metrics_name_decides_whether_a_unit_fits():
    records = [record(name, [1.5]) for name in ("latency", "time_ratio", "mem/s", "time_us(avg)")]
    assert cells(records, unit="ms") == ["add latency 1.5 ms", "add time_us(avg) 1.5 us"]
    assert cells([*records, record("correctness", [0])], unit="ms") == ["add incorrect"]


@pytest.mark.parametrize(("name", "value", "status"), [("Accuracy", "fail", "incorrect"), ("pass", 0.0, "error")])
def test_other_verdicts(name, value, status):
    assert cells([record("latency_ms", [1.5], ts=1772446500), record(name, [value])]) == [f"add {status}"]


def test_nothing_is_guessed_or_merged():
    assert "--unit" in refusal([record("latency", [1]), record("memory (MB)", [2])])
    assert "Left out the metric" in refusal([record("graph_breaks", [2])], unit="ms")
    twins = [record("latency", [n], unit="ms", variant=f"v{n}") for n in (1, 2)]
    assert "--axes" in refusal(twins)
    assert Imported(twins, axes=("variant",)).values == {"variant=v1 []": 1, "variant=v2 []": 2}
