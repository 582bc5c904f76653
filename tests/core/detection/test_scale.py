import numpy as np

from kernelgauge.detection.window import to_digits


def test_rounding_gives_what_six_printed_digits_would():
    random = np.random.default_rng(0)
    sizes = random.standard_normal(20_000) * 10 ** random.uniform(-40, 40, 20_000)
    values = np.append(sizes, [0, 1, 1000, 999_999.7, 0.099_999_999, 5e-324, 1.7e308, np.inf, np.nan])
    np.testing.assert_array_equal(to_digits(values), [float(f"{value:.6g}") for value in values])
