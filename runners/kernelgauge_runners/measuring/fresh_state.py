"""Makes a case independent of the cases that ran before it, so that filters and shards change no result."""

from __future__ import annotations

import random
import sys
import zlib

import numpy as np
import torch

from kernelgauge.cells import Cell
from kernelgauge_runners.timers.capture import timing_stream


def begin_case(device: str) -> None:
    if device == "cuda":
        torch.cuda.set_stream(timing_stream())
    # Dynamo compiles a second shape as dynamic, and after eight it silently stops compiling.
    dynamo = sys.modules.get("torch._dynamo.utils")
    if dynamo and dynamo.counters["stats"].pop("unique_graphs", 0):
        torch.compiler.reset()


def seed(cell: Cell, device: str) -> None:
    """The same for all providers of a case, in every run."""
    number = zlib.crc32(f"{cell.benchmark}{cell.params_key}".encode())
    random.seed(number)
    np.random.seed(number)
    # torch.manual_seed also visits every other kind of device, slowly.
    torch.default_generator.manual_seed(number)
    if device == "cuda":
        torch.cuda.manual_seed(number)
