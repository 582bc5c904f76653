"""The `kernelgauge` command."""
