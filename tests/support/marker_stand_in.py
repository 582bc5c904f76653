"""The names of SGLang's marker module that capture relies on, for machines without SGLang."""

import itertools
import os
import statistics
from collections import namedtuple
from contextlib import suppress

BenchResult = namedtuple("BenchResult", "metrics times memory_footprint")


class BenchSkip(Exception):  # noqa: N818 - SGLang's name
    pass


class Benchmark:
    def __init__(self, function, line_arg, line_vals):
        self._fn, self._line_arg = function, line_arg
        self.axes = {line_arg: line_vals}

    def run(self):
        for point in itertools.product(*self.axes.values()):
            with suppress(BenchSkip):
                print(f"{self._fn(**dict(zip(self.axes, point, strict=True))).times[0] * 1e6:.4f}")


def skip(reason):
    raise BenchSkip(reason)


def benchmark(line_arg, line_vals, unit="us"):
    return lambda function: Benchmark(function, line_arg, line_vals)


def parametrize(name, values, in_ci=None):
    def add_axis(declared):
        declared.axes[name] = in_ci if in_ci and os.environ.get("SGLANG_IS_IN_CI") else values
        return declared

    return add_axis


def _process_metrics(milliseconds, metrics):
    return [(statistics.fmean if one == "avg" else statistics.median_high)(milliseconds) / 1000 for one in metrics]
