"""`make demo`: serves the recorded example beside a quick run from this machine, until Ctrl-C."""

from __future__ import annotations

import argparse
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from example_repository import ENVIRONMENT, EXAMPLE, build

from kernelgauge.client import Client, dashboard_url
from kernelgauge.errors import UserError
from kernelgauge_runners.delivery.files import read_documents

PROJECT = "demo"
RECORDINGS = sorted(EXAMPLE.glob("*.jsonl.gz"))
REPOSITORY = "rowops"
PREFERRED_PORT = 8000
KERNELGAUGE = [sys.executable, "-m", "kernelgauge_cli"]


def choose_port() -> int:
    try:
        socket.create_server(("127.0.0.1", PREFERRED_PORT)).close()
    except OSError:
        return 0
    return PREFERRED_PORT


@contextmanager
def serving(state: Path, port: int) -> Iterator[tuple[str, subprocess.Popen[str]]]:
    state.mkdir(parents=True, exist_ok=True)
    serve = [*KERNELGAUGE, "serve", "--db", f"sqlite:///{state}/demo.db", "--port", str(port)]
    with (
        (state / "server.log").open("w") as log,
        subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=log, text=True, env=ENVIRONMENT) as server,
    ):
        try:
            if not (greeting := server.stdout.readline()):
                raise UserError(f"The server did not start: {(state / 'server.log').read_text().strip()}")
            yield greeting.split()[-1], server
        finally:
            server.terminate()
            server.wait()  # after Ctrl-C, Popen itself waits only a quarter of a second


def load_recordings(url: str, recordings: Sequence[Path]) -> None:
    """Each run is judged before the next arrives, as in a project's life. A run that is there already is skipped."""
    runs = [run for path in recordings for run in read_documents(str(path))]
    if runs:
        gpus = " and ".join(dict.fromkeys(document.device.name for document, _ in runs))
        print(f"Loading {len(runs)} runs recorded on {gpus}.", flush=True)
    with Client(url, PROJECT) as client:
        for index, (_, content) in enumerate(runs):
            if client.post_run(content, wait=True) and index == 0:
                client.request("PATCH", "/settings", json={"comparison_providers": ["torch"]})


def measure_here(url: str, state: Path) -> None:
    repository = state / REPOSITORY
    build(repository)
    run = [*KERNELGAUGE, "run", "--quick", "--server", url, "--project", PROJECT, "--spool", str(state / "spool")]
    # On a busy CPU, threads that wait for each other turn microseconds into milliseconds.
    environment = {"OMP_NUM_THREADS": "1", **ENVIRONMENT}
    # 1 is a failed cell, which the dashboard shows.
    if subprocess.run(run, cwd=repository, env=environment).returncode not in (0, 1):
        print("This machine could not be measured, so the dashboard has no run from it.", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="*", type=Path, default=RECORDINGS, help="in place of the shipped ones")
    parser.add_argument("--state", type=Path, default=Path(__file__).parents[1] / ".demo", metavar="FOLDER")
    parser.add_argument("--port", type=int, help=f"by default {PREFERRED_PORT}, or any free one if that is taken")
    options = parser.parse_args()
    state = options.state.resolve()
    port = choose_port() if options.port is None else options.port
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), serving(state, port) as (url, server):
        load_recordings(url, options.recordings)
        measure_here(url, state)
        kernelgauge = Path(sys.executable).with_name("kernelgauge")
        print(f"\nWith a GPU, try an alert's command in {state / REPOSITORY}, with {kernelgauge.parent} on your PATH.")
        print("To add the built-in benchmarks, in another terminal:")
        print(f"  {kernelgauge} run --quick --server {url} --project built-in")
        print(f"\nThe dashboard is at {dashboard_url(url, PROJECT)} until you press Ctrl-C.", flush=True)
        server.wait()


if __name__ == "__main__":
    try:
        main()
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
