import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.core.importers.reading import Imported, refusal

TABLE = """\
norm-causal=True:
   batch size     dtype   shape  SGL Kernel (us)  torch (eager) (us)
0           1  fp8 e4m3  (2, 1)        11.821429           13.071429
1         128      bf16  (2, 8)              NaN           13.642857
"""
VALUES = {
    "batch size=1, dtype=fp8 e4m3, shape=(2, 1) [SGL Kernel]": 11.821429,
    "batch size=1, dtype=fp8 e4m3, shape=(2, 1) [torch (eager)]": 13.071429,
    "batch size=128, dtype=bf16, shape=(2, 8) [torch (eager)]": 13.642857,
}
NOISE = "Summary:\nsuite results\n0 errors found\n$ python bench.py\n[INFO] compiling, please wait\n"

PREFIXES = {
    "none": "",
    "indented": "    ",
    "GitHub Actions": "2026-03-02T10:15:00.1234567Z ",
    "gh run view": "bench (h100)\tRun benchmarks\t2026-03-02T10:15:00.1234567Z ",
    "GitLab": "2026-03-02T10:15:00.123456Z 01O ",
    "Jenkins": "[2026-03-02T10:15:00.123Z] ",
    "clock": "10:15:00  ",
    "Buildkite": "\x1b_bk;t=1772446500123\x07",
    "docker build": "#12 3.451 ",
    "torchrun in CI, in colour": "2026-03-02T10:15:00.1234567Z \x1b[36;1m[rank0]:\x1b[0m",
}


@pytest.mark.parametrize("system", PREFIXES)
def test_a_table_in_a_log(system):
    log = "".join(f"{PREFIXES[system]}{line}\r\n" for line in f"{NOISE}{TABLE}2 passed in 3.1s\n{NOISE}".splitlines())
    imported = Imported(log, "job.log")
    assert (imported.values, imported.distinct("benchmark")) == (VALUES, {"norm-causal=True"})
    assert "Skipped 1 value without a number" in imported.notes


@pytest.mark.parametrize("warnings", [1, 500])
def test_other_output_between_the_rows(warnings):
    between = "UserWarning: slow path\n\n" * warnings
    assert Imported(TABLE.replace("\n1 ", f"\n{between}1 ")).values == VALUES


def test_a_far_line_that_begins_with_the_next_index_is_no_row():
    imported = Imported(TABLE + "compiling\n" * 30 + "2 workers exited with 0\n")
    assert (imported.values, "missing" in imported.notes) == (VALUES, False)


@pytest.mark.parametrize(("row", "damage"), [(1, "{}[W1229] a warning"), (2, "{}[W1229] a warning"), (1, "Note:{}")])
def test_a_row_that_other_output_broke_into_is_counted(row, damage):
    rows = [f"{index}  {index + 1}.0         0.{index}5" for index in range(3)]
    rows[row] = damage.format(rows[row])
    imported = Imported("\n".join(["add:", "     N  Triton (ms)", *rows]))
    assert imported.values == {f"N={n + 1} [Triton]": float(f"0.{n}5") for n in range(3) if n != row}
    assert "Rows are missing, or mixed with other output, in 1 table: 1 of add." in imported.notes


def test_a_last_provider_without_any_number():
    imported = Imported("large:\n     n  triton (ms) torch (ms)\n0   64       79.008        OOM\n")
    assert imported.values == {"n=64 [triton]": 79.008}
    assert "Skipped 1 value without a number" in imported.notes


def test_results_in_json_beside_a_table_are_pointed_out():
    results = {"context": {}, "benchmarks": [{"name": "a", "real_time": 1.5, "time_unit": "ns"}]}
    imported = Imported(f'{TABLE}{{"level": "info"}}\n{json.dumps(results, indent=2)}\n')
    assert imported.values == VALUES
    assert "Left out 1 piece of Google Benchmark JSON, to be imported by itself: line 6." in imported.notes


def test_a_header_that_lost_its_indent():
    assert Imported(TABLE.replace("\n   batch", "\nbatch")).values == VALUES


def test_a_table_that_lost_its_alignment():
    text = "add:\nN Triton (GB/s) Torch [FP16] (GB/s)\n0 1024.0 8.5 9.5\n1 2048.0 16.5 19.5\n"
    assert Imported(text).values["N=2048 [Torch [FP16]]"] == 19.5
    assert "does not line up" in refusal(text.replace("Triton", "Our Kernel"))


def test_a_row_that_is_cut_off_is_not_read_short():
    imported = Imported(TABLE.rstrip()[:-8])
    assert list(imported.values.values()) == [11.821429, 13.071429]
    assert "1 row that the log cuts off: line 4" in imported.notes


def test_tables_with_different_axes_share_one_flag():
    log = "a:\n     M    N  Triton\n0  1.0  2.0     8.0\nb:\n     K  Triton\n0  4.0     9.0\n"
    assert Imported(log, unit="ms", axes=("M", "N", "K")).values == {"M=1, N=2 [Triton]": 8, "K=4 [Triton]": 9}


def test_one_title_over_two_tables_needs_a_flag():
    log = TABLE + TABLE.replace("13.", "14.")
    assert "--repeats" in refusal(log)
    assert len(Imported(log, repeats="separate").results) == 6


def test_a_table_shortened_by_hand():
    log = "a:\n     N  Triton\n1  2.0     1.5\n2  4.0     2.5\n\nb:\n     N  Triton\n3  8.0     3.5\n"
    assert Imported(log, unit="ms").distinct("benchmark", "value") == {("a", 1.5), ("a", 2.5), ("b", 3.5)}


def test_what_pandas_left_out_is_reported():
    log = """\
softmax:
          N  Triton  ...  Torch (jit)
0     256.0   546.1  ...        199.8
..      ...     ...  ...          ...
97  12672.0   675.8  ...        223.6

[98 rows x 5 columns]
"""
    imported = Imported(log, unit="GB/s")
    assert list(imported.values.items())[1:3] == [("N=256 [Torch (jit)]", 199.8), ("N=12672 [Triton]", 675.8)]
    assert (len(imported.results), "Only part of 1 table" in imported.notes) == (4, True)


def test_a_frame_that_pandas_folded():
    log = "wide:\n     N  first one  \\\n0  1.0        1.5   \n1  2.0        2.5   \n\n   second one\n0         3.5\n1         4.5\n"  # noqa: E501
    assert Imported(log, unit="ms").values == {
        "N=1 [first one]": 1.5,
        "N=1 [second one]": 3.5,
        "N=2 [first one]": 2.5,
        "N=2 [second one]": 4.5,
    }


def test_a_frame_without_a_title():
    frame = TABLE.partition("\n")[2]
    assert Imported(frame, "norm.txt").distinct("benchmark") == {"norm"}
    assert "Left out 1 table without a title" in Imported(f"{TABLE}\ndone\n{frame}").notes


@given(
    st.lists(
        st.from_regex(r"[A-Z][a-z]{5}( [A-Z][a-z]{4}\d){0,2}", fullmatch=True), min_size=1, max_size=3, unique=True
    ),
    st.lists(st.floats(1e-3, 1e6), min_size=1, max_size=12),
    st.sampled_from(list(PREFIXES.values())),
)
def test_any_printed_table_reads_back(names, values, prefix):
    columns = [["N", *(f" {2.0**n}" for n in range(len(values)))]]
    columns += [[f" {name} (ms)", *(f" {x + k:.6f}" for x in values)] for k, name in enumerate(names)]
    index = ["", *map(str, range(len(values)))]
    lines = [
        " ".join([index[row].ljust(len(index[-1])), *(cells[row].rjust(max(map(len, cells))) for cells in columns)])
        for row in range(len(index))
    ]
    results = Imported("".join(f"{prefix}{line}\n" for line in ["title:", *lines])).results
    assert [(r.params, r.provider, r.value) for r in results] == [
        ({"N": 2**n}, name, float(f"{x + k:.6f}")) for n, x in enumerate(values) for k, name in enumerate(names)
    ]


MARKER = """\
====================================================================================================
          dim           dtype |         jit(us)      torch(us) |       jit(GB/s)    torch(GB/s)
----------------------------------------------------------------------------------------------------
0        1024  torch.bfloat16 |          2.0000            N/A |          500.00            N/A
1        4096  torch.bfloat16 |          4.0000         8.0000 |         1000.00         500.00
====================================================================================================
"""


def test_markers_table():
    imported = Imported(MARKER, "bench_norm.txt")
    assert imported.values == {
        "dim=1024, dtype=torch.bfloat16 [jit]": 2,
        "dim=4096, dtype=torch.bfloat16 [jit]": 4,
        "dim=4096, dtype=torch.bfloat16 [torch]": 8,
    }
    assert imported.distinct("benchmark", "unit") == {("bench_norm", "us")}
    assert imported.results[0].bytes_moved == round(500 * 2**30 * 2e-6)


def test_a_log_with_both_styles():
    log = f"python3 /ci/bench_norm.py\n{MARKER}python -m suite.bench_rope\n{MARKER}python3 other.py\n{TABLE}"
    imported = Imported(log, "job.log")
    assert imported.distinct("benchmark") == {"bench_norm", "bench_rope", "norm-causal=True"}
    assert (len(imported.runs), len(imported.results)) == (1, 9)
    assert "without a title" not in imported.notes


@pytest.mark.parametrize("prefix", ["", "2026-03-02T10:15:00.1234567Z "])
def test_json_amid_other_output(prefix):
    row = {"name": "BM_copy/8", "real_time": 2.5, "time_unit": "us"}
    printed = json.dumps({"context": {}, "benchmarks": [row]}, indent=2)

    def log(*parts):
        return "".join(f"{prefix}{line}\n" for line in "\n".join(parts).splitlines())

    banner = 'Running ./bench\nLoad Average: 0.52, 0.58, 0.59\n{"level": "info"}'
    imported = Imported(log(banner, printed, "Next", printed[:-30]))
    assert (imported.format, imported.values) == ("Google Benchmark JSON", {"arg0=8 []": 2.5})
    assert "Left out 1 piece of JSON that is cut off or damaged: line 15." in imported.notes
    assert "cut off" in refusal(log(banner, printed[:-30]))
