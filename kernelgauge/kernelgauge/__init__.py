"""A performance regression tracker for GPU kernels. Only the names in `__all__` are public."""

from typing import TYPE_CHECKING

from kernelgauge.recording import record
from kernelgauge.suite import Case, Provider, axis, benchmark, powers_of_two, skip

if TYPE_CHECKING:
    from kernelgauge.notebook.client import Client

__version__ = "0.2.0"

__all__ = ["Case", "Client", "Provider", "__version__", "axis", "benchmark", "powers_of_two", "record", "skip"]


def __getattr__(name: str) -> object:
    """Import `Client` at its first use, so that a suite does not wait for httpx."""
    if name != "Client":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from kernelgauge.notebook.client import Client

    return Client
