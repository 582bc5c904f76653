"""A real process that guards a made-up token, and a child that looks for it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

TOKEN = "made-up-0123456789"
SYS_PTRACE = 1 << 19
AGENT = """
import subprocess, sys, threading
from kernelgauge_runners.agent.token_guard import guard_token

guard_token(sys.argv[1])
look = "id -u; grep CapEff /proc/self/status; cat /proc/$PPID/environ /proc/$PPID/cmdline; : < /proc/$PPID/mem && echo"
threading.Thread(target=subprocess.run, args=(["sh", "-c", look + " OPEN''ED"],)).start()
"""


def capabilities(status):
    return int(re.search(r"CapEff:\s*(\w+)", status)[1], 16)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "start",
    [[], ["setpriv", "--bounding-set=-setpcap"], ["setpriv", "--inh-caps=+sys_ptrace", "--ambient-caps=+sys_ptrace"]],
    ids=["as it is", "with a bounding set that it cannot change", "with an ambient capability"],
)
def test_a_job_keeps_the_user_and_cannot_read_the_token(start):
    own = capabilities(Path("/proc/self/status").read_text())
    if start and not own & SYS_PTRACE:
        pytest.skip("this user has no CAP_SYS_PTRACE to give up")
    environment = {**os.environ, "KERNELGAUGE_TOKEN": TOKEN}
    finished = subprocess.run([*start, sys.executable, "-c", AGENT, TOKEN], env=environment, capture_output=True)
    seen = finished.stdout.decode(errors="replace")

    assert seen.startswith(f"{os.geteuid()}\n"), finished.stderr
    assert not capabilities(seen) & SYS_PTRACE
    assert start or capabilities(seen) == own & ~SYS_PTRACE
    assert TOKEN not in seen
    assert "OPENED" not in seen
