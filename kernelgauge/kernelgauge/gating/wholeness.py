"""Whether a commit's runs on one GPU model are all there."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from kernelgauge.document import Shard
from kernelgauge.gating.verdict import Gap
from kernelgauge.shards import describe_missing, join_shards


class RunFacts(NamedTuple):
    shard: Shard | None
    interrupted: bool


def gaps_in_runs(gpu: str, runs: Sequence[RunFacts]) -> list[Gap]:
    groups = join_shards(run.shard for run in runs if run.shard)
    gaps = [Gap(kind="missing shard", gpu=gpu, detail=describe_missing(group)) for group in groups if group.missing]
    shares = [(run.shard and (run.shard.index, run.shard.count), run.interrupted) for run in runs]
    if any(interrupted and (share, False) not in shares for share, interrupted in shares):
        gaps.append(Gap(kind="interrupted", gpu=gpu))
    return gaps
