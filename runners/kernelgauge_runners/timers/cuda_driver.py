"""The few calls into NVIDIA's driver that torch does not offer. The driver is there wherever CUDA works."""

from __future__ import annotations

import ctypes
import re
import tempfile
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

_CAPTURE_MODE_RELAXED = 2
_KERNEL_NODE = 0
_TRANSFER_NODES = {1: "memcpy", 2: "memset"}
_STATIC_SHARED_BYTES, _LOCAL_BYTES, _REGISTERS = 1, 3, 4
_CLOCK_RATE = 13
_VERBOSE_DOT = 1
_DOT_KERNEL = re.compile(r"\| ([^\s|\\]+)\\<\\<\\<.*\n.*func handle\} \| \{(0x[0-9A-Fa-f]+)")


class DriverError(RuntimeError):
    pass


@dataclass(frozen=True)
class Launch:
    """A kernel, or with only a name, a copy or a fill."""

    name: str
    grid: tuple[int, ...] | None = None
    block: tuple[int, ...] | None = None
    registers: int | None = None
    shared_memory: int | None = None
    local_memory: int | None = None
    function: int | None = None
    config: str | None = None


class _KernelNodeParams(ctypes.Structure):
    _fields_ = (
        ("function", c_void_p),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("dynamic_shared_bytes", c_uint),
        ("parameters", c_void_p),
        ("extra", c_void_p),
        ("kernel", c_void_p),
        ("context", c_void_p),
    )


def create_blocking_stream() -> int:
    """A stream that, unlike torch's, is ordered with the default stream."""
    stream = c_void_p()
    _call("cuStreamCreate", byref(stream), 0)
    return stream.value or 0


def rated_clock_mhz(device_index: int) -> float:
    device, kilohertz = c_int(), c_int()
    _call("cuDeviceGet", byref(device), device_index)
    _call("cuDeviceGetAttribute", byref(kilohertz), _CLOCK_RATE, device)
    return kilohertz.value / 1000


def load_kernel(ptx: str, name: str) -> c_void_p:
    """The driver compiles it for the current device."""
    module, function = c_void_p(), c_void_p()
    _call("cuModuleLoadData", byref(module), ptx.encode())
    _call("cuModuleGetFunction", byref(function), module, name.encode())
    return function


def launch_kernel(kernel: c_void_p, blocks: int, stream: int, *arguments: int) -> None:
    """Launch a kernel with one thread to a block, and arguments of 64 bits."""
    values = list(map(c_uint64, arguments))
    pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
    _call("cuLaunchKernel", kernel, blocks, 1, 1, 1, 1, 1, 0, c_void_p(stream), pointers, None)


def captured_launches(stream: int) -> list[Launch]:
    """What the capture under way on `stream` holds so far."""
    graph, count = _captured_graph(stream), c_size_t()
    _call("cuGraphGetNodes", graph, None, byref(count))
    if not count.value:
        return []
    nodes = (c_void_p * count.value)()
    _call("cuGraphGetNodes", graph, nodes, byref(count))
    names = None if _can_name_functions() else _names_from_dot_dump(graph)
    return [launch for node in nodes if (launch := _describe_node(c_void_p(node), names))]


def restart_capture(stream: int) -> None:
    """Drop the capture on `stream`, whatever state it is in, and begin an empty one."""
    graph = c_void_p()
    if _library().cuStreamEndCapture(c_void_p(stream), byref(graph)) == 0 and graph:
        _call("cuGraphDestroy", graph)
    _call("cuStreamBeginCapture_v2", c_void_p(stream), _CAPTURE_MODE_RELAXED)


def with_function(launch: Launch, function: int) -> Launch:
    """The launch, with what the driver knows about the function that it runs."""
    registers, local_memory = (_attribute(c_void_p(function), which) for which in (_REGISTERS, _LOCAL_BYTES))
    return replace(launch, function=function, registers=registers, local_memory=local_memory)


def _captured_graph(stream: int) -> c_void_p:
    status, graph = c_int(), c_void_p()
    _call("cuStreamGetCaptureInfo_v2", c_void_p(stream), byref(status), None, byref(graph), None, None)
    if not graph:
        raise DriverError("The capture has failed.")
    return graph


def _can_name_functions() -> bool:
    return hasattr(_library(), "cuFuncGetName")  # from driver 545 on


def _names_from_dot_dump(graph: c_void_p) -> dict[int | None, str]:
    """The kernel of each node, from the graph as the driver draws it for Graphviz."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph.dot")
        path.touch()
        _call("cuGraphDebugDotPrint", graph, bytes(path), _VERBOSE_DOT)
        return {int(node, 16): name for name, node in _DOT_KERNEL.findall(path.read_text(errors="replace"))}


def _describe_node(node: c_void_p, names: dict[int | None, str] | None) -> Launch | None:
    kind = c_int()
    _call("cuGraphNodeGetType", node, byref(kind))
    if kind.value != _KERNEL_NODE:
        return Launch(_TRANSFER_NODES[kind.value]) if kind.value in _TRANSFER_NODES else None
    params = _KernelNodeParams()
    _call("cuGraphKernelNodeGetParams_v2", node, byref(params))
    function = c_void_p(params.function)
    if not function:
        _call("cuKernelGetFunction", byref(function), c_void_p(params.kernel))
    if names is not None and node.value not in names:
        raise DriverError("This driver does not name the graph's kernels.")
    launch = Launch(
        name=_name_of(function) if names is None else names[node.value],
        grid=tuple(params.grid),
        block=tuple(params.block),
        shared_memory=_attribute(function, _STATIC_SHARED_BYTES) + params.dynamic_shared_bytes,
    )
    return with_function(launch, function.value or 0)


def _name_of(function: c_void_p) -> str:
    name = c_char_p()
    _call("cuFuncGetName", byref(name), function)
    return (name.value or b"").decode(errors="replace")


def _attribute(function: c_void_p, which: int) -> int:
    value = c_int()
    _call("cuFuncGetAttribute", byref(value), which, function)
    return value.value


def _call(name: str, *arguments: Any) -> None:
    function = getattr(_library(), name, None)
    if function is None:
        raise DriverError(f"This driver has no {name}.")
    if status := function(*arguments):
        raise DriverError(f"{name} failed with CUDA error {status}.")


@cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise DriverError(str(error)) from error
