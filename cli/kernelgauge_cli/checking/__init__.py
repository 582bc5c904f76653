"""The steps of `kernelgauge check`."""
