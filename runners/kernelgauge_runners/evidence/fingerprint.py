"""Makes a cell's fingerprint: the kernels that one call launches, in a form that two runs can compare."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import torch

from kernelgauge.document import limits
from kernelgauge.document.schema import Fingerprint, KernelLaunch
from kernelgauge_runners.evidence.triton_code import code_hash
from kernelgauge_runners.timers.cuda_driver import Launch


def fingerprint_of(launches: Sequence[Launch]) -> Fingerprint:
    counted = list(Counter(launches).items())[: limits.ENTRIES]
    return Fingerprint(kernels=[_describe(launch, count) for launch, count in counted])


def _describe(launch: Launch, count: int) -> KernelLaunch:
    code = code_hash(launch)
    name = torch._C._demangle(launch.name) if launch.name.startswith("_Z") else launch.name
    return KernelLaunch(
        name=name[: limits.TEXT_LENGTH],
        launches=count,
        grid=list(launch.grid) if launch.grid else None,
        block=list(launch.block) if launch.block else None,
        registers=launch.registers,
        shared_memory=launch.shared_memory,
        # As Triton counts them: words of local memory.
        spills=launch.local_memory // 4 if code and launch.local_memory is not None else None,
        code_hash=code,
        config=launch.config and launch.config[: limits.TEXT_LENGTH],
    )
