"""The built-in kernels and their benchmark matrices."""

# Benchmark name -> the module that declares it. A module may declare several.
SUITES: dict[str, str] = {
    "silu_and_mul": "kernelgauge_kernels.activation.suite",
}
