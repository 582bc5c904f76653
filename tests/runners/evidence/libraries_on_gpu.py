"""Prints, as JSON, what the evidence and its witnesses say about one call of each library.

CUPTI hands over each module that is loaded, the driver knows each kernel's occupancy, and torch's profiler its time.
"""

import ctypes
import json
import math
import struct

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from kernelgauge.suite import Case
from kernelgauge_runners.evidence import launches
from kernelgauge_runners.evidence.fingerprint import demangle, fingerprint_of
from kernelgauge_runners.evidence.machine_code import code_in_file
from kernelgauge_runners.timers import cuda_driver
from kernelgauge_runners.timers.capture import timing_stream
from kernelgauge_runners.timers.copies import Inputs
from kernelgauge_runners.timers.cupti_library import preferred_cupti
from kernelgauge_runners.timers.graph import GraphSampler
from kernelgauge_runners.timers.workload import run_trial

RESOURCE, MODULE_LOADED = 3, 6
modules = []


@launches._Callback
def note_module(_, domain, event, data):
    (module,) = struct.unpack("16xQ", ctypes.string_at(data, 24))
    size, start = struct.unpack("8xQQ", ctypes.string_at(module, 24))
    modules.append(ctypes.string_at(start, size))


def attention(backend):
    def call(x):
        with sdpa_kernel(backend):
            return functional.scaled_dot_product_attention(*[x.view(2, 32, -1, 128)] * 3)

    return call


def fitting_blocks(launch):
    count, function = ctypes.c_int(), ctypes.c_void_p(launch.function)
    dynamic = ctypes.c_size_t(launch.shared_memory - cuda_driver._attribute(function, 1))
    name = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
    cuda_driver._call(name, ctypes.byref(count), function, math.prod(launch.block), dynamic)
    return count.value


def profiled(call):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        call()
        torch.cuda.synchronize()
    return {event.key: event.device_time_total for event in profile.key_averages() if event.device_time_total}


CALLS = {
    "eager": lambda x: (x[:64].sin(), functional.silu(x).float().sum()),
    "cublas": lambda x: functional.linear(x, x),
    "cudnn": attention(SDPBackend.CUDNN_ATTENTION),
    "flash": attention(SDPBackend.FLASH_ATTENTION),
    "cutlass": attention(SDPBackend.EFFICIENT_ATTENTION),
    "inductor": torch.compile(lambda x: x.sin() * x),
}

cupti, subscriber = preferred_cupti(), ctypes.c_void_p()
assert cupti.cuptiSubscribe(ctypes.byref(subscriber), note_module, None) == 0
assert cupti.cuptiEnableCallback(1, subscriber, RESOURCE, MODULE_LOADED) == 0
torch.cuda.set_stream(timing_stream())
x = torch.randn(4096, 4096, dtype=torch.bfloat16, device="cuda")
for call in CALLS.values():
    call(x)
assert cupti.cuptiUnsubscribe(subscriber) == 0

found = {}
for library, call in CALLS.items():
    workload = run_trial(call, Inputs(Case((x,))), "cuda").workload
    graph = GraphSampler(workload, cold=True, times_launches=True).timed_launches()
    kernels = [launch for launch in graph if launch.function]
    found[library] = {
        "graph": fingerprint_of(graph),
        "captured": fingerprint_of(launches.capture_launches(lambda call=call: call(x))),
        "traced": fingerprint_of(launches.trace_launches(lambda call=call: call(x))),
        "hashes": [code.hash for one in kernels for module in modules if (code := code_in_file(module, one.name))],
        "blocks": {demangle(one.name): fitting_blocks(one) for one in kernels},
    }
for library, call in CALLS.items():
    found[library]["profiled"] = profiled(lambda call=call: call(x))
    found[library]["traced after"] = fingerprint_of(launches.trace_launches(lambda call=call: call(x)) or [])
    found[library]["profiled again"] = profiled(lambda call=call: (launches.trace_launches(lambda: 0), call(x)))


def on_a_side_stream():
    x[:64].sin()
    with torch.cuda.stream(torch.cuda.Stream()):
        x.float().cumsum(0)


on_a_side_stream()
found["side stream"] = fingerprint_of(launches.trace_launches(on_a_side_stream))
print(json.dumps(found))
