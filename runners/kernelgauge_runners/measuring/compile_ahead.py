"""Compiles the cells that are still to come on all cores, while nothing is being timed.

No one can tell beforehand whether the caches are warm, and filling a warm one would run every cell twice. So the
timing starts at once, and stops for this when it has lost as much time to compilation as starting the workers costs.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress

import psutil

from kernelgauge.document.schema import Device
from kernelgauge.errors import UserError
from kernelgauge_runners.interruption import StoppedError
from kernelgauge_runners.measuring.messages import Compile, Compiled, Prepare
from kernelgauge_runners.measuring.options import MeasureOptions
from kernelgauge_runners.measuring.worker_handle import START_SECONDS, Cause, Worker, WorkerLostError
from kernelgauge_runners.planning.suites import PlannedCell

_PATIENCE_SECONDS = 3.0
_PATIENCE_CELLS = 3  # the first calls of a warm run also start programs
_MOST_WORKERS = 16
_CELLS_FOR_A_WORKER = 4
_GPU_BYTES_FOR_A_WORKER = 4 * 2**30
_HOST_BYTES_FOR_A_WORKER = 2 * 2**30
_BATCHES_FOR_A_WORKER = 4
_NO_POOL_OF_ITS_OWN = {"TORCHINDUCTOR_COMPILE_THREADS": "1"}


class CacheMisses:
    """Collects the misses of the compile cache, and decides when to compile ahead: at most once for each provider."""

    def __init__(self) -> None:
        self._misses: list[Compiled] = []
        self._done: set[str] = set()

    def note(self, miss: Compiled) -> None:
        if miss.cell.provider not in self._done:
            self._misses.append(miss)

    def worth_compiling(self, remaining: Iterable[PlannedCell]) -> list[PlannedCell]:
        if len(self._misses) < _PATIENCE_CELLS or sum(miss.seconds for miss in self._misses) < _PATIENCE_SECONDS:
            return []
        providers = {miss.cell.provider for miss in self._misses}
        self._done |= providers
        self._misses.clear()
        return [planned for planned in remaining if planned.cell.provider in providers]


def worker_count(cells: int, device: Device) -> int:
    """Return how many workers the cells, the cores and the memory of the host and the GPU allow."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    host_bytes = psutil.virtual_memory().total
    limits = [cores, _MOST_WORKERS, cells // _CELLS_FOR_A_WORKER, host_bytes // _HOST_BYTES_FOR_A_WORKER]
    if device.memory_bytes:
        limits.append(int(device.memory_bytes // _GPU_BYTES_FOR_A_WORKER))
    return min(limits)


def compile_ahead(
    cells: Sequence[PlannedCell], workers: int, device: str, options: MeasureOptions, on_tick: Callable[[], None]
) -> None:
    """Compile the cells, and return once all workers have left the GPU. Failures show when the cells are timed."""
    pool = _Pool(cells, workers, device, options)
    with ThreadPoolExecutor(workers) as threads:
        running = [threads.submit(pool.work) for _ in range(workers)]
        try:
            while wait(running, timeout=0.05).not_done:
                on_tick()
        finally:
            pool.stopped.set()
    for thread in running:
        thread.result()


class _Pool:
    """The batches that are left to compile. Each thread that runs `work` has a worker of its own."""

    def __init__(self, cells: Sequence[PlannedCell], workers: int, device: str, options: MeasureOptions) -> None:
        # Neighbours in a matrix often share a compiled kernel, so they go to one worker.
        size = max(len(cells) // (workers * _BATCHES_FOR_A_WORKER), 1)
        self._batches = deque(cells[start : start + size] for start in range(0, len(cells), size))
        self._device = device
        self._options = options
        self._given_up: set[tuple[str, str]] = set()
        self.stopped = threading.Event()

    def work(self) -> None:
        variables = {**self._options.variables, **_NO_POOL_OF_ITS_OWN}
        worker = Worker(self._options.python, self._options.directory, variables=variables, quiet=True)
        # A worker that cannot start, as on a card in exclusive mode, leaves the batches to the others.
        with closing(worker), suppress(StoppedError, WorkerLostError, UserError, IndexError):
            while True:
                self._prepare(worker)
                for planned in self._batches.popleft():
                    self._compile(worker, planned)

    def _compile(self, worker: Worker, planned: PlannedCell) -> None:
        kernel = (planned.cell.benchmark, planned.cell.provider)
        if kernel in self._given_up:
            return
        self._prepare(worker)
        try:
            worker.complete(Compile(planned, self._device), self._options.cell_timeout, self._check_stopped)
        except WorkerLostError as lost:
            if lost.cause is not Cause.OUT_OF_MEMORY:
                self._given_up.add(kernel)  # or a kernel that hangs would do so for every shape, twice

    def _prepare(self, worker: Worker) -> None:
        if not worker.is_running:
            worker.complete(Prepare(self._device), START_SECONDS, self._check_stopped)

    def _check_stopped(self) -> None:
        if self.stopped.is_set():
            raise StoppedError
