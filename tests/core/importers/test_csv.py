import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.core.importers.reading import Imported, refusal

CLEAN = "N,Triton (µs),Hugging Face (µs)\n1024.000000,4.190000,6.250000\n2048.000000,8.125000,1012.500000\n"
VALUES = {
    "N=1024 [Triton]": 4.19,
    "N=1024 [Hugging Face]": 6.25,
    "N=2048 [Triton]": 8.125,
    "N=2048 [Hugging Face]": 1012.5,
}
HEADER, FIRST, SECOND = CLEAN.splitlines()
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "Windows code page": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1024,000000", "1.024").replace("1012,5", "1.012,5"),
    "separator hint": f"sep=;\n{GERMAN}",
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "Markdown": "".join(f"| {line.replace(',', ' | ')} |\n" for line in (HEADER, "---,---,--:", FIRST, SECOND)),
    "Markdown in bold": "|**N**|`Triton (µs)`|Hugging Face (µs)|\n|1024|**4.19**|6.25|\n|2048|**8.125**|1012.5|\n",
    "title": f"Softmax, on an H100\n\n{CLEAN}",
    "title as wide as the table": f"Softmax, H100, latency (us)\n{CLEAN}",
    "padded title": f"Softmax,,\nDay,3,\n,,\n{CLEAN}",
    "comments and a footer": f"# exported\n{CLEAN}Measured overnight\n",
    "blank rows": f"\n{HEADER}\n\n{FIRST}\n,,\n  \n{SECOND}\n\n",
    "index": f",{HEADER}\n0,{FIRST}\n1,{SECOND}\n",
    "index saved twice": f",Unnamed: 0,{HEADER}\n0,0,{FIRST}\n1,1,{SECOND}\n",
    "spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "us": CLEAN.replace("µs", "us"),
    "Greek mu": CLEAN.replace("µs", "μs"),
    "unit in capitals": CLEAN.replace("µs", "US"),
    "row of units": f"N,Triton,Hugging Face\n,us,us\n{FIRST}\n{SECOND}\n",
    "units in cells": "N,Triton,Hugging Face\n1024,4.19 us,6.25us\n2048,8.125 us,1012.5 us\n",
    "total": f"{CLEAN}Total,12.315,1018.75\n",
    "two files joined": f"{HEADER}\n{FIRST}\n{HEADER}\n{SECOND}\n",
    "columns reversed": "\n".join(",".join(line.split(",")[::-1]) for line in CLEAN.splitlines()),
    "in a CI log": "".join(f"2026-03-02T10:15:00.1234567Z {line}\n" for line in ("$ cat a.csv", HEADER, FIRST, SECOND)),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_however_it_was_saved(how):
    imported = Imported(SAVED_AS[how])
    assert imported.values == VALUES
    assert imported.distinct("benchmark", "unit", "better", "metric") == {("softmax", "us", "lower", "latency")}


@given(
    values=st.lists(st.tuples(*[st.floats(1e-4, 1e7)] * 2), min_size=1, max_size=6),
    dialect=st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", "."), ("\t", ",")]),
    index=st.booleans(),
    title=st.sampled_from(["", "Results\n", "H100, 2 cards\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_table_reads_back(values, dialect, index, title, encoding):
    separator, mark = dialect
    rows = [["", "N", "a (ms)", "b (ms)"]]
    rows += [[str(n), *(f"{x:.6f}".replace(".", mark) for x in (2**n, *pair))] for n, pair in enumerate(values)]
    text = title + "\n".join(separator.join(row[0 if index else 1 :]) for row in rows)
    assert Imported(text.encode(encoding)).values == {
        f"N={2**n} [{name}]": float(f"{x:.6f}")
        for n, pair in enumerate(values)
        for name, x in zip("ab", pair, strict=True)
    }


@pytest.mark.parametrize("cell", ["", "N/A", "NaN", "inf", "OOM", "#DIV/0!", "-"])
def test_a_cell_without_a_number_is_skipped_and_counted(cell):
    imported = Imported(CLEAN.replace("4.190000", cell))
    assert imported.values == {key: value for key, value in VALUES.items() if value != 4.19}
    assert "Skipped 1 value without a number: line 2, column 'Triton (µs)'" in imported.notes


def test_stand_ins_for_a_missing_time_form_no_baseline():
    imported = Imported("N,a (ms),b (ms)\n1,0.0,-1\n2,0.5,0.25\n")
    assert [(r.value, bool(r.tainted)) for r in imported.results] == [(0, True), (0.5, False), (0.25, False)]
    assert "1 value of 0" in imported.notes
    assert "1 value below zero" in imported.notes


def test_a_row_without_its_input_is_counted():
    imported = Imported(CLEAN.replace("1024.000000", "NaN"))
    assert list(imported.values.values()) == [8.125, 1012.5]
    assert "Skipped 1 row whose inputs are empty: line 2" in imported.notes


@pytest.mark.parametrize(
    ("text", "axes", "providers"),
    [
        ("M,N,cuBLAS,Triton\n256.0,256.0,3.6,3.6\n512.0,512.0,3.6,104.9\n", ["M", "N"], {"cuBLAS", "Triton"}),
        ("op,backend,N,ours,theirs\nadd,a,1,1.2345,2.5\nmul,a,1,1.5,2.5\n", ["op", "backend", "N"], {"ours", "theirs"}),
        ("sparsity,ours,theirs\n0.5,1.2345,2.5\n0.9,1.5,2.3456\n", ["sparsity"], {"ours", "theirs"}),
        ("N,eps,a (MB),b (MB)\n1,0.00001,100,100\n2,0.00001,200,200\n", ["N", "eps"], {"a", "b"}),
        ("size (MB),NS,a (GB/s)\n1,2,100\n2,2,200\n", ["size (MB)", "NS"], {"a"}),
        ("N,sm_scale,ours\n1,0.088388,1.2345\n2,0.125,2.3456\n", ["N", "sm_scale"], {"ours"}),
        ("N,scale,a (ms)\n1,0.088388,1.2345\n2,0.125,2.3456\n", ["N", "scale"], {"a"}),
        ("name,CUDA (ms),Triton (ms)\nllama,1.5,2.5\nqwen,2.5,3.5\n", ["name"], {"CUDA", "Triton"}),
        ("N,a,b,Speedup\n1,1.2345,2.469,2.0001\n2,1.5,4.5,3.0\n", ["N"], {"a", "b"}),
        ("N,skip_ratio,a (ms)\n1,0.25,1.2345\n1,0.5,2.3456\n", ["N", "skip_ratio"], {"a"}),
        ("N,a-latency,a-gbps\n1,0.0056,8.98\n2,0.0058,17.86\n", ["N"], {"a-latency"}),
        ("B,S,a (),b ()\n1,128,3,4\n", ["B", "S"], {"a", "b"}),
        ("N,a,b\n1,,1.5\n2,,2.5\n", ["N"], {"b"}),
        ("N,a,b,a-min,b-min,a-max,b-max\n1,1.5,2.5,1.4,2.4,1.6,2.6\n2,2.5,3,2.4,2.9,2.6,3.1\n", ["N"], {"a", "b"}),
        ("N,a-GB/s,a-GB/s-min,a-CV,attempt\n1,473.39,90.08,0.01,7\n", ["N"], {"a"}),
        ("N,16,32\n1,1.5,2.5\n2,2.5,3.5\n", ["N"], {"16", "32"}),
        ("Hugging Face,Liger,N\n0.094208,0.01552,1024\n0.137376,0.018752,2048\n", ["N"], {"Hugging Face", "Liger"}),
    ],
)
def test_inputs_are_told_from_results(text, axes, providers):
    imported = Imported(text, unit="ms")
    assert (list(imported.results[0].params), imported.distinct("provider")) == (axes, providers)


@pytest.mark.parametrize(
    ("text", "axes"),
    [
        ("N,share,ours\n1,0.1,1.2345\n2,0.1,2.3456\n", ("N", "share")),
        ("M,N,ours\n1,2,300\n2,2,400\n", ("M", "N")),
        ("N,Triton,ours\n1,8.0,1.2345\n2,16.0,2.3456\n", ("N",)),
    ],
)
def test_where_they_cannot_be_told_axes_settles_it(text, axes):
    assert "--axes" in refusal(text, unit="ms")
    assert tuple(Imported(text, unit="ms", axes=axes).results[0].params) == axes


def test_axes_match_in_any_case_and_give_the_spelling():
    assert Imported("BATCH SIZE,a (ms)\n8,1.5\n", axes=("batch_size",)).values == {"batch_size=8 [a]": 1.5}


def test_unit_and_direction_are_never_guessed():
    assert "--unit" in refusal("N,Triton\n1,1.5\n")
    assert "--unit" in refusal("N,latency\n1,1.5\n")
    assert "--better" in refusal("N,Triton (tokens/s)\n1,1.5\n")
    assert "--better" in refusal("N,Triton\n1,1.5\n", unit="x")
    speedups = Imported("N,Triton (Speedup)\n1,1.5\n", unit="speedup", better="higher")
    assert speedups.distinct("provider", "unit", "better") == {("Triton", "speedup", "higher")}


def test_flags_do_not_overrule_the_file():
    imported = Imported(CLEAN, unit="GB/s", better="higher")
    assert imported.distinct("unit", "better") == {("us", "lower")}
    assert Imported("N,a (MB)\n1,2.5\n", better="higher").distinct("better") == {"higher"}


def test_a_column_without_a_unit_is_left_out_aloud():
    imported = Imported("N,a (ms),b (ms),speedup\n1,1.5,3.1,2.0667\n")
    assert imported.values == {"N=1 [a]": 1.5, "N=1 [b]": 3.1}
    assert "speedup" in imported.notes


def test_a_doubtful_comma_needs_a_flag():
    text = "N\ta (us)\n1\t1,234\n"
    assert "--decimal" in refusal(text)
    assert [Imported(text, decimal=mark).results[0].value for mark in ("comma", "point")] == [1.234, 1234]
    assert Imported(text.replace("\t", ";")).results[0].value == 1.234


def test_a_repeated_case_needs_a_flag():
    text = "N,a (ms)\n1,1.5\n1,2.5\n1,1.75\n"
    assert "--repeats" in refusal(text)
    (result,) = Imported(text, repeats="samples").results
    assert (result.value, result.samples) == (1.75, [1.5, 2.5, 1.75])
    assert Imported(text, repeats="separate").values == {
        "N=1 [a]": 1.5,
        "N=1, repeat=2 [a]": 2.5,
        "N=1, repeat=3 [a]": 1.75,
    }
    assert "repeats exactly" in Imported("N,a (ms)\n1,1.5\n1,1.5\n").notes


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("4.190000", "about 4"), "line 2, column 'Triton (µs)' has 'about 4'"),
        (CLEAN.replace("4.190000", "4,19"), "line 2 has 4 cells, but the header has 3"),
        (CLEAN.replace(".", ","), "line 2 has 6 cells, but the header has 3"),
        (f"{CLEAN}M,Torch (ms),Liger (ms)\n1,2.5,3.5\n", "line 4 begins another table"),
        ("N,a (ms),a (ms)\n1,1.5,2.5\n", "two columns named"),
        (f"{FIRST}\n{SECOND}\n", "needs a header"),
        (HEADER, "no rows"),
        ("N,a (ms)\n1,NaN\n", "holds no results"),
        ("", "empty"),
        ("Nothing was measured.\n", "none of the formats"),
        (b"PK\x03\x04", "save the sheet as CSV"),
        (b"\x1f\x8b\x08", "damaged gzip"),
    ],
)
def test_refusals_name_the_cause(content, cause):
    assert cause in refusal(content)


def test_the_name_of_a_copy_names_the_same_benchmark():
    paths = ["a/rms.v2.csv", "rms.v2 (1).csv", "rms.v2 - Copy.CSV", "rms.v2.csv.gz"]
    assert {Imported(CLEAN, path).results[0].benchmark for path in paths} == {"rms.v2"}
    assert Imported(CLEAN, benchmark="norm").distinct("benchmark") == {"norm"}
    assert "--benchmark" in refusal(CLEAN, path=None)


@pytest.mark.parametrize(
    ("path", "benchmark"),
    [
        *((f"rms{stamp}.csv", "rms") for stamp in ("_2026-03-02_101502", "-20260302", ".9f2c41d", "_20260302T1015Z")),
        ("2026-03-02 rms.csv", "rms"),
        ("slurm-81234.out", "slurm"),
        *((f"{name}.csv", name) for name in ("gemm_16384", "gemm_bf16f32", "attn_fa3d128", "long_run_128", "_rms")),
    ],
)
def test_a_stamp_in_the_files_name_starts_no_new_benchmark(path, benchmark):
    assert Imported(CLEAN, path).distinct("benchmark") == {benchmark}


def test_one_result_a_row_with_usual_headers():
    imported = Imported(
        "Kernel,Backend,dim,dtype,Median (us),std (us),iterations,GPU,commit\n"
        "norm,triton,1024,bf16,4.19,0.02,812,H100,abc\n"
        "norm,torch,1024,bf16,6.25,0.03,790,H100,abc\n"
        "rope,triton,,bf16,2.5,0.01,990,A100,abc\n"
    )
    assert [[str(r.cell) for r in results] for results in imported.results_of_runs] == [
        ["norm(dim=1024, dtype=bf16) [triton]", "norm(dim=1024, dtype=bf16) [torch]"],
        ["rope(dtype=bf16) [triton]"],
    ]
    assert [(run.gpu, run.commit.sha) for run in imported.runs] == [("H100", "abc"), ("A100", "abc")]
    assert imported.distinct("value", "metric") == {(4.19, "latency"), (6.25, "latency"), (2.5, "latency")}
    assert "std (us); iterations" in imported.notes


def test_one_result_a_row_with_columns_named_by_flags():
    text = "what,who,n,took,spare\nnorm,ours,8,12,3.5\nnorm,theirs,8,15,4.5\n"
    flags = {"benchmark_column": "what", "provider_column": "who", "unit": "ms"}
    imported = Imported(text, values=("took",), axes=("n",), **flags)
    assert (imported.values, imported.distinct("benchmark")) == ({"n=8 [ours]": 12, "n=8 [theirs]": 15}, {"norm"})
    assert "the columns are what, who, n, took, spare" in refusal(text, values=("time",), **flags)


def test_units_and_metrics_in_columns():
    imported = Imported("name,metric,value,unit\nnorm,time,4,µs\nnorm,peak,2,MiB\n")
    assert imported.distinct("benchmark", "metric", "value", "unit") == {
        ("norm", "time", 4, "us"),
        ("norm", "peak", 2, "MiB"),
    }


def test_a_unit_may_end_in_a_period():
    assert Imported("name,value,unit\nnorm,4,sec.\n").distinct("unit", "metric") == {("sec", "latency")}


def test_two_times_in_a_row_are_two_metrics():
    imported = Imported("kernel,n,mean_ms,median_ms\nnorm,1,1.6,1.5\n")
    assert imported.distinct("provider", "metric", "value") == {("", "mean", 1.6), ("", "median", 1.5)}


FLASHINFER = """\
routine,median_time,std_time,tflops,tb_per_sec,backend,batch_size,causal,m,refcheck,use_cupti,case_tag,repro_command
decode,0.02,0.001,10.0,0.5,fa2,16,True,,True,False,None,python3 bench.py --batch_size 16
bmm_fp8,0.5,0.002,1200.0,1.0,cudnn,4,,8192,False,True,small,python3 bench.py --m 8192
"""


@pytest.mark.parametrize("text", [FLASHINFER, FLASHINFER.replace("routine,median_time", "Routine,Median Time")])
def test_flashinfer(text):
    decode, bmm = Imported(text).results
    assert (str(decode.cell), decode.value, decode.unit) == ("decode(batch_size=16, causal=true) [fa2]", 0.02, "ms")
    assert (decode.flops, decode.bytes_moved, decode.timer) == (2e8, 1e7, "")
    assert (bmm.params, bmm.timer) == ({"batch_size": 4, "m": 8192, "case_tag": "small"}, "cupti")


@pytest.mark.parametrize("second", ["top_k", "top_k.1"], ids=["as written", "through pandas"])
def test_flashinfer_writes_some_columns_twice(second):
    text = f"routine,median_time,std_time,backend,top_k,m,{second}\nmoe,0.5,0.01,trtllm,8,,8\nbmm,0.2,0.01,cudnn,,4,\n"
    assert Imported(text).values == {"top_k=8 [trtllm]": 0.5, "m=4 [cudnn]": 0.2}


def test_numbered_providers_with_equal_values_are_no_copies():
    assert Imported("N,v.1,v.2\n1,1.5,1.5\n", unit="us").values == {"N=1 [v.1]": 1.5, "N=1 [v.2]": 1.5}


def test_flashinfers_three_headers_alone_give_no_unit():
    text = "routine,backend,median_time,n\ndecode,fa2,0.02,16\n"
    assert "--unit" in refusal(text)
    assert Imported(text, unit="us").values == {"n=16 [fa2]": 0.02}


LIGER = """\
kernel_name,kernel_provider,kernel_operation_mode,metric_name,metric_unit,x_name,x_label,x_value,y_value_50,\
y_value_20,y_value_80,extra_benchmark_config_str,gpu_name,timestamp,liger_version
moe,liger,full,speed,ms,T,tokens,128,1.5,1.4,1.6,"{""T"": null, ""E"": 8, ""mode"": ""forward""}",H100,2026-01-02 10:00:05,0.7.0
moe,liger,full,memory,MB,T,tokens,128,256,256,256,"{""T"": null, ""E"": 8, ""mode"": ""forward""}",H100,2026-01-02 10:00:00,0.7.0
moe,liger,full,speed,ms,E,experts,8,1.7,1.6,1.8,"{""T"": 128, ""E"": null, ""mode"": ""forward""}",H100,2026-01-02 10:01:00,0.7.0
rope,torch,,speed,ms,H,hidden,64,0.5,0.5,0.5,"{""shape"": [2, 3]}",B200,2026-05-02 10:00:00,0.8.0
"""  # noqa: E501


def test_liger():
    imported = Imported(LIGER)
    assert [(r.gpu, r.release, str(r.measured_at)) for r in imported.runs] == [
        ("H100", "v0.7.0", "2026-01-02 10:00:00+00:00"),
        ("B200", "v0.8.0", "2026-05-02 10:00:00+00:00"),
    ]
    speed, memory, other_sweep, rope = imported.results
    assert speed.params == {"T": 128, "E": 8, "sweep": "T", "operation_mode": "full", "mode": "forward"}
    assert (speed.value, speed.samples, speed.metric) == (1.5, None, "latency")
    assert (memory.cell, memory.value, memory.unit, memory.metric) == (speed.cell, 256, "MB", "memory")
    assert other_sweep.params == {**speed.params, "sweep": "E"}
    assert rope.params == {"H": 64, "sweep": "H", "shape": "[2, 3]"}
    assert "line 5 is not a JSON object" in refusal(LIGER.replace("[2, 3]", "(2, 3)"))


def test_a_list_of_lengths_is_not_a_number_in_thousands():
    imported = Imported('lengths,a (ms)\n64,0.5\n"512,512",1.5\n"2048,2048",2.5\n')
    assert [result.params["lengths"] for result in imported.results] == [64, "512,512", "2048,2048"]


def test_what_changes_from_run_to_run_is_no_part_of_a_series():
    header = "kernel,n,hostname,torch_version,correct,time_ms,iqr,outliers\n"
    imported = Imported(header + "norm,1,gpu7,2.9,True,0.121,0.01,1;2\nnorm,1,gpu8,2.10,True,0.125,0.01,3;4\n")
    assert [(run.host, run.environment) for run in imported.runs] == [
        ("gpu7", {"torch": "2.9"}),
        ("gpu8", {"torch": "2.10"}),
    ]
    assert [(str(r.cell), r.value) for r in imported.results] == [("norm(n=1)", 0.121), ("norm(n=1)", 0.125)]


def test_twin_columns_are_left_out_once_the_result_is_named():
    text = "Benchmark,T,CPU Time (sec),Noise,GPU Time (sec),Noise,BW (bytes/sec)\ncopy,I8,1.2e-05,0.05,4e-06,0.02,4e8\n"
    assert "--values" in refusal(text)
    assert "two columns named 'Noise'" in refusal(text, values=("noise",))
    imported = Imported(text, values=("GPU Time (sec)",))
    assert [(str(r.cell), r.value) for r in imported.results] == [("copy(T=I8)", 4e-06)]
    assert "Left out the 2 columns named 'Noise'." in imported.notes


def test_a_column_named_like_the_given_unit_holds_the_results():
    imported = Imported("benchmark,n,cycles\nadd,1,1200\n", unit="cycles", better="lower")
    assert [(str(r.cell), r.value, r.unit) for r in imported.results] == [("add(n=1)", 1200, "cycles")]


def test_slips_of_the_hand_are_kept_and_pointed_out():
    imported = Imported("kernel,n,time_ms\nnorm,1,0.5\nNORM,2,0.5\nnorm,3,0.5\nnorm,about 4,0.5\n")
    assert len(imported.results) == 4
    assert "'norm' and 'NORM' look alike" in imported.notes
    assert "Kept 1 value as text on an axis of numbers: n='about 4'." in imported.notes


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("kernel,dtype,time\na,f16,OOM\nb,f16,0.6\n", {"dtype=f16 []": 0.6}),
        ("kernel,dtype,time_ms\na,f16,did not run\nb,f16,0.6\n", {"dtype=f16 []": 0.6}),
        ("model,Triton\nlarge,failed\nsmall,0.6\n", {"model=small [Triton]": 0.6}),
    ],
)
def test_a_first_case_without_a_number_is_no_header(text, values):
    imported = Imported(text, unit="ms")
    assert (imported.values, "Skipped 1 value without a number: line 2" in imported.notes) == (values, True)


@pytest.mark.parametrize(
    ("header", "good", "bad", "status"),
    [
        ("status", "ok", "FAILED", "error"),
        ("Status", "success", "skipped: no fp8", "skipped"),
        ("status", "0", "timeout", "timeout"),
        ("correct", "True", "False", "incorrect"),
        ("passed", "1", "0", "incorrect"),
        ("status", "True", "False", "error"),
        ("status", "no error", "RUNTIME_ERROR", "error"),
        ("status", "done", "CUDA error", "error"),
        ("status", "PASSED (0 errors)", "compile_failed", "error"),
        ("status", "completed without errors", "completed with errors", "error"),
        ("status", "", "compile timed out", "timeout"),
        ("correct", "1.0", "0.0", "incorrect"),
        ("correct", "Y", "N", "incorrect"),
        ("correct", "✓", "✗", "incorrect"),
        ("passed", "✅ yes", "❌ no", "incorrect"),
    ],
)
def test_the_time_of_a_case_that_failed_is_no_result(header, good, bad, status):
    imported = Imported(f"kernel,n,time_ms,{header}\na,1,0.5,{good}\na,2,0.01,{bad}\n")
    found = [(str(r.cell), r.status, r.value, r.message) for r in imported.results]
    assert found == [("a(n=1)", "ok", 0.5, None), ("a(n=2)", status, None, f"{header}: {bad}")]


def test_a_verdict_that_is_not_understood_taints_its_row_where_others_are_ok():
    text = "kernel,n,time_ms,status\na,1,0.5,ok\na,2,0.7,diverged\n"
    assert [(r.value, bool(r.tainted)) for r in Imported(text).results] == [(0.5, False), (0.7, True)]
    imported = Imported(text.replace("ok", "measured").replace("diverged", "measured"))
    assert imported.distinct("tainted") == {None}
    assert "Could not read 1 verdict, and kept the numbers: 'measured'." in imported.notes


def test_a_header_and_a_row_that_disagree_on_the_unit():
    text = "kernel,n,time_ms,unit\na,1,1.5,us\n"
    assert refusal(text) == "line 2 gives the unit us, but 'time_ms' says ms; pass --unit."
    assert [Imported(text, unit=unit).distinct("unit") for unit in ("us", "ms")] == [{"us"}, {"ms"}]
    assert Imported("kernel,n,time_ms,cpu_time,unit\na,1,1.5,2.5,us\n").distinct("unit") == {"us", "ms"}


def test_a_spread_beside_a_providers_mean_is_no_provider():
    text = "n,ours_mean,ours_std,base_mean,std\n1,0.0312,0.0041,0.0443,0.0021\n4,0.0305,0.0011,0.0427,0.0023\n"
    assert Imported(text, unit="ms").distinct("provider") == {"ours_mean", "base_mean"}


def test_better_for_a_rate_does_not_turn_the_memory_beside_it_round():
    imported = Imported("kernel,n,throughput (tokens/s),memory (MB)\na,1,900.5,12.5\n", better="higher")
    assert imported.distinct("unit", "better") == {("tokens/s", "higher"), ("MB", "lower")}


def test_every_provider_of_a_table_of_speedups_is_a_result():
    imported = Imported("N,a (Speedup),b (Speedup)\n1,1.125,1.375\n", unit="speedup", better="higher")
    assert imported.values == {"N=1 [a]": 1.125, "N=1 [b]": 1.375}


@pytest.mark.parametrize(
    ("text", "params"),
    [
        ("kernel,n,max_abs_err,time_us\na,1,0,0.51\n", {"n": 1}),
        ("Time (%),time_us,name\n60.1,0.51,a\n", {}),
        ("samples,time_us\n64,0.51\n", {"samples": 64}),
        ("kernel,samples,time_us\na,64,0.51\n", {}),
        ("p:\n   N  iterations  time_us\n0  1           5     0.51\n", {"N": 1, "iterations": 5}),
    ],
)
def test_only_inputs_are_params(text, params):
    assert [result.params for result in Imported(text, values=("time_us",)).results] == [params]


def test_doubtful_rows_and_points_are_pointed_out():
    assert "too few cells as lacking the last ones: line 3" in Imported(f"{HEADER}\n{FIRST}\n2048,8.125\n").notes
    assert "'1.234' to mark decimals" in Imported("n;time_us\n1;1.234\n2;987\n").notes
    assert not Imported("n;time_us\n1;1.234\n2;0.987\n").notes


@pytest.mark.parametrize(
    ("cell", "value", "unit"),
    [
        ("0.5 ± 0.01", 0.5, "us"),
        ("512±3", 512, "us"),
        ("0,5 +/- 0,01", 0.5, "us"),
        ("0.5 ± 0.01 ms", 0.5, "ms"),
        ("1.25 ms ± 30 µs", 1.25, "ms"),
        ("0.5 ± 2%", 0.5, "us"),
        ("5e-1 +- 1e-02", 0.5, "us"),
    ],
)
def test_a_spread_after_a_value_is_left_out(cell, value, unit):
    imported = Imported(f"N;Triton\n1024;{cell}\n", unit="us")
    assert (imported.values, imported.distinct("unit")) == ({"N=1024 [Triton]": value}, {unit})
    assert "Left out the spread after 1 value: line 2" in imported.notes


@pytest.mark.parametrize("cell", ["± 0.01", "0.5 ± 0.01 parsecs", "0.5 ± 0.1 ± 0.1"])
def test_what_only_looks_like_a_value_with_a_spread_is_refused(cell):
    assert f"has {cell!r}, which is not a number" in refusal(f"N,time_us\n1,0.25\n2,0.75\n3,{cell}\n")
