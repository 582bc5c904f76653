"""Sees one job through: starts its process, keeps its lease, and gives the server the answer."""

from __future__ import annotations

import os
import queue
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from kernelgauge.client import Client, ServerError
from kernelgauge.document import RunDocument
from kernelgauge.document_json import dump_document
from kernelgauge.jobs import LOG_TAIL, Heartbeat, Order, Phase, Progress, Report
from kernelgauge.redaction import redacted_tail
from kernelgauge_runners.agent.setup import Assignment, News, Setup
from kernelgauge_runners.agent.token_guard import module_command
from kernelgauge_runners.delivery.upload import may_pass
from kernelgauge_runners.measuring.failures import storable
from kernelgauge_runners.measuring.worker_handle import _fate as fate

_HEARTBEAT_SECONDS = 5.0
_TICK_SECONDS = 0.1
_RETRY_SECONDS = 2.0
_DYING_SECONDS = 15.0
_CONFLICT = 409


class Attempt(threading.Thread):
    def __init__(self, client: Client, setup: Setup, order: Order, timeout: float, note: Callable[[str], None]) -> None:
        super().__init__(name=f"job {order.job}", daemon=True)
        self.order = order
        self.phase: Phase = "preparing"
        self.phase_began = time.monotonic()
        self._client = client
        self._assignment = Assignment(setup=setup, order=order)
        self._timeout = timeout
        self._note = note
        self._path = f"/jobs/{order.job}/attempts/{order.attempt}"
        self._card: str | None = None
        self._measured_until: float | None = None
        self._runs: list[RunDocument] = []
        self._released = threading.Event()

    def release(self) -> None:
        """Stop the work, and give the job back."""
        self._released.set()

    def run(self) -> None:
        try:
            with tempfile.TemporaryFile() as log:
                report = self._supervise(log)
                self._measured_until = time.monotonic()
                report = self._deliver(report, log)
            self._note(f"Job {self.order.job}: {report.outcome}. {report.message or ''}".strip())
        except (ServerError, OSError) as error:  # the lease is gone, or will run out
            self._note(f"Job {self.order.job} is dropped: {error}")

    def _supervise(self, log: IO[bytes]) -> Report:
        command = module_command(f"{__package__}.job_process")
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, start_new_session=True
        ) as process:
            assert process.stdin
            lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
            threading.Thread(target=_pass_on, args=(process.stdout, lines), daemon=True).start()
            try:
                with suppress(BrokenPipeError):
                    process.stdin.write(self._assignment.model_dump_json().encode() + b"\n")
                    process.stdin.flush()
                if (report := self._follow(lines, log)) is None:
                    with suppress(subprocess.TimeoutExpired):  # stopping it now would cut its traceback short
                        process.wait(_DYING_SECONDS)
            finally:
                _end(process)
        return report or Report(outcome="error", message=f"The job's process {fate(process.returncode)}.")

    def _follow(self, lines: queue.SimpleQueue[bytes], log: IO[bytes]) -> Report | None:
        deadline, next_beat = time.monotonic() + self._timeout, 0.0
        while not self._released.is_set():
            if time.monotonic() > deadline:
                return Report(outcome="error", message=f"The job took more than {self._timeout:g} s.")
            with suppress(queue.Empty):
                if not (line := lines.get(timeout=_TICK_SECONDS)).endswith(b"\n"):
                    return None
                news = News.model_validate_json(line)
                if news.report:
                    return news.report
                if news.run:
                    self._runs.append(news.run)
                if news.phase:
                    self.phase_began, self.phase, self._card, next_beat = time.monotonic(), news.phase, news.card, 0.0
            if time.monotonic() >= next_beat and lines.empty():
                self._beat(log)
                next_beat = time.monotonic() + _HEARTBEAT_SECONDS
        return Report(outcome="released", message="The agent was stopped.")

    def _beat(self, log: IO[bytes]) -> None:
        """While the server is away the work goes on: the lease may well be there when it is back."""
        heartbeat = Heartbeat(phase=self.phase, **dict(self._progress(log)))
        try:
            self._client.request("POST", f"{self._path}/heartbeat", json=heartbeat.model_dump(), timeout=10)
        except ServerError as error:
            if not may_pass(error):
                raise

    def _deliver(self, report: Report, log: IO[bytes]) -> Report:
        try:
            for document in self._runs if report.outcome == "done" else ():
                self._post_run(document)
            return self._post_report(report, log)
        except ServerError as error:
            if error.status == _CONFLICT or may_pass(error):
                raise
            return self._post_report(Report(outcome="error", message=f"Its results were refused: {error}"), log)

    def _post_run(self, document: RunDocument) -> None:
        content, lease = dump_document(document).encode(), {"job": self.order.job, "attempt": self.order.attempt}
        self._insist(lambda: self._client.post_run(content, params=lease))

    def _post_report(self, report: Report, log: IO[bytes]) -> Report:
        message = report.message and storable(report.message)
        report = report.model_copy(update={**dict(self._progress(log)), "message": message})
        sent = {"content": report.model_dump_json(), "headers": {"Content-Type": "application/json"}}
        self._insist(lambda: self._client.request("POST", f"{self._path}/report", **sent))
        return report

    def _insist(self, send: Callable[[], object]) -> None:
        """GPU time is dear, so a result waits for the server as long as the agent runs."""
        while True:
            try:
                send()
            except ServerError as error:
                if not may_pass(error) or self._released.wait(error.retry_after or _RETRY_SECONDS):
                    raise
            else:
                return

    def _progress(self, log: IO[bytes]) -> Progress:
        held = (self._measured_until or time.monotonic()) - self.phase_began if self.phase == "measuring" else 0
        tail = redacted_tail(log, LOG_TAIL).replace("\0", "")
        return Progress(log=tail, gpu_seconds=round(held, 2), card=self._card)


def _pass_on(stream: IO[bytes], lines: queue.SimpleQueue[bytes]) -> None:
    with suppress(ValueError):  # closed
        for line in stream:
            lines.put(line)
    lines.put(b"")


def _end(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin
    with suppress(BrokenPipeError):
        process.stdin.close()
    try:
        process.wait(_DYING_SECONDS)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
