"""The kinds of provider that every built-in suite has."""

from __future__ import annotations

import importlib
import os
import shutil
import types
from collections.abc import Callable
from typing import Any

import torch

import kernelgauge as kg

Function = Callable[..., Any]


def load(module: str, name: str) -> Function:
    """One of our kernels. They are imported late, since listing a suite must not need Triton."""
    function: Function = getattr(importlib.import_module(f"kernelgauge_kernels.{module}"), name)
    return function


def ours(module: str, name: str) -> kg.Provider:
    return kg.Provider(build=lambda: load(module, name), gpu_only=True)


def compiled(function: Function) -> kg.Provider:
    """`torch.compile` of `function`, for one cell's shapes alone."""

    def build(device: str) -> Function:
        compiler = os.environ.get("CXX", "g++")
        if torch.device(device).type == "cpu" and shutil.which(compiler) is None:
            kg.skip(f"torch.compile needs a C++ compiler on the CPU, and {compiler} is not installed")
        # Dynamo keeps its cache and its count of recompilations on the code object, so each cell gets its own.
        fresh = types.FunctionType(
            function.__code__.replace(), function.__globals__, None, function.__defaults__, function.__closure__
        )
        return torch.compile(fresh, dynamic=False, fullgraph=True)

    return kg.Provider(build=build)
