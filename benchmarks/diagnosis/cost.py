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


def run(command: list[str], has_evidence: bool) -> tuple[float, dict[str, float]]:
    """The command's seconds, and each cell's time."""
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
    return seconds, {str(one.cell): one.value for one in results if one.timer and one.value}


def launch_ratio(listens: bool) -> float:
    """The host's time for a launch after CUPTI was listened to, or was not, over that before in the same process."""
    import torch

    from kernelgauge_runners.evidence.launches import trace_launches

    launch = torch.zeros(1, device="cuda").neg_
    before = min(timeit.repeat(launch, number=200, repeat=300))
    if listens and not trace_launches(launch):
        sys.exit("CUPTI could not be listened to.")
    return min(timeit.repeat(launch, number=200, repeat=300)) / before


def compare_launches() -> None:
    for listens in (False, True, True, False):
        with ProcessPoolExecutor(1) as process:
            ratio = process.submit(launch_ratio, listens).result()
        print(f"a launch's host time, {'after listening to CUPTI' if listens else 'left alone'}: {ratio - 1:+.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(COMMANDS)}; by default all")
    parser.add_argument("--pairs", type=int, default=4, help="of runs; at least 2")
    options = parser.parse_args()
    compare_launches()
    for name in options.names or COMMANDS:
        run(COMMANDS[name], True)
        runs: dict[bool, list[tuple[float, dict[str, float]]]] = {False: [], True: []}
        for turn in range(2 * options.pairs):
            has_evidence = turn % 4 in (1, 2)
            runs[has_evidence].append(run(COMMANDS[name], has_evidence))
        off, on = (np.median([seconds for seconds, _ in runs[side]]) for side in (False, True))
        cells = list(runs[False][0][1])
        without, with_it = (np.array([[times[cell] for cell in cells] for _, times in runs[side]]) for side in runs)
        shifts = np.median(with_it, axis=0) / np.median(without, axis=0) - 1
        print(f"{name}: {len(cells)} cells, {off:.1f} s without and {on:.1f} s with: {on / off - 1:+.1%}")
        noise = np.median(np.abs(without[0] / without[1] - 1))
        print(f"  the median cell moves by {np.median(shifts):+.2%}; two runs without differ by {noise:.2%}")


if __name__ == "__main__":
    main()
