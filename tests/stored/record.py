"""Keeps a database as this version writes it, with what the server says of it: `python -m tests.stored.record FOLDER`.

The folder must hold a run.json. What a release has written is never recorded again.
"""

import gzip
import json
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from kernelgauge_service.actions.notifications.worker import NotifyOptions
from kernelgauge_service.storage.migrate import open_database
from tests.support.agents import ScriptedAgent
from tests.support.documents import H100, sha
from tests.support.histories import chain, configure, exclude, history, measured, setting, triage
from tests.support.receivers import receiving
from tests.support.servers import server_in_thread
from tests.support.waiting import eventually

_LISTS = ("runs", "series", "alerts", "exclusions", "acceptances", "jobs", "destinations", "deliveries", "benchmarks")


def fill(server, document):
    """Every table gets a row, except the queue of analyses."""

    def post(path, **body):
        server.post(path, json=body).raise_for_status()

    server.store(document, *history(range(6)), measured(6, id="noisy", everywhere=1.5, on={"tags": ["v1"]}))
    exclude(server, run="noisy", reason="a neighbour")
    configure(server, min_effect=0.03, benchmarks={"rmsnorm": {"muted": True}})
    post("/benchmark-renames", old="rope", new="rotary")
    post("/gpu-aliases", alias="H100 SXM", gpu=H100)
    post("/acceptances", pull_request=7, benchmark="qknorm", up_to=0.1, reason="more exact")
    with receiving("webhook") as receiver:
        receiver.register(server)
        server.store(measured(12, 1.1, on=chain(12), edit=setting(fingerprint={"kernels": [{"name": "silu"}]})))
        agent = ScriptedAgent(server)
        agent.drain(lambda index: 1.1 if index >= 9 else 1, gpu_seconds=4)
        agent.leave()  # so that no answer depends on the time
        eventually(lambda: [one["state"] for one in server.items("/deliveries")] == ["delivered"])
    triage(server, commit=sha(9), triage="acknowledged", note="being fixed", link="https://forge.example/1")
    configure(server)


def paths(server):
    yield from ("/settings", *(f"/{name}" for name in _LISTS))
    yield from (f"/{name}/{one['id']}" for name in ("alerts", "jobs") for one in server.items(f"/{name}"))
    yield from (f"/results?run={one['id']}" for one in server.items("/runs"))
    yield from (f"/series/{one['id']}/history" for one in server.items("/series"))


def main(folder):
    notify = NotifyOptions(digest_seconds=0, allow_private=True)
    with TemporaryDirectory() as scratch:
        url = f"sqlite:///{scratch}/kernelgauge.db"
        with server_in_thread(url, notify=notify) as server:
            fill(server, json.loads((folder / "run.json").read_bytes()))
            headers = server.bearer("admin", name="fixture")
            server.http.post("/api/v1/session", headers=headers).raise_for_status()
            server.project.headers.update(headers)
            answers = {path: server.get(path).raise_for_status().json() for path in paths(server)}
        with closing(open_database(url)):  # the last to close it folds the write-ahead log in
            pass
        (folder / "kernelgauge.db.gz").write_bytes(gzip.compress(Path(scratch, "kernelgauge.db").read_bytes()))
    (folder / "answers.json.gz").write_bytes(gzip.compress(json.dumps({"headers": headers, "get": answers}).encode()))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__))
