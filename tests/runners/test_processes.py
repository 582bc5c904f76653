"""Real shells, which start processes of their own in the ways that escape a plain kill."""

import signal
import subprocess
import sys

import psutil
import pytest

from kernelgauge_runners.interruption import Interruption, StoppedError
from kernelgauge_runners.processes import Child, describe_exit, module_command, process_tree
from tests.support.waiting import eventually

# Each prints the id of a process that goes on.
PLAIN = "sleep 600 & echo $!"
ORPHAN = "sh -c 'sleep 600 & echo $!'"
OWN_SESSION = f"'{sys.executable}' -c 'import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(600)' &"


def shell(script, **options):
    return Child(["sh", "-c", script], stdout=subprocess.PIPE, **options)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("start", [PLAIN, ORPHAN, OWN_SESSION], ids=["plain", "orphan", "own session"])
def test_nothing_outlives_a_child_that_is_stopped(start):
    with shell(f"{start}\nexec sleep 600", start_new_session=True) as child, child.stdout:
        descendant = int(child.stdout.readline())
        if start == ORPHAN:
            eventually(lambda: descendant not in [process.pid for process in process_tree(child.pid)])
        assert not is_gone(descendant)
        with pytest.raises(StoppedError):
            child.supervise(Interruption(asked=True).check)
    assert child.wait(0) == -signal.SIGKILL
    eventually(lambda: is_gone(descendant))


@pytest.mark.parametrize(("on_sigterm", "grace", "code"), [("exit 5", 60, 5), ("", 0.1, -signal.SIGKILL)])
def test_a_grace_lets_a_child_exit_with_its_own_code(on_sigterm, grace, code):
    with shell(f"trap '{on_sigterm}' TERM; echo; while :; do sleep 0.05; done", grace=grace) as child, child.stdout:
        child.stdout.readline()
        assert child.stop() == code


def test_a_child_that_exits_in_time_is_not_killed():
    child = Child(["sh", "-c", "sleep 0.2; exit 3"])
    assert describe_exit(child.stop(after=60)) == "exited with code 3"
    assert process_tree(child.pid) == []


def test_a_module_is_not_taken_from_the_working_directory(tmp_path):
    (tmp_path / "platform.py").write_text("print('hidden')")
    command = module_command(sys.executable, "platform", first="print('first')")
    first, system = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert first == "first"
    assert system != "hidden"
