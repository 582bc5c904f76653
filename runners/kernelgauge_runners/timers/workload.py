"""A function with its inputs, the calls that are made of the two, and what one trial call shows."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from typing import Any

import torch

from kernelgauge.suite import Function, SuiteError
from kernelgauge_runners.timers.closures import Closure
from kernelgauge_runners.timers.copies import Arguments, Copies, Inputs, is_plain
from kernelgauge_runners.timers.nested import tensors

MEMORY_FOR_COPIES = 4 * 2**30

_MOST_CALLS = 32
_TRAFFIC_TO_COVER = 200e6


@dataclass(frozen=True)
class Outcome:
    """What a call returned, and the tensors in its arguments as it left them, by path.

    `changed` are the paths at which it wrote or put a tensor, and `gradients` what it left in each `.grad`.
    """

    returned: Any
    tensors: dict[str, torch.Tensor]
    changed: frozenset[str]
    gradients: dict[str, torch.Tensor]
    written: frozenset[int]


@dataclass(frozen=True)
class Workload:
    """A function with its inputs, and what a trial call has shown about it.

    `output_gradients` go with the tensors that the function returns, where the case asks for a backward pass.
    If it `initializes_lazily`, the first call on a copy of the arguments adds something to them, such as a table or a
    plan. `call_us` is at least what a call takes on the device.
    """

    function: Function
    inputs: Inputs
    written: frozenset[int] = frozenset()
    output_bytes: int = 0
    temporary_bytes: int = 0
    closure: Closure = Closure({})  # noqa: RUF009 - it stays empty
    output_gradients: tuple[torch.Tensor | None, ...] = ()
    initializes_lazily: bool = False
    call_us: float = 0.0

    @property
    def calls(self) -> int:
        """How many calls cover the cache. It follows from sizes and never from times, so every run agrees on it."""
        footprint = max(self.inputs.nbytes + self.output_bytes, 1)
        # A lookup in a large table moves few bytes, and needs as many calls as any other short kernel.
        traffic = min(self.inputs.case.bytes_moved or footprint, footprint + self.closure.nbytes)
        wanted = min(max(int(_TRAFFIC_TO_COVER / traffic), 2), _MOST_CALLS)
        return max(min(wanted, MEMORY_FOR_COPIES // footprint), 1)

    def calls_on(self, copies: Copies) -> list[Call]:
        """A call for each set, on new objects. What earlier calls have written is still to be restored."""
        sets = [copies.arguments(index) for index in range(copies.count)]
        if self.initializes_lazily:
            for arguments in sets:
                Call(self, arguments).initialize()
        return [Call(self, arguments) for arguments in sets]


class Call:
    """One call on one copy of the arguments: `prepare` is not timed, and `run` is."""

    def __init__(self, workload: Workload, arguments: Arguments) -> None:
        self.arguments = arguments
        self._workload = workload
        self._passes = workload.inputs.case.passes
        self._forward: Any = None
        self._output_gradients: list[torch.Tensor | None] = []
        self._closure_gradients: list[torch.Tensor | None] = []

    def prepare(self) -> None:
        # A backward kernel may overwrite the gradient that it is given.
        self._output_gradients = [None if one is None else one.clone() for one in self._workload.output_gradients]
        if self._passes == "backward":
            self._forward = self.arguments.pass_to(self._workload.function)

    def run(self) -> Any:
        returned = self._forward if self._passes == "backward" else self.arguments.pass_to(self._workload.function)
        if self._output_gradients:
            pairs = [
                pair for pair in zip(_outputs(returned), self._output_gradients, strict=True) if pair[1] is not None
            ]
            torch.autograd.backward([output for output, _ in pairs], [gradient for _, gradient in pairs])
        for leaf in self._workload.closure.leaves:
            self._closure_gradients.append(leaf.grad)  # so that the next call's go to other memory
            leaf.grad = None
        return returned

    def initialize(self) -> None:
        """Make the call, and take back the gradients that it leaves."""
        without = [tensor for tensor in self.arguments.tensors().values() if tensor.is_leaf and tensor.grad is None]
        self.prepare()
        self.run()
        for tensor in without:
            tensor.grad = None

    def outcome(self, returned: Any, copies: Copies, written: frozenset[int]) -> Outcome:
        """What this call, which must be the one on the last set of copies, returned and changed."""
        found = self.arguments.tensors()
        gradients = {path.removesuffix(".grad"): found.pop(path) for path in list(found) if path.endswith(".grad")}
        return Outcome(returned, found, copies.changed(found, -1, written), gradients, written)


@dataclass(frozen=True)
class Trial:
    """One call, and its arguments as it left them."""

    workload: Workload
    arguments: Arguments
    outcome: Outcome
    peak_bytes: int | None


def warm_up(function: Function, inputs: Inputs) -> None:
    """A call whose outcome does not matter: an autotuner runs an in-place kernel many times over."""
    call = Call(_workload(function, inputs), Copies(inputs).arguments())
    call.prepare()
    call.run()


def call_once(function: Function, inputs: Inputs) -> Outcome:
    copies = Copies(inputs)
    (call,) = _workload(function, inputs).calls_on(copies)
    inputs.rewind_generators()
    call.prepare()
    return call.outcome(call.run(), copies, copies.written())


def run_trial(function: Function, inputs: Inputs, device: str) -> Trial:
    """Call a function that has already compiled, tuned itself and made its workspaces."""
    workload = replace(_workload(function, inputs), closure=Closure({"provider": function, **inputs.common()}))
    workload.closure.drop_gradients_of(lambda: warm_up(function, inputs))
    return _run_trial(workload, device)


def rerun_if_lazy(trial: Trial, device: str) -> Trial:
    """The trial of a call as the timers make it, which is the second on its arguments if the first sets them up.

    A second call that goes on where the first stopped, as in a growing cache, does other work. Then the first is timed.
    """
    inputs = trial.workload.inputs
    if not _has_new_attributes(trial.arguments, inputs):
        return trial
    try:
        second = _run_trial(replace(trial.workload, initializes_lazily=True), device)
    except torch.cuda.OutOfMemoryError:
        raise
    except Exception:  # as when the first has filled a cache
        return trial
    return second if _sizes(second.arguments, inputs) == _sizes(trial.arguments, inputs) else trial


def _run_trial(workload: Workload, device: str) -> Trial:
    copies = Copies(workload.inputs)
    (call,) = workload.calls_on(copies)
    copies.restore(workload.written)
    workload.inputs.rewind_generators()
    counts_memory = device == "cuda" and torch.cuda.get_allocator_backend() == "native"
    prepared = 0
    if workload.output_gradients:
        prepared -= _requested_bytes("current") if counts_memory else 0
        call.prepare()
        prepared += _requested_bytes("current") if counts_memory else 0
    if counts_memory:
        torch.cuda.reset_peak_memory_stats()
        before = _requested_bytes("current")
    started = time.perf_counter()
    returned = call.run()
    synchronize(device)
    call_us = (time.perf_counter() - started) * 1e6
    peak = _requested_bytes("peak") - before if counts_memory else None
    outcome = call.outcome(returned, copies, copies.written())
    outputs = [returned if workload.inputs.case.passes != "backward" else None, outcome.gradients]
    output_bytes = sum(tensor.nbytes for tensor in new_tensors(outputs, copies))
    found = replace(
        workload,
        written=outcome.written | workload.written,
        output_bytes=output_bytes + prepared,
        temporary_bytes=max((peak or 0) - output_bytes, 0),
        call_us=call_us,
    )
    return Trial(found, call.arguments, outcome, peak)


def _workload(function: Function, inputs: Inputs) -> Workload:
    workload = Workload(function, inputs)
    if inputs.case.passes == "forward":
        return workload
    outputs = _outputs(Copies(inputs).arguments().pass_to(function))
    if not any(output.requires_grad for output in outputs):
        raise SuiteError(
            "There is no backward pass, since nothing that the call returns requires a gradient. "
            "Make the inputs with requires_grad=True, and leave grad mode on."
        )
    return replace(workload, output_gradients=tuple(map(_gradient_for, outputs, range(len(outputs)))))


def _outputs(returned: Any) -> list[torch.Tensor]:
    """A jagged tensor stands for its values, since a gradient of its own shape would fit only one copy of it."""
    return [tensor.values() if tensor.layout == torch.jagged else tensor for tensor in tensors(returned)]


def _gradient_for(output: torch.Tensor, position: int) -> torch.Tensor | None:
    """1 for a loss, and otherwise random values that are the same in each dtype."""
    if not output.requires_grad:
        return None
    if output.dim() == 0:
        return torch.ones_like(output)
    generator = torch.Generator(output.device).manual_seed(position)
    values = torch.randn(output.shape, generator=generator, dtype=torch.bfloat16, device=output.device)
    return torch.empty_like(output).copy_(values)


def _has_new_attributes(arguments: Arguments, inputs: Inputs) -> bool:
    def paths(of: Arguments) -> set[str]:
        return {path for path, _ in of.contents() if not path.endswith(".grad")}

    return inputs.has_objects and not paths(arguments) <= paths(inputs.arguments)


def _sizes(arguments: Arguments, inputs: Inputs) -> dict[str, object]:
    """The tensors' shapes, and the present values of the case's integers, such as a cache's position."""
    own = inputs.arguments.integers()
    shapes = {path: tensor.shape for path, tensor in arguments.tensors().items() if not tensor.is_nested}
    return {**shapes, **{path: value for path, value in arguments.integers().items() if path in own}}


def new_tensors(returned: Any, copies: Copies) -> list[torch.Tensor]:
    """The returned tensors that are not views of an argument."""
    return [tensor for tensor in tensors(returned) if is_plain(tensor) and not copies.holds(tensor)]


def synchronize(device: str) -> float:
    """Wait for the device, and return how many microseconds that took."""
    if device != "cuda":
        return 0.0
    started = time.perf_counter()
    torch.cuda.synchronize(torch.cuda.current_device())  # far quicker than without the index
    return (time.perf_counter() - started) * 1e6


def _requested_bytes(which: str) -> int:
    # Not the allocated bytes, which depend on the blocks that earlier cells left in the cache.
    return int(torch.cuda.memory_stats_as_nested_dict()["requested_bytes"]["all"][which])
