"""Makes sure that a graph holds all of a call's work, since work that is missing looks fast."""

from __future__ import annotations

from kernelgauge_runners.measuring.checking import find_difference
from kernelgauge_runners.timers.capture import NotCapturableError
from kernelgauge_runners.timers.copies import Copies, is_plain
from kernelgauge_runners.timers.graph import GraphSampler, poison, poison_for
from kernelgauge_runners.timers.nested import tensors
from kernelgauge_runners.timers.workload import Outcome, Trial, new_tensors


def check_replay(sampler: GraphSampler, trial: Trial) -> None:
    """A replay into poisoned outputs must give what a plain call gave."""
    replayed = sampler.replay_with_poisoned_outputs()
    if find_difference(replayed, trial.outcome, trial.workload.inputs) is None:
        return
    if not (_poisoned(replayed) <= _poisoned(trial.outcome) and _disagrees_with_itself(trial)):
        raise NotCapturableError("a replay does not give the result that a plain call gives")


def _disagrees_with_itself(trial: Trial) -> bool:
    """As a call does that draws random numbers, or leaves padding unwritten. It need only have written something."""
    workload = trial.workload
    copies = Copies(workload.inputs)

    def call_again() -> Outcome:
        (call,) = workload.calls_on(copies)
        copies.restore(workload.written)
        call.prepare()
        return call.outcome(call.run(), copies, workload.written)

    poison(new_tensors(call_again().returned, copies))  # the next call is given this memory again
    return find_difference(call_again(), trial.outcome, workload.inputs) is not None


def _poisoned(outcome: Outcome) -> set[int]:
    """Which of the returned tensors and gradients hold nothing but poison."""
    returned = [tensor for tensor in tensors([outcome.returned, outcome.gradients]) if is_plain(tensor)]
    return {
        index
        for index, tensor in enumerate(returned)
        if ((tensor != tensor) | (tensor == poison_for(tensor))).all()  # NaN alone differs from itself
    }
