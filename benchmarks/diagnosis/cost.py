"""What the evidence adds to a command's time, and whether it moves a timing. Needs a GPU to itself.

    python benchmarks/diagnosis/cost.py

Each command runs in turn with the evidence and with `KERNELGAUGE_EVIDENCE=0`, after a first run that compiles.
Every run disassembles all of its kernels anew, as only a host's first run has to.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from kernelgauge.document.parsing import parse_document

HERE = Path(__file__).resolve().parent
COMMANDS = {
    "built-in": ["run", "--quick"],
    "heavy": ["run", str(HERE.parent / "heavy_suite.py"), "--filter", "m<=2048 or seq<=2048 or channels=256"],
    "script": ["capture", str(HERE / "bench_eager.py")],
}


def run(command: list[str], has_evidence: bool) -> tuple[float, dict[tuple[str, str], float]]:
    """The command's seconds, and each time by its timer and cell."""
    with tempfile.TemporaryDirectory() as folder:
        variables = {**os.environ, "KERNELGAUGE_EVIDENCE": str(int(has_evidence)), "XDG_CACHE_HOME": folder}
        words = [sys.executable, "-m", "kernelgauge_cli", *command, "--output", "run.json"]
        started = time.perf_counter()
        finished = subprocess.run(words, cwd=folder, env=variables, capture_output=True, text=True)
        seconds = time.perf_counter() - started
        if finished.returncode:
            sys.exit(finished.stdout[-2000:] + finished.stderr[-2000:])
        results = parse_document(Path(folder, "run.json").read_bytes()).results
    kernels = [kernel for one in results if one.fingerprint for kernel in one.fingerprint.kernels if kernel.grid]
    if any(kernel.instructions for kernel in kernels) != has_evidence:
        sys.exit("The runs do not differ in their evidence.")
    print(f"  {seconds:.1f} s, {sum(bool(one.instructions) for one in kernels)} of {len(kernels)} kernels disassembled")
    return seconds, {(one.timer, str(one.cell)): one.value for one in results if one.timer and one.value}


def compare_launches() -> None:
    """In one process, which is steadier than whole runs: a small kernel's times before and after fingerprints."""
    import torch
    from triton.testing import do_bench, do_bench_cudagraph

    from kernelgauge_runners.capture.hooks.fingerprints import take_fingerprint

    launch = torch.zeros(4096, device="cuda").neg_

    def times() -> np.ndarray:
        host_us = min(timeit.repeat(launch, number=100, repeat=2000)) * 1e4
        return np.array([host_us, 1000 * min(do_bench_cudagraph(launch, rep=5) for _ in range(10))])

    times()
    before = times()
    for timer in (do_bench, do_bench_cudagraph):
        seconds = []
        for _ in range(10):
            started = time.perf_counter()
            timer(launch)
            timed = time.perf_counter()
            if not take_fingerprint(launch, int, timer=timer.__name__):
                sys.exit(f"{timer.__name__} got no fingerprint.")
            seconds.append((timed - started, time.perf_counter() - timed))
        own, added = 1000 * np.median(seconds, axis=0)
        print(f"{timer.__name__} takes {own:.1f} ms, and its fingerprint {added:.1f} ms: {added / own:+.1%}")
    for name, old, new in zip(("from the host", "in a graph"), before, times(), strict=True):
        print(f"  a launch {name} took {old:.3f} µs before, and {new:.3f} µs after: {new / old - 1:+.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(COMMANDS)}; by default all")
    parser.add_argument("--pairs", type=int, default=4, help="of runs; at least 2")
    options = parser.parse_args()
    with ProcessPoolExecutor(1) as process:  # which leaves the card when it ends
        process.submit(compare_launches).result()
    for name in options.names or COMMANDS:
        run(COMMANDS[name], True)
        runs: dict[bool, list[tuple[float, dict[tuple[str, str], float]]]] = {False: [], True: []}
        for turn in range(2 * options.pairs):
            has_evidence = turn % 4 in (1, 2)
            runs[has_evidence].append(run(COMMANDS[name], has_evidence))
        off, on = (np.median([seconds for seconds, _ in runs[side]]) for side in (False, True))
        cells = list(runs[False][0][1])
        without, with_it = (np.array([[times[cell] for cell in cells] for _, times in runs[side]]) for side in runs)
        shifts = np.median(with_it, axis=0) / np.median(without, axis=0) - 1
        print(f"{name}: {len(cells)} cells, {off:.1f} s without and {on:.1f} s with: {on / off - 1:+.1%}")
        timers, noise = np.array([timer for timer, _ in cells]), np.abs(without[0] / without[1] - 1)
        for timer in sorted(set(timers)):
            shift, usual = (np.median(values[timers == timer]) for values in (shifts, noise))
            print(f"  {timer}: the median cell moves by {shift:+.2%}; two runs without differ by {usual:.2%}")


if __name__ == "__main__":
    main()
