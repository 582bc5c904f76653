"""Stands in for the example's suite while it is recorded, so that runs can start up side by side.

A worker loads the suite before it touches the GPU. Here it then waits until the run before it has ended.
"""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from suite import rms_norm, softmax, swiglu  # noqa: F401

if "kernelgauge_runners.measuring.worker.serving" in sys.modules:
    with suppress(ImportError):
        from triton.runtime.cache import triton_key

        triton_key()  # hashes all of Triton, which the first launch would otherwise do
    while not Path(os.environ["TURN_FILE"]).exists():
        time.sleep(0.01)
