"""A performance regression tracker for GPU kernels. Only the names in `__all__` are public."""

from kernelgauge.recording import record
from kernelgauge.suite import Case, Provider, axis, benchmark, powers_of_two, skip

__version__ = "0.1.0"

__all__ = ["Case", "Provider", "__version__", "axis", "benchmark", "powers_of_two", "record", "skip"]
