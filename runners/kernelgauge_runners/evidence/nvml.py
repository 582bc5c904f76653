"""Reads a card's state from NVML. What NVML cannot answer is None, never a default that looks healthy."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

import pynvml

from kernelgauge.document.schema import GpuState

_REASONS = {
    0x2: "application_clocks",
    0x4: "software_power_cap",
    0x8: "hardware_slowdown",
    0x10: "sync_boost",
    0x20: "software_thermal_slowdown",
    0x40: "hardware_thermal_slowdown",
    0x80: "hardware_power_brake",
    0x100: "display_clocks",
}
# The others are settings, or the power cap, which a heavy kernel reaches by itself on every run.
SUSPECT_REASONS = frozenset(_REASONS[bit] for bit in (0x8, 0x20, 0x40, 0x80))
# The fields that count the nanoseconds spent in three of them.
_COUNTERS = {269: _REASONS[0x20], 270: _REASONS[0x40], 271: _REASONS[0x80]}
_WSL_DEVICE = Path("/dev/dxg")


def driver_version() -> str | None:
    version: str | None = _ask("nvmlSystemGetDriverVersion")
    return version


class Card:
    """One GPU or MIG instance. It is found by UUID, since NVML and CUDA may number the cards differently."""

    def __init__(self, uuid: str | None) -> None:
        self._handle = _ask("nvmlDeviceGetHandleByUUID", uuid) if uuid else None
        # A MIG instance has its own processes, but its parent's clocks.
        self._board = self._ask("nvmlDeviceGetDeviceHandleFromMigDeviceHandle", self._handle) or self._handle

    def state(self, other_processes: int | None) -> GpuState:
        milliwatts = self._ask("nvmlDeviceGetPowerUsage", self._board)
        temperature = self._ask("nvmlDeviceGetTemperatureV", self._board, pynvml.NVML_TEMPERATURE_GPU)
        if temperature is None:
            temperature = self._ask("nvmlDeviceGetTemperature", self._board, pynvml.NVML_TEMPERATURE_GPU)
        return GpuState(
            sm_clock_mhz=self._ask("nvmlDeviceGetClockInfo", self._board, pynvml.NVML_CLOCK_SM),
            memory_clock_mhz=self._ask("nvmlDeviceGetClockInfo", self._board, pynvml.NVML_CLOCK_MEM),
            temperature_celsius=temperature,
            power_watts=None if milliwatts is None else milliwatts / 1000,
            throttle_reasons=self.throttle_reasons(),
            other_processes=other_processes,
        )

    def throttle_reasons(self) -> list[str] | None:
        mask = self._ask("nvmlDeviceGetCurrentClocksEventReasons", self._board)
        if mask is None:
            mask = self._ask("nvmlDeviceGetCurrentClocksThrottleReasons", self._board)
        return None if mask is None else [name for bit, name in _REASONS.items() if mask & bit]

    def time_throttled(self) -> dict[str, int]:
        """Return the nanoseconds spent throttled so far, by reason. Older drivers have no such counters."""
        fields = self._ask("nvmlDeviceGetFieldValues", self._board, list(_COUNTERS)) or ()
        return {_COUNTERS[field.fieldId]: field.value.ullVal for field in fields if field.nvmlReturn == 0}

    def joules(self) -> float | None:
        """Return the energy that the board has used since the driver was loaded. A MIG instance has no count."""
        millijoules = self._ask("nvmlDeviceGetTotalEnergyConsumption", self._handle)
        return None if millijoules is None else float(millijoules) / 1000

    def count_processes(self) -> int | None:
        if _WSL_DEVICE.exists():
            return None  # there the list is not one of CUDA contexts, and ours cannot be told from others
        listed = self._ask("nvmlDeviceGetComputeRunningProcesses", self._handle)
        return None if listed is None else len(listed)

    def other_processes(self, own_processes: int) -> int | None:
        """Return how many processes are not ours. They are counted, since in a container the pids are the host's.

        A list too short to hold even our own processes is hiding some, so the answer is unknown.
        """
        listed = self.count_processes()
        return None if listed is None or listed < own_processes else listed - own_processes

    @staticmethod
    def _ask(name: str, handle: Any, *arguments: Any) -> Any:
        return None if handle is None else _ask(name, handle, *arguments)


def _ask(name: str, *arguments: Any) -> Any:
    query = getattr(pynvml, name, None)  # an older binding lacks the newer names
    try:
        return query(*arguments) if query and _start() else None
    except pynvml.NVMLError:
        return None


@cache
def _start() -> bool:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return False
    return True
