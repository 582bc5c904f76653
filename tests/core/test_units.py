import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgauge.document.units import BYTE_RATE, BYTES, FLOP_RATE, TIME, format_change, format_value, parse_unit


@pytest.mark.parametrize(
    ("spelling", "dimension", "scale"),
    [
        *[(spelling, TIME, 1) for spelling in ("us", "µs", "μs", " US ", "microseconds")],
        ("ns", TIME, 1e-3),
        ("s", TIME, 1e6),
        ("MB", BYTES, 1e6),
        ("MiB", BYTES, 2**20),
        ("bytes", BYTES, 1),
        ("GBps", BYTE_RATE, 1),
        ("GiB/s", BYTE_RATE, 2**30 / 1e9),
        ("TB / s", BYTE_RATE, 1e3),
        ("TFLOPS", FLOP_RATE, 1),
        ("GFLOP/s", FLOP_RATE, 1e-3),
    ],
)
def test_known_spellings(spelling, dimension, scale):
    unit = parse_unit(spelling)
    assert (unit.dimension, unit.stored, unit.scale) == (dimension, dimension.unit, pytest.approx(scale))


@pytest.mark.parametrize("spelling", ["tokens/s", "Gb/s", "Mbps", "TFLOP", "%"])
def test_other_units_stay_text(spelling):
    unit = parse_unit(spelling)
    assert (unit.dimension, unit.stored, unit.scale) == (None, spelling, 1)


@given(st.text())
def test_the_stored_unit_needs_no_conversion(text):
    stored = parse_unit(text).stored
    assert (parse_unit(stored).stored, parse_unit(stored).scale) == (stored, 1)


@given(st.floats(1e-6, 1e12), st.sampled_from(["ns", "us", "s", "MiB", "GB/s", "GFLOPS"]))
def test_a_formatted_value_reads_back_to_three_digits(value, unit):
    number, shown_unit = format_value(value, unit).split(" ")
    read_back = float(number.replace(",", "")) * parse_unit(shown_unit).scale
    assert read_back == pytest.approx(value * parse_unit(unit).scale, rel=0.0051)


def test_formatting():
    assert [format_value(value, "us") for value in (0.99, 4.194, 999.7)] == ["990 ns", "4.19 µs", "1.00 ms"]
    assert [format_value(value, "B") for value in (0, 2**21)] == ["0 B", "2.00 MiB"]
    assert [format_change(change) for change in (0.12, -0.024, -1e-9)] == ["+12%", "−2.4%", "+0.0%"]
    assert [format_change(change) for change in (1 / 536 - 1, 1e-6 - 1, -1)] == ["−99.8%", "−99.9%", "−100%"]
