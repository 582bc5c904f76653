import io

from kernelgauge.document.schema import Result
from kernelgauge_cli.result_table import MOST_ROWS, print_results
from tests.support import documents


def timed(size, provider, value, **fields):
    return Result(**documents.result(value, params={"dim": 64, "size": size}, provider=provider, **fields))


def lines(results, **options):
    shown = io.StringIO()
    print_results(results, shown, **options)
    return [" ".join(line.split()) for line in shown.getvalue().splitlines()]


def test_providers_stand_side_by_side_with_their_rates():
    shown = lines(
        [
            timed(1, "triton", 2, bytes_moved=5e6),
            timed(1, "triton", 9, metric="peak_memory", timer="", unit="B"),
            timed(1, "torch", 4, bytes_moved=5e6),
            timed(2, "triton", 1000, flops=2e11),
            timed(2, "torch", 8, unit="ms"),
        ]
    )
    assert shown[1:3] == ["silu_and_mul (latency, graph-cold): dim=64", "size triton torch"]
    assert shown[4:] == [
        "1 2.00 µs 2,500 GB/s 4.00 µs 1,250 GB/s",
        "2 1.00 ms 200 TFLOP/s 8.00 ms",
        "Time relative to triton (geometric mean): torch 4.00×",
        "",
        "4 cells measured.",
    ]


def test_each_timer_has_its_table_and_a_launch_time_no_bandwidth():
    shown = lines([timed(1, "triton", 2), timed(1, "triton", 7, metric="launch_time", timer="host", bytes_moved=8)])
    assert {"2.00 µs", "7.00 µs", "silu_and_mul (launch_time, host): dim=64, size=1", "1 cell measured."} <= set(shown)


def test_a_thousand_cases_fit_a_screen_and_hide_no_failure():
    results = [timed(size, "triton", size + 1) for size in range(1000)]
    results += [timed(size, "torch", None, status="skipped", message="needs sm_90") for size in range(500)]
    results += [timed(size, "torch", None, status="incorrect", message=f"off by {size}.5") for size in range(500, 999)]
    results.append(timed(999, "torch", None, status="error", message="illegal memory access\nFor debugging, ..."))
    shown = lines(results)
    assert len(shown) < MOST_ROWS + 20
    assert {
        "0 1.00 µs skipped",
        "999 1.00 ms error",
        "30 of 1,000 cases; --all-rows shows the rest.",
        "skipped, 500 cells: needs sm_90",
        "incorrect, 499 cells: off by 500.5",
        "- and 496 more",
        "error, 1 cell: illegal memory access",
        "- silu_and_mul(dim=64, size=999) [torch]",
        "1,000 cells measured, 500 skipped, 500 failed.",
    } <= set(shown)
    assert len(lines(results, everything=True)) > 1499


def test_a_tainted_value_is_marked():
    assert {"*2.00 µs", "*tainted, 1 cell: throttled"} <= set(lines([timed(1, "triton", 2, tainted="throttled")]))


def test_a_note_on_a_timing_is_listed():
    assert "note, 1 cell: Not cold" in lines([timed(1, "triton", 2, message="Not cold")])


def test_a_failure_beside_another_process_says_so():
    shown = lines([timed(1, "triton", None, status="error", message="out of memory", tainted="another process")])
    assert shown[-2:] == ["- silu_and_mul(dim=64, size=1) [triton] (another process)", "0 cells measured, 1 failed."]


def test_names_and_messages_stay_text():
    shown = "\n".join(
        lines([timed("[/red]", "[bold]:smile:", 1), timed(2, "x", None, status="error", message="\x1b[2J[/b]")])
    )
    for text in ("[/red]", "[bold]:smile:", r"\x1b[2J[/b]"):
        assert text in shown


def test_a_locale_without_the_micro_sign():
    file = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    print_results([timed(1, "triton", 2)], file)
    assert b"1 cell measured." in file.buffer.getvalue()
