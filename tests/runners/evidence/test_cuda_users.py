"""Real processes, with a plain file in the place of the driver's device."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from kernelgauge_runners.evidence import other_processes

USER = """
import mmap, sys
device = open(sys.argv[1], "r+b") if sys.argv[2] != "idle" else None
mapping = mmap.mmap(device.fileno(), 0) if sys.argv[2] == "maps" else None
print(flush=True)
sys.stdin.read()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("children", "ready", "undecided"),
    [(["idle"], 0, 0), (["maps", "maps", "opens", "idle"], 2, 1), (["opens", "opens"], 2, 0)],
    ids=["none", "told by their mappings", "no mapping shows"],
)
def test_users_of_the_device_are_counted(tmp_path, monkeypatch, children, ready, undecided):
    device = tmp_path / "device"
    device.write_bytes(bytes(4096))
    monkeypatch.setattr(other_processes, "_DEVICE", str(device))
    with ExitStack() as running:
        for use in children:
            child = subprocess.Popen(
                [sys.executable, "-c", USER, device, use], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
            assert running.enter_context(child).stdout.readline()
        assert other_processes.count_cuda_users(os.getpid()) == (ready, undecided)
