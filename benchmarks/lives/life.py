"""A made-up team's life, from a seed: its runs in order, with the changes that were planted in them.

A life mixes schedules, shards and quick runs, cards, lanes and upgrades, a series with two modes, outliers,
creep, fingerprints, reruns, reverts, renames, a force-push, a run from a stale branch, and crashes.
"""

import hashlib
import math
import random
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone

START = datetime(2026, 1, 5, tzinfo=timezone.utc)
CASES = [{"rows": rows, "dim": dim} for dim in (1024, 4096) for rows in (1, 64, 1024)]
QUICK = range(3)  # the cases of `norm` that run at every commit, where a life has quick runs
COMMITS_A_DAY = 3
PERIODS = {"norm": 1, "rope": 1, "silu": 1, "gemm": COMMITS_A_DAY, "attention": 7 * COMMITS_A_DAY}  # in commits
SLICES = [range(6), range(3), range(3, 6), (2, 5), (0,), (4,)]


@dataclass(eq=False)
class Planted:
    benchmark: str
    cases: frozenset[int]
    commit: int
    factor: float = 1.0
    status: str | None = None  # of a failure
    lane: str | None = None  # the only one that has it
    revert: float = math.inf
    rebuilds: bool = False  # it changes the fingerprint

    def holds(self, commit, lane):
        return self.commit <= commit < self.revert and self.lane in (None, lane)


@dataclass
class Run:
    document: dict
    commit: int
    lane: str
    cells: set = field(default_factory=set)  # benchmark and case
    on_branch: bool = True


class Life:
    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.length = 330 if seed % 20 == 19 else rng.randrange(45, 60)  # a weekly benchmark needs a long one
        self.periods = {name: period for name, period in PERIODS.items() if 14 * period <= self.length}
        self.noise = {name: rng.choice([0.002, 0.003, 0.005, 0.01]) for name in PERIODS}
        self.cards = [f"GPU-{index}" for index in range(rng.choice([1, 1, 2, 3]))]
        self.offsets = {(card, name): rng.gauss(1, 0.005) for card in self.cards for name in PERIODS}
        self.second_lane = rng.choice([None, None, "pinned", "rolling"])
        self.lane_factor = {name: rng.choice([1, 0.9, 1.15]) for name in PERIODS}
        self.upgrade = self._maybe(0.5, 15, self.length)
        self.shards, self.quick = rng.choice([1, 1, 1, 2]), rng.random() < 0.4
        self.fingerprints, self.two_modes = rng.random() < 0.5, rng.random() < 0.5
        self.branch_renamed = self._maybe(0.3, 5, self.length - 2)
        self.retired = self._maybe(0.2, self.length - 18, self.length - 15)  # when `rope` stops being run
        self.force_push, self.stale_run = self._maybe(0.3, 15, self.length - 8), self._maybe(0.3, 15, self.length)
        self.creeps = self.length < 100 and seed % 5 == 3  # `silu` then gains 0.3% at every commit, and nothing else
        self.planted = [
            one for name in self.periods for one in self._plant(name) if not (self.creeps and name == "silu")
        ]
        self.hours = 0.0
        self.runs = list(self._live())

    def _maybe(self, chance, low, high):
        return self.random.randrange(low, high) if self.random.random() < chance else None

    def _plant(self, name):
        """Far enough apart for the rarest of the benchmark's series to have six runs of each."""
        rng, nightly = self.random, self.second_lane or (name == "norm" and self.quick)
        gap = 6 * max(self.periods[name], COMMITS_A_DAY if nightly else 1)
        end = (self.retired if name == "rope" and self.retired else self.length) - gap - 1
        commit = gap + rng.randrange(1, gap + 8)
        while commit < end:
            cases = frozenset(rng.choice(SLICES)) - ({5} if name == "silu" and self.two_modes else set())
            least = max(5 * self.noise[name], 0.04)
            one = Planted(
                name, cases, commit, 1 + rng.choice([least, 2 * least, 0.25, 1.0]), rebuilds=rng.random() < 0.7
            )
            if rng.random() < 0.2:
                one.factor, one.status = 1.0, rng.choice(["error", "timeout", "incorrect"])
            elif self.second_lane and rng.random() < 0.3:
                one.lane = rng.choice(["stable", "nightly"])
            commit += gap + rng.randrange(1, 2 * gap)
            if (one.status or rng.random() < 0.4) and commit < end:
                one.revert, commit = commit, commit + gap + rng.randrange(1, gap)
            yield one
            if one.status and one.revert == math.inf:
                return

    def sha(self, commit, side=""):
        return hashlib.sha1(f"{side}{commit}".encode()).hexdigest()

    def _live(self):
        rng = self.random
        for commit in range(self.length):
            self.hours = max(self.hours, 24 / COMMITS_A_DAY * commit)
            if commit == self.force_push:  # three commits that slow everything down are rewritten without that
                for at in range(commit, commit + 3):
                    yield self._off_branch(at, commit, "gone", 1.3)
            if commit == self.stale_run:
                yield self._off_branch(commit - 8, commit - 8, "local", 0.7)
            nightly = commit % COMMITS_A_DAY == 0
            for _ in range(1 + (rng.random() < 0.06)):
                cells = self.cells_at(commit, full=False)
                for index in range(self.shards):
                    shard = {"group": f"job-{commit}", "index": index, "count": self.shards}
                    yield self.run(commit, cells[index :: self.shards], **({"shard": shard} if self.shards > 1 else {}))
            if nightly:
                yield self.run(commit, sorted(set(self.cells_at(commit, full=True)) - set(cells)))
            if nightly and self.second_lane:
                yield self.run(commit, self.cells_at(commit, full=True), "nightly")

    def _off_branch(self, commit, fork, side, factor):
        run = self.run(min(commit, fork - 1), self.cells_at(commit, full=False))
        for result in (result for result in run.document["results"] if result["benchmark"] == "silu"):
            result["samples"] = [factor * sample for sample in result.get("samples", ())]
        chain = [self.sha(at, side if at >= fork else "") for at in range(commit, -1, -1)]
        run.document["commit"] |= {"sha": chain[0], "parents": chain[1:2], "ancestors": chain[1:100]}
        run.document["commit"] |= {"committed_at": run.document["measured_at"], "branch": self.branch(fork)}
        run.on_branch = False
        return run

    def cells_at(self, commit, *, full):
        return [
            (name, case)
            for name, period in self.periods.items()
            if (period == 1 or (full and commit % period == 0))
            and not (name == "rope" and commit >= (self.retired or math.inf))
            for case in (QUICK if name == "norm" and self.quick and not full else range(len(CASES)))
        ]

    def branch(self, commit):
        return "master" if self.branch_renamed and commit < self.branch_renamed else "main"

    def environment(self, commit, lane):
        versions = {"driver": "580.1" if commit < (self.upgrade or math.inf) else "590.2", "triton": "3.6.0"}
        rolled = f"3.7.0.dev2026{commit // COMMITS_A_DAY:04}" if self.second_lane == "rolling" else "3.7.0"
        return versions if lane == "stable" else versions | {"triton": rolled}

    def run(self, commit, cells, lane="stable", **fields):
        self.hours += 0.1
        card = self.random.choice(self.cards)
        chain = [self.sha(at) for at in range(commit, max(commit - 100, -1), -1)]
        document = {
            "schema": 1,
            "id": f"run-{self.hours:.1f}",
            "commit": {"sha": chain[0], "parents": chain[1:2], "ancestors": chain[1:], "branch": self.branch(commit)},
            "device": {"name": "NVIDIA H100", "uuid": card},
            "environment": self.environment(commit, lane),
            "measured_at": (START + timedelta(hours=self.hours)).isoformat(),
            "results": [self._result(commit, lane, card, name, case) for name, case in cells],
            **fields,
        }
        document["commit"]["committed_at"] = (START + timedelta(hours=24 / COMMITS_A_DAY * commit)).isoformat()
        return Run(document, commit, lane, set(cells))

    def _result(self, commit, lane, card, name, case):
        rng, cell = self.random, {"benchmark": name, "params": CASES[case], "provider": "triton"}
        own = [one for one in self.planted if one.benchmark == name and case in one.cases and one.holds(commit, lane)]
        if status := next((one.status for one in own if one.status), None):
            return {**cell, "status": status, "message": "planted"}
        value = 10 * (case + 1) * math.prod(one.factor for one in own) * self.offsets[card, name]
        value *= rng.gauss(1, self.noise[name]) * (self.lane_factor[name] if lane == "nightly" else 1)
        value *= 1.003**commit if self.creeps and name == "silu" else 1
        if rng.random() < 0.001 or (self.two_modes and (name, case) == ("silu", 5) and rng.random() < 0.35):
            value *= 1.2
        result = {**cell, "timer": "graph-cold", "unit": "us"}
        if self.fingerprints:
            registers = 32 + sum(one.commit for one in own if one.rebuilds)
            result["fingerprint"] = {"kernels": [{"name": name, "registers": registers}]}
        return result | {"samples": [value * rng.gauss(1, 0.002) for _ in range(5)]}

    def pull_request(self, number, base, kind):
        """A run of a proposed commit, which does `kind` to the benchmark `silu`."""
        run = self.run(base, self.cells_at(base, full=False))
        results, sha = run.document["results"], self.sha(number, "pull")
        own = [result for result in results if result["benchmark"] == "silu" and "samples" in result]
        for result in own:
            factor = 1 if kind in ("clean", "quick", "new") else 1.5
            result |= {"samples": [factor * sample for sample in result["samples"]]} | {
                "skipped": {"status": "skipped"},
                "tainted": {"tainted": "thermal slowdown"},
                "timer": {"timer": "cupti-cold"},
                "axis": {"params": {**result["params"], "dtype": "bf16"}},
                "new": {"benchmark": "gelu"},
            }.get(kind, {})
        run.document |= {
            "purpose": "pull_request",
            "pull_request": {"number": number, "head": sha, "base": self.sha(base)},
        }
        run.document["commit"] = {"sha": sha, "parents": [self.sha(base)], "branch": f"topic-{number}"}
        run.document["results"] = results[::2] if kind == "quick" else results
        return run.document if own else None
