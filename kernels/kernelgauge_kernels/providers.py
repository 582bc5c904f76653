"""The kinds of provider that every built-in suite has."""

from __future__ import annotations

import importlib
import os
import shutil
import types
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import kernelgauge as kg

Function = Callable[..., Any]
Build = Callable[..., Function]

_PACKAGES = {"flashinfer": "flashinfer", "liger": "liger_kernel", "sglang": "sglang", "sgl_kernel": "sgl_kernel"}


def our_kernel(operation: str, name: str) -> Function:
    """A built-in kernel's function. It is imported late, since listing a suite must not need Triton."""
    function: Function = getattr(importlib.import_module(f"kernelgauge_kernels.{operation}.kernel"), name)
    return function


def with_triton(build: Build) -> kg.Provider:
    return kg.Provider(build=build, gpu_only=True)


def compiled(function: Function, device: str) -> Function:
    """`torch.compile` of `function` for one cell's shapes alone. It raises sooner than run eagerly."""
    compiler = os.environ.get("CXX", "g++")
    if torch.device(device).type == "cpu" and shutil.which(compiler) is None:
        kg.skip(f"torch.compile needs a C++ compiler on the CPU, and {compiler} is not installed")

    def never_eager(*args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_dynamo_compiling():
            raise RuntimeError("torch.compile is switched off or gave up, so this would time eager PyTorch.")
        return function(*args, **kwargs)

    # Dynamo keeps its cache and its count of recompilations on the code object, so each cell gets its own.
    fresh = types.FunctionType(never_eager.__code__.replace(), globals(), closure=never_eager.__closure__)
    return torch.compile(fresh, dynamic=False, fullgraph=True)


def pytorch(eager: Function) -> dict[str, kg.Provider]:
    return {"torch": kg.Provider(eager), "compile": kg.Provider(build=lambda device: compiled(eager, device))}


def third_parties(**builds: Build) -> dict[str, kg.Provider]:
    """All four libraries. One that has no build here is skipped for lack of the operation."""
    return {
        name: kg.Provider(
            build=builds.get(name, partial(kg.skip, f"{package} does not have this operation")),
            gpu_only=True,
            requires=[package],
        )
        for name, package in _PACKAGES.items()
    }


def library_function(module: str, name: str) -> Function:
    """A library's function. These move between releases, which skips the cell; a broken install is an error."""
    try:
        function: Function | None = getattr(importlib.import_module(module), name, None)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        function = None
    if function is None:
        kg.skip(f"this version of {module.partition('.')[0]} has no {module}.{name}")
    return function
