"""`make demo`: serve a scratch database, measure a quick matrix on this machine, and keep serving until Ctrl-C."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[1]
STATE = ROOT / ".demo"
PROJECT = "demo"
PREFERRED_PORT = 8000
KERNELGAUGE = [sys.executable, "-m", "kernelgauge_cli"]
# The demo must not pick up a real server, token or spool.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("KERNELGAUGE_")}


def choose_port() -> int:
    try:
        socket.create_server(("127.0.0.1", PREFERRED_PORT)).close()
    except OSError:
        return 0
    return PREFERRED_PORT


def send(url: str, *command: str) -> None:
    destination = ["--server", url, "--project", PROJECT, "--spool", str(STATE / "spool")]
    # 1 is a failed cell, which the dashboard shows.
    if subprocess.run([*KERNELGAUGE, *command, *destination], cwd=ROOT, env=ENVIRONMENT).returncode not in (0, 1):
        sys.exit(2)


def main() -> None:
    STATE.mkdir(exist_ok=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    serve = [*KERNELGAUGE, "serve", "--db", f"sqlite:///{STATE}/demo.db", "--port", str(choose_port())]
    with (
        (STATE / "server.log").open("w") as log,
        subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=log, text=True, env=ENVIRONMENT) as server,
        suppress(KeyboardInterrupt),
    ):
        try:
            if not (greeting := server.stdout.readline()):
                sys.exit((STATE / "server.log").read_text())
            url = greeting.split()[-1]
            send(url, "run", "silu_and_mul", "--quick", "--branch", "main")
            print(f"\nThe dashboard is at {url}/projects/{PROJECT} until you press Ctrl-C.", flush=True)
            server.wait()
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
