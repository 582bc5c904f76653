"""A table of no known tool is read only where each column's role is plain."""

import json
import re
import shlex

import pytest

from tests.core.importers.reading import Imported, cells, refusal
from tests.core.importers.test_json import history


def advised(message):
    """The flags that a message suggests, as hints."""
    words = shlex.split(re.search("Pass (.*) to leave", message)[1])
    return {
        flag[2:]: tuple(filter(None, names.split(","))) for flag, names in zip(words[::2], words[1::2], strict=True)
    }


@pytest.mark.parametrize(
    ("text", "doubtful", "first"),
    [
        (
            "name,batch_size,speedup,abs_latency,graph_breaks\nnet_a,32,1.412,12.31,2\nnet_b,16,1.873,25.02,1\n",
            "graph_breaks",
            "softmax(name=net_a, batch_size=32) [abs_latency] latency 12.31 ms",
        ),
        (
            "run_id,kernel,tokens,time_ms,iters\na81f03c2,scale,16,0.012,8123\na81f03c2,scale,256,0.031,3190\n",
            "iters",
            "scale(tokens=16) latency 0.012 ms",
        ),
        ("kernel,tag,n,time_ms\na,a81f03c2,1,0.5\n", "tag", "a(n=1) latency 0.5 ms"),
        ("kernel,when,n,time_ms\na,2026-03-02 10:15,1,0.5\n", "when", "a(n=1) latency 0.5 ms"),
        ("kernel,n,ticks,time_ms\na,1,8123,0.5\na,2,3191,0.7\n", "ticks", "a(n=1) latency 0.5 ms"),
        ("kernel,n,regs,time_ms\na,1,32,0.5\na,2,32,0.7\n", "regs", "a(n=1) latency 0.5 ms"),
        ("kernel,n,time_ms,tile\na,1,0.5,64x64\na,2,0.7,64x32\n", "tile", "a(n=1) latency 0.5 ms"),
        ("kernel,n,load,time_ms\na,1,0.731,0.5\na,2,0.912,0.7\n", "load", "a(n=1) latency 0.5 ms"),
        ("kernel,n,bound,time_ms\na,1,memory,0.5\na,2,compute,0.7\n", "bound", "a(n=1) latency 0.5 ms"),
        ("kernel,n,rel,time_ms\na,1,1.4x,0.5\na,2,0.78x,0.7\n", "rel", "a(n=1) latency 0.5 ms"),
        ("kernel,n,BLOCK_M,time_ms\na,1,32,0.5\na,2,64,0.7\n", "BLOCK_M", "a(n=1) latency 0.5 ms"),
        ("rank,kernel,n,time_ms\n1,a,1,0.5\n2,b,1,0.7\n", "rank", "a(n=1) latency 0.5 ms"),
        ("n,fwd_time,loss\n1,0.5123,2.3456\n2,0.7123,2.1234\n", "loss", "softmax(n=1) [fwd_time] latency 0.5123 ms"),
    ],
)
def test_a_doubtful_column_stops_the_import_and_the_message_settles_it(text, doubtful, first):
    message = refusal(text, unit="ms")
    assert f"neither: {doubtful}." in message
    assert cells(text, unit="ms", **advised(message))[0] == first


@pytest.mark.parametrize(
    ("text", "axes"),
    [
        ("job_id,kernel,n,time_ms\n8123,a,1,0.5\n", ["n"]),
        ("kernel,n,arch,splits,two_pass,time_ms\na,1,sm90,4,False,0.5\n", ["n", "arch", "splits", "two_pass"]),
        ("kernel,version,time_ms\na,v1,0.5\na,v2,0.7\n", ["version"]),
        ("kernel,n,seed,quant,time_ms\na,1,42,w4a16,0.5\n", ["n", "seed", "quant"]),
        ("kernel,iters,time_ms\na,1,0.5\na,2,0.7\n", ["iters"]),
        ("kernel,time_ms,dtype,seqLen\na,0.5,f16,1013\n", ["dtype", "seqLen"]),
        ("kernel,time_ms,tile\na,0.5,64x64\na,0.7,64x32\n", ["tile"]),
        ("kernel,n,family,rank,time_ms\na,1,norm,8,0.5\nb,2,gemm,16,0.7\n", ["n", "family", "rank"]),
        ("kernel,n,act,use_graph,time_ms\na,1,relu,True,0.5\na,2,gelu,False,0.7\n", ["n", "act", "use_graph"]),
        (
            "kernel,n,num_warps,final_state,time_ms\na,1,4,False,0.5\na,1,8,False,0.7\n",
            ["n", "num_warps", "final_state"],
        ),
        ("kernel,prime,time_ms\na,1013,0.5\na,2027,0.7\n", ["prime"]),
        ("kernel,n,alpha,time_ms\na,1,0.125,0.5\na,2,0.25,0.7\n", ["n", "alpha"]),
    ],
)
def test_plain_columns_need_no_flag(text, axes):
    assert list(Imported(text).results[0].params) == axes


@pytest.mark.parametrize(
    ("header", "cell"),
    {
        "experiment": "exp-20260302-a",
        "label": "nightly_0302",
        "seed": "81723",
        "address": "0x7f3a2c00",
        "ts": "1772446500.123",
        "started": "03/02/2026 10:15",
        "git_rev": "1234567",
        "runner": "gh-runner-x7k2p",
        "build": "1200",
        "run_no": "17",
        "key": "01HV3K9ZQ8X2M4N6P7R8S9T0VW",
        "tag": "v0.4.1-12-g9f2c41d",
        "lib": "0.4.1",
        "iters": "100",
        "power_w": "400",
        "config": "BLOCK_M=64 num_warps=4",
        "device": "cuda:3",
        "gpu": "3",
        "run_name": "brisk-otter",
    }.items(),
)
def test_what_belongs_to_one_run_is_no_axis(header, cell):
    assert f"neither: {header}." in refusal(f"{header},kernel,n,time_ms\n{cell},a,1,0.5\n{cell},a,2,0.7\n")


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        *((header, (1.4118, 1.8709)) for header in ("x", "torch/triton", "spdup")),
        *((header, (0.9123, 0.9456)) for header in ("rel_time", "cos_sim", "hit_rate", "gbps", "tok_s", "loss")),
    ],
)
def test_a_ratio_or_rate_beside_times_is_no_time(header, cells):
    text = "N,torch,triton,{}\n1024,0.0312,0.0221,{}\n2048,0.0623,0.0333,{}\n".format(header, *cells)
    message = refusal(text, unit="ms")
    assert Imported(text, unit="ms", **advised(message)).distinct("provider") == {"torch", "triton"}


@pytest.mark.parametrize("header", ["Speed-up", "delta_ms", "change", "saved_ms"])
def test_a_comparison_of_two_results_is_left_out(header):
    text = f"N,old (ms),new (ms),{header}\n1,0.5123,0.4111,0.1012\n2,0.7123,0.4111,0.3012\n"
    assert Imported(text, unit="ms").distinct("provider") == {"old", "new"}


@pytest.mark.parametrize(
    ("header", "cell"),
    {
        "warmup_ms": 25,
        "threshold_ms": 0.6,
        "start_ns": 8123,
        "time": 1772446500,
        "ci_low_ms": 0.41,
        "sd_ms": 0.01,
    }.items(),
)
def test_a_unit_alone_does_not_make_a_result(header, cell):
    assert cells(f"kernel,n,{header},latency_ms\na,1,{cell},0.5\n", unit="ms") == ["a(n=1) latency 0.5 ms"]


@pytest.mark.parametrize("header", ["2026-03-02", "a81f03c2"])
def test_a_column_for_each_run_is_no_provider(header):
    text = f"n,{header} (ms)\n1,0.5\n"
    assert "named like runs" in refusal(text)
    assert Imported(text, values=(f"{header} (ms)",)).distinct("value") == {0.5}


def test_a_rows_metric_may_be_a_verdict_or_a_count():
    text = "kernel,metric,value\n" + "".join(
        f"{k},latency,0.5\n{k},correct,{ok}\n{k},iters,81\n" for k, ok in ("a1", "b0")
    )
    assert cells(text, unit="ms") == ["a latency 0.5 ms", "b incorrect"]


def test_an_input_that_a_merged_cell_left_empty_is_reported():
    assert (
        "empty input as lacking it: line 3." in Imported("kernel,dtype,n,ms\na,f16,1,0.5\na,,2,0.7\nb,,2,0.9\n").notes
    )


@pytest.mark.parametrize(("header", "unit"), [("throughput", "ms"), ("rel_perf", "ms"), ("latency", "GB/s")])
def test_the_only_result_takes_no_unit_that_its_name_denies(header, unit):
    text = f"kernel,n,{header}\na,1,151.23\nb,1,171.23\n"
    assert f"no result seems to be in {unit}: {header}" in refusal(text, unit=unit)
    assert Imported(text, unit=unit, values=(header,)).distinct("unit") == {unit}


def test_a_rows_metric_brings_its_unit_or_declines_the_flags():
    text = "kernel,metric,value\na,time,1.5\na,speedup,1.7\na,tflops,171.5\n"
    assert cells(text, unit="ms") == ["a time 1.5 ms", "a tflops 171.5 TFLOPS"]


@pytest.mark.parametrize("other", ["speedup", "efficiency", "compression_ratio", "gpu_util", "peak_mem"])
def test_a_unit_goes_only_to_columns_of_its_kind(other):
    imported = Imported(f"n,{other},abs_latency\n1,1.4123,12.31\n2,1.8731,25.02\n", unit="ms")
    assert imported.values == {"n=1 [abs_latency]": 12.31, "n=2 [abs_latency]": 25.02}
    assert other in imported.notes


def test_a_table_of_speedups_takes_no_time_unit():
    assert "--axes" in refusal("n,speedup\n1,1.4123\n", unit="ms")
    assert "--axes" in refusal("kernel,n,speedup\na,1,1.4123\n", unit="ms")


@pytest.mark.parametrize("text", ['shape,time_us\n"64,128",5\n"32,768",7\n', "shape;time_us\n64,128;5,0\n32,768;7,0\n"])
def test_a_shape_is_a_list(text):
    assert Imported(text).values == {"shape=64,128 []": 5, "shape=32,768 []": 7}


@pytest.mark.parametrize(
    ("others", "hints", "param"),
    [
        ("1024", {}, "128,256"),
        ('"4,096"', {}, 128256),
        ('"65,536"', {}, 128256),
        ("64", {"decimal": "point"}, 128256),
    ],
)
def test_a_list_is_no_number(others, hints, param):
    text = f'kernel,lengths,time_ms\nscan,{others},0.18\nscan,"128,256",0.29\n'
    assert Imported(text, **hints).results[1].params == {"lengths": param}


def test_a_list_that_nothing_tells_from_a_number():
    assert "may be a list or one number" in refusal('kernel,lengths,time_ms\nscan,"128,256",0.29\n')
    assert "may be a list or one number" in refusal('kernel,lengths,time_ms\nscan,"32,768",0.2\nscan,"64,128",0.3\n')
    small = 'kernel,lengths,time_us\nscan,"1,2",5\n'
    assert "--decimal point if it is a list" in refusal(small)
    assert [Imported(small, decimal=mark).results[0].params["lengths"] for mark in ("point", "comma")] == ["1,2", 1.2]
    assert Imported("scan:\n   lengths  a (ms)\n0  128,256    0.29\n").values == {"lengths=128,256 [a]": 0.29}


@pytest.mark.parametrize(
    "line",
    [
        " > Perf (m={0:6}, n=  7168, layout=NT):   {0}.1 us |  751 TFLOPS | 1023 GB/s | 1.02x cuBLAS",
        "m={0}, n=7168, time={0}.5",
        "gemm, {0}, {0}.5 ms",
        "size: {0} | time: {0}.5",
    ],
)
def test_printed_lines_are_no_table(line):
    text = "Testing GEMM:\n" + "".join(line.format(m) + "\n" for m in (4096, 128, 64))
    assert "needs a header" in refusal(text, unit="ms")


@pytest.mark.parametrize(
    "summary",
    [
        "mean,2,1.5",
        "Average:,2,1.7",
        "geomean,2,9.5",
        "sum,4,3.0",
        "TOTAL,,3.0",
        "a,average,1.5",
        "Mean latency,2,1.5",
        "harmonic mean,-,1.125",
        "== ALL KERNELS ==,,3.0",
        "Gesamt,,3.0",
        "Σ,4,3.0",
        "b Total,,2.25",
        "a,,1.5",
        "a_median,1,0.75\na_stddev,1,0.01",
        "max,3,2.25\nmin,1,0.75",
    ],
)
def test_a_summary_row_is_no_case(summary):
    imported = Imported(f"kernel,n,time_ms\na,1,0.75\nb,3,2.25\n{summary}\n")
    assert (imported.distinct("benchmark", "value"), "summing up" in imported.notes) == (
        {("a", 0.75), ("b", 2.25)},
        True,
    )


def test_summaries_of_groups():
    text = "kernel,shape,time_ms\na,s,0.5\na,l,1.5\na,mean,1.0\nb,s,2.5\nb,l,3.0\nb,mean,2.75\n"
    assert Imported(text).distinct("value") == {0.5, 1.5, 2.5, 3}


@pytest.mark.parametrize(
    "name", ["sum", "mean", "max", "all", "avg pool", "total variation", "sum_rows", "moving average", "a_mean"]
)
def test_a_kernel_may_be_named_like_a_summary(name):
    assert len(Imported(f"kernel,n,time_ms\na,1,0.75\nb,1,2.25\n{name},1,0.9\n").results) == 3


@pytest.mark.parametrize(
    ("header", "good", "bad", "status"),
    [
        ("allclose", "True", "False", "incorrect"),
        ("is_correct", "1", "0", "incorrect"),
        ("accuracy", "pass", "fail_accuracy", "incorrect"),
        ("Skipped", "No", "Yes", "skipped"),
        ("success", "1", "0", "error"),
        ("error", "", "illegal memory access", "error"),
        ("result", "PASS", "FAIL", "error"),
        ("output_match", "True", "False", "incorrect"),
        ("is_valid", "1", "0", "incorrect"),
        ("ref_check", "✓", "✗", "incorrect"),
        ("outcome", "passed", "failed", "error"),
        ("state", "done", "timeout", "timeout"),
        ("status", "\uff4f\uff4b", "failed", "error"),
        ("#wrong", "0", "17", "incorrect"),
        ("error_occurred", "", "true", "error"),
        ("exit_code", "0", "139", "error"),
        ("error_msg", "", "illegal memory access", "error"),
        ("has_nan", "False", "True", "incorrect"),
        ("notes", "", "FAILED to converge", "error"),
    ],
)
def test_other_words_for_a_verdict(header, good, bad, status):
    text = f"kernel,n,time_ms,{header}\na,1,0.5,{good}\na,2,0.01,{bad}\n"
    assert cells(text) == ["a(n=1) latency 0.5 ms", f"a(n=2) {status}"]


def test_a_provider_that_always_failed_is_no_verdict_on_the_others():
    imported = Imported("n,base (ms),ours\n1,0.5,FAILED\n2,0.7,FAILED\n")
    assert imported.distinct("provider", "status", "tainted") == {("base", "ok", None)}


def test_a_verdict_on_one_provider():
    text = "n,sdpa-tflops,ours-accuracy,ours-tflops\n1,330.5,0,266.5\n"
    assert cells(text) == ["softmax(n=1) [sdpa] flop_rate 330.5 TFLOPS", "softmax(n=1) [ours] incorrect"]


def test_a_verdict_beside_several_providers_taints_them_all():
    imported = Imported("n,a (ms),b (ms),correct\n1,0.5,0.7,False\n2,0.6,0.8,True\n")
    assert [(r.value, bool(r.tainted)) for r in imported.results] == [
        (0.5, True),
        (0.7, True),
        (0.6, False),
        (0.8, False),
    ]


def test_two_entries_of_one_name_are_not_merged():
    twins = [{"name": "a", "value": value, "unit": "ns"} for value in (5, 9)]
    variants = {"a": [{"measures": {"latency": {"value": value}}} for value in (5, 9)]}
    for content in (twins, history("catch2", *twins), variants):
        assert "--repeats" in refusal(content)
        assert Imported(content, repeats="samples").results[0].samples == [5, 9]
    assert Imported(history("go", *twins)).results[0].samples == [5, 9]
    entry = json.dumps({"a": {"latency": {"value": 5}}})[1:-1]
    assert "two entries named 'a'" in refusal(f"{{{entry}, {entry}}}")
