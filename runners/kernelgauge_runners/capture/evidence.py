"""Collects the device and the software that the scripts used, and polls their cards meanwhile."""

from __future__ import annotations

import os
from contextlib import closing, suppress

from kernelgauge.document.schema import Conditions, Device, GpuState, Result
from kernelgauge.errors import UserError
from kernelgauge_runners.capture.journal import Platform
from kernelgauge_runners.capture.options import CaptureOptions
from kernelgauge_runners.evidence.cpu import describe_cpu
from kernelgauge_runners.evidence.monitor import GpuMonitor
from kernelgauge_runners.evidence.nvml import Card, driver_version
from kernelgauge_runners.evidence.other_processes import OtherProcesses, count_cuda_users
from kernelgauge_runners.interruption import Interruption, StoppedError
from kernelgauge_runners.measuring.messages import Describe, Described
from kernelgauge_runners.measuring.options import Measurement
from kernelgauge_runners.measuring.worker_handle import START_SECONDS, Worker, WorkerLostError


class Evidence:
    """The evidence of one capture. The scripts choose the card, so it is polled from when one of them names it."""

    def __init__(self) -> None:
        self._platform: Platform | None = None
        self._gpu: Device | None = None
        self._cards: dict[str | None, _MonitoredCard] = {}
        self._process_gpus: dict[int, Device] = {}

    def add(self, platform: Platform) -> None:
        if self._gpu is None:
            self._platform = platform
        if platform.gpu:
            self._process_gpus[platform.pid] = gpu = Device(**platform.gpu)
            self._gpu = self._gpu or gpu
            if gpu.uuid not in self._cards:
                self._cards[gpu.uuid] = _MonitoredCard(Card(gpu.uuid))

    def poll(self) -> None:
        for card in self._cards.values():
            card.monitor.poll()

    def disturbance_since(self, pid: int, moment: float) -> str | None:
        gpu = self._process_gpus.get(pid)
        return self._cards[gpu.uuid].monitor.disturbance_since(moment) if gpu else None

    def other_model(self, pid: int) -> str | None:
        """Return a process's GPU model if it is not the run's, which is the first that any process used."""
        gpu = self._process_gpus.get(pid)
        return gpu.model if gpu and self._gpu and gpu.model != self._gpu.model else None

    def measurement(self, results: list[Result], options: CaptureOptions, stop: Interruption) -> Measurement:
        interrupted = stop.asked
        card = self._cards[self._gpu.uuid] if self._gpu else None
        conditions = Conditions(before=card.first_state, after=card.state()) if card else None
        probed = self._probe(options, stop) if results and options.probes and not interrupted else None
        device = self._gpu or (probed.device if probed else describe_cpu())
        if probed and probed.device.uuid == device.uuid:
            device.copy_bandwidth = probed.device.copy_bandwidth
        if probed and not self._gpu:
            versions, local_builds = probed.environment.versions, probed.environment.local_builds
        elif self._platform:
            versions, local_builds = self._platform.versions, self._platform.local_builds
        else:
            versions, local_builds = {}, []
        return Measurement(device, versions, local_builds, conditions, results, interrupted)

    def _probe(self, options: CaptureOptions, stop: Interruption) -> Described | None:
        """Start a worker to measure the card's bandwidth, and to name the GPU if no script got as far as that."""
        if not (self._gpu or driver_version()):
            return None
        python = self._platform.python if self._platform else options.python
        variables = dict(options.variables)
        on_rocm = self._platform and "rocm" in self._platform.versions  # which does not know a card by torch's UUID
        if self._gpu and self._gpu.uuid and not on_rocm:
            variables["CUDA_VISIBLE_DEVICES"] = self._gpu.uuid
        with (
            suppress(StoppedError, WorkerLostError, UserError),
            closing(Worker(python, options.directory, variables=variables, quiet=True)) as worker,
        ):
            (described,) = worker.complete(Describe("cuda", (), options.packages), START_SECONDS, stop.check)
            assert isinstance(described, Described)
            return described
        return None


class _MonitoredCard:
    def __init__(self, card: Card) -> None:
        self._card = card
        self._others = OtherProcesses(card.count_processes, lambda: count_cuda_users(os.getpid()))
        self.monitor = GpuMonitor(card, self._others.count)
        self.first_state = self.state()

    def state(self) -> GpuState:
        return self._card.state(self._others.count())
