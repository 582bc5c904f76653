"""What can slow one kernel down. Each rule compares the kernel on the two sides, and says how much it can explain."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Literal, NamedTuple

from kernelgauge.diagnosis.kernels import WIDTHS, Kernel, is_identical, may_be_edited, template_arguments
from kernelgauge.document.units import format_value
from kernelgauge.text import counted

# In this order one brings about another, so it breaks ties: a new tile size spills, and not the other way round.
Kind = Literal[
    "autotuner",
    "tensor cores",
    "extra kernel",
    "other kernel",
    "uncoalesced",
    "vectorisation",
    "pipelining",
    "precise function",
    "double precision",
    "spills",
    "atomics",
    "bank conflicts",
    "occupancy",
    "waves",
    "idle SMs",
    "more blocks",
    "memory traffic",
    "barriers",
    "more instructions",
]
SYMPTOMS = ("memory traffic", "barriers", "more instructions")  # these come with most other causes

PRECISE = "precise_"  # and the function's name: an instruction class

_VERBS = ("load", "store")
_ANY = math.inf
_MARKED = 1.25  # a smaller ratio of counts comes with any edit
_MARKED_LENGTH = 2  # a short kernel grows by half with a bounds check or a clamp
_LONGEST_CHOICE = 200
_LONGEST_EXCERPT = 60
_MEMORY_BOUND_PERCENT = 40
_WRITE_BACK_BYTES = 2**25  # by so much the traffic varies with what the L2 cache still holds at the end
_REGISTER_LIMIT_STEP = 8
_NARROWED_PART = 0.2
_MOST_COPIES_OF_A_LOAD = 16  # in the code of a pipeline, which starts by filling its stages
_UNEVEN = 1.1
_WORDS_FOR_A_USE = 3
_SINE_STACK_WORDS = 16  # the precise sine keeps an array in local memory for large arguments

# Upper bounds from how the hardware works. They only rank causes, and none is ever shown.
_WITHOUT_WGMMA = 2.0
_WITHOUT_PIPELINE = 4.0
_LOCAL_LOAD_COST = 200  # in instructions, with its store
_BARRIER_COST = 100
_PRECISE_COST = 8
_ISSUES_A_CYCLE = 4
_FREE_FOR_A_BYTE = 3  # instructions that hide behind its transfer; an H100 can issue ten in that time


class Finding(NamedTuple):
    """`factor` is the most by which it can lengthen the kernel."""

    kind: Kind
    text: str
    factor: float


class _Narrowing(NamedTuple):
    """`ratio` is how many times as many accesses the same bytes now take."""

    text: str
    ratio: float


Rule = Callable[[Kernel, Kernel], Iterator[Finding]]


def find_causes(old: Kernel, new: Kernel) -> list[Finding]:
    rules: list[Rule] = [_global_accesses, _bank_conflicts, _traffic]  # counters also show what other arguments do
    if not is_identical(old, new):
        rules += [_autotuner, _other_kernel, _spills, _occupancy, _grid]
    if old.count("all") and new.count("all"):
        rules += [_tensor_cores, _pipelining]
        if may_be_edited(old, new):  # another kernel has much code that this call never reaches
            rules += [_slow_instructions, _instructions, _barriers]
    return [finding for rule in rules for finding in rule(old, new)]


def differing_settings(old: str, new: str) -> tuple[str, str]:
    """Two autotuned configurations without the settings that they share, unless that would empty one."""
    before, after = (re.split(r", (?=\w+=)", side) for side in (old, new))
    own = [", ".join(one for one in side if one not in other) for side, other in ((before, after), (after, before))]
    return (own[0], own[1]) if all(own) else (old, new)


def _autotuner(old: Kernel, new: Kernel) -> Iterator[Finding]:
    if old.launch.config and new.launch.config and old.launch.config != new.launch.config:
        before, after = (side[:_LONGEST_CHOICE] for side in differing_settings(old.launch.config, new.launch.config))
        yield Finding("autotuner", f"The autotuner of {new.name} now chooses {after} in place of {before}.", _ANY)


def _other_kernel(old: Kernel, new: Kernel) -> Iterator[Finding]:
    sizes = sorted(one.count("all") for one in (old, new))
    is_alike = _same_shape(old, new) and sizes[1] < _MARKED * sizes[0] and old.launch.occupancy == new.launch.occupancy
    if _same_code(old, new) or (is_alike and may_be_edited(old, new)):
        return
    before, after = (template_arguments(one.launch.name) for one in (old, new))
    if old.name != new.name:
        yield Finding("other kernel", f"Another kernel is launched: {new.name} in place of {old.name}.", _ANY)
    elif before and after and before != after:
        # CUTLASS's arguments fill a page, so they are shown from the first that differs.
        shared = takewhile(lambda pair: pair[0] == pair[1], zip(before.split(" "), after.split(" "), strict=False))
        start = sum(len(word) + 1 for word, _ in shared)
        before, after = (_excerpt(side, start) for side in (before, after))
        yield Finding("other kernel", f"Another {new.name} is launched: <{after}> in place of <{before}>.", _ANY)


def _excerpt(text: str, start: int) -> str:
    if len(text) <= _LONGEST_EXCERPT:
        return text
    end = start + _LONGEST_EXCERPT
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))


def _tensor_cores(old: Kernel, new: Kernel) -> Iterator[Finding]:
    has_doubled = _same_shape(old, new) and new.count("all") >= _MARKED_LENGTH * old.count("all")
    if old.count("mma", "wgmma") and not new.count("mma", "wgmma"):
        subject = new.name if old.name == new.name else f"{new.name}, which replaces {old.name},"
        yield Finding("tensor cores", f"{subject} no longer uses the tensor cores.", _ANY)
    elif old.count("wgmma") and not new.count("wgmma") and may_be_edited(old, new):
        text = f"{new.name} now drives the tensor cores with mma, and not with the faster wgmma."
        yield Finding("tensor cores", text, _WITHOUT_WGMMA)
    elif new.count("mma", "wgmma") < old.count("mma", "wgmma") and has_doubled and may_be_edited(old, new):
        yield Finding("tensor cores", f"{new.name} now computes some of its products without the tensor cores.", _ANY)


def _global_accesses(old: Kernel, new: Kernel) -> Iterator[Finding]:
    narrowed = {verb: found for verb in _VERBS if (found := _narrowed(old, new, verb))}
    ratio = max((one.ratio for one in narrowed.values()), default=1.0)
    if narrowed:
        widths = [one.text for one in narrowed.values()]
        parts = [f"{verb}s {width}" for verb, width in zip(narrowed, widths, strict=True)]
        what = f"loads and stores {widths[0]}" if widths[1:] == widths[:1] else ", and ".join(parts)
        yield Finding("vectorisation", f"{new.name} now {what}.", ratio)
    # A thread that takes its 16 bytes in four loads also asks for each sector four times. That is no second cause.
    sectors = {
        "load": _excess(new.counters.load_sectors, old.counters.load_sectors),
        "store": _excess(new.counters.store_sectors, old.counters.store_sectors),
    }
    is_more = any((sectors[verb] or 0) > _MARKED * one.ratio for verb, one in narrowed.items())
    before, after = (_excess(one.counters.sectors, one.counters.ideal_sectors) for one in (old, new))
    if before and after and after / before > _MARKED * (1 if is_more else ratio):
        text = f"{new.name}'s accesses are not coalesced: they touch {after:.1f}× the sectors that they need"
        yield Finding("uncoalesced", f"{text}, up from {before:.1f}×.", after / before)


def _traffic(old: Kernel, new: Kernel) -> Iterator[Finding]:
    before, after = old.counters.dram_bytes, new.counters.dram_bytes
    is_bound = (new.counters.dram_percent or 0) >= _MEMORY_BOUND_PERCENT
    if before and after and after > max(_MARKED * before, before + _WRITE_BACK_BYTES) and is_bound:
        text = f"{new.name} moves more data: its DRAM traffic went {_from_to_bytes(before, after)}."
        yield Finding("memory traffic", text, after / before)


def _narrowed(old: Kernel, new: Kernel, verb: str) -> _Narrowing | None:
    """Whether the width that moved the most bytes has given way to a narrower one, if only for one of the tensors."""
    before, after = ({width: width * one.count(f"{verb}_{width}") for width in WIDTHS} for one in (old, new))
    wide = max(WIDTHS[::-1], key=before.__getitem__)
    if after[wide] >= before[wide] or not new.bits(verb):
        return None
    gains = {width: after[width] / new.bits(verb) - before[width] / old.bits(verb) for width in WIDTHS}
    narrow = max(WIDTHS, key=gains.__getitem__)
    # With fewer stages or with TMA, wide loads go and the few narrow ones stay.
    is_copied = old.count("async_copy") or new.count("async_copy")
    least = before[narrow] + ((before[wide] - after[wide]) / _MOST_COPIES_OF_A_LOAD if is_copied else 0)
    if narrow >= wide or gains[narrow] < _NARROWED_PART or after[narrow] < least:
        return None
    had, kept, has = (
        one.blocks * one.threads * one.count(f"{verb}_{width}")
        for one, width in ((old, wide), (new, wide), (new, narrow))
    )
    if not new.count("loop") and 0 < has <= had - kept:
        return None  # as many accesses as before, of a smaller dtype
    text = f"{narrow} bits at a time, not {wide}"
    if after[wide]:
        return _Narrowing(f"some of its data {text}", 1 + gains[narrow] * (wide / narrow - 1))
    return _Narrowing(text, wide / narrow)


def _pipelining(old: Kernel, new: Kernel) -> Iterator[Finding]:
    before, after = old.launch.shared_memory or 0, new.launch.shared_memory or 0
    products, copies = (
        [one.count(*classes) * one.threads for one in (old, new)] for classes in (("mma", "wgmma"), ("async_copy",))
    )
    same_tiles = old.blocks == new.blocks and products[0] == products[1]
    if old.count("async_copy") and not new.count("async_copy"):
        text = f"{new.name} is no longer pipelined: it has no asynchronous copies, so it waits for each load."
        yield Finding("pipelining", text, _ANY)
    elif same_tiles and 0 < copies[1] <= copies[0] and 0 < after * _MARKED <= before:
        text = f"{new.name}'s pipeline has fewer stages: its shared memory went {_from_to_bytes(before, after)}."
        yield Finding("pipelining", text, _WITHOUT_PIPELINE)
    elif copies[1] and old.count("partial_wait") and not new.count("partial_wait") and may_be_edited(old, new):
        text = f"{new.name}'s pipeline now waits for all of its asynchronous copies, and not only for the oldest."
        yield Finding("pipelining", text, _WITHOUT_PIPELINE)


def _spills(old: Kernel, new: Kernel) -> Iterator[Finding]:
    before, after = old.launch.spills, new.launch.spills
    if before is None or after is None or after <= before or new.counters.local_sectors == 0:
        return
    if new.count(f"{PRECISE}sin") and not old.count(f"{PRECISE}sin") and after - before <= _SINE_STACK_WORDS:
        return
    accesses = new.count("local") - old.count("local")
    factor = 1 + _LOCAL_LOAD_COST * accesses / new.count("all") if new.count("all") else _ANY
    amount = f"{4 * after:,} bytes a thread" + (f", up from {4 * before:,}" if before else "")
    registers = old.launch.registers or 0, new.launch.registers or 0
    # The compiler spills only at a limit: 255, or a multiple of 8. Otherwise it is an array with a varying index.
    if registers[1] != 255 and registers[1] % _REGISTER_LIMIT_STEP:
        yield Finding("spills", f"{new.name} now uses local memory: {amount}.", factor)
    elif registers[0] != registers[1]:
        text = f"Registers went from {registers[0]} to {registers[1]}, and {new.name} now spills {amount}."
        yield Finding("spills", text, factor)
    else:
        yield Finding("spills", f"{new.name} now spills {amount}.", factor)


def _bank_conflicts(old: Kernel, new: Kernel) -> Iterator[Finding]:
    before = _excess(old.counters.wavefronts, old.counters.ideal_wavefronts) or (old.counters.wavefronts == 0)
    after = _excess(new.counters.wavefronts, new.counters.ideal_wavefronts)
    if before and after and after / before > _MARKED and new.counters.instructions:
        # An SM serves one wavefront a cycle.
        extra = (new.counters.wavefronts or 0) * (1 - before / after)
        factor = min(after / before, 1 + _ISSUES_A_CYCLE * extra / new.counters.instructions)
        text = f"{new.name} has bank conflicts: shared memory takes {after:.1f}× the passes that it needs"
        yield Finding("bank conflicts", f"{text}, up from {before:.1f}×.", factor)


def _occupancy(old: Kernel, new: Kernel) -> Iterator[Finding]:
    before, after = old.launch, new.launch
    if not (before.occupancy and after.occupancy and after.occupancy < before.occupancy and (after.waves or 0) > 1):
        return  # a grid that fits in one wave is all resident, whatever the limit
    achieved = old.counters.occupancy_percent, new.counters.occupancy_percent
    if achieved[0] and achieved[1] and achieved[1] >= achieved[0]:
        return
    resident = min(before.occupancy * (before.waves or 1), before.occupancy)
    limits = {
        "shared memory": f"shared memory went {_from_to_bytes(before.shared_memory or 0, after.shared_memory or 0)}",
        "registers": f"registers went from {before.registers} to {after.registers}",
    }
    grew = {
        "shared memory": (after.shared_memory or 0) > (before.shared_memory or 0),
        "registers": (after.registers or 0) > (before.registers or 0),
    }
    limit = after.limited_by or ""
    if limit != "shared memory" and old.blocks * old.threads > new.blocks * new.threads > 0:
        # Fewer threads that each hold more of the work hide latency as well.
        resident *= new.blocks * new.threads / (old.blocks * old.threads)
    reason = limits[limit] if grew.get(limit) else f"a block went from {old.threads} to {new.threads} threads"
    if grew.get(limit) or old.threads != new.threads:
        text = f"{new.name}'s occupancy fell from {before.occupancy:.0%} to {after.occupancy:.0%}, because {reason}."
        yield Finding("occupancy", text, resident / after.occupancy)


def _grid(old: Kernel, new: Kernel) -> Iterator[Finding]:
    before, after, sms = old.launch.blocks_per_sm, new.launch.blocks_per_sm, new.sm_count
    if _same_code(old, new) and new.blocks > old.blocks > 0:
        text = f"{new.name} runs the same code in {new.blocks:,} blocks, up from {old.blocks:,}."
        # Blocks that loop over the work only share it out anew.
        yield Finding("more blocks", text, _executed_growth(old, new) or new.blocks / old.blocks)
    if not (before and after and sms and sms == old.sm_count and old.blocks and new.blocks):
        return
    if new.blocks < min(old.blocks, sms):
        text = f"{new.name} leaves {sms - new.blocks} of {sms} SMs idle: it has {counted(new.blocks, 'block')}"
        yield Finding("idle SMs", f"{text}, down from {old.blocks:,}.", min(old.blocks, sms) / new.blocks)
    waves = old.blocks / (sms * before), new.blocks / (sms * after)
    if new.blocks == old.blocks and after * new.threads >= before * old.threads:
        return  # as many warps of the same grid run at once
    most, uneven = math.ceil(new.blocks / sms), _tail(new.blocks / sms) / _tail(old.blocks / sms)
    if math.ceil(waves[1]) > math.ceil(waves[0]):
        text = f"{new.name} needs {counted(math.ceil(waves[1]), 'wave')}, up from {math.ceil(waves[0])}"
        left = (new.blocks - 1) % (sms * after) + 1
        last = f"{new.blocks:,} blocks run {sms * after:,} at a time, which leaves {left:,} for the last"
        # Of a single wave, what counts is that each SM has as many blocks as the others.
        yield Finding(
            "waves", f"{text}: {last}.", _tail(waves[1]) / _tail(waves[0] if waves[0] > 1 else old.blocks / sms)
        )
    elif (waves[1] <= 1 and most > math.ceil(old.blocks / sms)) or (most > 1 and uneven >= _UNEVEN):
        text = f"{new.name}'s {new.blocks:,} blocks do not divide among {sms} SMs, so the busiest runs {most}"
        yield Finding("waves", f"{text}; it had {old.blocks:,}.", uneven)


def _slow_instructions(old: Kernel, new: Kernel) -> Iterator[Finding]:
    executed = _executed_growth(old, new)
    # What is done once for a row costs nothing. In the code, it is known by being rare beside the words stored.
    rare = new.bits("store") / 32 / _WORDS_FOR_A_USE
    sizes = [(one.count("special"), *map(one.bits, _VERBS)) for one in (old, new)]
    unrolling = max(1, *(_excess(after, before) or 1 for before, after in zip(*sizes, strict=True)))
    classes = [name for name in new.launch.instructions or () if name.startswith(PRECISE)]
    gains = {name: new.count(name) - unrolling * old.count(name) for name in classes}
    if added := {name: gain for name, gain in gains.items() if gain >= 1 and (executed or gain > rare)}:
        names = " and ".join(name.removeprefix(PRECISE) for name in added)
        text = f"{new.name} now uses the precise {names}{' in place of a fast one' if old.count('special') else ''}."
        least = 1 + _PRECISE_COST * sum(added.values()) / new.count("all")  # a smaller tile hides the code's growth
        growth = executed or max(new.count("all") / old.count("all"), least)
        yield Finding("precise function", text, growth**2)  # its instructions also wait for each other
    if new.count("double") > rare and not old.count("double") and not new.count(f"{PRECISE}sin"):
        yield Finding("double precision", f"{new.name} now computes in double precision.", _ANY)
    if new.count("atomic") > rare and not old.count("atomic"):
        yield Finding("atomics", f"{new.name} now uses atomic operations.", _ANY)


def _instructions(old: Kernel, new: Kernel) -> Iterator[Finding]:
    if executed := _executed_growth(old, new):
        if executed >= _MARKED:
            yield Finding("more instructions", f"{new.name} executes {executed:.1f}× as many instructions.", executed)
        return
    # Longer code alone says nothing, as unrolling or a rare branch adds as much. But code without branches runs once.
    skips_nothing = new.count("branch") == new.count("loop") and new.count("exit") == old.count("exit") > 0
    least = new.count("all") - new.count("optional")
    growth = least / old.count("all")
    if old.count("branch") or not skips_nothing or not _same_shape(old, new) or growth < _MARKED_LENGTH:
        return
    if new.count("loop"):
        text = f"{new.name} has a new loop, and executes at least {growth:.1f}× as many instructions."
        yield Finding("more instructions", text, _ANY)
    elif least > _FREE_FOR_A_BYTE * sum(map(new.bits, _VERBS)) / 8:
        yield Finding("more instructions", f"{new.name} executes {growth:.1f}× as many instructions.", growth)


def _barriers(old: Kernel, new: Kernel) -> Iterator[Finding]:
    before, after = old.count("barrier"), new.count("barrier")
    # Another tile, an unrolled loop or a second path has more barriers in its code, and may run as many.
    work = [(*map(one.bits, _VERBS), one.count("mma", "wgmma"), one.count("async_copy")) for one in (old, new)]
    if after > _MARKED * before and work[0] == work[1] and _same_shape(old, new):
        factor = 1 + _BARRIER_COST * (after - before) / new.count("all")
        yield Finding("barriers", f"{new.name} has {counted(after, 'barrier')}, up from {before}.", min(factor, 2))


def _executed_growth(old: Kernel, new: Kernel) -> float | None:
    return _excess(new.counters.instructions, old.counters.instructions)


def _same_code(old: Kernel, new: Kernel) -> bool:
    return old.launch.code_hash is not None and old.launch.code_hash == new.launch.code_hash


def _same_shape(old: Kernel, new: Kernel) -> bool:
    return (old.blocks, old.threads) == (new.blocks, new.threads)


def _tail(waves: float) -> float:
    """How much longer the waves take than their work alone would."""
    return math.ceil(waves) / waves


def _excess(actual: float | None, ideal: float | None) -> float | None:
    return actual / ideal if actual and ideal else None


def _from_to_bytes(before: float, after: float) -> str:
    return f"from {format_value(before, 'B')} to {format_value(after, 'B')}"
