"""A real one-node Slurm cluster on loopback, with a pretend GPU, started and stopped by the tests."""

import getpass
import ipaddress
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.support.requirements import missing

_SEARCH_PATH = f"{os.environ['PATH']}:/usr/sbin"
_CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=16 RealMemory=70000 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES
"""


@contextmanager
def slurm_cluster():
    """Yields the variables that point Slurm's commands at the cluster."""
    programs = {
        name: shutil.which(name, path=_SEARCH_PATH) or missing(name)
        for name in ("munged", "slurmctld", "slurmd", "sbatch")
    }
    if not ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback:
        pytest.skip("Slurm listens on this host's name, which is not a loopback address")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kernelgauge-slurm-", dir="/tmp")))
        _configure(folder)
        variables = {"SLURM_CONF": str(folder / "slurm.conf")}
        environment = {**os.environ, **variables}
        log = stack.enter_context((folder / "log").open("w"))

        def start(program, *arguments):
            process = subprocess.Popen([programs[program], *arguments], env=environment, stdout=log, stderr=log)
            stack.callback(process.wait)
            stack.callback(process.terminate)

        def wait_until(condition):
            deadline = time.monotonic() + 60
            while not condition():
                assert time.monotonic() < deadline, (folder / "log").read_text()
                time.sleep(0.1)

        def node_is_idle():
            shown = subprocess.run(["sinfo", "--noheader", "--format=%T"], env=environment, capture_output=True)
            return shown.stdout.strip() == b"idle"

        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        start("munged", "--foreground", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        wait_until(node_is_idle)
        yield variables


def _configure(folder):
    folder.chmod(0o755)  # munged insists that its clients can reach the socket
    (folder / "munge.key").touch(mode=0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    for name in ("state", "spool"):
        (folder / name).mkdir()
    for name in ("gpu0", "gpu1"):
        (folder / name).touch()
    (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = [first.getsockname()[1], second.getsockname()[1]]
    host = socket.gethostname().partition(".")[0]
    (folder / "slurm.conf").write_text(
        _CONFIGURATION.format(host=host, ports=ports, user=getpass.getuser(), folder=folder)
    )
