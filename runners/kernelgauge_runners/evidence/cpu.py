"""Describes the CPU as a device, without importing torch."""

from __future__ import annotations

import platform
import re
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from kernelgauge.document.schema import Device


def describe_cpu() -> Device:
    return Device(name=_cpu_model(), host=socket.gethostname())


def _cpu_model() -> str:
    with suppress(OSError):
        if found := re.search(r"^model name\s*:\s*(\S.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return " ".join(found[1].split())
    # Arm's kernels and macOS keep the name elsewhere.
    for command, pattern in (("lscpu", r"Model name:\s*(\w.*)"), ("sysctl -n machdep.cpu.brand_string", r"(\w.*)")):
        with suppress(OSError, subprocess.CalledProcessError):
            output = subprocess.check_output(command.split(), text=True, stderr=subprocess.DEVNULL)
            if found := re.search(pattern, output):
                return found[1].strip()
    return f"{platform.machine()} CPU"
