"""The `kernelgauge` command. It only parses and prints: `kernelgauge_runners.api` lists the functions that it calls."""
