"""Finds this host's cards, and keeps each to one job at a time."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydantic import TypeAdapter

from kernelgauge.errors import UserError
from kernelgauge.jobs import AgentCard
from kernelgauge_runners.cache import try_lock
from kernelgauge_runners.evidence.cpu import describe_cpu
from kernelgauge_runners.interruption import Interruption
from kernelgauge_runners.processes import module_command

_RETRY_SECONDS = 0.1


class Card(AgentCard):
    """A card of this host, with the value that selects it."""

    selector: str | None  # its UUID, or on ROCm its number; None is the CPU

    @property
    def variables(self) -> dict[str, str]:
        """The variables that hide all other cards. ROCm reads its own first, and takes an empty one as unset."""
        return {"CUDA_VISIBLE_DEVICES": self.selector or "", "HIP_VISIBLE_DEVICES": self.selector or "-1"}


def find_cards(device: str | None) -> list[Card]:
    """List the visible cards. A child process does so, so that the agent holds no CUDA context."""
    if device == "cpu":
        return [_cpu()]
    command = [*module_command(sys.executable, __name__), device or ""]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    if finished.returncode:
        raise UserError(f"Cannot list the cards: {(finished.stderr.strip().splitlines() or ['no reason given'])[-1]}")
    return TypeAdapter(list[Card]).validate_json(finished.stdout.splitlines()[-1])


@contextmanager
def take_card(cards: Sequence[Card], cache: Path, stop: Interruption) -> Iterator[Card]:
    """Wait for a free card and lock it. Agents with one cache share the locks, so several can use one host."""
    while True:
        for card in cards:
            with try_lock(cache / "cards" / (card.uuid or card.selector or "cpu")) as is_locked:
                if is_locked:
                    yield card
                    return
        stop.check()
        time.sleep(_RETRY_SECONDS)


def _cpu() -> Card:
    return Card(gpu=describe_cpu().model, selector=None)


def _describe_cards(wanted: str | None) -> Iterator[Card]:
    import torch

    from kernelgauge_runners.evidence.device import choose_device, describe_device

    if choose_device(wanted) == "cpu":
        yield _cpu()
        return
    # Both count among the cards that ROCR_VISIBLE_DEVICES leaves, which a job inherits.
    listed = (torch.version.hip and os.environ.get("HIP_VISIBLE_DEVICES")) or os.environ.get("CUDA_VISIBLE_DEVICES", "")
    visible = listed.replace(",", " ").split()
    for index in range(torch.cuda.device_count()):
        device = describe_device("cuda", index)
        by_place = visible[index] if visible else str(index)
        yield Card(gpu=device.model, uuid=device.uuid, selector=(torch.version.cuda and device.uuid) or by_place)


if __name__ == "__main__":
    try:
        print(json.dumps([card.model_dump() for card in _describe_cards(sys.argv[1] or None)]), flush=True)
    except UserError as error:
        sys.exit(str(error))
    os._exit(0)  # torch takes a second to shut down
