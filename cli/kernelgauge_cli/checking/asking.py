"""Gets the gate's verdict from a server."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from kernelgauge.client import Client, ServerError
from kernelgauge.compare import gate_text as wording
from kernelgauge.compare.gate import AWAITED, Gap, Gate
from kernelgauge.document import RunDocument
from kernelgauge.document_json import dump_document
from kernelgauge.errors import UserError
from kernelgauge.gpu_names import matching_names
from kernelgauge_cli.terminal import note
from kernelgauge_runners.delivery.files import read_documents
from kernelgauge_runners.delivery.upload import may_pass

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0  # seconds
_FAILURES_IN_A_ROW = 5
_MOST_SAMPLES = 33


def wait_for_verdict(
    client: Client,
    commits: Sequence[str],
    gpus: Sequence[str],
    pull_request: int | None,
    timeout: float,
    changes: str | None = None,
) -> Gate:
    """On the first of `commits` that has runs: once all have arrived and are analysed, or when the time is up."""
    deadline, pause, failures, told = time.monotonic() + timeout, _FIRST_PAUSE, 0, None
    while True:
        try:
            gate, failures = _ask(client, commits, gpus, pull_request, changes), 0
        except ServerError as error:
            failures += 1
            if not may_pass(error) or failures == _FAILURES_IN_A_ROW or time.monotonic() >= deadline:
                raise
        else:
            awaited = next((gap for gap in gate.gaps if gap.kind in AWAITED), None)
            if awaited is None or time.monotonic() >= deadline:
                return gate
            if awaited != told:
                told = awaited
                note(f"Waiting up to {math.ceil(deadline - time.monotonic())} s. {wording.gap_sentence(told, str)}")
        time.sleep(max(min(pause, deadline - time.monotonic()), 0))
        pause = min(2 * pause, _LONGEST_PAUSE)


def _ask(
    client: Client, commits: Sequence[str], gpus: Sequence[str], pull_request: int | None, changes: str | None
) -> Gate:
    query = {"gpu": list(gpus) or None, "pull_request": pull_request, "changes": changes}
    try:
        gates = [_as_gate(client, client.get("/gate", {"commit": commit, **query})) for commit in commits]
    except ServerError as error:
        if error.status != 404 or "no project" not in str(error):
            raise
        gap = Gap(kind="no results", detail=str(error))  # the project's first run may be on its way
        return Gate(commit=commits[0], pull_request=pull_request, gaps=[gap])
    return next((gate for gate in gates if gate.gpus), gates[0])


def read_results(files: Sequence[str], gpus: Sequence[str]) -> list[RunDocument]:
    runs = []
    for name in files:
        try:
            runs += [document for document, _ in read_documents(name)]
        except OSError as error:
            raise UserError(f"Cannot read {name}: {error.strerror}.") from error
    models = sorted({run.device.model for run in runs})
    chosen = {name: matching_names(name, models) for name in gpus}
    if lacking := [name for name, matching in chosen.items() if len(matching) != 1]:
        raise UserError(f"{lacking[0]!r} does not name exactly one GPU of the results: {', '.join(map(repr, models))}.")
    return [run for run in runs if not gpus or [run.device.model] in chosen.values()]


def verdict_on_results(client: Client, runs: Sequence[RunDocument], pull_request: int | None) -> Gate:
    for result in (result for run in runs for result in run.results):
        if result.samples and (count := len(result.samples)) > _MOST_SAMPLES:  # their quantiles tell their scatter
            ordered = sorted(result.samples)
            result.samples = [ordered[int((rank + 0.5) * count / _MOST_SAMPLES)] for rank in range(_MOST_SAMPLES)]
    response = client.request(
        "POST",
        "/gate",
        content=f'{{"runs": [{",".join(map(dump_document, runs))}]}}',
        headers={"Content-Type": "application/json"},
        params={} if pull_request is None else {"pull_request": pull_request},
    )
    try:
        return _as_gate(client, response.json())
    except json.JSONDecodeError:
        return _as_gate(client, None)


def _as_gate(client: Client, answer: Any) -> Gate:
    try:
        return Gate.model_validate(answer)
    except ValidationError:
        raise UserError(f"{client.server} answered, but not with a verdict that this version can read.") from None
