"""Gathers what explains an A/B's slowdown: counters, and the diffs of the source and the machine code."""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kernelgauge.compare.paired import Round, evidence_of
from kernelgauge.compare.report import Item, to_diagnose
from kernelgauge.diagnosis.diagnosis import Diagnosis, diagnose, is_diagnosable
from kernelgauge.diagnosis.kernels import Evidence, Kernel, match_kernels
from kernelgauge.document.cells import Cell
from kernelgauge.document.schema import Commit
from kernelgauge.errors import UserError
from kernelgauge.redaction import redact
from kernelgauge_runners.ab.rounds import PairedRun
from kernelgauge_runners.ab.sides import Side
from kernelgauge_runners.context.git import GitError, Repository
from kernelgauge_runners.evidence.counters import Profile, profile
from kernelgauge_runners.evidence.disassembly import classes_of, disassemble, opcode_of
from kernelgauge_runners.interruption import StoppedError

# By this, an earlier page in the working tree is left out of the diff.
PAGE_START = '<!doctype html><html lang="en" class="kernelgauge-explanation">'

_PLAIN_DIFF = ("diff", "--no-ext-diff", "--no-textconv", "--no-color")
_MOST_KERNELS = 5  # whose machine code is compared
# Any edit renumbers the registers and moves the branches' targets, which would make every line differ.
_REGISTER = re.compile(r"\b(U?[RP]|B)\d+\b(\.reuse)?")
_TARGET = re.compile(r"(\b(?:BRA|BSSY|CALL|RET|BRX|WARPSYNC)\b.*?) ?(?:-?0x[0-9a-f]+|`\(.*\))$")


class CodeChange(NamedTuple):
    """How a kernel's machine code changed. `opcodes` has both counts of each one whose count differs."""

    name: str
    opcodes: dict[str, tuple[int, int]]
    diff: str


@dataclass(frozen=True)
class Explained:
    """One series of an A/B, with all that is known about it. `source` has each file's diff, the likeliest first."""

    item: Item
    commits: tuple[Commit, Commit]
    diagnosis: Diagnosis | None
    before: Evidence | None
    after: Evidence | None
    source: dict[str, str]
    machine_code: list[CodeChange]
    notes: list[str]


def explain(
    sides: Sequence[Side], run: PairedRun, most: int, repository: Repository, note: Callable[[str], None]
) -> list[Explained]:
    """Explain up to `most` regressions, the worst first. Without any, it is the timing that came nearest to one."""
    timings = [item for item in run.judgement.items if item.change is not None and is_diagnosable(item.metric, None)]
    items = to_diagnose(timings)[:most] or sorted(timings, key=_nearness, reverse=True)[:1]
    rounds = [Round(one.results, other.results) for one, other in run.measurements]
    evidence = {item.cell: evidence_of(item.cell, rounds) for item in items}
    wanted = [cell for cell, pair in evidence.items() if all(pair)]
    wanted += [old for old, new in run.formers.items() if new in wanted]
    profiles = [_profile(side, wanted, note) for side in sides]
    base, head = (side.checkout.sha for side in sides)
    source, notes = {}, []
    try:
        source = _source_diff(repository, base, head)
    except GitError as error:  # as in a partial clone whose remote is out of reach
        notes.append(f"There is no source diff, because {redact(str(error))}")
    explained = []
    for item in items:
        before, after = (
            one and Evidence(one.fingerprint, one.shares, counted.counters_of(one.fingerprint))
            for one, counted in zip(evidence[item.cell], profiles, strict=True)
        )
        is_slower = item.verdict == "regressed" and is_diagnosable(item.metric, item.timer)
        pairs = match_kernels(before, after).pairs if before and after else []
        likely = _files_naming(repository, head, {new.name for _, new in pairs})
        explained.append(
            Explained(
                item=item,
                commits=(repository.commit(base), repository.commit(head)),
                diagnosis=diagnose(before, after, item.worsening) if is_slower else None,
                before=before,
                after=after,
                source=dict(sorted(source.items(), key=lambda file: file[0] not in likely)),
                machine_code=code_changes(pairs),
                notes=[*_notes(before, after, profiles), *notes],
            )
        )
    return explained


def code_changes(pairs: Sequence[tuple[Kernel, Kernel]]) -> list[CodeChange]:
    """Of the kernels with the largest shares, where both sides' code is at hand and differs."""
    largest = sorted(pairs, key=lambda pair: -(pair[1].share or 0))
    names = {(old.launch.code_hash or "", new.launch.code_hash or ""): new.name for old, new in largest}
    changed = [hashes for hashes in names if all(hashes) and hashes[0] != hashes[1]][:_MOST_KERNELS]
    code = disassemble({one for hashes in changed for one in hashes})
    return [_change(names[old, new], code[old], code[new]) for old, new in changed if old in code and new in code]


def _change(name: str, old: Sequence[str], new: Sequence[str]) -> CodeChange:
    before, after = (Counter(map(opcode_of, side)) for side in (old, new))
    changes = (before - after) + (after - before)
    # Two loads that are gone say more than twenty additions.
    differing = sorted(changes, key=lambda one: (not classes_of(one), -changes[one], one))
    with tempfile.TemporaryDirectory() as folder:
        for file, side in (("base", old), ("head", new)):
            lines = (_TARGET.sub(r"\1", _REGISTER.sub(r"\1", line)) for line in side)
            Path(folder, file).write_text("".join(f"{line}\n" for line in lines))
        # difflib takes minutes on thousands of lines that repeat.
        command = ["git", *_PLAIN_DIFF, "--no-index", "base", "head"]
        diff = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout
    return CodeChange(name, {one: (before[one], after[one]) for one in differing}, _hunks(diff))


def _nearness(item: Item) -> tuple[bool, float]:
    return item.verdict == "regressed", item.worsening


def _profile(side: Side, cells: Collection[Cell], note: Callable[[str], None]) -> Profile:
    def run(wrapper: Sequence[str]) -> None:
        note(f"Counting with Nsight Compute at the {side.name}.")
        side.call_once(cells, wrapper)

    # What was measured is worth a page without the counters.
    try:
        return profile(run) if cells else Profile([])
    except StoppedError:
        return Profile([], "Nsight Compute was interrupted.")
    except (UserError, OSError) as error:
        return Profile([], f"Nsight Compute could not run: {str(error).rstrip('.')}.")


def _source_diff(repository: Repository, base: str, head: str) -> dict[str, str]:
    """Each file's hunks, under its name at the head. A file that moved shows only what else changed in it."""
    listed = repository.run(*_PLAIN_DIFF, "--find-renames", "--name-only", "-z", base, head, "--").split("\0")
    patch = repository.run(*_PLAIN_DIFF, "--find-renames", "--submodule=short", base, head, "--")
    # A file that changes its type has two patches, under the same first line.
    patches: dict[str, str] = {}
    for one in re.split(r"^diff --git ", patch, flags=re.MULTILINE)[1:]:
        header = one.partition("\n")[0]
        patches[header] = patches.get(header, "") + _hunks(one)
    files = zip(listed, patches.values(), strict=False)
    return {name: diff for name, diff in files if not diff.partition("\n")[2].startswith(f"+{PAGE_START}")}


def _files_naming(repository: Repository, sha: str, kernels: Collection[str]) -> set[str]:
    patterns = [word for name in kernels for word in ("-e", name)]
    with suppress(GitError):  # nothing is found
        found = repository.run("grep", "-lIzwF", *patterns, sha, "--") if kernels else ""
        return {name.removeprefix(f"{sha}:") for name in found.split("\0")}
    return set()


def _hunks(patch: str) -> str:
    return "".join(patch.partition("\n@@")[1:]).lstrip("\n")


def _notes(before: Evidence | None, after: Evidence | None, profiles: Sequence[Profile]) -> list[str]:
    if not (before and after):
        return ["No kernels were recorded for this cell, so there is only the source to go by."]
    if problem := next((one.problem for one in profiles if one.problem), None):
        return [f"{redact(problem)} Without its counters, uncoalesced accesses and bank conflicts go unseen."]
    if not (before.counters and after.counters):
        return ["Under Nsight Compute the call launched other kernels than when it was timed, so it has no counters."]
    return []
