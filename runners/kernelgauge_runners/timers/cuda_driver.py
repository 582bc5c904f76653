"""The few calls into NVIDIA's driver that torch does not offer. The driver is there wherever CUDA works."""

from __future__ import annotations

import ctypes
import re
import tempfile
import weakref
from collections.abc import Callable, Iterable
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

_CAPTURE_MODE_RELAXED = 2
_KERNEL_NODE = 0
_TRANSFER_NODES = {1: "memcpy", 2: "memset"}
_STATIC_SHARED_BYTES, _LOCAL_BYTES, _REGISTERS = 1, 3, 4
_CLOCK_RATE = 13
_SM_ATTRIBUTES = (16, 39, 106, 82, 81, 111, 75, 76)  # in the order of `SmLimits`
_VERBOSE_DOT = 1
_HEAD_START_CYCLES = 200_000  # for the host to submit a graph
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
    us: float = field(default=0.0, compare=False)


class SmLimits(NamedTuple):
    """How many SMs a GPU has, and what each can hold."""

    sms: int
    threads: int
    blocks: int
    registers: int
    shared_bytes: int
    reserved_shared_bytes: int  # of each block, for the driver
    capability: tuple[int, int]


class GraphCopy:
    """A copy of what the capture on `stream` holds so far, whose launches can be timed one by one."""

    def __init__(self, stream: int) -> None:
        self._graph = c_void_p()
        _call("cuGraphClone", byref(self._graph), _captured_graph(stream))
        weakref.finalize(self, _library().cuGraphDestroy, self._graph).atexit = False

    def time_launches(self, prepare: Callable[[], None] = lambda: None) -> list[float]:
        """Run it once after `prepare`, with an event between each two launches, and return their microseconds."""
        import torch

        stream = torch.cuda.current_stream().cuda_stream
        nodes = _nodes(self._graph)  # in the order of their capture
        events = [_new_event() for _ in range(len(nodes) + 1)]
        ready = c_void_p()
        try:
            for before, event, after in zip([None, *nodes], events, [*nodes, None], strict=True):
                mark, dependencies = c_void_p(), (before and byref(before), c_size_t(bool(before)))
                _call("cuGraphAddEventRecordNode", byref(mark), self._graph, *dependencies, event)
                if after:
                    _call("cuGraphAddDependencies", self._graph, byref(mark), byref(after), c_size_t(1))
            _call("cuGraphInstantiateWithFlags", byref(ready), self._graph, c_uint64(0))
            _call("cuGraphUpload", ready, c_void_p(stream))  # or its first launch would wait for that
            prepare()
            torch.cuda._sleep(_HEAD_START_CYCLES)
            _call("cuGraphLaunch", ready, c_void_p(stream))
            _call("cuStreamSynchronize", c_void_p(stream))
            is_launch = (_node_kind(node) in (_KERNEL_NODE, *_TRANSFER_NODES) for node in nodes)
            return [elapsed_us(*pair) for pair, counts in zip(pairwise(events), is_launch, strict=True) if counts]
        finally:
            if ready:
                _library().cuGraphExecDestroy(ready)
            destroy_events(events)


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
    device = c_int()
    _call("cuDeviceGet", byref(device), device_index)
    return _device_attribute(device.value, _CLOCK_RATE) / 1000


def sm_limits() -> SmLimits | None:
    """Of the current device, or None if it is not NVIDIA's."""
    device = c_int()
    try:
        _call("cuCtxGetDevice", byref(device))
        count, threads, blocks, registers, shared, reserved, major, minor = (
            _device_attribute(device.value, which) for which in _SM_ATTRIBUTES
        )
    except DriverError:
        return None
    return SmLimits(count, threads, blocks, registers, shared, reserved, (major, minor))


def record_event(stream: int) -> c_void_p:
    _call("cuEventRecord", event := _new_event(), c_void_p(stream))
    return event


def elapsed_us(start: c_void_p, end: c_void_p) -> float:
    milliseconds = c_float()
    _call("cuEventElapsedTime", byref(milliseconds), start, end)
    return max(milliseconds.value * 1000, 0.0)


def destroy_events(events: Iterable[c_void_p]) -> None:
    for event in events:
        _library().cuEventDestroy_v2(event)


def module_of(function: int) -> int:
    module = c_void_p()
    _call("cuFuncGetModule", byref(module), c_void_p(function))
    return module.value or 0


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
    graph = _captured_graph(stream)
    if not (nodes := _nodes(graph)):
        return []
    names = None if _can_name_functions() else _names_from_dot_dump(graph)
    return [launch for node in nodes if (launch := _describe_node(node, names))]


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


def with_handle(launch: Launch) -> Launch:
    """Complete a launch as it was asked for: with a function's or a kernel's handle, and dynamic shared memory only."""
    function = c_void_p(launch.function)
    try:
        static_bytes = _attribute(function, _STATIC_SHARED_BYTES)
    except DriverError:
        _call("cuKernelGetFunction", byref(function), c_void_p(launch.function))
        static_bytes = _attribute(function, _STATIC_SHARED_BYTES)
    return with_function(replace(launch, shared_memory=static_bytes + (launch.shared_memory or 0)), function.value or 0)


def _nodes(graph: c_void_p) -> list[c_void_p]:
    count = c_size_t()
    _call("cuGraphGetNodes", graph, None, byref(count))
    nodes = (c_void_p * count.value)()
    if count.value:
        _call("cuGraphGetNodes", graph, nodes, byref(count))
    return list(map(c_void_p, nodes))


def _node_kind(node: c_void_p) -> int:
    kind = c_int()
    _call("cuGraphNodeGetType", node, byref(kind))
    return kind.value


def _new_event() -> c_void_p:
    event = c_void_p()
    _call("cuEventCreate", byref(event), 0)
    return event


@cache
def _device_attribute(device: int, which: int) -> int:
    value = c_int()
    _call("cuDeviceGetAttribute", byref(value), which, device)
    return value.value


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
    if (kind := _node_kind(node)) != _KERNEL_NODE:
        return Launch(_TRANSFER_NODES[kind]) if kind in _TRANSFER_NODES else None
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
