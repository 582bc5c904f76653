"""Plants slowdowns in a repository's kernels, and scores the first cause that the diagnosis names. Needs nvcc.

    python benchmarks/diagnosis/planted.py --record tests/core/diagnosis/recorded.json.gz

An ordinary diagnosis is made from one run of each commit, and the other by the code of `kernelgauge explain`.
Unchanged code is diagnosed as if the machine had made it 30% slower.
"""

from __future__ import annotations

import argparse
import gzip
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from kernelgauge.compare.paired import Round, evidence_of
from kernelgauge.diagnosis.diagnosis import Diagnosis, diagnose
from kernelgauge.diagnosis.kernels import Evidence
from kernelgauge_runners.ab.compare import Comparison, SideSpec, compare_commits
from kernelgauge_runners.ab.explanation_page import to_page
from kernelgauge_runners.api.ab import AbOptions, prepare

HERE = Path(__file__).resolve().parent
SUITE = "planted_suite.py"
BUILD = "nvcc -arch=native -O3 -shared -Xcompiler -fPIC planted.cu -o planted.so"
DISTURBED = 0.3
GROUPS = {"more": "further slowdowns", "same": "unchanged code"}


def commit_both(folder: Path) -> None:
    git = ["git", "-C", str(folder), "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
    subprocess.run([*git, "init", "--quiet"], check=True)
    for name in (SUITE, "planted.cu"):
        shutil.copy(HERE / name, folder)
    for planted, message in enumerate(("Add the kernels", "Plant the slowdowns")):
        (folder / "planted.h").write_text(f"#define PLANTED {planted}\n")
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "--quiet", "-m", message], check=True)


def first_cause(diagnosis: Diagnosis | None) -> str:
    if diagnosis is None:
        return "no diagnosis"
    return diagnosis.causes[0].kind if diagnosis.causes else diagnosis.outcome


def stored(evidence: Evidence) -> dict[str, object]:
    fingerprint = evidence.fingerprint.model_dump(exclude_none=True)
    counters = {place: one._asdict() for place, one in evidence.counters.items()}
    return {"fingerprint": fingerprint, "shares": evidence.shares, "counters": counters}


def score(comparison: Comparison) -> dict[str, object]:
    """Print each benchmark's findings, and return its evidence."""
    one_run = [Round(*(side.results for side in comparison.run.measurements[0]))]
    explained = {one.item.cell: one for one in comparison.explained}
    counts: dict[str, Counter[str]] = {}
    recorded = {}
    for item in sorted(comparison.report.items, key=lambda item: item.benchmark):
        if item.metric == "peak_memory":
            continue
        right = item.params["cause"] or "identical"
        slowdown = item.worsening if item.params["cause"] else DISTURBED
        sides = evidence_of(item.cell, one_run)
        ordinary = best = diagnose(*sides, slowdown)
        if found := explained.get(item.cell):
            sides, best = [found.before, found.after], found.diagnosis
        count = counts.setdefault(GROUPS.get(item.benchmark.partition("_")[0], "the twelve"), Counter())
        count["all"] += 1
        print(f"\n{item.benchmark}: {item.verdict}, {item.worsening:+.0%} {item.note or ''}")
        for name, diagnosis in (("ordinary", ordinary), ("explain", best)):
            is_right = first_cause(diagnosis) == right
            count[name] += is_right
            count["wrong"] += bool(not is_right and diagnosis and diagnosis.causes)
            print(f"  {name:9}{'right' if is_right else 'MISS':6}{diagnosis and diagnosis.summary}")
        for cause in best.causes[1:] if best else ():
            print(f"  {'':15}Also: {cause.text}")
        if all(sides):
            recorded[item.benchmark] = {"cause": right, "slowdown": slowdown, "sides": list(map(stored, sides))}
    print(f"\n{'right first cause':20}{'ordinary':>10}{'explain':>10}{'wrong causes':>14}")
    for group, count in counts.items():
        figures = "".join(f"{count[name]:4} of {count['all']:2}" for name in ("ordinary", "explain"))
        print(f"{group:20}{figures}{count['wrong']:14}")
    return recorded


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--record", type=Path, metavar="FILE", help="write the evidence, for the tests")
    parser.add_argument("--pages", type=Path, metavar="FOLDER", help="write each explanation's page")
    options = parser.parse_args()
    start, started = Path.cwd(), time.monotonic()

    def note(sentence: str) -> None:
        print(f"{time.monotonic() - started:4.0f} s  {sentence}")

    with tempfile.TemporaryDirectory() as folder:
        commit_both(Path(folder))
        os.chdir(folder)
        with prepare(AbOptions([SUITE], builds=[BUILD], max_rounds=6), note) as (checkouts, workload, budget):
            comparison = compare_commits(checkouts, SideSpec("HEAD^"), SideSpec("HEAD"), workload, budget, explains=99)
        os.chdir(start)
    print(*comparison.report.notes, *{note for one in comparison.explained for note in one.notes}, sep="\n")
    recorded = score(comparison)
    if options.record:
        options.record.write_bytes(gzip.compress(json.dumps(recorded).encode(), mtime=0))
    for one in comparison.explained if options.pages else ():
        (options.pages / f"{one.item.benchmark}.html").write_text(to_page(one))


if __name__ == "__main__":
    main()
