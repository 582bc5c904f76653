"""The kernels of one call as a diagnosis sees them, and which of the base's became which of the head's."""

from __future__ import annotations

import math
import re
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from kernelgauge.document.schema import Fingerprint, KernelLaunch, Result

TRANSFERS = ("memcpy", "memset")  # listed like kernels, with only a name
WIDTHS = (8, 16, 32, 64, 128, 256)

_LONGEST_NAME = 80
_MOST_OF_A_CALL = 0.5
# Templates that run whatever their arguments name, and the helpers that stand between them and it.
_WRAPPER = re.compile(r"\w*elementwise_kernel\w*|reduce_kernel|device_kernel|[Kk]ernel2?")
_HELPER = re.compile(
    r"gpu_\w+|\w*(Unary|Binary)Functor|ReduceOp|func_wrapper_t|float|double|int|long|bool|Half|BFloat16"
)
_TILE = re.compile(r"\dx\d")  # as in the names of cuBLAS's, cuDNN's and CUTLASS's kernels
_COPY = re.compile(r"memcpy|copy|clone|contiguous|transpose|permute|(?<![a-z])cast|convert|nchwToNhwc|nhwcToNchw", re.I)
_FUSED = re.compile(r"triton_[a-z]+_fused_(?!(_to_copy|clone)_\d+$)")  # Inductor names every operation, casts too


class Counters(NamedTuple):
    """What Nsight Compute counted in one launch. It is None where a GPU has no such counter."""

    microseconds: float | None = None
    instructions: float | None = None
    sectors: float | None = None  # of global memory, asked for by all warps
    ideal_sectors: float | None = None  # had the accesses been coalesced
    load_sectors: float | None = None
    store_sectors: float | None = None
    wavefronts: float | None = None  # of shared memory
    ideal_wavefronts: float | None = None  # had there been no bank conflict
    local_sectors: float | None = None
    dram_bytes: float | None = None
    dram_percent: float | None = None
    sm_percent: float | None = None
    l2_hit_percent: float | None = None
    occupancy_percent: float | None = None


@dataclass(frozen=True)
class Evidence:
    """What one side recorded about a cell. `shares` and `counters` go by the place of a kernel in the fingerprint."""

    fingerprint: Fingerprint
    shares: Sequence[float] | None = None
    counters: Mapping[int, Counters] = field(default_factory=dict)

    @classmethod
    def of(cls, results: Iterable[Result]) -> Evidence | None:
        """From one cell's results in any number of runs: the commonest fingerprint, with its median shares."""
        alike: dict[str, list[Result]] = {}
        for result in results:
            if result.fingerprint:
                alike.setdefault(result.fingerprint.model_dump_json(), []).append(result)
        usual = max(alike.values(), key=len, default=[])
        if not (usual and usual[0].fingerprint):
            return None
        shares = [one.kernel_shares for one in usual if one.kernel_shares and not one.tainted]
        return cls(usual[0].fingerprint, list(map(statistics.median, zip(*shares, strict=True))) or None)

    def kernels(self) -> list[Kernel]:
        launches = self.fingerprint.kernels
        unknown: Sequence[float | None] = [1.0] if len(launches) == 1 else [None] * len(launches)
        return [
            Kernel(launch, share, self.counters.get(place, Counters()), self.fingerprint.sm_count)
            for place, (launch, share) in enumerate(zip(launches, self.shares or unknown, strict=True))
        ]


@dataclass(frozen=True, eq=False)
class Kernel:
    """One entry of a fingerprint. `share` is its part of the call's time."""

    launch: KernelLaunch
    share: float | None
    counters: Counters
    sm_count: int | None

    @property
    def name(self) -> str:
        return short_name(self.launch.name)

    @property
    def blocks(self) -> int:
        return math.prod(self.launch.grid or [0])

    @property
    def threads(self) -> int:
        return math.prod(self.launch.block or [0])

    @property
    def is_copy(self) -> bool:
        return bool(_COPY.search(self.name)) and not _FUSED.match(self.name)

    def count(self, *classes: str) -> int:
        """How many instructions of these classes the machine code has."""
        return sum((self.launch.instructions or {}).get(name, 0) for name in classes)

    def bits(self, verb: str) -> int:
        """How many bits its global loads, or its stores, move for a thread if each runs once."""
        return sum(width * self.count(f"{verb}_{width}") for width in WIDTHS)

    def times(self, launches: int) -> Kernel:
        """The part of this entry that some of its launches make up."""
        share = self.share and self.share * launches / self.launch.launches
        return replace(self, launch=self.launch.model_copy(update={"launches": launches}), share=share)


class Matching(NamedTuple):
    pairs: list[tuple[Kernel, Kernel]]
    gone: list[Kernel]
    added: list[Kernel]

    def longest_first(self) -> list[tuple[Kernel | None, Kernel | None]]:
        """The pairs, with the kernels that only one side has."""
        pairs = [*self.pairs, *((old, None) for old in self.gone), *((None, new) for new in self.added)]
        return sorted(pairs, key=lambda pair: -max(one.share or 0 for one in pair if one))


def match_kernels(before: Evidence, after: Evidence) -> Matching:
    """Pair the kernels that do the same work, the surest first. The two of a pair are launched equally often."""
    gone, added = (
        sorted((one for one in side.kernels() if one.launch.launches), key=lambda one: -(one.share or 0))
        for side in (before, after)
    )
    likenesses: list[Callable[[Kernel], object]] = [
        lambda one: one.launch.model_dump_json(exclude={"launches"}),
        lambda one: (one.launch.name, one.blocks),
        lambda one: one.launch.name,
        lambda one: one.launch.code_hash or one,  # renamed
        lambda one: one.name,
        # From here on, another kernel has taken its place.
        lambda one: one.count("mma", "wgmma") > 0 or one,
        lambda one: (one.is_copy, one.launch.name in TRANSFERS),
        lambda one: (one.share or 0) > _MOST_OF_A_CALL or one,
    ]
    pairs = []
    for likeness in likenesses:
        waiting: dict[object, list[Kernel]] = {}
        for old in gone:
            waiting.setdefault(likeness(old), []).append(old)
        unmatched = []
        for new in added:
            left, olds = new.launch.launches, waiting.get(likeness(new), [])
            while left and olds:
                common = min(left, olds[0].launch.launches)
                pairs.append((olds[0].times(common), new.times(common)))
                left, rest = left - common, olds[0].launch.launches - common
                olds[:1] = [olds[0].times(rest)] if rest else []
            unmatched += [new.times(left)] if left else []
        gone = sorted((old for olds in waiting.values() for old in olds), key=lambda one: -(one.share or 0))
        added = unmatched
    return Matching(pairs, gone, added)


def is_identical(old: Kernel, new: Kernel) -> bool:
    """Whether the same machine code is launched in the same way, under whatever name."""
    is_known = old.launch.code_hash is not None or (old.launch.name == new.launch.name and old.name in TRANSFERS)
    fields = ("grid", "block", "shared_memory", "code_hash")
    return is_known and all(getattr(old.launch, name) == getattr(new.launch, name) for name in fields)


def may_be_edited(old: Kernel, new: Kernel) -> bool:
    """Whether they can be two versions of one source: they have one name, or one name only adds words to the other."""
    if old.name == new.name:
        return True
    if any(_TILE.search(one.name) or "::" in one.launch.name for one in (old, new)):
        return False  # a library names its variants in that way
    words = [set(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", one.name)) for one in (old, new)]
    return all(words) and (words[0] <= words[1] or words[1] <= words[0])


def format_waves(waves: float) -> str:
    return "<0.01" if waves < 0.01 else f"{waves:,.{2 if waves < 100 else 0}f}"


def template_arguments(name: str) -> str:
    start, depth = name.find("<"), 0
    if start < 0 or "(" in name[:start].replace("(anonymous namespace)", ""):
        return ""
    for bracket in re.finditer("[<>]", name):
        depth += 1 if bracket[0] == "<" else -1
        if not depth:
            return name[start + 1 : bracket.start()]
    return name[start + 1 :]


def short_name(name: str) -> str:
    """A kernel's name without its namespace, template arguments and parameters, but with what a wrapper runs."""
    plain = name.replace("(anonymous namespace)::", "").removeprefix("void ")
    head, bracket, rest = re.split(r"([<(]|$)", plain[: 20 * _LONGEST_NAME], maxsplit=1)
    short = head.rpartition("::")[2] or plain
    if bracket == "<" and _WRAPPER.fullmatch(short):
        words = re.findall(r"(?<![\w{])[A-Za-z_]\w{2,}\b(?!::)", rest)
        inner = next((word for word in words if not _HELPER.fullmatch(word)), None)
        short = f"{short}<{inner}>" if inner else short
    return short if len(short) <= _LONGEST_NAME else f"{short[:_LONGEST_NAME]}…"
