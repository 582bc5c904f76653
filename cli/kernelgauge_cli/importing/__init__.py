"""The steps of `kernelgauge import`."""
