"""Measures planned cells. Importing this needs no torch."""

from kernelgauge_runners.measuring.options import Measurement, MeasureOptions
from kernelgauge_runners.measuring.supervisor import measure

__all__ = ["MeasureOptions", "Measurement", "measure"]
