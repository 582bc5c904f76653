"""From a blip to a culprit with nobody's help: one server, one agent, and a repository that hides a slow commit.

    python benchmarks/closed_loop.py [--device cuda|cpu] [--db URL] [--culprit 19] [--seconds 600] [--output FOLDER]

Of 32 commits, one makes a kernel compute 5% of its tiles twice for rows >= 6144. Only the first five and the last are
triggered. It exits 0 if that ends with one alert, confirmed on exactly that commit, and one webhook that names it.
On a GPU, the agent must also attach its explanation.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from standardwebhooks import Webhook

from kernelgauge.client import Client
from kernelgauge_runners.context.git import Repository

KERNELGAUGE = [sys.executable, "-m", "kernelgauge_cli"]
PROJECT = "closed-loop"
COMMITS = 32
MEASURED = (0, 1, 2, 3, 4, COMMITS - 1)
TUNING = "ON_GPU = {on_gpu}\n\n\ndef redone(rows):\n    return {redone} if rows >= 6144 else 0\n"


def make_repository(folder, device, culprit):
    """The shas, oldest first."""
    folder.mkdir()
    repository, here = Repository(folder), Path(__file__).parent
    repository.run("init", "--quiet", "--initial-branch=main")
    (folder / "kernelgauge.toml").write_text('suites = ["suite.py"]\n')
    (folder / "suite.py").write_text((here / "closed_loop_suite.py").read_text())
    (folder / "ab_suite.py").write_text((here / "ab_suite.py").read_text())
    for number in range(COMMITS):
        (folder / "NOTES").write_text(f"{number}\n")
        (folder / "tuning.py").write_text(TUNING.format(on_gpu=device == "cuda", redone=0.05 * (number >= culprit)))
        repository.run("add", ".")
        author = ("-c", "user.name=kernelgauge", "-c", "user.email=kernelgauge@localhost")
        repository.run(*author, "commit", "--quiet", "--no-gpg-sign", "--message", f"Change {number}")
    return repository.run("rev-list", "--reverse", "HEAD").split()


@contextmanager
def running(*arguments, **options):
    with subprocess.Popen([*KERNELGAUGE, *arguments], text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait()  # after Ctrl-C, Popen itself waits only a quarter of a second


@contextmanager
def receiving(requests):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append((self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def wait_until(condition, deadline):
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(0.5)
    return value


def is_settled(client):
    """Nothing is queued, and whatever was confirmed has been delivered."""
    if any(job["finished_at"] is None for job in client.items("/jobs")):
        return False
    alerts = [client.get(f"/alerts/{alert['id']}") for alert in client.items("/alerts")]
    if not all(alert["investigation"] and alert["investigation"]["ended_at"] for alert in alerts):
        return False
    delivered = any(delivery["state"] == "delivered" for delivery in client.items("/deliveries"))
    return delivered or not any(alert["status"] == "confirmed" for alert in alerts)


def stays_settled(client):
    """A pause between a job and its analysis looks the same for a moment, and a second webhook must get its chance."""
    return is_settled(client) and all(time.sleep(1) or is_settled(client) for _ in range(3))


def follow(client, deadline):
    """Until all is over, or a job has gone wrong: a GPU may be paid for by the second."""

    def wait(condition, until=deadline):
        wait_until(lambda: any(j["message"] or j["failed_cells"] for j in client.items("/jobs")) or condition(), until)

    wait(lambda: all(job["finished_at"] for job in client.items("/jobs")))
    # Without an alert there is no sign that the analysis is done.
    wait(lambda: list(client.items("/alerts")), min(deadline, time.monotonic() + 30))
    wait(lambda: stays_settled(client))


def run_flow(options, scratch, deadline):
    """What the server ends with, and the verified webhooks."""
    database, requests = options.db or f"sqlite:///{scratch}/kernelgauge.db", []
    shas = make_repository(scratch / "repository", options.device, options.culprit)
    admin, agent = (
        subprocess.check_output([*KERNELGAUGE, "token", "create", "--role", role, "--db", database], text=True)
        for role in ("admin", "agent")
    )
    with ExitStack() as stack:
        flags = ("--db", database, "--port", "0", "--digest-seconds", "0", "--allow-private-destinations")
        log = stack.enter_context(((options.output or scratch) / "server.log").open("w"))
        url = stack.enter_context(running("serve", *flags, stdout=subprocess.PIPE, stderr=log)).stdout.readline()
        variables = {"KERNELGAUGE_SERVER": url.split()[-1], "KERNELGAUGE_PROJECT": PROJECT}
        variables = {**os.environ, **variables, "XDG_CACHE_HOME": str(scratch / "cache")}
        place = {"cwd": scratch / "repository", "env": {**variables, "KERNELGAUGE_TOKEN": agent}}
        process = stack.enter_context(running("agent", "--device", options.device, **place))
        client = stack.enter_context(Client(variables["KERNELGAUGE_SERVER"], PROJECT, admin))

        def projects():
            return client.get(f"{client.server}/api/v1/projects")["items"]

        if not wait_until(lambda: projects() or process.poll() is not None, deadline) or not projects():
            sys.exit("The agent did not register.")
        hook = client.post("/destinations", {"kind": "webhook", "url": stack.enter_context(receiving(requests))})
        gpu = next(client.items("/agents"))["cards"][0]["gpu"]
        for number in MEASURED:
            client.post("/jobs", {"commit": shas[number], "gpus": [gpu], "backfill": True})
        follow(client, deadline)
        every_status = {"status": ["suspected", "confirmed", "recovered", "dismissed"]}
        alerts = [client.get(f"/alerts/{alert['id']}") for alert in client.items("/alerts", every_status)]
        explained = [alert["id"] for alert in alerts if alert["explanation"] and alert["explanation"]["page"]]
        return {
            "gpu": gpu,
            "shas": shas,
            "alerts": alerts,
            "pages": [client.request("GET", f"/alerts/{alert}/explanation").text for alert in explained],
            "jobs": [client.get(f"/jobs/{job['id']}") for job in client.items("/jobs")][::-1],
            "webhooks": [Webhook(hook["secret"]).verify(*request) for request in requests],
        }


def print_outcome(outcome):
    number = outcome["shas"].index
    for job in outcome["jobs"]:
        against = f" against {number(job['base'])}" if job["base"] else ""
        print(
            f"{job['kind']} {number(job['commit'])}{against}: {job['status']}, {job['gpu_seconds']:.1f} s on the card"
        )
        if job["message"] or job["failed_cells"]:
            print(job["message"], *(attempt["log"][-1500:] for attempt in job["history"][-1:]), sep="\n")
    for alert in outcome["alerts"]:
        print(
            f"{alert['status']} on {number(alert['commit'])}, base {number(alert['base_commit'])}: {alert['summary']}"
        )
        for step in alert["investigation"]["steps"] if alert["investigation"] else ():
            print(f"  {number(step['commit'])} against {number(step['base'])}: {step['summary']}")
        if alert["diagnosis"]:
            print(f"  {alert['diagnosis']['summary']}")
    print(f"Webhook deliveries: {len(outcome['webhooks'])}; explanations: {len(outcome['pages'])}")


def is_success(outcome, culprit):
    parent, sha = outcome["shas"][culprit - 1 : culprit + 1]
    standing = [(a["status"], a["base_commit"], a["commit"]) for a in outcome["alerts"] if a["status"] != "dismissed"]
    told = [message["data"]["commit"]["sha"] for message in outcome["webhooks"]]
    return standing == [("confirmed", parent, sha)] and told == [sha]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--db", help="an empty database; by default a temporary SQLite file")
    parser.add_argument("--culprit", type=int, choices=range(5, COMMITS), default=19, metavar="5..31")
    parser.add_argument("--seconds", type=float, default=600, help="when to give up")
    parser.add_argument("--output", type=Path, help="a folder for outcome.json and the server's log")
    options = parser.parse_args()
    if options.output:
        options.output.mkdir(parents=True, exist_ok=True)
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        outcome = run_flow(options, Path(scratch), started + options.seconds)
    if options.output:
        (options.output / "outcome.json").write_text(json.dumps(outcome, indent=1))
    print_outcome(outcome)
    success = is_success(outcome, options.culprit) and (options.device == "cpu" or bool(outcome["pages"]))
    print(f"{'Found' if success else 'MISSED'} commit {options.culprit} on {outcome['gpu']}", end=" ")
    print(f"in {time.monotonic() - started:.0f} s.")
    sys.exit(not success)


if __name__ == "__main__":
    main()
