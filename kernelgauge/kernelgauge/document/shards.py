"""Joins the shards of one commit on one GPU model."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from pydantic import BaseModel, Field

from kernelgauge.document.schema import Shard

_MOST_LISTED = 1000
# Our runner ends a group with a digest of its cases, so a shard that is retried under another job id still fits.
_CASES = re.compile(r"-[0-9a-f]{12}\Z")


class ShardGroup(BaseModel):
    group: str
    count: int
    received: int
    missing: list[int] = Field(description="Indices, from 0.")


def join_shards(shards: Iterable[Shard]) -> list[ShardGroup]:
    jobs: dict[tuple[str, int], list[Shard]] = defaultdict(list)
    for shard in shards:
        cases = _CASES.search(shard.group)
        jobs[cases[0] if cases else shard.group, shard.count].append(shard)
    groups = []
    for (_, count), members in jobs.items():
        arrived = {shard.index for shard in members}
        missing = list(islice((index for index in range(count) if index not in arrived), _MOST_LISTED))
        groups.append(ShardGroup(group=members[0].group, count=count, received=len(arrived), missing=missing))
    return groups


def describe_missing(group: ShardGroup) -> str:
    """Numbered from 1, as `--shard` takes them."""
    absent = group.count - group.received
    if absent > 5:
        return f"{absent:,} of {group.count:,} shards are missing"
    listed = ", ".join(f"{index + 1}/{group.count}" for index in group.missing)
    return f"shard {listed} is missing" if absent == 1 else f"shards {listed} are missing"
