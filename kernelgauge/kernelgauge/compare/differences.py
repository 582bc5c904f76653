"""What differs between two runs' environments, or two measurements' fingerprints."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from kernelgauge.cells import Scalar, format_scalar
from kernelgauge.document import Fingerprint, KernelLaunch

_LAUNCH_FIELDS = {
    "registers": "registers",
    "spills": "spills",
    "shared_memory": "shared memory",
    "grid": "grid",
    "block": "block",
    "launches": "launches",
}


@dataclass(frozen=True)
class Difference:
    name: str
    before: str | None
    after: str | None
    text: str  # as in "registers 64 → 72"


def environment_differences(before: Mapping[str, Scalar], after: Mapping[str, Scalar]) -> list[Difference]:
    """A name that only one side reports is left out: its absence says nothing about the machine."""
    shared = sorted(before.keys() & after.keys())
    return [_difference(name, before[name], after[name]) for name in shared if before[name] != after[name]]


def fingerprint_differences(before: Fingerprint | None, after: Fingerprint | None) -> list[Difference]:
    if before is None or after is None:
        return []
    old, new = _by_name(before.kernels), _by_name(after.kernels)
    found = _kernel_differences([name for name in old if name not in new], [name for name in new if name not in old])
    for name in (name for name in old if name in new):
        prefix = f"{name}: " if len(old) > 1 or len(new) > 1 else ""
        if len(old[name]) != len(new[name]):
            launches = (sum(kernel.launches for kernel in side[name]) for side in (old, new))
            found.append(_difference(f"{prefix}launches", *launches))
            continue
        for pair in zip(old[name], new[name], strict=True):
            found.extend(_launch_differences(prefix, *pair))
    return [difference for difference in dict.fromkeys(found) if difference.before != difference.after]


def _kernel_differences(gone: list[str], added: list[str]) -> list[Difference]:
    old, new = ", ".join(gone) or None, ", ".join(added) or None
    if old and new:
        return [Difference("kernel", old, new, f"a different kernel is launched: {old} → {new}")]
    text = f"also launches {new}" if new else f"no longer launches {old}"
    return [Difference("kernel", old, new, text)] if old or new else []


def _launch_differences(prefix: str, old: KernelLaunch, new: KernelLaunch) -> list[Difference]:
    found = [_choice_difference(prefix, old.config, new.config)] if old.config and new.config else []
    for field, label in _LAUNCH_FIELDS.items():
        sides = [getattr(old, field), getattr(new, field)]
        if None not in sides and sides[0] != sides[1]:
            shown = ("×".join(map(str, side)) if isinstance(side, list) else side for side in sides)
            found.append(_difference(prefix + label, *shown))
    if old.code_hash and new.code_hash and old.code_hash != new.code_hash:
        found.append(Difference(f"{prefix}code", old.code_hash, new.code_hash, f"{prefix}the compiled code changed"))
    return found


def _choice_difference(prefix: str, old: str, new: str) -> Difference:
    """Without the settings that both have, if each then has some left."""
    sides = [re.split(r", (?=\w+=)", side) for side in (old, new)]
    own = [", ".join(setting for setting in side if setting not in other) for side, other in (sides, sides[::-1])]
    return _difference(f"{prefix}autotuner's choice", *(own if all(own) else (old, new)))


def _by_name(kernels: Iterable[KernelLaunch]) -> dict[str, list[KernelLaunch]]:
    grouped: dict[str, list[KernelLaunch]] = {}
    for kernel in kernels:
        grouped.setdefault(kernel.name, []).append(kernel)
    return grouped


def _difference(name: str, *sides: Scalar) -> Difference:
    before, after = (None if side is None else format_scalar(side) for side in sides)
    return Difference(name, before, after, f"{name} {before or 'none'} → {after or 'none'}")
