"""Splits a run across jobs, each of which works out its own share without talking to the others."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kernelgauge.document import limits
from kernelgauge.document.schema import Shard
from kernelgauge.errors import UserError
from kernelgauge_runners.context.ci import detect_ci
from kernelgauge_runners.planning.suites import PlannedCell


@dataclass(frozen=True)
class ShardRequest:
    """The share of a run that this job is to measure."""

    index: int  # from 0
    count: int
    job: str  # what the shards of one job have in common, if anything


def parse_shard(text: str, environ: Mapping[str, str] = os.environ) -> ShardRequest:
    """Read `--shard`: `I/N` with I from 1 to N, or `auto` to ask the scheduler or the CI system."""
    ci = detect_ci(environ)
    array = f"slurm-{environ['SLURM_ARRAY_JOB_ID']}" if environ.get("SLURM_ARRAY_JOB_ID") else None
    pipeline = ci.pipeline if ci else None
    if text == "auto":
        index, count = _detect(environ)
        job = array or pipeline
    else:
        match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
        if match is None or not 1 <= int(match[1]) <= int(match[2]):
            raise UserError(f"--shard must be 'auto' or I/N with I from 1 to N, such as 2/4, not {text!r}.")
        index, count = int(match[1]) - 1, int(match[2])
        job = pipeline or array
    return ShardRequest(index, count, environ.get("KERNELGAUGE_SHARD_GROUP") or job or "shards")


def take_shard(cells: Sequence[PlannedCell], request: ShardRequest) -> tuple[list[PlannedCell], Shard]:
    """This shard's cells, in their order. All providers of a case stay together, so that one card compares them.

    Cases are dealt out in the order of their hashes: in matrix order, one shard could get all the largest shapes.
    The group ends in a digest of the cells, so that two different runs in one job are not joined.
    """
    hashes = [_digest(f"{planned.cell.benchmark}\n{planned.cell.params_key}") for planned in cells]
    cases = sorted(set(hashes))
    mine = set(cases[request.index :: request.count])
    named = sorted(f"{case} {planned.cell.provider}" for planned, case in zip(cells, hashes, strict=True))
    digest = _digest(f"{request.count} {' '.join(named)}")[:12]
    group = f"{request.job[: limits.NAME_LENGTH // 2]}-{digest}"
    share = [planned for planned, case in zip(cells, hashes, strict=True) if case in mine]
    return share, Shard(group=group, index=request.index, count=request.count)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def _detect(environ: Mapping[str, str]) -> tuple[int, int]:
    # Schedulers come first: their tasks inherit the variables of the CI job that submitted them.
    if environ.get("SLURM_ARRAY_TASK_ID"):
        return _slurm(environ)
    for index_name, count_name, first in (
        ("JOB_COMPLETION_INDEX", "KERNELGAUGE_SHARD_COUNT", 0),  # Kubernetes does not tell a pod the count
        ("CI_NODE_INDEX", "CI_NODE_TOTAL", 1),
        ("BUILDKITE_PARALLEL_JOB", "BUILDKITE_PARALLEL_JOB_COUNT", 0),
    ):
        if environ.get(index_name):
            index, count = _whole(environ, index_name) - first, _whole(environ, count_name)
            if not 0 <= index < count:
                raise UserError(f"{index_name} is {index + first}, which does not fit {count_name}={count}.")
            return index, count
    raise UserError(
        "--shard auto found no Slurm array, Kubernetes Indexed Job, or GitLab or Buildkite parallel job; "
        "pass --shard I/N."
    )


def _slurm(environ: Mapping[str, str]) -> tuple[int, int]:
    task, first, last, count = (_whole(environ, f"SLURM_ARRAY_TASK_{name}") for name in ("ID", "MIN", "MAX", "COUNT"))
    step, uneven = divmod(last - first, count - 1) if count > 1 else (1, 0)
    if uneven or step < 1 or (task - first) % step or not 0 <= (task - first) // step < count:
        raise UserError("--shard auto needs a Slurm array of evenly spaced tasks, such as --array=0-7.")
    return (task - first) // step, count


def _whole(environ: Mapping[str, str], name: str) -> int:
    text = environ.get(name, "")
    if not re.fullmatch(r"[0-9]{1,9}", text):
        found = f"it is {text!r}" if text else "it is not set"
        raise UserError(f"--shard auto needs a whole number in {name}, but {found}.")
    return int(text)
