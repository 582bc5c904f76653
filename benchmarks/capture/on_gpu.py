"""Captures three unmodified scripts of each of four libraries on a GPU, and follows a slow Liger kernel to its alert.

    python benchmarks/capture/on_gpu.py OUTPUT liger=../Liger-Kernel flashinfer=../flashinfer helion=... tritonbench=...

Each library must be importable, from its checkout or otherwise; Liger's checkout is copied. The slowdown is planted in
the sixth of six retimed commits. It exits 0 if every script gives series and no failure, if `--retime` answers every
timer call of each library's first script, and if all alerts name that commit and Liger's kernel, an agent confirms
them, and their command measures the series again.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from kernelgauge.client import Client
from kernelgauge.document.parsing import parse_document
from kernelgauge_runners.context.git import Repository
from kernelgauge_runners.timers import CUPTI_COLD

KERNELGAUGE = [sys.executable, "-m", "kernelgauge_cli"]
SCRIPTS = {
    "liger": [f"benchmark/scripts/benchmark_{name}.py" for name in ("relu_squared", "rms_norm", "softmax")],
    "helion": [f"examples/{name}.py" for name in ("add", "exp", "sum")],
    "tritonbench": [
        f"run.py --op {operator} --num-inputs 3"
        for operator in ("vector_add", "softmax", "layer_norm --only torch_layer_norm,triton_layer_norm")
    ],
    "flashinfer": [
        f"benchmarks/bench_{name}.py"
        for name in ("append_paged_mla_kv_cache", "append_paged_kv_cache", "fused_add_rmsnorm")
    ],
}
KERNEL = "src/liger_kernel/ops/relu_squared.py"
FAST = "    y_row = relu_x * relu_x\n"
SLOW = f"    for _ in range(32):\n        relu_x = tl.maximum(relu_x, relu_x * 0.5).to(relu_x.dtype)\n{FAST}"
PROJECT = "liger"
EARLIER_COMMITS = 5
DAILY_GPU_MINUTES = 15  # of which an A/B gets a tenth


class Session:
    """Runs commands, each with a time limit, and keeps their output."""

    def __init__(self, options):
        self.output = options.output.resolve()
        self._step_seconds = options.step_seconds
        self._started = time.monotonic()

    def say(self, text):
        print(f"[{time.monotonic() - self._started:3.0f} s] {text}", flush=True)

    def run(self, name, arguments, folder, **variables):
        """Return whether the command succeeded."""
        importable = os.pathsep.join(filter(None, [str(folder / "src"), str(folder), os.environ.get("PYTHONPATH")]))
        environment = {**os.environ, "PYTHONPATH": importable, "HELION_AUTOTUNE_EFFORT": "none", **variables}
        log = self.output / f"{name}.log"
        limited = ["timeout", "--kill-after", "10", str(self._step_seconds), *KERNELGAUGE, *map(str, arguments)]
        with log.open("w") as file:
            code = subprocess.run(limited, cwd=folder, env=environment, stdout=file, stderr=file).returncode
        self.say(f"{name} has ended.")
        if code:
            self.say(f"{name} exited with {code}:\n{log.read_text()[-1200:]}")
        return code == 0

    def capture(self, name, arguments, folder, **variables):
        """Return the run, if the capture succeeded."""
        path = self.output / f"{name}.json"
        succeeded = self.run(name, [*arguments, "--output", path], folder, **variables)
        return parse_document(path.read_bytes()) if succeeded else None


def show_library(session, name, checkout, *, retime):
    scripts, title = (SCRIPTS[name][:1], f"{name}-retimed") if retime else (SCRIPTS[name], name)
    document = session.capture(title, ["capture", *scripts, *["--retime"] * retime], checkout)
    if document is None:
        return False
    timed = [result for result in document.results if result.metric == "latency"]
    session.say(f"{title} on {document.device.model}:")
    by_script = [[one for one in timed if document.origin.sources.get(one.benchmark) == script] for script in scripts]
    for script, results in zip(scripts, by_script, strict=True):
        prints = [one.fingerprint.kernels for one in results if one.fingerprint]
        hashed = sum(all(kernel.code_hash for kernel in kernels if kernel.grid) for kernels in prints)
        print(f"  {script}: {len(results)} times, {len(prints)} with a fingerprint, {hashed} with all code hashes")
        for one in results[:1]:
            print(f"    such as {one.cell}: {one.value:.4g} {one.unit} by {one.timer}")
    return all(by_script) and all((one.timer == CUPTI_COLD) == retime for one in timed)


def commit(folder, message):
    repository = Repository(folder)
    author = ("-c", "user.name=kernelgauge", "-c", "user.email=kernelgauge@localhost")
    repository.run(*author, "commit", "--quiet", "--no-gpg-sign", "--allow-empty", "--message", message)
    return repository.resolve("HEAD")


def make_history(session, folder, variables):
    """Capture each commit, with Liger's CSV left as the last run rewrote it. Return the slow commit."""
    (folder / "kernelgauge.toml").write_text(f'scripts = ["{SCRIPTS["liger"][0]}"]\nretime = true\n')
    Repository(folder).run("init", "--quiet", "--initial-branch=main")
    Repository(folder).run("add", "--force", "src", "benchmark", "kernelgauge.toml")
    for number in range(EARLIER_COMMITS + 1):
        if number == EARLIER_COMMITS:
            source = (folder / KERNEL).read_text()
            if FAST not in source:
                sys.exit(f"{KERNEL} has no line {FAST.strip()!r} to slow down.")
            (folder / KERNEL).write_text(source.replace(FAST, SLOW, 1))
            Repository(folder).run("add", KERNEL)
        sha = commit(folder, f"Change {number}")
        document = session.capture(f"commit-{number}", ["capture"], folder, **variables)
        if not document or document.purpose != "history" or any(one.status != "ok" for one in document.results):
            sys.exit(f"Commit {number} gave no clean run for the history.")
    return sha


def show_alert(session, checkout, scratch, device):
    folder = scratch / "liger"
    shutil.copytree(checkout, folder, ignore=shutil.ignore_patterns(".git", "__pycache__"))
    database = ("--db", f"sqlite:///{scratch}/kernelgauge.db")
    token = subprocess.check_output([*KERNELGAUGE, "token", "create", "--role", "admin", *database], text=True).strip()
    with ExitStack() as stack:
        log = stack.enter_context((session.output / "server.log").open("w"))
        serving = [*KERNELGAUGE, "serve", *database, "--port", "0"]
        server = stack.enter_context(subprocess.Popen(serving, text=True, stdout=subprocess.PIPE, stderr=log))
        stack.callback(server.terminate)
        if not (url := server.stdout.readline().rpartition(" ")[2].strip()):
            sys.exit(f"The server did not start; see {log.name}.")
        variables = {"KERNELGAUGE_SERVER": url, "KERNELGAUGE_PROJECT": PROJECT, "KERNELGAUGE_TOKEN": token}
        guilty = make_history(session, folder, variables)
        client = stack.enter_context(Client(url, PROJECT, token))
        client.send("PATCH", "/settings", json={"daily_gpu_minutes": DAILY_GPU_MINUTES})

        def alerts():
            time.sleep(2)  # runs are judged in the background
            found = [client.get(f"/alerts/{alert['id']}") for alert in client.items("/alerts")]
            (session.output / "alerts.json").write_text(json.dumps(found, indent=1))
            for alert in found:
                place = "the slow commit" if alert["commit"] == guilty else alert["commit"]
                session.say(f"{alert['status']} on {place}: {alert['summary']}")
            return [alert for alert in found if alert["status"] != "dismissed"]

        if not (raised := alerts()):
            session.say("There is no alert.")
            return False
        for alert in (one for one in raised if one["status"] == "suspected"):
            client.post(f"/alerts/{alert['id']}/investigate", {})
        session.run("agent", ["agent", "--once", "--device", device], folder, **variables)
        standing = alerts()
        command = next((alert["command"] for alert in standing if alert["command"]), "")
    session.say(command or "No alert has a command.")
    again = command and session.capture("again", shlex.split(command)[1:], folder)
    providers = {result.provider for result in again.results} if again else set()
    return providers == {"liger"} and all((one["status"], one["commit"]) == ("confirmed", guilty) for one in standing)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path, help="a folder for the runs and the logs")
    parser.add_argument("checkouts", nargs="+", metavar="LIBRARY=FOLDER", help=", ".join(SCRIPTS))
    parser.add_argument("--only", choices=["scripts", "retime", "alert"])
    parser.add_argument("--step-seconds", type=int, default=300, help="the time limit of each command")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="the agent's")
    options = parser.parse_args()
    checkouts = {name: Path(folder).resolve() for name, _, folder in (one.partition("=") for one in options.checkouts)}
    if wrong := [name for name, folder in checkouts.items() if name not in SCRIPTS or not folder.is_dir()]:
        parser.error(f"{wrong[0]} is no known library with a folder")
    options.output.mkdir(parents=True, exist_ok=True)
    session, verdicts = Session(options), {}
    for part in ("scripts", "retime"):
        for name, folder in checkouts.items() if options.only in (None, part) else ():
            verdicts[f"{name}'s {part}"] = show_library(session, name, folder, retime=part == "retime")
    if options.only in (None, "alert") and "liger" in checkouts:
        with tempfile.TemporaryDirectory() as scratch:
            verdicts["alert"] = show_alert(session, checkouts["liger"], Path(scratch), options.device)
    session.say(", ".join(f"{name}: {'passed' if verdict else 'FAILED'}" for name, verdict in verdicts.items()))
    return 0 if verdicts and all(verdicts.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
