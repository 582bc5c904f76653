"""How long the `triton` and `torch` providers of all built-in matrices take, start to finish. Needs a GPU.

    python benchmarks/timers_matrix.py [FOLDER]

The command runs twice, first with an empty compile cache and then with what that left. A new FOLDER keeps the cache
and the run documents.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

COMMAND = [sys.executable, "-m", "kernelgauge_cli", "run", "--device=cuda", "--filter=provider in (triton, torch)"]


def run(name: str, folder: Path) -> dict[str, float]:
    output = folder / f"{name}.json"
    variables = {key: value for key, value in os.environ.items() if not key.startswith("KERNELGAUGE_")}
    variables["TRITON_CACHE_DIR"] = str(folder.resolve() / "cache")
    started = time.perf_counter()
    subprocess.run([*COMMAND, f"--output={output}"], env=variables, stdout=subprocess.DEVNULL, check=False)
    seconds = time.perf_counter() - started
    document = json.loads(output.read_text())
    cells = [result for result in document["results"] if result.get("metric") != "peak_memory"]
    outcomes = Counter("tainted" if cell.get("tainted") else cell.get("timer") or cell["status"] for cell in cells)
    print(f"{document['device']['name']}, {name} cache: {seconds:.1f} s for {len(cells):,} cells: {dict(outcomes)}")
    timed = [cell for cell in cells if cell.get("samples")]
    return {f"{cell['benchmark']}{cell['params']}{cell['provider']}": np.median(cell["samples"]) for cell in timed}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if len(sys.argv) > 1 else scratch)
        (folder / "cache").mkdir(parents=True)
        cold, warm = (run(name, folder) for name in ("cold", "warm"))
    changes = np.abs([warm[cell] / cold[cell] - 1 for cell in cold.keys() & warm.keys()])
    median, high, worst = np.percentile(changes, [50, 95, 100])
    print(f"The two runs differ by {median:.2%} at the median, {high:.2%} at the 95th percentile, {worst:.2%} at most.")


if __name__ == "__main__":
    main()
