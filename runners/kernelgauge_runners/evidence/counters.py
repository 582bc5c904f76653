"""Has Nsight Compute count what the kernels of one call do, and reads its counters."""

from __future__ import annotations

import csv
import os
import re
import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelgauge.diagnosis.kernels import Counters
from kernelgauge.document import limits
from kernelgauge.document.schema import Fingerprint
from kernelgauge_runners.evidence.fingerprint import demangle
from kernelgauge_runners.evidence.launches import PROFILE_VARIABLE

_MOST_LAUNCHES = 200  # each is replayed about ten times
_FEWEST_REGISTERS, _FURTHER_REGISTERS = 16, 2
_METRICS = {
    "microseconds": "gpu__time_duration.sum",
    "instructions": "smsp__inst_executed.sum",
    "sectors": "memory_l2_theoretical_sectors_global",
    "ideal_sectors": "memory_l2_theoretical_sectors_global_ideal",
    "load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "store_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "wavefronts": "memory_l1_wavefronts_shared",
    "ideal_wavefronts": "memory_l1_wavefronts_shared_ideal",
    "local_sectors": "l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum",
    "dram_bytes": "dram__bytes.sum",
    "dram_percent": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "sm_percent": "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "l2_hit_percent": "lts__t_sector_hit_rate.pct",
    "occupancy_percent": "sm__warps_active.avg.pct_of_peak_sustained_active",
}
_REGISTERS = "launch__registers_per_thread"
_FLAGS = (
    *("--clock-control", "none"),  # by default it would lock the card's clocks
    *("--profile-from-start", "off", "--target-processes", "all", "--launch-count", str(_MOST_LAUNCHES)),
    *("--csv", "--page", "raw", "--print-units", "base", "--print-kernel-base", "mangled"),
    *("--metrics", ",".join([*_METRICS.values(), _REGISTERS])),
)


class CountedLaunch(NamedTuple):
    name: str
    grid: list[int]
    block: list[int]
    registers: float
    counters: Counters


class Profile(NamedTuple):
    """`problem` says why there are no launches."""

    launches: Sequence[CountedLaunch]
    problem: str | None = None

    def counters_of(self, fingerprint: Fingerprint) -> dict[int, Counters]:
        """The mean counters of each kernel that was launched in the same way here, by its place."""
        found = {}
        for place, kernel in enumerate(fingerprint.kernels):
            # Registers tell an autotuner's namesakes apart. The profiler counts a few more for some kernels.
            by_distance: dict[float, list[Counters]] = {}
            for one in self.launches:
                if (one.name, one.grid, one.block) == (kernel.name, kernel.grid, kernel.block):
                    distance = abs(one.registers - max(kernel.registers or 0, _FEWEST_REGISTERS))
                    by_distance.setdefault(distance, []).append(one.counters)
            if by_distance and min(by_distance) <= _FURTHER_REGISTERS:
                found[place] = Counters(*map(_mean, zip(*by_distance[min(by_distance)], strict=True)))
        return found


def profile(run: Callable[[Sequence[str]], None]) -> Profile:
    """`run` must start processes with the words that it gets in front of their commands."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    if not (program := shutil.which("ncu") or shutil.which("ncu", path=toolkit)):
        return Profile([], "Nsight Compute (ncu) is not installed.")
    with tempfile.TemporaryDirectory(prefix="kernelgauge-ncu-", ignore_cleanup_errors=True) as folder:
        variables = [f"{PROFILE_VARIABLE}=1", "LC_ALL=C.UTF-8"]  # it writes numbers as the locale does
        run(["env", *variables, program, *_FLAGS, "--log-file", f"{folder}/%i.csv"])
        return read_profile([path.read_text(errors="replace") for path in sorted(Path(folder).iterdir())])


def read_profile(logs: Sequence[str]) -> Profile:
    launches = [launch for log in logs for launch in _launches_in(log)]
    errors = re.findall(r"^==ERROR== *(.+)", "\n".join(logs), re.MULTILINE)
    reason = f": {errors[0][: limits.NAME_LENGTH * 2].rstrip('.')}" if errors else ""
    return Profile(launches, None if launches else f"Nsight Compute counted nothing{reason}.")


def _launches_in(log: str) -> Iterator[CountedLaunch]:
    for row in csv.DictReader(line for line in log.splitlines() if line.startswith('"')):
        if name := row.get("Kernel Name"):  # the second row has the units
            values = {field: _number(row.get(metric)) for field, metric in _METRICS.items()}
            values["microseconds"] = values["microseconds"] and values["microseconds"] / 1000
            grid, block = (
                list(map(int, re.findall(r"\d+", row.get(one) or ""))) for one in ("Grid Size", "Block Size")
            )
            yield CountedLaunch(demangle(name), grid, block, _number(row.get(_REGISTERS)) or 0, Counters(**values))


def _number(text: str | None) -> float | None:
    digits = (text or "").replace(",", "")
    return float(digits) if re.fullmatch(r"\d+(\.\d+)?", digits) else None


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None
