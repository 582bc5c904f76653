"""A worker's main loop, which answers the supervisor's requests until the worker is killed."""

from __future__ import annotations

from collections.abc import Callable
from multiprocessing.connection import Connection

import torch

from kernelgauge_runners.evidence.device import choose_device, describe_device, measure_copy_bandwidth
from kernelgauge_runners.evidence.environment import describe_environment
from kernelgauge_runners.evidence.triton_code import watch_kernel_loads
from kernelgauge_runners.measuring import messages
from kernelgauge_runners.measuring.failures import describe_error, is_out_of_memory
from kernelgauge_runners.measuring.worker.case import measure_case
from kernelgauge_runners.measuring.worker.compiling import compile_cell
from kernelgauge_runners.planning.plan import select_cells, split_available
from kernelgauge_runners.planning.suites import load_suite
from kernelgauge_runners.timers.capture import timing_stream


def serve(connection: Connection) -> None:
    if torch.version.cuda:
        watch_kernel_loads()
    while True:
        try:
            request = connection.recv()
        except (EOFError, ConnectionError):
            return
        try:
            _answer(request, connection.send)
        except BaseException as error:
            connection.send(messages.Broken(describe_error(error), is_out_of_memory(error)))
        else:
            connection.send(messages.Done())


def _answer(request: messages.Request, reply: Callable[[messages.Reply], None]) -> None:
    if isinstance(request, messages.Describe):
        reply(_describe(request))
    elif isinstance(request, messages.Measure):
        measure_case(request, reply)
    elif isinstance(request, messages.Compile):
        compile_cell(request.planned, request.device)
    elif isinstance(request, messages.Plan):
        cells = (one for quick in request.quick for one in select_cells(request.suites, request.built_in, quick=quick))
        reply(messages.Planned(split_available(list(dict.fromkeys(cells)))[0]))
    elif isinstance(request, messages.Call):
        request.function()
    elif request.device == "cuda":
        timing_stream()


def _describe(request: messages.Describe) -> messages.Described:
    for source in request.sources:
        load_suite(source)
    kind = choose_device(request.device)
    device = describe_device(kind)
    if kind == "cuda":
        device.copy_bandwidth = measure_copy_bandwidth()
    return messages.Described(kind, device, describe_environment(kind, request.packages))
