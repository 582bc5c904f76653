"""The CSV of NVBench, the CUTLASS profiler and Nsight Compute."""

import re

import pytest

from tests.core.importers.reading import Imported, cells, in_a_log, refusal

NVBENCH = """\
Benchmark,Device,Device Name,T,Elements (pow2),Elements,Skipped,NumItems,Samples,CPU Time (sec),Noise,GPU Time (sec),\
Noise,Elem/s (elem/sec),GlobalMem BW (bytes/sec),BWUtil,Samples,Batch GPU (sec),Batch,Stride,Count,Size (bytes),CPU Time (sec)
scale,0,Acme 1,pair<int, float>,2^10,1024,No,2048,5120,1.12e-05,0.031,5e-06,0.062,409600000,2e9,0.1,201334,2.4e-06,,,,,
scale,0,Acme 1,I8,2^13,8192,Yes,,,,,,,,,,,,,,,,
scale,1,Acme 2,I8,2^13,8192,No,16384,731,2.1e-05,0.02,1e-05,0.01,1638400000,2e9,0.1,8110,9e-06,,,,,
gather,0,Acme 1,,,,No,,815,3e-05,0.02,2e-05,0.01,150000000,,,,,8,0.5,3000,12000,
host,,,,,,No,,,,,,,,,,,,,4,,,0.001
"""  # noqa: E501

CUTLASS = """\
commit,run_id,build_type,Problem,Provider,OperationKind,Operation,Disposition,Status,m,A,split_k_slices,op_class,cta_m,stages,\
Bytes,Flops,Flops/Byte,Runtime,Runtime_0,Runtime_1,GB/s,GFLOPs
abc,77,lto,1,CUTLASS,gemm,gemm_128,passed,success,1024,f16:column,,tensorop,128,4,6291456,2149580800,341,0.0213,0.0212,0.0214,275.1,100919
abc,77,lto,1,cuBLAS,gemm,gemm_128,not_run,success,1024,f16:column,,tensorop,128,4,6291456,2149580800,341,0.02,0.02,0.02,293,107479
abc,77,lto,1,CUTLASS,gemm,gemm_256,incorrect,success,1024,f16:column,,tensorop,256,3,6291456,2149580800,341,0.0113,0.01,0.01,518.5,190228
abc,77,lto,2,CUTLASS,gemm,gemm_128,failed,internal,8,f16:column,2,tensorop,128,4,64,128,2,0,0,0,,
abc,77,lto,2,CUTLASS,gemm,gemm_256,not_run,not_supported,8,f16:column,2,tensorop,256,3,64,128,2,0,0,0,,
abc,77,lto,2,CUTLASS,gemm,gemm_64,not_verified,success,8,f16:column,2,tensorop,64,3,64,128,2,0,0,0,,
"""

LAUNCH = ["ID", "Process ID", "Process Name", "Host Name", "Kernel Name", "Block Size", "Grid Size", "Device", "CC"]
KERNEL = "void ns::blur<(bool)1, float>(float *, void (*)(int))"
BLUR = "ns::blur<(bool)1, float>(grid=(64, 1, 1), block=(16, 1, 1))"


def quoted(*rows):
    return "".join(",".join('"{}"'.format(str(cell).replace('"', '""')) for cell in row) + "\n" for row in rows)


def launch(number, kernel=KERNEL, grid=64, device=0):
    return [number, 4242, "python3", "127.0.0.1", kernel, "(16, 1, 1)", f"({grid}, 1, 1)", device, "9.0"]


def details(*times, unit="us", name="Duration", **of_launch):
    rows = [[*LAUNCH, "Section Name", "Metric Name", "Metric Unit", "Metric Value", "Rule Name", "Rule Description"]]
    for number, time in enumerate(times):
        rows.append([*launch(number, **of_launch), "Speed Of Light", "Memory Throughput", "%", "46"])
        rows.append([*launch(number, **of_launch), "Speed Of Light", name, unit, time])
        rows.append([*launch(number, **of_launch), "Memory", "Memory Throughput", "Gbyte/second", "133"])
        rows.append([*launch(number, **of_launch), "SpeedOfLight", "", "", "", "Bottleneck", "Look, at this"])
    return "==PROF== Connected to process 4242\nresult: 1, 2, 3\n" + quoted(*rows)


RAW = quoted(
    [*LAUNCH, "device__attribute_display_name", "dram__bytes_read.sum", "gpu__time_duration.sum"],
    [*[""] * 10, "Mbyte", "us"],
    [*launch(0), "Acme 1", "1.274368", "31.872000"],
    [*launch(1, grid=128), "Acme 1", "2.500000", "1,063.500000"],
    [*launch(2, device=1), "Acme 2", "1.274368", "20.000000"],
)


@pytest.mark.parametrize("text", [NVBENCH, in_a_log(NVBENCH), re.sub(r",(?=[,\n])", ",NaN", NVBENCH)])
def test_nvbench(text):
    assert cells(text) == [
        "scale(T=pair<int, float>, Elements=1024) latency 5e-06 s",
        "scale(T=pair<int, float>, Elements=1024) cpu_time 1.12e-05 s",
        "scale(T=pair<int, float>, Elements=1024) batch_time 2.4e-06 s",
        "scale(T=I8, Elements=8192) skipped",
        "gather(Batch=8, Stride=0.5) latency 2e-05 s",
        "gather(Batch=8, Stride=0.5) cpu_time 3e-05 s",
        "scale(T=I8, Elements=8192) latency 1e-05 s",
        "scale(T=I8, Elements=8192) cpu_time 2.1e-05 s",
        "scale(T=I8, Elements=8192) batch_time 9e-06 s",
        "host(Stride=4) latency 0.001 s",
    ]
    imported = Imported(text.replace("Stride,Count", "Stride,Items"), axes=("elements", "Stride"))
    assert [run.gpu for run in imported.runs] == ["Acme 1", "Acme 2", None]
    assert (imported.results[0].params, imported.results[0].bytes_moved) == ({"elements": 1024}, 10_000)


def test_a_spreadsheet_may_give_only_nvbenchs_axes_a_decimal_comma():
    text = "Benchmark;Device;Device Name;Stride;Skipped;GPU Time (sec)\na;0;X;0,25;No;1.5e-05\n"
    assert cells(text) == ["a(Stride=0.25) latency 1.5e-05 s"]


@pytest.mark.parametrize(
    "text",
    [
        CUTLASS,
        in_a_log(f"CSV Results:\n\n{CUTLASS}"),
        CUTLASS.replace(",", ";"),
        CUTLASS.replace(",m,A,split_k_slices,", ",M,a,Split K Slices,"),
    ],
)
def test_cutlass(text):
    assert cells(text) == [
        "gemm_128(build_type=lto, m=1024, A=f16:column) [CUTLASS] latency 0.0213 ms",
        "gemm_128(build_type=lto, m=1024, A=f16:column) [cuBLAS] latency 0.02 ms",
        "gemm_256(build_type=lto, m=1024, A=f16:column) [CUTLASS] incorrect",
        "gemm_128(build_type=lto, m=8, A=f16:column, split_k_slices=2) [CUTLASS] error",
        "gemm_256(build_type=lto, m=8, A=f16:column, split_k_slices=2) [CUTLASS] skipped",
    ]
    imported = Imported(text, axes=("m",))
    first = imported.results[0]
    assert (imported.runs[0].commit.sha, first.params, first.flops) == ("abc", {"m": 1024}, 2149580800)
    assert "Skipped 1 value without a number" in imported.notes


def test_what_changes_from_run_to_run_is_no_param():
    assert "build" not in Imported(CUTLASS.replace("run_id", "build")).results[0].params
    text = "Benchmark,Device,Device Name,N,Skipped,GPU Time (sec),SM Clock (Hz),Steps\n"
    text += "a,0,X,1,No,1e-5,1980000000,811\nb,0,X,1,No,1e-5,1755000000,377\n"
    assert cells(text) == ["a(N=1) latency 1e-05 s", "b(N=1) latency 1e-05 s"]


def test_cutlass_read_as_any_table_still_heeds_the_disposition():
    found = cells(CUTLASS, benchmark_column="Operation", axes=("m",), values=("Runtime",), unit="ms")
    assert found[2] == "gemm_256(m=1024) [CUTLASS] incorrect"


def test_a_row_with_a_cell_too_many_is_refused():
    assert "line 2 has 24 cells, but the header has 23" in refusal(CUTLASS.replace("0.0213", "0,0213"))


@pytest.mark.parametrize(
    ("time", "unit", "name", "microseconds"),
    [
        ("31.87", "us", "Duration", 31.87),
        ("31,87", "usecond", "Duration", 31.87),
        ("1.42", "msecond", "Duration (gpu__time_duration.sum)", 1420),
        ("31,872", "nsecond", "gpu__time_duration.sum", 31.872),
        ("31.872", "ns", "gpu__time_duration.avg", 31.872),
        ("1.031.872", "ns", "Duration", 1031.872),
        ("31\u202f872", "ns", "Duration", 31.872),
        ("31,872.00", "ns", "Duration", 31.872),
        ("31872 (31872)", "ns", "Duration", 31.872),
    ],
)
def test_a_duration_in_any_unit_and_locale(time, unit, name, microseconds):
    (result,) = Imported(details(time, unit=unit, name=name)).results
    assert (str(result.cell), result.metric, result.timer) == (BLUR, "latency", "ncu")
    assert result.value * {"ns": 1e-3, "us": 1, "ms": 1e3}[result.unit] == pytest.approx(microseconds)


def test_launches_are_samples_unless_they_are_too_unlike():
    (result,) = Imported(in_a_log(details("31.00", "95.00", "32.00"))).results
    assert (result.value, result.samples) == (32, [31, 95, 32])
    unlike = details("31.00", "95.00", "32.00", "96.00")
    assert "take from 31 to 96 µs; pass --repeats" in refusal(unlike)
    assert len(Imported(unlike, repeats="separate").results) == 4


def test_the_raw_page():
    imported = Imported(RAW)
    assert [(run.gpu, len(run.entries)) for run in imported.runs] == [("Acme 1", 2), ("Acme 2", 1)]
    assert [result.value for result in imported.results] == [31.872, 1063.5, 20]
    assert cells(RAW, values=("dram__bytes_read.sum",))[0] == f"{BLUR} dram__bytes_read.sum 1.27437 Mbyte"
    assert Imported(RAW, axes=("grid",)).results[0].params == {"grid": "(64, 1, 1)"}


def test_a_summary():
    header = [*LAUNCH[1:], "Invocations", "Metric Name", "Metric Unit", "Minimum", "Maximum", "Average"]
    text = quoted(header, [*launch(0)[1:], 3, "Duration", "us", "30.00", "34.00", "31.50"])
    assert cells(text) == [f"{BLUR} latency 31.5 us"]


def test_further_metrics_are_asked_for_by_name():
    assert cells(details("31.87"), values=("memory throughput",), better="higher") == [
        f"{BLUR} memory throughput (%) 46 %",
        f"{BLUR} latency 31.87 us",
        f"{BLUR} memory throughput 133 Gbyte/s",
    ]
    assert "have no Duration" in refusal(details("7", name="Elapsed Cycles", unit="cycle"))
    assert "have no Power" in refusal(details("7"), values=("Power",))


def test_nvtx_ranges_name_the_case_without_their_thread():
    header = [
        *LAUNCH,
        "thread Domain:Push/Pop_Range:PL_Type:PL_Value:CLR_Type:Color:Msg_Type:Msg",
        "gpu__time_duration.sum",
    ]
    ranges = "4242  " + "  ".join(f'"<default domain>:{name}{":none" * 6}"' for name in ("decode", "aten::mm"))
    text = quoted(header, [*[""] * 10, "ns"], [*launch(0), ranges, "1,024"])
    assert Imported(text).results[0].params["nvtx"] == "decode/aten::mm"


def test_overloads_and_long_names_stay_apart():
    names = ["f(int)", "f(float)", *(f"g<{'cute::C<1>, ' * 99}{n}>(int)" for n in (1, 2))]
    results = Imported("".join(details("1.50", kernel=name) for name in names)).results
    assert [result.params.get("signature") for result in results] == ["f(int)", "f(float)", None, None]
    assert len({result.benchmark for result in results}) == 3
