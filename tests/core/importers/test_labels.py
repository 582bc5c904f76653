import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgauge.importers.labels import Label, read_label, split_header


@pytest.mark.parametrize(
    ("text", "unit", "better"),
    [
        *[(text, "us", "lower") for text in ("us", "µs", "μs", "Latency (US)", "time/us", "p50 us", "us/iter")],
        ("Time in s", "s", "lower"),
        ("TFLOP/s (larger is better)", "TFLOPS", "higher"),
        ("Bandwidth [GB / s]", "GB/s", "higher"),
        ("GPU memory usage (MiB)", "MiB", "lower"),
        ("Free memory (GB), higher is better", "GB", "higher"),
        ("Time (ms) per 1 GB", "ms", "lower"),
        ("tokens/s", "tokens/s", None),
        ("Time (micro seconds)", "us", "lower"),
        ("Milli-seconds", "ms", "lower"),
        ("Tera FLOP/s", "TFLOPS", "higher"),
        ("Top K ms", "ms", "lower"),
        *[(text, None, None) for text in ("Throughput (tokens per ms)", "M tokens/s", "millions of tokens/s")],
        *[(text, None, None) for text in ("ops per microsecond", "T FLOP/s", "Memory (1e9 bytes)", "Mega-bytes")],
        ("Gb/s", "Gb/s", None),
        ("Speedup (higher is better)", None, "higher"),
        *[(text, None, None) for text in ("", "Time", "Speedup", "ms / TFLOPS", "gbps", "min time", "FLOPs used")],
    ],
)
def test_labels(text, unit, better):
    assert read_label(text) == Label(unit, better)


@pytest.mark.parametrize(
    ("header", "name", "unit"),
    [
        ("Triton (GB/s)", "Triton", "GB/s"),
        ("TRITON (GB/S)", "TRITON", "GB/s"),
        ("Triton\uff08ms\uff09", "Triton", "ms"),
        ("torch (eager) (Latency (us))", "torch (eager)", "us"),
        ("Time_(ms) (ms / TFLOPS)", "Time", "ms"),
        ("Triton NS (ms)", "Triton NS", "ms"),
        ("TIME_MS (TFLOPS)", "TIME", "ms"),
        ("time_micro_seconds", "time", "us"),
        ("Triton ()", "Triton", None),
        ("TFLOPS", "", "TFLOPS"),
        ("TFLOPS (TFLOPS)", "", "TFLOPS"),
        ("tb_per_sec", "", "TB/s"),
        ("latency_us", "latency", "us"),
        ("time_s", "time", "s"),
        ("time/ms", "time", "ms"),
    ],
)
def test_headers_with_a_label(header, name, unit):
    found, label = split_header(header)
    assert (found, label.unit) == (name, unit)


@pytest.mark.parametrize(
    "header", ["Triton [FP16]", "Torch (jit)", "B", "S", "s", "s_qo", "H/S", "ViT (B)", "Triton (min)", "tile (64 KB)"]
)
def test_headers_that_are_only_names(header):
    assert split_header(header) == (header, Label())


@given(st.from_regex(r"[A-Z][a-z]{4,8}( \[FP\d\]| \(v\d\))?", fullmatch=True), st.sampled_from(["ms", "GB/s", "MB"]))
def test_a_series_goes_on_when_triton_appends_the_label(name, unit):
    before, after = split_header(name), split_header(f"{name} ({unit})")
    assert before[1].unit or after == (before[0], read_label(unit))


@pytest.mark.parametrize("header", ["tokens_per_ms", "ops_per_us", "Triton (tokens per ms)", "rows per minute"])
def test_a_count_in_a_span_of_time_is_no_time(header):
    assert split_header(header) == (header, Label())
