"""Prints the tables of docs/kernels.md from the timings that speed.py saved. Exits with 1 on a miss or a failure."""

import json
import math
import statistics
import sys
from pathlib import Path

from kernelgauge_kernels import SUITES

OURS = ["triton", "filtered"]
PEERS = ["compile", "flashinfer", "liger", "sglang", "sgl_kernel"]
BASELINES = ["copy", "in_place", "lookup", "same_bytes", "with_pdl"]

LARGE_BYTES = 64e6
SHARE_OF_COPY = 0.95
TIMES_COPY = 1.2
TIMES_PEER = 1.03
LEAD_OVER_PEERS = {"qknorm": 1.3, "rope": 1.1}


def ours(row):
    return next(row["us"][name] for name in OURS if name in row["us"])


def at_best_block_size(rows):
    best = {}
    for row in sorted(rows, key=ours):
        best.setdefault(tuple(value for name, value in row["params"].items() if name != "block_size"), row)
    return list(best.values())


def copy(row):
    return row["us"]["copy"]


def lead(rows, names, of=ours):
    """The geometric mean of how many times faster ours is than the fastest of `names`, where one of them ran."""
    times = [(of(row), [row["us"][name] for name in names if name in row["us"]]) for row in rows]
    ratios = [min(theirs) / mine for mine, theirs in times if theirs]
    return statistics.geometric_mean(ratios) if ratios else None


def share(row):
    return copy(row) / ours(row)


def time_over_peer(row, of=ours):
    return of(row) / min((row["us"][name] for name in PEERS if name in row["us"]), default=math.inf)


def print_table(header, lines):
    for cells in (header, ["---"] * len(header), *lines):
        print("|", " | ".join(map(str, cells)), "|")
    print()


def times(ratio):
    return "" if ratio is None else f"{ratio:.2f}×"


def judged(text, misses, count):
    return f"{text} (**{len(misses)} of {count} miss**)" if misses else text


def judge(name, rows):
    """The line of the table, the cases that miss a target, and whether the lead over the peers holds."""
    large = at_best_block_size([row for row in rows if row["bytes"] >= LARGE_BYTES])
    under = [row for row in large if share(row) < SHARE_OF_COPY]
    over = [row for row in rows if 1 / share(row) > TIMES_COPY]
    behind = [row for row in rows if time_over_peer(row) > TIMES_PEER]
    shares = [share(row) for row in large]
    over_peers, target = lead(rows, PEERS), LEAD_OVER_PEERS.get(name, 1.0)
    leads = over_peers is not None and over_peers >= target
    line = [
        f"`{name}`",
        len(rows),
        judged(f"{min(shares):.1%} to {max(shares):.1%}", under, len(large)) if large else "",
        judged(times(max(1 / share(row) for row in rows)), over, len(rows)),
        f"{times(over_peers)} ({'' if leads else '**misses** '}{target}×)",
        judged(times(max(map(time_over_peer, rows)) or None), behind, len(rows)),
        f"{times(lead(rows, PEERS, copy))}, {sum(time_over_peer(row, copy) > TIMES_PEER for row in rows)}",
    ]
    return line, [row for row in rows if row in under + over + behind], leads


def label(row):
    return f"{row['benchmark']}({', '.join(f'{name}={value}' for name, value in row['params'].items())})"


def print_report(path):
    machine, *rows = map(json.loads, path.read_text().splitlines())
    print(", ".join(f"{name}: {value}" for name, value in machine.items()), end="\n\n")
    failures = [f"{label(row)} [{name}] failed: {why}" for row in rows for name, why in row["failed"].items()]
    rows = [row for row in rows if row["us"].keys() & OURS]
    groups = {name: group for name in SUITES if (group := [row for row in rows if row["benchmark"] == name])}
    verdicts = [judge(*group) for group in groups.items()]
    print_table(
        [
            "benchmark",
            "cases",
            "speed of copy, from 64 MB",
            "time over copy, worst",
            "lead over fastest peer (target)",
            "time over fastest peer, worst",
            "the copy's own lead, and its cases behind a peer",
        ],
        [line for line, _, _ in verdicts],
    )
    others = [name for name in [*PEERS, "two_streams", "unfiltered"] if lead(rows, [name])]
    print_table(
        ["benchmark", *(f"over `{name}`" for name in others)],
        [[f"`{name}`", *(times(lead(group, [other])) for other in others)] for name, group in groups.items()],
    )
    if misses := [row for _, missed, _ in verdicts for row in missed]:
        shown = [name for name in BASELINES + PEERS if any(name in row["us"] for row in misses)]
        print_table(
            ["missed case", "MB", "ours, µs", *shown],
            [
                [label(row), f"{row['bytes'] / 1e6:.2f}", ours(row), *(row["us"].get(name, "") for name in shown)]
                for row in misses
            ],
        )
    if absent := [name for name in PEERS if not lead(rows, [name])]:
        print(f"The leads leave out {', '.join(absent)}, which ran in no case.")
    print(*failures, sep="\n")
    return int(bool(failures or misses or not all(leads for _, _, leads in verdicts)))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(f"usage: {sys.argv[0]} TIMINGS")
    sys.exit(print_report(Path(sys.argv[1])))
