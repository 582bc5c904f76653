"""Measures every commit of the example repository on this GPU, and writes the recording that `make demo` loads.

    python scripts/record_demo.py examples/recorded_history/h100.jsonl.gz

Each commit gets a `kernelgauge run` of its own. Kernels are compiled beforehand, and later runs start up while one
measures, but only one at a time is on the GPU. Further flags, such as `--device cpu --quick`, go to those runs.
A recording that was cut short keeps what it has: record the rest with `--last`, and join the two files with `cat`.
"""

from __future__ import annotations

import argparse
import gzip
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, deque
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from example_repository import ENVIRONMENT, EXAMPLE, Commit, build, git

from kernelgauge_dashboard.example import EXAMPLE_HOST
from kernelgauge_runners.measuring.compile_ahead import compile_ahead
from kernelgauge_runners.measuring.options import MeasureOptions
from kernelgauge_runners.planning.plan import select_cells
from kernelgauge_runners.planning.suites import PlannedCell

SUITE = "suite.py"
CORES = min(os.cpu_count() or 1, 16)
RUNS_STARTED = max(CORES // 3, 2)


class Run:
    """A `kernelgauge run` that has started, and stays off the GPU until `finish`."""

    def __init__(self, commit: Commit, checkout: Path, flags: Sequence[str]) -> None:
        self.commit = commit
        self._turn, self._output, self._log = (checkout.with_suffix(end) for end in (".turn", ".json", ".log"))
        place = ["--branch", commit.branch]
        if commit.pull_request:
            place += ["--pull-request", str(commit.pull_request), "--base", f"{commit.sha}^"]
        command = ["run", str(EXAMPLE / "wait_for_turn.py"), "--output", str(self._output), *place, *flags]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "kernelgauge_cli", *command],
                cwd=checkout,
                env={**ENVIRONMENT, "TURN_FILE": str(self._turn)},
                stdout=log,
                stderr=log,
            )

    def finish(self) -> dict[str, Any]:
        self._turn.touch()
        while self.process.poll() is None and not self._output.exists():  # it is written once the GPU is free
            time.sleep(0.01)
        if not self._output.exists():
            sys.exit(f"The run of “{self.commit.subject}” failed:\n{self._log.read_text()}")
        document: dict[str, Any] = json.loads(self._output.read_text())
        if crashed := [r for r in document["results"] if r.get("status") in ("error", "timeout")]:
            sys.exit(f"No cell is meant to crash, but one did at “{self.commit.subject}”: {crashed[0].get('message')}")
        document["device"]["host"] = EXAMPLE_HOST
        document["origin"]["sources"] = dict.fromkeys(document["origin"]["sources"], SUITE)
        return document


def compile_changes(checkouts: dict[Path, Commit], device: str) -> None:
    """Fills Triton's cache with each version of each kernel."""
    cells = select_cells([str(EXAMPLE / "start" / SUITE)], {})
    widths = [p.cell for p in cells if p.cell.provider == "triton" and p.cell.params["tokens"] == 1]
    first = next(iter(checkouts))
    with ThreadPoolExecutor(CORES) as threads:
        compiling = [
            threads.submit(compile_ahead, changed, 1, device, MeasureOptions(directory=checkout), lambda: None)
            for checkout, commit in checkouts.items()
            for name in dict.fromkeys(cell.benchmark for cell in widths)
            if checkout == first or any(Path(edit.file).stem == name for edit in commit.edits)
            if (changed := [PlannedCell(SUITE, cell) for cell in widths if cell.benchmark == name])
        ]
    for work in compiling:
        work.result()


def measure(
    checkouts: dict[Path, Commit], device: str, flags: Sequence[str]
) -> Generator[tuple[Commit, Any], None, None]:
    waiting = deque(checkouts.items())
    runs: list[Run] = []
    try:
        for turn in range(len(checkouts)):
            while waiting and len(runs) < turn + RUNS_STARTED:
                checkout, commit = waiting.popleft()
                runs.append(Run(commit, checkout, ["--device", device, *flags]))
            if turn == 0 and device == "cuda":
                compile_changes(checkouts, device)
            yield runs[turn].commit, runs[turn].finish()
    finally:
        for run in runs:
            run.process.terminate()
        for run in runs:
            run.process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--last", type=int, default=0, metavar="N", help="only the last N commits")
    options, flags = parser.parse_known_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that what was measured is kept
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, gzip.open(options.output, "wt") as recording:
        repository = Path(folder, "rowops")
        checkouts = {Path(folder, commit.sha): commit for commit in build(repository)[-options.last :]}
        for checkout, commit in checkouts.items():
            git(repository, "worktree", "add", "--quiet", "--detach", str(checkout), commit.sha)
        with closing(measure(checkouts, options.device, flags)) as measured:
            for commit, document in measured:
                print(json.dumps(document, separators=(",", ":")), file=recording)
                counts = Counter("tainted" if r.get("tainted") else r.get("status", "ok") for r in document["results"])
                found = ", ".join(f"{count} {status}" for status, count in counts.items())
                print(f"{time.monotonic() - started:5.1f} s  {commit.subject}: {found}", flush=True)


if __name__ == "__main__":
    main()
