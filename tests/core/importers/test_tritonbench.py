import pytest

from tests.core.importers.reading import Imported, cells, in_a_log, refusal

CSV = """\
(M, N);torch_scale-latency;triton_scale-latency;triton_scale-speedup;triton_scale-accuracy;cudnn-9-latency;cudnn-9-speedup
(512, 1024);0.0121;0.0071;1.704;1.0;not supported;
(512, 4096);0.0311;0.0042;7.404;0.0;"out of ""shared""; memory
second line";
(8, 8);12.5;CUDA OOM;;;0.25;50.0
average;4.18;0.0057;4.554;0.5;;
"""  # noqa: E501
PRINTED = """\
     (M, N)    torch_scale-latency    triton_scale-latency    triton_scale-speedup    triton_scale-accuracy          cudnn-9-latency    cudnn-9-speedup
-----------  ---------------------  ----------------------  ----------------------  -----------------------  -----------------------  -----------------
(512, 1024)      0.012100 (±2.00%)       0.007100 (±2.00%)                   1.704                      1              not supported
(512, 4096)      0.031100 (±2.00%)       0.004200 (±2.00%)                   7.404                      0    out of "shared"; memory
                                                                                                                         second line
     (8, 8)     12.500000 (±2.00%)                CUDA OOM                                                         0.250000 (±2.00%)                 50
    average                                                                  4.554                      0.5
"""  # noqa: E501
FIGURES = {
    "(512, 1024)": {"torch_scale]_latency": "0.0121", "triton_scale]_latency": "0.0071", "triton_scale]_speedup": 1.704}
    | {"triton_scale]_accuracy": 1.0, "cudnn]_9-latency": "not supported", "hw_roofline]_": 989.5},
    "(512, 4096)": {"torch_scale]_latency": "0.0311", "triton_scale]_latency": "0.0042", "triton_scale]_accuracy": 0.0}
    | {"cudnn]_9-latency": "out of memory", "cudnn]_9-speedup": None},
    "(8, 8)": {"torch_scale]_latency": "12.5", "triton_scale]_latency": "CUDA OOM", "cudnn]_9-latency": "0.25"},
    "average": {"torch_scale]_latency": 4.18},
}
JSON = {f"tritonbench_scale_fwd[x_{x}-{key}": value for x, row in FIGURES.items() for key, value in row.items()}
JSON["tritonbench_scale_fwd[triton_scale]-speedup-avg"] = 4.554
CELLS = [
    "scale(M=512, N=1024) [torch_scale] latency 0.0121 ms",
    "scale(M=512, N=1024) [triton_scale] latency 0.0071 ms",
    "scale(M=512, N=1024) [cudnn-9] skipped",
    "scale(M=512, N=4096) [torch_scale] latency 0.0311 ms",
    "scale(M=512, N=4096) [triton_scale] incorrect",
    "scale(M=512, N=4096) [cudnn-9] error",
    "scale(M=8, N=8) [torch_scale] latency 12.5 ms",
    "scale(M=8, N=8) [triton_scale] error",
    "scale(M=8, N=8) [cudnn-9] latency 0.25 ms",
]
EXAMPLE = """\
$ python examples/add.py
=================================================================
Benchmark Results
=================================================================
Implementation       Time (ms)    Speedup
-----------------------------------------------------------------
helion               0.0080       1.25x
torch compile        0.0100       1.00x (ref)
=================================================================
"""


def helion(kernel, operator):
    return f"{'=' * 60}\nKernel: {kernel}\n{'=' * 60}\n\nRunning {operator} benchmark with Helion implementation...\n"


@pytest.mark.parametrize(
    "text", [CSV, PRINTED, in_a_log(CSV), in_a_log(PRINTED), CSV.replace(".", ","), PRINTED.replace("     (M", "(M")]
)
def test_its_tables(text):
    assert cells(text, "scale.csv") == cells(text, "op_scale_k3x_9ab1.csv", unit="us") == CELLS


def test_its_json_goes_on_with_the_same_series_once_the_inputs_are_named():
    assert cells(JSON, axes=("M", "N")) == CELLS
    assert cells(JSON)[0] == "scale(x_val=(512, 1024)) [torch_scale] latency 0.0121 ms"
    assert "3 names, but the input (512, 1024) has 2 parts" in refusal(JSON, axes=("M", "N", "K"))


def test_its_nightly_json():
    imported = Imported({"name": "nightly", "env": {"device": "Acme 1"}, "metrics": JSON | {"tritonbench_a-pass": 0}})
    assert (imported.runs[0].gpu, len(imported.results)) == ("Acme 1", len(CELLS))
    assert "1 operator failed as a whole: tritonbench_a" in imported.notes


@pytest.mark.parametrize(
    ("label", "text", "params"),
    [
        ("x_val", "4096", {"x_val": 4096}),
        ("x_val", "128,256", {"x_val": "128,256"}),
        ("(B*T, H)", "torch.Size([8, 16])", {"B*T": 8, "H": 16}),
        ("(MNK)", "(1, 2, 3)", {"(MNK)": "(1, 2, 3)"}),
        ("(B, H) | Mask Type", "    (4, 16) |    causal", {"B": 4, "H": 16, "Mask Type": "causal"}),
    ],
)
def test_inputs(label, text, params):
    assert Imported(f"{label};a-latency\n{text};0.5\n").results[0].params == params


def test_rates_and_speedups_count_only_where_there_is_no_latency():
    text = "x_val;hw_roofline;a-latency;a-tflops;a-gbps;a-gpu_peak_mem;b-tflops;b-occupancy;c-speedup\n"
    text += "1;989.5;2.0;3.0;5.0;0.25;7.0;0.5;1.5\n"
    assert cells(text) == [
        "softmax(x_val=1) [a] latency 2 ms",
        "softmax(x_val=1) [a] gpu_peak_mem 0.25 GB",
        "softmax(x_val=1) [b] flop_rate 7 TFLOPS",
        "softmax(x_val=1) [c] speedup 1.5 x",
    ]
    imported = Imported(text, values=("occupancy",), unit="share", better="higher")
    assert (imported.results[0].flops, imported.results[0].bytes_moved) == (6e9, 1e7)
    assert ("occupancy", 0.5, "share") in imported.distinct("metric", "value", "unit")
    assert "the metrics are" in refusal(text, values=("power",))


def test_what_is_no_figure_of_a_working_kernel():
    text = "X Val;a-latency;a-speedup;a-check\n1;0.5;;pass\n2;0.75;;fail\n3;inf;0.0;\naverage;inf;;\nmax;0.75;;\n"
    assert cells(text) == ["softmax(x_val=1) [a] latency 0.5 ms", "softmax(x_val=2) [a] incorrect"]


def test_a_table_of_an_operators_own_metrics():
    text = "x_val;a-kernel_sum;a-ncu_tflops\n(<function f at 0x7f3a2c001230>, 4);0.5;3.25\n"
    assert "unless --values names them: kernel_sum, ncu_tflops" in refusal(text)
    assert cells(text, values=("kernel_sum",), unit="ms") == ["softmax(x_val=(<function f>, 4)) [a] kernel_sum 0.5 ms"]


def test_naming_its_columns_reads_it_as_any_table_and_still_heeds_the_accuracy():
    assert cells(CSV, values=("triton_scale-latency",), axes=("(M, N)",), unit="ms") == [
        "softmax((M, N)=(512, 1024)) [triton_scale-latency] latency 0.0071 ms",
        "softmax((M, N)=(512, 4096)) [triton_scale-latency] incorrect",
    ]


def test_the_log_names_each_table():
    log = f"python run.py --op add --mode bwd\n{PRINTED}{helion('norm-bwd', 'norm')}{PRINTED}"
    log += f"Running exp benchmark with 2 Helion implementations...\n{CSV}[tritonbench] Running sum_fwd: run.py\n{CSV}"
    assert Imported(log).distinct("benchmark") == {"add_bwd", "norm-bwd", "exp", "sum"}
    assert Imported(f"python run.py --op add,exp\n{PRINTED}").distinct("benchmark") == {"softmax"}


def test_tables_that_a_buffer_parted_from_their_names():
    assert "python -u" in refusal(helion("add", "add") + helion("exp", "exp") + PRINTED + PRINTED)


@pytest.mark.parametrize("text", [PRINTED[: PRINTED.index("0.250000") + 4], CSV[: CSV.index("0.25;") + 3]])
def test_a_row_that_is_cut_off_is_not_read_short(text):
    assert cells(text, "scale.log") == CELLS[:6]
    assert "Skipped 1 row" in Imported(text).notes


def test_an_input_of_zero_is_no_index_of_a_pandas_frame():
    text = "scale:\n  x_val    a-latency\n-------  -----------\n      0          0.5\n      1          1.5\n"
    assert Imported(text).values == {"x_val=0 [a]": 0.5, "x_val=1 [a]": 1.5}


def test_anybodys_table_with_such_headers_has_no_unit():
    assert "--unit" in refusal("n,a-latency\n1,0.5\n")
    assert "--unit" in refusal("n;mean-latency;max-latency\n1;0.5;0.7\n")


def test_helions_examples():
    assert cells(EXAMPLE) == ["add [helion] latency 0.008 ms", "add [torch compile] latency 0.01 ms"]
    assert "--repeats" in refusal(EXAMPLE + EXAMPLE.replace("0.0080", "0.0160"))
