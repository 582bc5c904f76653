"""Sorts a GPU model's runs into lanes. Environments that follow each other share one; those that overlap do not.

Each environment is an interval of time. Linking each to the most similar one that ended before it began gives a greedy
path cover, whose paths are the lanes. So a nightly version that rolls forward beside a stable one stays in its own.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise, zip_longest
from typing import NamedTuple

from kernelgauge.detection.thresholds import T
from kernelgauge.document.cells import Scalar, format_scalar

NO_LANE = -1

_TOOLCHAIN = frozenset({"driver", "cuda", "rocm", "cudnn", "llvm", "nvcc", "python", "torch", "triton"})
_VERSION = re.compile(r"v?\d+\.\d")
_RELEASE = re.compile(r"v?(\d{1,18}(?:\.\d{1,18})*)?")
_DATE_OR_HASH = re.compile(r"[0-9a-f]{6,}")
_PREDECESSORS = 8  # that are tried for each environment
_DAY = 86400.0


@dataclass(frozen=True)
class Environment:
    """The versions of the driver, the toolchain and the method, which can cause a change just as a commit can."""

    versions: tuple[tuple[str, str], ...] = ()
    revisions: tuple[tuple[str, int], ...] = ()  # of the timers that are not at their first
    check_revision: int = 1

    @classmethod
    def of(
        cls,
        reported: Mapping[str, Scalar],
        local_builds: Collection[str],
        revisions: Mapping[str, int],
        check_revision: int = 1,
    ) -> Environment:
        """A local build's version changes with the code, so it does not count."""
        versions = {
            name: "local build" if name in local_builds else format_scalar(value)
            for name, value in reported.items()
            if value is not None
            and (name.lower() in _TOOLCHAIN or (name not in local_builds and _VERSION.match(_as_text(value))))
        }
        return cls(tuple(sorted(versions.items())), tuple(sorted(revisions.items())), check_revision)

    @cached_property
    def by_name(self) -> dict[str, str]:
        return dict(self.versions)

    def revision(self, timer: str) -> int:
        return next((revision for name, revision in self.revisions if name == timer), 1)

    def is_laxer_than(self, other: Environment) -> bool:
        """Whether its checks are older than the other's."""
        return self.check_revision < other.check_revision

    def is_revision_of(self, other: Environment) -> bool:
        """Whether its timers or checks are newer than any of the other's."""
        ours, theirs = (max([one.check_revision, *dict(one.revisions).values()]) for one in (self, other))
        return ours > theirs

    def without(self, names: Collection[str]) -> Environment:
        return replace(self, versions=tuple(pair for pair in self.versions if pair[0] not in names)) if names else self

    def differs_from(self, other: Environment) -> bool:
        """A name that only one side reports says nothing about the machine."""
        return any(other.by_name.get(name, version) != version for name, version in self.versions)


def _as_text(value: Scalar) -> str:
    return value if isinstance(value, str) else ""


class Run(NamedTuple):
    """A run without its results."""

    id: int
    commit: int  # the position on the branch
    time: float  # in seconds
    card: str | None = None
    environment: Environment = Environment()
    lane: int = 0

    @property
    def round(self) -> tuple[int, float]:
        """Equal for the shards, lanes and repeats of one commit on one day."""
        return self.commit, self.time // _DAY


class Timeline:
    """All the runs, each in its lane: in order of commit, and within a commit of time."""

    def __init__(self, runs: Sequence[Run], commit_ids: Sequence[int], own: Collection[str] = ()) -> None:
        """`own` are packages that are known to be built from the repository."""
        self.own_packages = own_packages(runs, own)
        if self.own_packages:
            runs = [run._replace(environment=run.environment.without(self.own_packages)) for run in runs]
        lanes = assign_lanes(runs)
        self.runs = [
            run if run.lane == lane else run._replace(lane=lane) for run, lane in zip(runs, lanes, strict=True)
        ]
        self.order = {run.id: index for index, run in enumerate(self.runs)}
        self.commit_ids = commit_ids  # by position
        self._positions = {commit_id: position for position, commit_id in enumerate(commit_ids)}

    def position(self, commit_id: int | None) -> int:
        """-1 for a commit that has left the branch."""
        return -1 if commit_id is None else self._positions.get(commit_id, -1)

    def run(self, run_id: int) -> Run:
        return self.runs[self.order[run_id]]

    def are_side_by_side(self, *run_ids: int) -> bool:
        """Whether two runs' environments have turned out to be lanes that measure the same commits."""
        one, other = map(self.run, run_ids)
        apart = one.lane != other.lane and one.environment.differs_from(other.environment)
        return apart and len(self._commits_of_lane[one.lane] & self._commits_of_lane[other.lane]) > 1

    @cached_property
    def _commits_of_lane(self) -> dict[int, set[int]]:
        commits = defaultdict(set)
        for run in self.runs:
            commits[run.lane].add(run.commit)
        return commits


def own_packages(runs: Sequence[Run], known: Collection[str]) -> set[str]:
    """The `known` ones in any spelling, and those whose version changes with most commits and never without one."""
    first: dict[Environment, set[int]] = defaultdict(set)
    for run in runs:
        first[run.environment].add(run.commit)
    commits: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for environment, measured in first.items() if len(first) > 2 else ():
        for name, version in environment.versions:
            if name.lower() not in _TOOLCHAIN:
                commits[name][version] |= measured
    keys = set(map(_package_key, known))
    return {name for environment in first for name in environment.by_name if _package_key(name) in keys} | {
        name
        for name, by_version in commits.items()
        if (count := sum(map(len, by_version.values()))) == len(set().union(*by_version.values()))
        and len(by_version) > max(2, T.rolling_share * count)
    }


@lru_cache(maxsize=1024)
def _package_key(name: str) -> str:
    return re.sub(r"[-_.]", "", name.lower())


def assign_lanes(runs: Sequence[Run]) -> list[int]:
    """Each run's lane, numbered from 0 by age."""
    if len({run.environment.versions for run in runs}) < 2:
        return [0] * len(runs)
    order = sorted(range(len(runs)), key=lambda index: (runs[index].time, index))
    timed = [runs[index] for index in order]
    spans: dict[object, list[int]] = defaultdict(list)
    for at, run in enumerate(timed):
        spans[run.environment.versions].append(at)
    paths = _with_successors(_with_rollbacks(_link(list(spans.values()), timed), timed), timed)
    lanes = [NO_LANE] * len(runs)
    for lane, path in enumerate(sorted(paths)):
        for at in _without_remeasured(path, timed):
            lanes[order[at]] = lane
    return lanes


def _link(spans: list[list[int]], timed: Sequence[Run]) -> list[list[int]]:
    """Spans and paths are lists of places in `timed`."""
    ended = sorted(spans, key=lambda span: span[-1])
    ends, links = [span[-1] for span in ended], []
    for span in spans:
        stop = bisect_left(ends, span[0])
        for earlier in ended[max(stop - _PREDECESSORS, 0) : stop]:
            apart = distance(timed[earlier[0]].environment, timed[span[0]].environment)
            beside = timed[earlier[-1]].round == timed[span[0]].round  # more likely another job of the same commit
            links.append((beside, apart, span[0] - earlier[-1], earlier[0], span[0]))
    previous: dict[int, int] = {}
    followed: set[int] = set()
    for *_, earlier_start, start in sorted(links):
        if start not in previous and earlier_start not in followed:
            previous[start] = earlier_start
            followed.add(earlier_start)
    paths: dict[int, list[int]] = {}
    for span in spans:
        paths[span[0]] = paths.pop(previous.get(span[0], -1), [])
        paths[span[0]] += span
    return sorted(paths.values())


def _with_rollbacks(paths: list[list[int]], timed: Sequence[Run]) -> list[list[int]]:
    """A path that fills a pause of another, whose runs then return to its card, was an upgrade and its rollback."""
    kept: list[list[int]] = []
    for path in paths:
        rounds, cards = {timed[at].round for at in path}, {timed[at].card for at in path}
        for host in kept if len(rounds) >= T.rollback_rounds else ():
            gap = bisect_left(host, path[0])
            if gap < len(host) and host[gap] > path[-1] and any(timed[at].card in cards for at in host[gap:]):
                host[gap:gap] = path
                break
        else:
            kept.append(path)
    return kept


def _with_successors(paths: list[list[int]], timed: Sequence[Run]) -> list[list[int]]:
    """A path that has stopped was replaced by one that began meanwhile, as when a pool is upgraded card by card."""
    heirs: set[int] = set()
    for path in sorted(paths, key=lambda path: path[-1]):
        schedule = Schedule.of([timed[at] for at in path])
        for heir in paths:
            cut = bisect_left(path, heir[0])
            began_later = cut > 0 and timed[heir[0]].round != timed[path[0]].round
            later = [timed[at] for at in heir[bisect_left(heir, path[-1]) :]] if began_later else []
            if id(heir) not in heirs and cut < len(path) and schedule.has_stopped(later):
                heir[:0], path[:] = path[:cut], path[cut:]
                heirs.add(id(heir))
                break
    return paths


def _without_remeasured(path: list[int], timed: Sequence[Run]) -> Iterable[int]:
    """An old commit that is measured again after an upgrade tells nothing of either side of it."""
    first: dict[int, Environment] = {}
    newest = -1
    for at in path:
        run = timed[at]
        newest = max(newest, run.commit)
        earlier = first.setdefault(run.commit, run.environment)
        if not (run.commit < newest and earlier.differs_from(run.environment)):
            yield at


@lru_cache(maxsize=2**16)
def distance(one: Environment, other: Environment) -> tuple[float, ...]:
    """Lower for environments that are more alike: in their kinds of build first, and then in their numbers."""
    kinds, levels, steps = 0, 0.0, 0
    for name in one.by_name.keys() | other.by_name.keys():
        if (old := one.by_name.get(name, "?")) != (new := other.by_name.get(name, "?")):
            (old_numbers, old_kind), (new_numbers, new_kind) = _parse(old), _parse(new)
            gaps = [abs(a - b) for a, b in zip_longest(old_numbers, new_numbers, fillvalue=0)]
            level = next((level for level, gap in enumerate(gaps) if gap), len(gaps))
            kinds, levels, steps = kinds + (old_kind != new_kind), levels + 4.0**-level, steps + sum(gaps[level:][:1])
    return kinds, levels, steps


def _parse(version: str) -> tuple[list[int], str]:
    """2.9.0.dev20260101+cu128 is release 2.9.0, of the kind ".dev+cu128"."""
    release = _RELEASE.match(version)
    numbers = release[1].split(".") if release and release[1] else []
    kind, _, variant = _DATE_OR_HASH.sub("", version[release.end() if release else 0 :]).partition("+")
    return list(map(int, numbers)), re.sub(r"\d", "", kind) + variant


def lane_names(runs: Iterable[Run]) -> dict[int, str]:
    """By the newest versions that tell the lanes apart, as in "triton 3.7.0". A single lane has no name."""
    newest = {run.lane: run.environment.by_name for run in sorted(runs, key=lambda run: run.time)}
    if len(newest) < 2:
        return {}
    telling = [n for n in sorted(set().union(*newest.values())) if len({one.get(n) for one in newest.values()}) > 1]
    names = {lane: ", ".join(f"{n} {one[n]}" for n in telling if n in one) or "other" for lane, one in newest.items()}
    counts = Counter(names.values())
    return {lane: name if counts[name] == 1 else f"{name} ({lane + 1})" for lane, name in names.items()}


def previous_runs(runs: Iterable[Run]) -> dict[int, Run]:
    """By id, the run before in the same lane. A lane's first has the last run of an earlier commit, or else itself."""
    previous: dict[int, Run] = {}
    last: dict[int, Run] = {}
    for run in runs:
        earlier = (other for other in last.values() if other.commit < run.commit)
        previous[run.id] = last.get(run.lane) or max(earlier, key=lambda other: other.commit, default=run)
        last[run.lane] = run
    return previous


class Schedule(NamedTuple):
    """How often something is measured, and when it last was."""

    commit: int
    time: float
    commits: float  # between two rounds, three times in four
    seconds: float

    @classmethod
    def of(cls, runs: Sequence[Run]) -> Schedule:
        rounds = sorted({run.round: (run.commit, run.time) for run in runs}.values())[-T.depth :]
        gaps = [(b[0] - a[0], abs(b[1] - a[1])) for a, b in pairwise(rounds)]
        commits, seconds = (sorted(one)[3 * len(one) // 4] for one in zip(*gaps or [(0, 7 * _DAY)], strict=True))
        return cls(rounds[-1][0], max(run.time for run in runs), commits, seconds)

    def has_stopped(self, others: Iterable[Run]) -> bool:
        """Both commits and time must have gone by: a weekend stops nothing, and neither does a busy day."""
        later = [run for run in others if run.commit >= self.commit and run.time > self.time]
        return (
            len({run.round for run in later}) >= T.missed_rounds
            and max(run.commit for run in later) - self.commit >= T.missed_intervals * self.commits
            and max(run.time for run in later) - self.time >= T.missed_intervals * self.seconds
        )
